"""Checks on what happened: the files left behind, the tools called, and what it took."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from pytest_skillopt.agents.sandbox import ending, require_commands, run_command
from pytest_skillopt.agents.tool_loop import SKILLS_OWN
from pytest_skillopt.agents.workspace import Refused, Workspace, inner_name
from pytest_skillopt.checks.base import LABELS, comparable
from pytest_skillopt.checks.grader import Grader
from pytest_skillopt.checks.obstacles import crash, obstacle
from pytest_skillopt.checks.patterns import compiled_for, first_match
from pytest_skillopt.core.arguments import arguments_fit, require_patterns
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Attempt, CheckType, Setup
from pytest_skillopt.core.text import clip, one_line, redact
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status
from pytest_skillopt.formats.documents import INSTALL, READERS, Damaged, Unreadable, open_document

EVIDENCE_CHARS = 1000
_ON_TEXT = ("file_contains", "file_matches", "file_match_count")
NO_WORKSPACE = CheckResult(
    Status.ERRORED, "this agent has no workspace; use agent.name tools, a command or an agent CLI"
)


def verdict(passed: bool, evidence: str) -> CheckResult:
    return CheckResult(Status.PASSED) if passed else CheckResult(Status.FAILED, clip(evidence, EVIDENCE_CHARS))


def could_not_run(why: str) -> CheckResult:
    return CheckResult(Status.ERRORED, f"the check could not run: {why}")


def _need_text(value: object, key: str, example: str) -> None:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError(f'it needs a "{key}" such as "{example}"')


class _Strict(CheckType):
    """A misspelt option would quietly make the check easier, so it is refused."""

    options: ClassVar[tuple[str, ...]] = ()

    def validate(self, check: Check) -> None:
        if unknown := [key for key in check.options if key not in (*self.options, *LABELS)]:
            raise ValueError(
                f"unknown key {unknown[0]!r}. {nearest(unknown[0], ('value', *self.options))}".rstrip(".?")
            )


class OnFiles(_Strict):
    needs_tools = True

    def path(self, check: Check) -> Any:
        return check.options.get("path")

    def validate(self, check: Check) -> None:
        super().validate(check)
        _need_text(path := self.path(check), "path", "report.md")
        if path.startswith("/") or ".." in path.split("/"):
            raise ValueError(f"{path} is outside the workspace; give a path relative to it")

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        if rollout.workspace is None:
            return NO_WORKSPACE
        workspace, path = Workspace(rollout.workspace), self.path(check)
        try:
            every = workspace.files()
            if (exact := posixpath.normpath(path)) in every:
                return self.look(check, [exact], workspace)
            skills_own = set(rollout.data.get(SKILLS_OWN, ()))
            every, names = ([n for n in found if n not in skills_own] for found in (every, workspace.glob(path)))
            return self.look(check, names, workspace) if names else self.absent(check, every)
        except (Refused, Unreadable) as why:
            return could_not_run(f"{path}: {why}" if isinstance(why, Unreadable) else str(why))
        except Damaged as why:
            return verdict(False, f"{path}: {why}")

    def absent(self, check: Check, every: Sequence[str]) -> CheckResult:
        return verdict(False, f"there is no {self.path(check)}; the workspace has: {', '.join(every) or 'nothing'}")

    def look(self, check: Check, names: Sequence[str], workspace: Workspace) -> CheckResult:
        return verdict(True, "")


class FileExists(OnFiles):
    """A file is at `path`."""

    options = ("path",)

    def path(self, check: Check) -> Any:
        return check.options.get("path", check.value)

    def describe(self, check: Check) -> str:
        return f"leaves a file {self.path(check)}"

    def needles(self, check: Check) -> Sequence[str]:
        return [self.path(check)]


class FileAbsent(FileExists):
    """No file is at `path`."""

    def describe(self, check: Check) -> str:
        return f"leaves no file {self.path(check)}"

    def needles(self, check: Check) -> Sequence[str]:
        return ()

    def absent(self, check: Check, every: Sequence[str]) -> CheckResult:
        return verdict(True, "")

    def look(self, check: Check, names: Sequence[str], workspace: Workspace) -> CheckResult:
        return verdict(False, f"the workspace has: {', '.join(names)}")


class FileContains(OnFiles):
    """The file holds the text in `value`."""

    options = ("path", "ignore_case")

    def require(self, setup: Setup) -> None:
        require_readers(setup)

    def validate(self, check: Check) -> None:
        super().validate(check)
        _need_text(check.value, "value", "Total")

    def describe(self, check: Check) -> str:
        return f'the file {self.path(check)} contains "{check.value}"'

    def needles(self, check: Check) -> Sequence[str]:
        return [check.value]

    def holds(self, check: Check, text: str) -> bool:
        return comparable(check.value, check) in comparable(text, check)

    def look(self, check: Check, names: Sequence[str], workspace: Workspace) -> CheckResult:
        texts = [file_text(workspace.read(name), check) for name in names]
        if any(self.holds(check, text) for text in texts):
            return verdict(True, "")
        document = open_document(workspace.read(names[0]))
        held = document.outline if document else texts[0]
        return verdict(False, f"{names[0]} holds: {redact(held, lookalikes=False)}")


def file_text(content: bytes, check: Check) -> str:
    """What a check searches. Any other file that is not text may still hold some."""
    if document := open_document(content):
        # The 100 of =SUM(B2:B100) is no number in the workbook.
        seeks_a_number = not re.search(r"[^\W\d]|=", re.sub(r"\\[a-zA-Z]", "", check.value))
        return document.text if seeks_a_number else f"{document.text}\n{document.formulas}".rstrip("\n")
    return readable(content) or content.decode("utf-8-sig", "replace")


def require_readers(setup: Setup) -> None:
    """Refuse a check on a kind of document that cannot be read here."""
    for item in setup.items:
        for path in (
            str(check.options.get("path")) for check in item.checks if check.type in _ON_TEXT and not check.skip
        ):
            if (module := READERS.get(posixpath.splitext(path)[1].lower())) and not find_spec(module):
                raise InputError(f"{item.place}: item {item.id!r} looks inside {path}, which needs an extra: {INSTALL}")


class FileMatches(FileContains):
    """The pattern in `value` matches the file."""

    def validate(self, check: Check) -> None:
        super().validate(check)
        compiled_for(check)

    def describe(self, check: Check) -> str:
        return f"the file {self.path(check)} matches the regex {check.value}"

    def needles(self, check: Check) -> Sequence[str]:
        return ()

    def holds(self, check: Check, text: str) -> bool:
        return bool(first_match(check, text))


class CommandSucceeds(_Strict):
    """The shell command in `value` exits 0 in the workspace."""

    needs_tools = True

    def require(self, setup: Setup) -> None:
        require_commands(setup, "the command_succeeds check")

    def validate(self, check: Check) -> None:
        super().validate(check)
        _need_text(check.value, "value", "python -m unittest")

    def describe(self, check: Check) -> str:
        return f"this command succeeds: {check.value}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        return [await self._one(check, rollout, attempt) for check in checks]

    async def _one(self, check: Check, rollout: Rollout, attempt: Attempt) -> CheckResult:
        if rollout.workspace is None:
            return NO_WORKSPACE
        command = check.value
        for name in check.files:
            command = command.replace(name, inner_name(name))  # Nothing lies above a workspace.
        with Workspace(rollout.workspace).lending(check.files):
            finished = await run_command(command, rollout.workspace, attempt)
        passed = finished.code == 0
        source = "\n".join([command, *(data.decode(errors="replace") for data in check.files.values())])
        if why := obstacle(source, finished, attempt, passed=passed) or crash(finished, check.files):
            return could_not_run(why)
        return verdict(passed, f"{ending(finished, attempt.settings.agent)}: {finished.output.strip()}")


class FileGrader(Grader):
    """As `grader`, about the files that the target writes."""

    needs_tools = True


def calls_made(rollout: Rollout) -> str:
    shown = (
        f"{call['tool']}({one_line(json.dumps(call.get('arguments'), default=str), 120)})"
        + " (refused)" * bool(call.get("refused"))
        for call in rollout.tool_calls
    )
    return f"the calls were: {', '.join(shown) or 'none'}"


class ToolCalled(_Strict):
    """The tool in `value` was called: with these arguments, and this often, if given."""

    needs_tools = True
    options: ClassVar[tuple[str, ...]] = ("arguments", "times")

    def validate(self, check: Check) -> None:
        super().validate(check)
        _need_text(check.value, "value", "read")
        arguments, times = check.options.get("arguments", {}), check.options.get("times", 1)
        if not isinstance(arguments, Mapping):
            raise ValueError('"arguments" must be an object such as {"path": "notes.md"}')
        if type(times) is not int or times < 1:
            raise ValueError('"times" must be a whole number above 0')
        require_patterns(arguments)

    def call(self, check: Check) -> str:
        arguments = check.options.get("arguments")
        return f"the tool {check.value}" + (f" with {json.dumps(arguments, default=str)}" if arguments else "")

    def count(self, check: Check, calls: Sequence[Mapping[str, Any]], workspace: Path | None) -> int:
        wanted = check.options.get("arguments", {})
        made = (call.get("arguments") for call in calls if call["tool"] == check.value)
        return sum(arguments_fit(wanted, given, workspace) for given in made)

    def describe(self, check: Check) -> str:
        times = check.options.get("times")
        return f"calls {self.call(check)}" + (f" exactly {times} time{'s' * (times > 1)}" if times else "")

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        count = self.count(check, rollout.calls_run, rollout.workspace)
        return verdict(count == check.options.get("times", max(count, 1)), calls_made(rollout))


class ToolNotCalled(ToolCalled):
    """No such call was made."""

    options = ("arguments",)

    def describe(self, check: Check) -> str:
        return f"never calls {self.call(check)}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        # To try is enough to fail.
        return verdict(self.count(check, rollout.tool_calls, rollout.workspace) == 0, calls_made(rollout))


class ToolOrder(_Strict):
    """The listed tools were called in this order. Other calls may come between."""

    needs_tools = True

    def validate(self, check: Check) -> None:
        super().validate(check)
        names = check.value
        if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
            raise ValueError('it needs a "value" such as ["read", "write"]')

    def describe(self, check: Check) -> str:
        return f"calls these tools in this order: {', '.join(check.value)}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        made = (call["tool"] for call in rollout.calls_run)
        return verdict(all(name in made for name in check.value), calls_made(rollout))


class AtMost(_Strict):
    """The rollout took at most `value` replies, or tokens."""

    def __init__(self, unit: str) -> None:
        self._unit = unit

    def validate(self, check: Check) -> None:
        super().validate(check)
        if type(check.value) is not int or check.value < 1:
            raise ValueError('it needs a "value" that is a whole number above 0')

    def describe(self, check: Check) -> str:
        return f"takes at most {check.value:,} {self._unit}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        if (taken := getattr(rollout, self._unit)) is None:
            return CheckResult(Status.SKIPPED, f"the target does not report its {self._unit}")
        return verdict(taken <= check.value, f"it took {taken:,}")
