"""Whether a held-out comparison shows a skill to be no worse. Finding no difference does not."""

from __future__ import annotations

import math

from pytest_skillopt.evidence.comparison import Comparison
from pytest_skillopt.evidence.statistics import paired_interval

_MOST_ITEMS = 100_000


def is_no_worse(held_out: Comparison | None, margin: float) -> bool:
    """The score did not fall, and the 95% interval rules out a loss of more than the margin.

    An item that errored might have been lost, so it counts as a loss.
    """
    if not held_out or held_out.delta.hard < 0:
        return False
    delta, unscored = held_out.delta, held_out.unscored
    low, _ = paired_interval(delta.fixed, delta.broken + unscored, held_out.families + unscored)
    return min(low, delta.ci95[0]) >= -margin  # A family that was fixed may have gained only a little.


def items_to_rule_out(held_out: Comparison | None, margin: float) -> int | None:
    """How many items would show it, if they changed at the same rates. None if the score fell."""
    if not held_out or held_out.delta.hard < 0 or held_out.unscored:
        return None
    items = held_out.families
    fixed, broken = held_out.delta.fixed / items, held_out.delta.broken / items
    while items < _MOST_ITEMS:
        items = math.ceil(items * 1.02)
        if paired_interval(round(fixed * items), round(broken * items), items)[0] >= -margin:
            return items
    return None
