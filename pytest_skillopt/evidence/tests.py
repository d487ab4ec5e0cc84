"""Evidence from a suite that is too small to hold items out: two skills on repeats of its items, or on variations."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

from pytest_skillopt.evidence.statistics import ALPHA

#: Scores are counted in steps of this fraction, so that the exact tests add whole numbers.
_STEPS = 60
_Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Answer(NamedTuple):
    hard: float
    soft: float


#: The answers of the first skill, then those of the best one.
Answers = tuple[Sequence[Answer], Sequence[Answer]]


class Finding(StrEnum):
    GAIN = "gain"
    LOSS = "loss"
    UNCLEAR = "unclear"
    UNCHANGED = "unchanged"


def over_repeats(items: Iterable[Answers], *, same_skill: bool) -> dict[str, Any] | None:
    """result.json's `on_suite`. If the skills are alike, an item's answers could have fallen to either of them."""
    scored = [pair for pair in items if all(pair)]
    if not scored:
        return None
    chances, observed = [], 0
    for first, best in scored:
        steps = [round(answer.soft * _STEPS) for answer in (*first, *best)]
        chances.append(_sums_of(len(best), steps))
        observed += sum(steps[len(first) :])
    variance = sum(_variance(side) for pair in scored for side in pair) / len(scored) ** 2
    return {"items": len(scored), **_summary(scored, _two_sided(chances, observed), variance, same_skill)}


def by_family(families: Iterable[Answers], *, same_skill: bool) -> dict[str, Any] | None:
    """result.json's `variations`. A family counts once, and its change could as well have gone the other way."""
    scored = [pair for pair in families if all(pair)]
    if not scored:
        return None
    changes = [round(_change(pair, "soft") * _STEPS) for pair in scored]
    p_value = _two_sided([{change: 0.5, -change: 0.5} for change in changes if change], sum(changes))
    # One more family that got better and one that got worse keep the interval open when all agree.
    hard = [_change(pair, "hard") for pair in scored]
    padded = [*hard, 1, -1]
    variance = fmean((change - fmean(padded)) ** 2 for change in padded) / len(hard)
    items = sum(len(first) for first, _ in scored)
    return {"items": items, "families": len(scored), **_summary(scored, p_value, variance, same_skill)}


def shows_a_gain(result: Mapping[str, Any]) -> bool:
    """Whether one of a run's two figures shows a gain and neither shows a loss."""
    found = [result[key]["finding"] for key in ("on_suite", "variations") if result.get(key)]
    return Finding.GAIN in found and Finding.LOSS not in found


def _summary(pairs: Sequence[Answers], p_value: float, variance: float, same_skill: bool) -> dict[str, Any]:
    changes = [_change(pair, "soft") for pair in pairs]
    soft = fmean(changes)
    hard = fmean(_change(pair, "hard") for pair in pairs)
    finding, margin = Finding.UNCLEAR, _Z * math.sqrt(variance)
    if same_skill:
        finding, margin = Finding.UNCHANGED, 0
    elif p_value < ALPHA and soft < 0:
        finding = Finding.LOSS
    elif p_value < ALPHA and soft > 0 and hard >= 0:
        finding = Finding.GAIN
    return {
        "finding": finding,
        "baseline": _score([first for first, _ in pairs]),
        "best": _score([best for _, best in pairs]),
        "delta": {
            "hard": hard,
            "soft": soft,
            "ci95": [round(max(hard - margin, -1), 4), round(min(hard + margin, 1), 4)],
            "p_value": p_value,
            "fixed": sum(change > 0 for change in changes),
            "broken": sum(change < 0 for change in changes),
        },
    }


def _score(groups: Sequence[Sequence[Answer]]) -> dict[str, Any]:
    """Each group weighs the same. `passed` and `items` count answers."""
    return {
        "hard": fmean(_mean(group, "hard") for group in groups),
        "soft": fmean(_mean(group, "soft") for group in groups),
        "passed": sum(answer.hard == 1 for group in groups for answer in group),
        "items": sum(map(len, groups)),
    }


def _mean(answers: Sequence[Answer], metric: str) -> float:
    return fmean(getattr(answer, metric) for answer in answers)


def _change(pair: Answers, metric: str) -> float:
    return round(_mean(pair[1], metric) - _mean(pair[0], metric), 12)


def _variance(answers: Sequence[Answer]) -> float:
    """Of their pass rate. Half a pass and half a failure are added, so that five out of five is not certainty."""
    rate = (sum(answer.hard for answer in answers) + 0.5) / (len(answers) + 1)
    return rate * (1 - rate) / len(answers)


def _sums_of(size: int, values: Sequence[int]) -> dict[int, float]:
    """The chance of each sum, when so many of the values are drawn."""
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in range(size))]
    for value in values:
        for taken in reversed(range(size)):
            for total, number in ways[taken].items():
                ways[taken + 1][total + value] += number
    return {total: number / math.comb(len(values), size) for total, number in ways[size].items()}


def _two_sided(chances: Iterable[Mapping[int, float]], observed: int) -> float:
    """The exact p-value of the observed sum of independent terms, given each term's distribution."""
    totals: Mapping[int, float] = {0: 1.0}
    for term in chances:
        grown: defaultdict[int, float] = defaultdict(float)
        for total, so_far in totals.items():
            for value, chance in term.items():
                grown[total + value] += so_far * chance
        totals = grown
    above = sum(chance for total, chance in totals.items() if total >= observed)
    below = sum(chance for total, chance in totals.items() if total <= observed)
    return min(1.0, 2 * min(above, below))
