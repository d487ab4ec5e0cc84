"""Checks that look for literal text."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pytest_skillopt.checks.base import AnswerCheck, comparable, require_text, trimmed
from pytest_skillopt.checks.structured import whole_json
from pytest_skillopt.core.arguments import same_json
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_number


def _quoted(texts: Sequence[str]) -> str:
    return ", ".join(f'"{text}"' for text in texts)


class _OneText(AnswerCheck):
    instant = True

    def validate(self, check: Check) -> None:
        require_text(check.value)

    def needles(self, check: Check) -> Sequence[str]:
        return [check.value]


class Contains(_OneText):
    """The answer holds the text in `value`."""

    verbs = ("contains", "does not contain")

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        return comparable(check.value, check) in comparable(answer, check), ""


class StartsWith(_OneText):
    """It starts with the text."""

    verbs = ("starts with", "does not start with")

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        return trimmed(answer, check, str.lstrip).startswith(trimmed(check.value, check, str.lstrip)), ""


class EndsWith(_OneText):
    """It ends with the text."""

    verbs = ("ends with", "does not end with")

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        return trimmed(answer, check, str.rstrip).endswith(trimmed(check.value, check, str.rstrip)), ""


class Equals(AnswerCheck):
    """It is the text, but for spaces at its ends. A mapping or a list is compared as JSON."""

    whole_answer = True
    instant = True
    verbs = ("is exactly", "is not exactly")

    def validate(self, check: Check) -> None:
        if check.value is None:
            raise ValueError('it needs a "value": the whole answer')

    def subject(self, check: Check) -> str:
        is_text = isinstance(check.value, str)
        return super().subject(check) if is_text else f"the JSON {json.dumps(check.value, ensure_ascii=False)}"

    def needles(self, check: Check) -> Sequence[str]:
        return [check.value] if isinstance(check.value, str) and check.value else []

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        if isinstance(check.value, str):
            same = trimmed(answer, check) == trimmed(check.value, check)
            is_near = not same and answer.strip() == check.value.strip()
            return same, "it differs only in the white space at its ends" if is_near else ""
        values, seen = whole_json(answer)
        return same_json(values, [check.value]), seen


class Levenshtein(_OneText):
    """It is within `max` edits of the text."""

    instant = False
    options = ("max",)
    verbs = ("is within", "is not within")

    def validate(self, check: Check) -> None:
        super().validate(check)
        as_number(check.options.get("max"), '"max"')

    def subject(self, check: Check) -> str:
        return f'{check.options["max"]} edits of "{check.value}"'

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        from rapidfuzz.distance.Levenshtein import distance

        edits = distance(trimmed(answer, check), trimmed(check.value, check))
        return edits <= as_number(check.options["max"], '"max"'), f"it is {edits} edits away"


class _ManyTexts(AnswerCheck):
    instant = True

    def validate(self, check: Check) -> None:
        if not isinstance(check.value, list) or not check.value:
            raise ValueError('it needs a "value" that is a list of texts')
        for text in check.value:
            require_text(text)

    def subject(self, check: Check) -> str:
        return _quoted(check.value)

    def found(self, check: Check, answer: str) -> list[str]:
        haystack = comparable(answer, check)
        return [text for text in check.value if comparable(text, check) in haystack]


class ContainsAll(_ManyTexts):
    """It holds every text in the list."""

    verbs = ("contains all of", "lacks at least one of")

    def needles(self, check: Check) -> Sequence[str]:
        return list(check.value)

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        found = set(self.found(check, answer))
        missing = [text for text in check.value if text not in found]
        return not missing, f"it lacks {_quoted(missing)}" if missing else ""


class ContainsAny(_ManyTexts):
    """It holds one of the texts in the list."""

    verbs = ("contains one of", "contains none of")

    def needles(self, check: Check) -> Sequence[str]:
        return list(check.value[:1])

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        found = self.found(check, answer)
        return bool(found), f"it contains {_quoted(found)}" if found else ""
