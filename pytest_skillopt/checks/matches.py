"""Checks on how often a regex matches: in the answer, the whole exchange, a file, or the names of the new files."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from pytest_skillopt.agents.prepared import SET_UP
from pytest_skillopt.agents.workspace import Workspace, inner_name
from pytest_skillopt.checks.actions import NO_WORKSPACE, FileExists, OnFiles, file_text, require_readers, verdict
from pytest_skillopt.checks.base import require_text
from pytest_skillopt.checks.patterns import compiled_for
from pytest_skillopt.core import limits
from pytest_skillopt.core.extensions import Attempt, CheckType, Setup
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout


def _matches(check: Check, text: str) -> list[str]:
    """No more than it takes to decide."""
    enough = max(check.options.get("min", 0), check.options.get("max", 0) + 1)
    found = compiled_for(check).finditer(text, timeout=limits.REGEX_SECONDS)
    return [match[0] for match in islice(found, enough)]


def _judged(check: Check, found: Sequence[str]) -> CheckResult:
    passed = check.options.get("min", 0) <= len(found) <= check.options.get("max", math.inf)
    return verdict(passed, f'matches seen: {len(found)}, the first "{one_line(found[0])}"' if found else "no match")


def _wanted(check: Check) -> str:
    least, most = check.options.get("min", 0), check.options.get("max")
    if most is None:
        return f"a match for the regex {check.value}"
    return f"{'no' if most == 0 else f'exactly {least}'} matches for the regex {check.value}"


class MatchCount(CheckType):
    """The answer has from `min` to `max` matches of a pattern."""

    def validate(self, check: Check) -> None:
        require_text(check.value)
        compiled_for(check)

    def describe(self, check: Check) -> str:
        return f"the {check.options.get('in', 'answer')} has {_wanted(check)}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        text = rollout.answer
        if where := check.options.get("in"):
            steps = [*rollout.trajectory, {"role": "assistant", "content": rollout.answer}]
            if where == "mock_calls":
                steps = [step for step in steps if step.get("tool") in check.options.get("tools", ())]
            text = "\n".join(json.dumps(step, ensure_ascii=False, separators=(",", ":"), default=str) for step in steps)
        return _judged(check, _matches(check, text))


class FileMatchCount(OnFiles):
    """The files at `path` have that many matches.

    With `optional`, no file is as good as one with no match.
    """

    options = ("path", "flags", "min", "max", "optional")

    def require(self, setup: Setup) -> None:
        require_readers(setup)

    def validate(self, check: Check) -> None:
        super().validate(check)
        MatchCount().validate(check)

    def describe(self, check: Check) -> str:
        return f"the file {self.path(check)} has {_wanted(check)}"

    def absent(self, check: Check, every: Sequence[str]) -> CheckResult:
        return _judged(check, ()) if check.options.get("optional") else super().absent(check, every)

    def look(self, check: Check, names: Sequence[str], workspace: Workspace) -> CheckResult:
        texts = (file_text(workspace.read(name), check).replace("\r\n", "\n") for name in names)
        return _judged(check, [match for text in texts for match in _matches(check, text)])


class _OnNewFiles(CheckType):
    """Files that were there before the target started do not count."""

    needs_tools = True

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        if rollout.workspace is None:
            return [NO_WORKSPACE] * len(checks)
        earlier = {*map(inner_name, attempt.item.files), *attempt.skill.files, *rollout.data.get(SET_UP, ())}
        workspace = Workspace(rollout.workspace)
        return [self.on_new_files(check, workspace, earlier) for check in checks]

    def on_new_files(self, check: Check, workspace: Workspace, earlier: set[str]) -> CheckResult:
        raise NotImplementedError


class NewFileNames(_OnNewFiles, MatchCount):
    """The names of the new files have that many matches."""

    def describe(self, check: Check) -> str:
        return f"the names of the new files have {_wanted(check)}"

    def on_new_files(self, check: Check, workspace: Workspace, earlier: set[str]) -> CheckResult:
        return _judged(check, _matches(check, "\n".join(name for name in workspace.files() if name not in earlier)))


class FileCreated(_OnNewFiles):
    """The target created the file."""

    def validate(self, check: Check) -> None:
        FileExists().validate(replace(check, options={}))

    def describe(self, check: Check) -> str:
        return f"creates {'no' if check.options.get('negate') else 'a'} file {check.value}"

    def on_new_files(self, check: Check, workspace: Workspace, earlier: set[str]) -> CheckResult:
        found = set(workspace.glob(check.value)) - earlier
        new = ", ".join(name for name in workspace.files() if name not in earlier)
        return verdict(bool(found) != bool(check.options.get("negate")), f"the new files are: {new or 'none'}")
