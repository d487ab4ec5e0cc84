"""Paired statistics on pass/fail outcomes, with the standard library alone."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_Z_POWER = NormalDist().inv_cdf(0.8)
#: Past this variance the normal curve is as good as the exact sum, which grows with the square of the items.
_NORMAL_VARIANCE = 100


class Rate(NamedTuple):
    passed: int
    runs: int

    @property
    def share(self) -> float:
        return self.passed / self.runs if self.runs else 0.0


def sign_test(wins: int, losses: int) -> float:
    """The exact two-sided p-value (McNemar's test) for so many changes each way."""
    changed = wins + losses
    ways, tail = 1, 0
    for k in range(min(wins, losses) + 1):
        tail += ways
        ways = ways * (changed - k) // (k + 1)
    return min(1.0, 2 * tail / (1 << changed))


def paired_interval(wins: int, losses: int, items: int) -> tuple[float, float]:
    """Tango's 95% score interval for the change in pass rate. It holds up with few items."""
    observed = (wins - losses) / items

    def plausible(change: float) -> bool:
        b = (2 * items - wins + losses) * change - wins - losses
        root = math.sqrt(max(b * b + 8 * items * losses * change * (1 - change), 0))
        variance = items * ((root - b) / (2 * items) + change * (1 - change))
        return (wins - losses - items * change) ** 2 <= Z**2 * variance

    def edge(outside: float) -> float:
        inside = observed
        for _ in range(50):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
        return inside

    return edge(-1.0), edge(1.0)


def items_to_settle(wins: int, losses: int, items: int) -> int | None:
    """How many items would show the observed change four times in five. None if there is no change."""
    if wins == losses:
        return None
    change, changed = abs(wins - losses) / items, (wins + losses) / items
    normal = ((Z * math.sqrt(changed) + _Z_POWER * math.sqrt(changed - change**2)) / change) ** 2
    # The exact test is stricter than the normal one, by about one changed item.
    return max(items + 1, math.ceil(normal + 1 / change), math.ceil(6 / change))


def drop_test(strata: Sequence[tuple[Rate, Rate]]) -> float:
    """The one-sided p-value that the second skill passes less often than the first, item by item.

    This is the exact Cochran-Mantel-Haenszel test, which for one item is Fisher's.
    """
    mixed = [(first, second) for first, second in strata if 0 < first.passed + second.passed < first.runs + second.runs]
    observed = sum(second.passed for _, second in mixed)
    chances = [_chances(*pair) for pair in mixed]
    means = []
    for item in chances:
        means.append(sum(passes * chance for passes, chance in enumerate(item)))
    mean_squares = sum(passes * passes * chance for item in chances for passes, chance in enumerate(item))
    variance = mean_squares - sum(mean * mean for mean in means)
    if variance > _NORMAL_VARIANCE:
        return NormalDist(sum(means), math.sqrt(variance)).cdf(observed + 0.5)
    totals = [1.0]
    for item in chances:
        grown = [0.0] * (len(totals) + len(item) - 1)
        for passes, chance in enumerate(item):
            for earlier, so_far in enumerate(totals):
                grown[earlier + passes] += so_far * chance
        totals = grown[: observed + 1]
    return min(1.0, sum(totals))


def _chances(first: Rate, second: Rate) -> list[float]:
    """For each number of passes, the chance that the second skill gets so many if the skills are alike."""
    passes, runs = first.passed + second.passed, first.runs + second.runs
    return [
        math.comb(second.runs, k) * math.comb(first.runs, passes - k) / math.comb(runs, passes)
        for k in range(min(passes, second.runs) + 1)
    ]


def sums_of(size: int, values: Sequence[int]) -> dict[int, float]:
    """The chance of each sum, when so many of the values are drawn."""
    ways: list[Counter[int]] = [Counter({0: 1}), *(Counter() for _ in range(size))]
    for value in values:
        for taken in reversed(range(size)):
            for total, number in ways[taken].items():
                ways[taken + 1][total + value] += number
    return {total: number / math.comb(len(values), size) for total, number in ways[size].items()}


def two_sided(chances: Iterable[Mapping[int, float]], observed: int) -> float:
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
