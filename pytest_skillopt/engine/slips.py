"""Telling a slip from a fault by running the item again, and noticing a target that slips too often."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.engine.evaluator import Evaluator

#: The most failed items that are run again at a time, and so the most that one trial can be forgiven.
RERUNS = 3
#: A target is steady while, past the first, at most this share of the items that passed slip.
STEADY_SHARE = 0.05
#: Says nothing, but makes a rerun a new draw even at temperature 0.
BLANK = "\n<!-- -->\n"


class Slips:
    def __init__(self, evaluate: Evaluator) -> None:
        self._evaluate = evaluate
        # By skill and item, since a trial may be repeated from the journal.
        self._chances: set[tuple[str, str]] = set()
        self._slips: set[tuple[str, str]] = set()
        self._erratic = False

    @property
    def steady(self) -> bool:
        """Nothing so far shows that the target's answers often change without a cause."""
        return not self._erratic and len(self._slips) <= 1 + STEADY_SHARE * len(self._chances)

    def call_erratic(self) -> None:
        self._erratic = True

    def note_chances(self, skill: Skill, passed_before: Iterable[str]) -> None:
        self._chances |= {(skill.body, key) for key in passed_before}

    async def among(self, failed: Sequence[Item], skill: Skill) -> list[str]:
        """Those of the first few items that pass when run again. None, if that makes the target unsteady."""
        alike = skill.with_body(skill.body + BLANK)
        again = await self._evaluate(alike, failed[:RERUNS], "rerun", tolerant=True, quiet=True)
        slips = [key for key, now in again.items() if now.hard]
        self._slips |= {(skill.body, key) for key in slips}
        return slips if self.steady else []
