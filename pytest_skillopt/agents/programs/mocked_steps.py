"""A program's steps with its mocked calls as the mocks recorded them, so that one check holds for every agent."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.mocks import SERVER_NAME
from pytest_skillopt.agents.programs.stream import texts

Step = Mapping[str, Any]


def with_mocked_calls(steps: Sequence[Step], calls: Sequence[Step]) -> list[Step]:
    """A tool's call takes the place of the program's own step for it. A command follows the step that ran it."""
    merged, start, shell = list(steps), 0, ""
    for call in calls:
        name = re.escape(call["tool"])
        if call.get("command"):
            word = re.compile(rf"(?<![\w-]){name}(?![\w-])")
            shells = (at for at in range(start, len(merged)) if word.search(_asked(merged[at])))
            # One step may run it several times, and a script runs it without naming it.
            if not word.search(shell) and (at := next(shells, None)) is not None:
                start, shell = at + 1, _asked(merged[at])
            elif not shell:
                start = len(merged)
            shell = word.sub("", shell, 1)
        else:
            tool = re.compile(rf"((mcp_+)?{SERVER_NAME}[_-]+)?{name}")
            own = (at for at in range(start, len(merged)) if tool.fullmatch(str(merged[at].get("tool"))))
            start, shell = next(own, len(merged)), ""
            del merged[start : start + 1]
        merged.insert(start, call)
        start += 1
    return merged


def _asked(step: Step) -> str:
    arguments = step.get("arguments")
    return " ".join(texts(arguments.get("command"))) if isinstance(arguments, Mapping) else ""
