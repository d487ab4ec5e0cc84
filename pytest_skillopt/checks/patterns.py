"""The `regex` check, bounded in both size and time."""

from __future__ import annotations

import re
from typing import Any

import regex

from pytest_skillopt.checks.base import AnswerCheck, ignores_case, require_text
from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.limits import REGEX_SECONDS
from pytest_skillopt.core.patterns import compiled
from pytest_skillopt.core.text import canonical, one_line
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


def compiled_for(check: Check) -> regex.Pattern[str]:
    """The check's pattern, with its flags and as its own tool reads it."""
    flags = _flags(check.options.get("flags")) | (regex.IGNORECASE if ignores_case(check) else 0)
    multiline = "m" in str(check.options.get("flags", ""))
    return compiled(translated(check.value, multiline=multiline) if check.exact else check.value, flags)


def first_match(check: Check, text: str) -> regex.Match[str] | None:
    return compiled_for(check).search(canonical(text), timeout=REGEX_SECONDS)


class Regex(AnswerCheck):
    """The Python pattern matches. The flags are `i`, `m`, `s`, `x` and `a`."""

    options = ("ignore_case", "flags")
    verbs = ("matches the regex", "does not match the regex")

    def validate(self, check: Check) -> None:
        require_text(check.value)
        compiled_for(check)

    def subject(self, check: Check) -> str:
        return f"{check.value} (flags: {flags})" if (flags := check.options.get("flags")) else str(check.value)

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        match = first_match(check, answer)
        return bool(match), f'it contains "{one_line(match[0])}"' if match else ""
