"""Running a batch of a suite's functions in one sandboxed process."""

from __future__ import annotations

import json
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.sandbox import ending, run_command, with_readable
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.checks.obstacles import hidden_among, offline
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.text import one_line, redact

_CALLERS = {"javascript": "call.cjs", "python": "call.py"}
#: In such code, a name that is not defined may be the answer's fault.
_RUNS_THE_ANSWER = re.compile(r"\b(?:exec|eval|Function|runIn\w+)\(")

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
    attempt = with_readable(attempt, readable)
    with fresh_workspace(seed) as workspace:
        finished = await run_command([str(program), caller], workspace.root, attempt)
        try:
            results: list[Returned] = json.loads(workspace.read("results.json"))
        except (Refused, ValueError):
            how = ending(finished, attempt.settings.agent)
            return [{"broken": f"{how}: {one_line(finished.output, 300)}".rstrip(": ")}] * len(calls)
    return [_settled(call, result, attempt.settings.agent) for call, result in zip(placed, results, strict=True)]


def _settled(call: Mapping[str, Any], result: Returned, settings: AgentSettings) -> Returned:
    """The result, unless it came of the sandbox or of a misspelt name."""
    missed, undefined = result.pop("missed"), result.pop("undefined", False)
    said = result.get("broken") or result.get("thrown") or ""
    if why := hidden_among(missed, settings) or offline(said, settings):
        return {"broken": why}
    if undefined:
        code = Path(call["file"]).read_text("utf-8", "replace") if "file" in call else None
        if not _RUNS_THE_ANSWER.search(code or call.get("code") or call["expression"]):
            return {"broken": said}
    return result


def _node_files(folders: Iterable[Path]) -> list[Path]:
    """Where Node looks for packages, and for whether a file is a module."""
    return [
        parent / name for folder in folders for parent in folder.parents for name in ("node_modules", "package.json")
    ]


def evidence(text: object) -> str:
    return redact(one_line(str(text), 1000), lookalikes=False)
