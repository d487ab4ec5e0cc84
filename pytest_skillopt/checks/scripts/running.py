"""Running a batch of a suite's functions in one sandboxed process."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.sandbox import ending, run_command, with_readable
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import one_line, redact

_CALLERS = {"javascript": "call.cjs", "python": "call.py"}

#: What a function gave. One of "value"; "thrown", if it failed on this answer; or "broken", if it cannot be run.
Returned = dict[str, Any]


async def call_all(language: str, calls: Sequence[Mapping[str, Any]], attempt: Attempt) -> list[Returned]:
    """Each call has its "output" and "context", and its code. Its "folder" and "file" are from the item's folder."""
    home = Path(attempt.item.place.path).parent.resolve()
    placed = [
        {**call, **{key: str((home / call[key]).resolve()) for key in ("folder", "file") if key in call}}
        for call in calls
    ]
    folders = {Path(call["folder"]) for call in placed if "folder" in call}
    folders |= {Path(call["file"]).parent for call in placed if "file" in call}
    program = Path(sys.executable) if language == "python" else Path(shutil.which("node") or "node").resolve()
    readable = list(folders)
    if language == "javascript":
        readable += [program, program.parent.parent / "lib", *_node_files(folders)]
    caller = _CALLERS[language]
    seed = {
        caller: Path(__file__).with_name(caller).read_bytes(),
        "calls.json": json.dumps([{"folder": ".", **call} for call in placed], default=str).encode(),
    }
    with fresh_workspace(seed) as workspace:
        finished = await run_command([str(program), caller], workspace.root, with_readable(attempt, readable))
        try:
            results: list[Returned] = json.loads(workspace.read("results.json"))
        except (Refused, ValueError):
            how = ending(finished, attempt.settings.agent)
            return [{"broken": f"{how}: {one_line(finished.output, 300)}".rstrip(": ")}] * len(calls)
    return results


def _node_files(folders: Iterable[Path]) -> list[Path]:
    """Where Node looks for packages, and for whether a file is a module."""
    return [
        parent / name for folder in folders for parent in folder.parents for name in ("node_modules", "package.json")
    ]


def evidence(text: object) -> str:
    return redact(one_line(str(text), 1000), lookalikes=False)
