"""Telling the effect of a passage from noise. On a real model any change of text flips a few unrelated items."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from pytest_skillopt.core.types import Item, Outcome

T = TypeVar("T")

#: Gives one repeat of an item under some version of a skill, counted from 0, and pays for each only once.
Draw = Callable[[T, Item, int], Awaitable[Outcome]]

#: How many more failures than passes show that an item fails. With 10% of answers flipped, about one in a hundred
#: items that failed once by chance gets there.
MARGIN = 3
MOST_REPEATS = 9


async def fails(draw: Draw[T], version: T, item: Item, margin: int = MARGIN) -> bool:
    """Whether the item keeps failing. Repeats end as soon as its passes outnumber its failures."""
    return await _keeps(draw, version, item, passing=False, margin=margin)


async def passes(draw: Draw[T], version: T, item: Item, margin: int = MARGIN - 1) -> bool:
    """Whether the item keeps passing."""
    return await _keeps(draw, version, item, passing=True, margin=margin)


async def confirm(draw: Draw[T], good: T, bad: T, item: Item, margin: int = MARGIN) -> bool:
    """Whether the item is confirmed to fail under one version and to pass under the other."""
    return await fails(draw, bad, item, margin) and await passes(draw, good, item)


async def _keeps(draw: Draw[T], version: T, item: Item, *, passing: bool, margin: int) -> bool:
    lead = 0
    for repeat in range(MOST_REPEATS):
        outcome = (await draw(version, item, repeat)).as_failure()
        if not outcome.scored:
            return False
        lead += 1 if bool(outcome.hard) == passing else -1
        if lead < 0 or lead == margin:
            break
    return lead > 0
