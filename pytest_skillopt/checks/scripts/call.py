"""Calls a suite's Python as promptfoo or waza does. Reads calls.json and writes results.json, both beside this file.

It is copied into the sandbox, so it imports nothing of the package.
"""

from __future__ import annotations

import builtins
import dataclasses
import inspect
import io
import json
import math
import os
import re
import runpy
import sys
import textwrap
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

_OPENS_A_PATH = ("open", "stat", "listdir", "scandir")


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
        said = f"{type(error).__name__}: {error}"
        if isinstance(error, NameError):
            return {"thrown": said, "undefined": True}
        return {"broken" if is_of_the_machine(error, str(call["output"])) else "thrown": said}


def is_of_the_machine(error: Exception, output: str) -> bool:
    """A package, file, server or variable that is missing, which no answer could mend."""
    if isinstance(error, KeyError):
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        return frame.f_globals.get("__name__") == "os"
    if isinstance(error, OSError):
        return not (error.filename and str(error.filename) in output)
    return isinstance(error, ImportError | MemoryError)


def note_misses(missed: list[str]) -> None:
    """Code may catch the error, or only ask whether a file exists, and then give a verdict that means nothing."""

    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return function(*arguments, **options)
            except OSError as error:
                if isinstance(error.filename, str | Path) and str(error.filename) not in sys.path:
                    missed.append(os.path.abspath(error.filename))  # noqa: PTH100
                raise

        return staticmethod(call)  # Like a built-in, it must not become a method of a class that keeps it.

    for module, name in ((builtins, "open"), (io, "open"), *((os, name) for name in _OPENS_A_PATH)):
        setattr(module, name, watched(getattr(module, name)))


def as_data(value: Any) -> Any:
    """For a dataclass, and for NumPy's numbers."""
    if dataclasses.is_dataclass(value):
        return vars(value)
    return value.item() if hasattr(value, "item") else str(value)


def main() -> None:
    here = Path(__file__).resolve().parent
    results = []
    missed: list[str] = []
    note_misses(missed)
    for call in json.loads((here / "calls.json").read_text(encoding="utf-8")):
        os.chdir(call["folder"])
        results.append({**result(call), "missed": missed.copy()})
        missed.clear()
    (here / "results.json").write_text(json.dumps(results, default=as_data), encoding="utf-8")


if __name__ == "__main__":
    main()
