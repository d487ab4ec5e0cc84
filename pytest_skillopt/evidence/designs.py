"""The three ways in which answers are gathered, each with its own exact test."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import fmean, pvariance
from typing import NamedTuple

from pytest_skillopt.evidence.statistics import Z, paired_interval, sign_test, sums_of, two_sided

#: Scores are counted in steps of this fraction, so that the exact tests add whole numbers.
_STEPS = 60


class Answer(NamedTuple):
    hard: float
    soft: float


class Unit(NamedTuple):
    """One piece of evidence: an item with its repeats, or a family of items."""

    before: Sequence[Answer]
    after: Sequence[Answer]

    @property
    def change(self) -> Answer:
        before, after = mean(self.before), mean(self.after)
        return Answer(round(after.hard - before.hard, 12), round(after.soft - before.soft, 12))


class Tested(NamedTuple):
    p_value: float
    #: The 95% interval of the change in pass rate.
    interval: tuple[float, float]
    #: For each unit, the change in the score that was tested.
    changes: Sequence[float]


Design = Callable[[Sequence[Unit]], Tested]


def mean(answers: Sequence[Answer]) -> Answer:
    return Answer(fmean(answer.hard for answer in answers), fmean(answer.soft for answer in answers))


def by_item(units: Sequence[Unit]) -> Tested:
    """Held-out items, passed or failed: McNemar's test. A family is one win or one loss, whatever its size."""
    signs = [(unit.change.hard > 0) - (unit.change.hard < 0) for unit in units]
    wins, losses = signs.count(1), signs.count(-1)
    are_whole = signs == [unit.change.hard for unit in units]
    interval = paired_interval(wins, losses, len(units)) if are_whole else _family_interval(units)
    return Tested(sign_test(wins, losses), interval, signs)


def by_repeat(units: Sequence[Unit]) -> Tested:
    """A few items, each run several times. If the skills are alike, any answer could have fallen to either."""
    chances, observed = [], 0
    for before, after in units:
        steps = [round(answer.soft * _STEPS) for answer in (*before, *after)]
        chances.append(sums_of(len(after), steps))
        observed += sum(steps[len(before) :])
    variance = sum(_variance(side) for unit in units for side in unit) / len(units) ** 2
    return Tested(two_sided(chances, observed), _interval(units, variance), [unit.change.soft for unit in units])


def by_family(units: Sequence[Unit]) -> Tested:
    """Variations of a few items. If the skills are alike, a family's change could as well have gone the other way."""
    changes = [unit.change.soft for unit in units]
    steps = [round(change * _STEPS) for change in changes]
    p_value = two_sided([{step: 0.5, -step: 0.5} for step in steps if step], sum(steps))
    return Tested(p_value, _family_interval(units), changes)


def _family_interval(units: Sequence[Unit]) -> tuple[float, float]:
    # One more family that got better and one that got worse keep the interval open when all agree.
    padded = [*(unit.change.hard for unit in units), 1, -1]
    return _interval(units, pvariance(padded) / len(units))


def _interval(units: Sequence[Unit], variance: float) -> tuple[float, float]:
    change, margin = fmean(unit.change.hard for unit in units), Z * math.sqrt(variance)
    return max(change - margin, -1), min(change + margin, 1)


def _variance(answers: Sequence[Answer]) -> float:
    """Of their pass rate. Half a pass and half a failure are added, so that five out of five is not certainty."""
    rate = (sum(answer.hard for answer in answers) + 0.5) / (len(answers) + 1)
    return rate * (1 - rate) / len(answers)
