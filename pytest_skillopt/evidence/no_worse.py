"""Whether a held-out comparison shows a skill to be no worse. Finding no difference does not."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from pytest_skillopt.core.types import Outcome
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


def keeps_its_score(figure: Comparison, pairs: Iterable[tuple[Outcome, Outcome]], margin: float) -> bool:
    """For a skill that has shown a saving: it is no worse by the margin, or else not one item did worse.

    A few items can show only the second, which rules out less. Pruning may not rest on it, since it sets out to cut
    text and so has nothing but the score to go on. Checks count too, so giving up on a task that half passed is a loss.
    """
    changes: defaultdict[str, float] = defaultdict(float)
    for before, after in pairs:
        if before.scored:
            changes[before.item.id] += _credit(after) - _credit(before)
    if figure.delta.hard < 0 or round(sum(changes.values()), 9) < 0:
        return False
    return is_no_worse(figure, margin) or all(round(change, 9) >= 0 for change in changes.values())


def _credit(outcome: Outcome) -> float:
    return max(outcome.hard, outcome.soft) if outcome.scored else 0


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
