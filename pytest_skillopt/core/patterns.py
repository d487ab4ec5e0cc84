"""Users' and models' regexes, bounded in both size and time."""

from __future__ import annotations

import re
import warnings
from functools import lru_cache

import regex

from pytest_skillopt.core import limits
from pytest_skillopt.core.text import canonical

_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\{\s*(\d[\d\s]*+)(?:,[\d\s]*+)?\}|.", re.DOTALL)


def _unrolled_size(pattern: str) -> int:
    """The compiler writes out counted repeats, so a short pattern can fill the memory."""
    groups, last = [0], 0
    for part in _PART.finditer(pattern):
        if part[1]:
            repeated = last * max(int("".join(part[1].split())[:9]), 1)
            groups[-1], last = groups[-1] + repeated - last, repeated
        elif part[0] == "(":
            groups.append(0)
        elif not part[0].isspace():
            last = groups.pop() if part[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


@lru_cache(maxsize=4096)
def compiled(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    if len(pattern) > limits.REGEX_CHARACTERS or _unrolled_size(pattern) > limits.REGEX_UNROLLED:
        raise ValueError("the regex is over the limit on its length or its counted repeats. Simplify it")
    if "\b" in pattern:
        raise ValueError(r"the regex holds a backspace, which is how JSON and quoted YAML read \b. Write \\b")
    try:
        with warnings.catch_warnings(action="ignore"):
            return regex.compile(canonical(pattern), flags)
    except Exception as error:  # Malformed patterns raise more than regex.error.
        raise ValueError(f"invalid regex ({error}). Escape the character or close the group") from None


def search(pattern: str, text: str, flags: int = 0) -> regex.Match[str] | None:
    """Raises TimeoutError rather than backtrack for ever."""
    return compiled(pattern, flags).search(canonical(text), timeout=limits.REGEX_SECONDS)
