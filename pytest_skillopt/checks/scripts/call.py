"""Calls a suite's Python as promptfoo or waza does. Reads calls.json and writes results.json, both beside this file.

It is copied into the sandbox, so it imports nothing of the package.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import math
import os
import re
import runpy
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any


def load(call: dict[str, Any]) -> Callable[..., Any]:
    if "expression" in call:
        code = compile(call["expression"], "<assertion>", "eval")
        return lambda output, context: bool(eval(code, {"re": re, "output": output, **context}))
    if "file" in call:
        sys.path.insert(0, str(Path(call["file"]).parent))
        first, *rest = call["function"].split(".")
        found = runpy.run_path(call["file"])[first]
        for name in rest:
            found = getattr(found, name)
        return found  # type: ignore[no-any-return]
    body = call["code"] if "\n" in call["code"] else f"return {call['code']}"
    scope: dict[str, Any] = {"json": json, "math": math}
    exec(f"def main(output, context):\n{textwrap.indent(body, '    ')}", scope)
    return scope["main"]  # type: ignore[no-any-return]


def result(call: dict[str, Any]) -> dict[str, Any]:
    try:
        run = load(call)
    except Exception as error:
        return {"broken": f"{type(error).__name__}: {error}"}
    try:
        value = run(call["output"], call["context"])
        if inspect.iscoroutine(value):
            import asyncio

            value = asyncio.run(value)
        return {"value": value}
    except Exception as error:
        return {"broken" if isinstance(error, ImportError) else "thrown": f"{type(error).__name__}: {error}"}


def as_data(value: Any) -> Any:
    """For a dataclass, and for NumPy's numbers."""
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.item() if hasattr(value, "item") else str(value)


def main() -> None:
    here = Path(__file__).resolve().parent
    results = []
    for call in json.loads((here / "calls.json").read_text(encoding="utf-8")):
        os.chdir(call["folder"])
        results.append(result(call))
    (here / "results.json").write_text(json.dumps(results, default=as_data), encoding="utf-8")


if __name__ == "__main__":
    main()
