"""Rollouts of a skill with some set of changes made, and finding the changes that flip an item."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.types import Item, Outcome, Skill, Status
from pytest_skillopt.evidence.ablation import MARGIN, Draw, fails, passes, reworded
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.selection import as_selected

#: A change, such as a part that is taken away.
C = TypeVar("C", bound=Hashable)

#: A bisection that chance led astray is begun again, on new draws, up to so many times in all.
ATTEMPTS = 3
#: The most changes that are looked for as one joint cause.
LARGEST_CAUSE = 4
#: A failing item is tried under many versions, so a pass by chance must be rarer than a failure by chance.
HARM_MARGIN = MARGIN + 1
#: A rollout that errors is tried once more as this much later a repeat.
_SPARE_REPEAT = 100


class OutOfTrials(Exception):
    """More rollouts were asked for than the dry run promised."""


class Trials(Generic[C]):
    """Pays for each repeat of an item under each set of changes once."""

    def __init__(self, run: Run, build: Callable[[frozenset[C]], Skill], most: float = math.inf) -> None:
        self.rollouts = 0
        self._run, self._most = run, most
        self._build = lru_cache(maxsize=64)(build)
        self._outcomes: dict[tuple[frozenset[C], str, int], Outcome] = {}
        self._lanes = asyncio.Semaphore(run.session.options.concurrency)

    def add(self, changes: frozenset[C], outcome: Outcome) -> None:
        """Take a first repeat that has been rolled out already."""
        self._outcomes[changes, outcome.item.id, 0] = outcome

    async def draw(self, changes: frozenset[C], item: Item, repeat: int) -> Outcome:
        """Each repeat has its own wording, so it is a new draw even at temperature 0. An outage stops the run."""
        key = (changes, item.id, repeat)
        if key not in self._outcomes:
            async with self._lanes:
                skill = reworded(self._build(changes), repeat)
                outcome = await self._roll_out(skill, item, repeat)
                if outcome.status is Status.ERRORED:
                    outcome = await self._roll_out(skill, item, repeat + _SPARE_REPEAT)
            if outcome.status is Status.ERRORED:
                raise Stopped(StopReason.BACKEND, f"{item.id} could not be scored, in two tries: {outcome.error}")
            self._outcomes[key] = outcome
        return self._outcomes[key]

    async def _roll_out(self, skill: Skill, item: Item, repeat: int) -> Outcome:
        if self.rollouts >= self._most:
            raise OutOfTrials
        self.rollouts += 1
        scores = await self._run.evaluate(skill, [item], "trying changes", repeat=repeat, tolerant=True, quiet=True)
        return as_selected(self._run, scores[item.id]).as_failure()


def later(draw: Draw[frozenset[C]], skipped: int) -> Draw[frozenset[C]]:
    """The same draws without the first few."""

    def drawing(changes: frozenset[C], item: Item, repeat: int) -> Awaitable[Outcome]:
        return draw(changes, item, repeat + skipped)

    return drawing


@dataclass(frozen=True)
class Cause(Generic[C]):
    #: Together they flip the item, and with any one left out they do not.
    changes: frozenset[C]
    #: If not, the item does keep flipping, but these are only the best guess at why.
    confirmed: bool


async def find_cause(
    draw: Draw[frozenset[C]], item: Item, suspects: Sequence[C], *, passing: bool, likely: int = 0
) -> Cause[C] | None:
    """Make all the changes at once, and bisect them if that flips the item. None if it does not, or only by chance.

    `passing` is how the item does with no change. The first `likely` suspects are tried before the rest are halved.
    """
    whole = _Bisection(draw, item, passing)
    if not suspects or not await whole.flips(frozenset(suspects)):
        return None
    guess = frozenset(suspects[:1])
    for attempt in range(ATTEMPTS):
        bisection = _Bisection(later(draw, attempt), item, passing)
        found = await bisection.narrow(suspects, likely)
        if found and await bisection.confirms(found):
            return Cause(found, True)
        if not await whole.keeps_flipping(frozenset(suspects)):
            return None
        guess = found or guess
    return Cause(guess, False)


@dataclass(frozen=True)
class _Bisection(Generic[C]):
    draw: Draw[frozenset[C]]
    item: Item
    passing: bool

    async def flips(self, changes: frozenset[C]) -> bool:
        return bool((await self.draw(changes, self.item, 0)).hard) != self.passing

    async def keeps_flipping(self, changes: frozenset[C]) -> bool:
        if self.passing:
            return await fails(self.draw, changes, self.item)
        return await passes(self.draw, changes, self.item, HARM_MARGIN)

    async def _stays(self, changes: frozenset[C]) -> bool:
        if self.passing:
            # With no change it is known to pass. With some, a chance pass would blame one change too many.
            return await passes(self.draw, changes, self.item, MARGIN if changes else MARGIN - 1)
        return await fails(self.draw, changes, self.item, HARM_MARGIN)

    async def confirms(self, changes: frozenset[C]) -> bool:
        if not await self.keeps_flipping(changes):
            return False
        return all([await self._stays(changes - {change}) for change in changes])

    async def narrow(self, suspects: Sequence[C], likely: int) -> frozenset[C] | None:
        """The last suspect of the shortest run that flips the item is in the cause. Any other comes before it."""
        found: frozenset[C] = frozenset()
        while suspects and len(found) < LARGEST_CAUSE:
            too_few, enough = 0, len(suspects)
            while enough - too_few > 1:
                middle = too_few + 1 if too_few < likely else (too_few + enough) // 2
                if await self.flips(found.union(suspects[:middle])):
                    enough = middle
                else:
                    too_few = middle
            found |= {suspects[enough - 1]}
            suspects = suspects[: enough - 1]
            if await self.flips(found):
                return found
            if not await self.keeps_flipping(found.union(suspects)):
                break
        return None
