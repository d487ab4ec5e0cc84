"""Checks on a quantity: the answer's number, or its length."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import regex

from pytest_skillopt.checks.base import AnswerCheck, Undecidable
from pytest_skillopt.checks.numbers import final_number
from pytest_skillopt.core.text import canonical
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_number, is_blank

#: Scripts that put no spaces between words. Each character counts as a word, as it does in word processors.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
#: Their words are several letters long and cannot be told apart without a dictionary.
_UNCOUNTABLE = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]{25}")
_UNSPACED_WORD = regex.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[\w'’.-])++")


def count_words(text: str) -> int:
    total = 0
    for run in text.split():
        is_unspaced = not run.isascii() and regex.search(rf"[{_UNSPACED}]", run)
        total += len(_UNSPACED_WORD.findall(run)) if is_unspaced else 1
    return total


_UNITS: dict[str, Callable[[str], int]] = {
    "characters": len,
    "words": count_words,
    "lines": lambda text: sum(bool(line.strip()) for line in text.splitlines()),
}


def _option(check: Check, name: str, default: float) -> float:
    given = check.options.get(name)
    number = default if is_blank(given) else as_number(given, f'"{name}"')
    if number < 0:
        raise ValueError(f'"{name}" is {number:g}. Write 0 or more')
    return number


def _value(written: str) -> float:
    """Not a number for a fraction such as 1/0, which equals nothing."""
    numerator, _, denominator = written.partition("/")
    divisor = float(denominator or 1)
    return float(numerator) / divisor if divisor else math.nan


class Number(AnswerCheck):
    """Its last number is `value`. `$1,200.50` is 1200.5, and `3/4` is 0.75."""

    options = ("tolerance", "relative_tolerance")
    verbs = ("has as its last number", "does not have as its last number")

    def _wanted(self, check: Check) -> tuple[float, float]:
        wanted = as_number(check.value, '"value"')
        return wanted, max(_option(check, "tolerance", 0), _option(check, "relative_tolerance", 0) * abs(wanted))

    def validate(self, check: Check) -> None:
        self._wanted(check)

    def subject(self, check: Check) -> str:
        _, tolerance = self._wanted(check)
        return f"{check.value} ± {tolerance:g}" if tolerance else str(check.value)

    def needles(self, check: Check) -> Sequence[str]:
        return [str(check.value)]

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        written = final_number(answer)
        if not written:
            return False, "it holds no number"
        wanted, tolerance = self._wanted(check)
        given = _value(written)
        # In binary, 1.1 - 1.0 is a hair over 0.1.
        slack = 4 * math.ulp(max(abs(wanted), tolerance))
        return abs(given - wanted) <= tolerance + slack, f"its last number is {written[:40]}"


class Length(AnswerCheck):
    """Its length in `characters`, `words` or `lines` is within the bounds."""

    options = ("min", "max", "unit")
    verbs = ("has", "does not have")

    def bounds(self, check: Check) -> tuple[float, float, str]:
        given = str(check.options.get("unit") or "characters").lower()
        unit = next((unit for unit in _UNITS if unit[:4] == given[:4]), None)
        if unit is None:
            raise ValueError(f'"unit" is {given!r}. Write characters, words or lines')
        return _option(check, "min", 0), _option(check, "max", math.inf), unit

    def validate(self, check: Check) -> None:
        least, most, _ = self.bounds(check)
        if (least, most) == (0, math.inf) or check.value is not None:
            raise ValueError('it needs "min" or "max" and no "value", as in {"type": "length", "max": 200}')
        if least > most:
            raise ValueError(f'"min" is {least:g} and "max" is {most:g}, which no answer can meet. Swap them')

    def subject(self, check: Check) -> str:
        least, most, unit = self.bounds(check)
        if least and most < math.inf:
            return f"{least:g} to {most:g} {unit}"
        return f"at least {least:g} {unit}" if least else f"at most {most:g} {unit}"

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        least, most, unit = self.bounds(check)
        if unit == "words" and not check.exact and _UNCOUNTABLE.search(answer):
            raise Undecidable("words cannot be counted in this answer's script; limit its characters instead")
        if not check.exact:
            size = _UNITS[unit](canonical(answer).strip())
        elif unit == "words":
            size = len(answer.split())
        else:
            size = _UNITS[unit](answer)
        return least <= size <= most, f"its length in {unit} is {size}"
