"""Finding which of several changes flips an item."""

from __future__ import annotations

from collections.abc import Awaitable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pytest_skillopt.core.types import Item, Outcome
from pytest_skillopt.evidence.confirming import MARGIN, Draw, fails, passes

#: A change, such as a part that is taken away.
C = TypeVar("C", bound=Hashable)
#: A bisection that chance led astray is begun again, on new draws, up to so many times in all.
ATTEMPTS = 3
#: The most changes that are looked for as one joint cause.
LARGEST_CAUSE = 4
#: A failing item is tried under many versions, so a pass by chance must be rarer than a failure by chance.
HARM_MARGIN = MARGIN + 1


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
