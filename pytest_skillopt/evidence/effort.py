"""What a task takes with a skill, in tokens and turns, and whether a rise is more than noise."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence

from pytest_skillopt.core.results import Stored
from pytest_skillopt.core.types import Outcome
from pytest_skillopt.evidence.tally import Tally, known_mean

#: If the rise is just the limit, so many passes all lie beyond it by chance once in 70 times.
CONFIRMING_PASSES = 4


class Means(Stored):
    """For each rollout of the target. None where the agent cannot tell."""

    tokens: float | None
    turns: float | None


class Spent(Means):
    #: Dollars, whether or not the cache saved paying them again.
    cost: float | None


class Effort(Stored):
    """Both skills' means are over the same items. `baseline` and `delta` are None with nothing to compare."""

    baseline: Means | None
    best: Means
    delta: Means | None
    items: int

    @property
    def token_increase(self) -> float | None:
        """In percent."""
        if not (self.baseline and self.baseline.tokens and self.best.tokens):
            return None
        return 100 * (self.best.tokens / self.baseline.tokens - 1)


def spent(outcomes: Iterable[Outcome]) -> Spent:
    scored = [outcome for outcome in outcomes if outcome.scored]
    means = _means([Tally.of([outcome]) for outcome in scored])
    return Spent(**dict(means), cost=known_mean(outcome.rollout.cost for outcome in scored))


def effort(pairs: Iterable[tuple[Tally | None, Tally]]) -> Effort:
    """From each item's tallies: the baseline's, if it has one, then that of the skill under test."""
    measured = [(before, after) for before, after in pairs if after.has_effort]
    both = [(old, new) for old, new in measured if old and old.has_effort and bool(old.tokens) == bool(new.tokens)]
    if not both:
        return Effort(baseline=None, best=_means([after for _, after in measured]), delta=None, items=len(measured))
    then, now = _means([old for old, _ in both]), _means([new for _, new in both])
    delta = Means(tokens=_less(now.tokens, then.tokens), turns=_less(now.turns, then.turns))
    return Effort(baseline=then, best=now, delta=delta, items=len(both))


def effort_of(pairs: Iterable[tuple[Outcome, Outcome]]) -> Effort:
    """The same from outcomes, of which an item may have several."""
    pairs = list(pairs)
    found = effort((Tally.of([before]), Tally.of([after])) for before, after in pairs)
    return found.model_copy(update={"items": min(found.items, len({after.item.id for _, after in pairs}))})


def _means(tallies: Sequence[Tally]) -> Means:
    tokens, turns = known_mean(one.tokens for one in tallies), known_mean(one.turns for one in tallies)
    return Means(tokens=tokens and round(tokens, 1), turns=turns and round(turns, 2))


def _less(now: float | None, then: float | None) -> float | None:
    return None if now is None or then is None else round(now - then, 2)


async def rises_beyond(percent: float, again: Callable[[int], Awaitable[Effort]]) -> bool:
    """Whether the skill's cheapest new pass over the items is beyond the limit on the baseline's dearest.

    This is the exact Mann-Whitney test on whole passes. So one item that loops counts by its size, and nothing is
    assumed of how tokens are spread. `again` runs each item once on both skills.
    """
    before, after = [], []
    for number in range(1, CONFIRMING_PASSES + 1):
        found = await again(number)
        if not (found.baseline and found.baseline.tokens and found.best.tokens):
            return False
        before.append(found.baseline.tokens)
        after.append(found.best.tokens)
        if min(after) <= max(before) * (1 + percent / 100):
            return False
    return True
