"""Finding an item's checks that no answer can pass together. A doubt is never reported."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.checks.base import ignores_case
from pytest_skillopt.checks.measures import Length
from pytest_skillopt.core.text import typed_plainly
from pytest_skillopt.core.types import Check, Rollout, Status
from pytest_skillopt.formats.values import as_list

_REQUIRING = ("contains", "contains_all", "contains_any", "starts_with", "ends_with", "equals")
#: Comparing pairs costs the square of this.
_MOST_COMPARED = 100


def contradiction(checks: Sequence[Check]) -> str:
    """What is wrong with the first such pair of valid checks, or ""."""
    # A check under a threshold need not pass.
    required = [(number, check) for number, check in enumerate(checks, 1) if not check.skip and not check.within]
    ours = [(number, replace(check, exact=False)) for number, check in required if check.type in ANSWER_CHECKS]
    for (first, one), (second, other) in permutations(ours[:_MOST_COMPARED], 2):
        if one.turn == other.turn and _excludes(one, other):
            wanted, also = ANSWER_CHECKS[one.type].describe(one), ANSWER_CHECKS[other.type].describe(other)
            return f"checks {first} and {second} contradict each other: no answer both {wanted} and {also}"
    return ""


def _excludes(one: Check, other: Check) -> bool:
    """Whether every answer that passes `one` fails `other`."""
    if other.type == f"not_{one.type}" and (one.value, one.options) == (other.value, other.options):
        return True
    if one.type == other.type == "length":
        (least, _, unit), (_, most, other_unit) = Length().bounds(one), Length().bounds(other)
        return unit == other_unit and least > most
    if (
        one.type not in _REQUIRING
        or isinstance(one.value, dict)
        or (one.type == "equals" and isinstance(one.value, list))
    ):
        return False
    if ignores_case(one) and "ignore_case" in ANSWER_CHECKS[other.type].options and not ignores_case(other):
        return False  # Another letter case may pass both.
    if any(typed_plainly(str(check.value)) != str(check.value) for check in (one, other)):
        return False  # So may another kind of quote.
    texts = one.value if isinstance(one.value, list) else [one.value]
    verdicts = (_rules_out(one.type, text.strip(), other) for text in texts)
    return all(verdicts) if one.type == "contains_any" else any(verdicts)


def _rules_out(kind: str, text: str, other: Check) -> bool:
    """Whether an answer that holds `text` in the way that `kind` asks must fail `other`."""
    # An answer may have spaces round what it equals, which such a value would see.
    whole = kind == "equals" and not _has_edge_space(other.value)
    if whole or other.type in ("not_contains", "not_contains_any", f"not_{kind}"):
        return _fails(other, text)
    if kind == other.type and kind in ("starts_with", "ends_with"):
        return _fails(other, text) and _fails(replace(other, value=text), other.value)
    return other.type == "length" and _fails(replace(other, options={**other.options, "min": 0}), text)


def _has_edge_space(value: Any) -> bool:
    return any(text != text.strip() for text in as_list(value) if isinstance(text, str))


def _fails(check: Check, answer: str) -> bool:
    return ANSWER_CHECKS[check.type].test(check, Rollout(answer)).status is Status.FAILED
