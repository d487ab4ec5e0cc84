"""What the built-in checks share: negation, letter case and time limits."""

from __future__ import annotations

from collections.abc import Callable

from pytest_skillopt.core import limits
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.text import canonical, typed_plainly
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status

#: Keys that label a check for people.
LABELS = {"id", "name", "description", "text", "note", "notes", "comment", "label", "message", "reason", "metric"}


class Undecidable(Exception):
    """The check cannot judge this answer, and is skipped with this reason."""


class AnswerCheck(CheckType):
    #: The options that it reads.
    options: tuple[str, ...] = ("ignore_case",)
    #: What a passing answer does, and what a passing answer to its negation does.
    verbs = ("", "")

    def subject(self, check: Check) -> str:
        return f'"{check.value}"'

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        """Whether the answer passes, and what was seen in it."""
        raise NotImplementedError

    def describe(self, check: Check) -> str:
        blind = " in any letter case" if "ignore_case" in self.options and ignores_case(check) else ""
        return f"{self.verbs[0]} {self.subject(check)}{blind}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        if stopped := _why_stopped(rollout):
            return CheckResult(Status.FAILED, stopped)
        try:
            passed, seen = self.holds(check, rollout.answer)
        except TimeoutError:
            return CheckResult(Status.ERRORED, f"the regex ran for over {limits.REGEX_SECONDS:g} s; simplify it")
        except Undecidable as reason:
            return CheckResult(Status.SKIPPED, str(reason))
        return CheckResult(Status.PASSED) if passed else CheckResult(Status.FAILED, seen)


def _why_stopped(rollout: Rollout) -> str:
    """The tool loop's note that the turns ran out. The empty answer would pass every negated check."""
    last = rollout.trajectory[-1] if rollout.trajectory and not rollout.answer else {}
    note = str(last.get("content")) if last.get("role") == "note" else ""
    return note if note.startswith("stopped with no answer") else ""


class Not(AnswerCheck):
    def __init__(self, kind: AnswerCheck) -> None:
        self._kind, self.options, self.verbs = kind, kind.options, (kind.verbs[1], kind.verbs[0])
        self.instant = kind.instant

    def validate(self, check: Check) -> None:
        self._kind.validate(check)

    def subject(self, check: Check) -> str:
        return self._kind.subject(check)

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        passed, seen = self._kind.holds(check, answer)
        return not passed, seen


def ignores_case(check: Check) -> bool:
    return bool(check.options.get("ignore_case"))


def comparable(text: str, check: Check) -> str:
    """A value that is only punctuation, such as a curly quote, means just that."""
    if check.exact:
        return text.lower() if ignores_case(check) else text
    text = canonical(text)
    if any(map(str.isalnum, str(check.value))):
        text = typed_plainly(text)
    return text.casefold() if ignores_case(check) else text


def trimmed(text: str, check: Check, ends: Callable[[str], str] = str.strip) -> str:
    """`comparable`, without the spaces at its ends unless the check is exact."""
    text = comparable(text, check)
    return text if check.exact else ends(text)


def require_text(value: object) -> None:
    if not isinstance(value, str) or not value.strip(" "):
        raise ValueError('its "value" is empty, so it tests nothing. Give the text to look for')
