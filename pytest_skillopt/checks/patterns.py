"""The `regex` check, bounded in both size and time."""

from __future__ import annotations

import re
from typing import Any

import regex

from pytest_skillopt.checks.base import AnswerCheck, ignores_case, require_text
from pytest_skillopt.core.patterns import compiled, search
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check

_FLAGS = {
    **dict.fromkeys(("i", "ignorecase"), regex.IGNORECASE),
    **dict.fromkeys(("m", "multiline"), regex.MULTILINE),
    **dict.fromkeys(("s", "dotall"), regex.DOTALL),
    **dict.fromkeys(("x", "verbose"), regex.VERBOSE),
    **dict.fromkeys(("a", "ascii"), regex.ASCII),
    **dict.fromkeys(("u", "unicode", "g"), 0),
}


def _flags(given: Any) -> int:
    """From "im", ["IGNORECASE"] or "re.I | re.M"."""
    total = 0
    for word in re.findall(r"\w+", str(given or "").lower().replace("re.", "")):
        for name in [word] if word in _FLAGS else word:
            if name not in _FLAGS:
                raise ValueError(f"unknown regex flag {word!r}. Use the letters i, m, s, x and a")
            total |= _FLAGS[name]
    return total


class Regex(AnswerCheck):
    options = ("ignore_case", "flags")
    verbs = ("matches the regex", "does not match the regex")

    def _flags(self, check: Check) -> int:
        return _flags(check.options.get("flags")) | (regex.IGNORECASE if ignores_case(check) else 0)

    def validate(self, check: Check) -> None:
        require_text(check.value)
        compiled(check.value, self._flags(check))

    def subject(self, check: Check) -> str:
        return f"{check.value} (flags: {flags})" if (flags := check.options.get("flags")) else str(check.value)

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        match = search(check.value, answer, self._flags(check))
        return bool(match), f'it contains "{one_line(match[0])}"' if match else ""
