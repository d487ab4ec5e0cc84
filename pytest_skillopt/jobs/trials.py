"""Rollouts of a skill with some set of changes made."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Generic

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.types import Item, Outcome, Skill, Status
from pytest_skillopt.evidence.causes import C
from pytest_skillopt.jobs.draws import as_selected
from pytest_skillopt.jobs.run import Run

#: A rollout that errors is tried once more, in this series.
_SPARE_SERIES = 100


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
        """An outage stops the run."""
        key = (changes, item.id, repeat)
        if key not in self._outcomes:
            async with self._lanes:
                skill = self._build(changes)
                outcome = await self._roll_out(skill, item, repeat)
                if outcome.status is Status.ERRORED:
                    outcome = await self._roll_out(skill, item, repeat, _SPARE_SERIES)
            if outcome.status is Status.ERRORED:
                raise Stopped(StopReason.BACKEND, f"{item.id} could not be scored, in two tries: {outcome.error}")
            self._outcomes[key] = outcome
        return self._outcomes[key]

    async def _roll_out(self, skill: Skill, item: Item, repeat: int, series: int = 0) -> Outcome:
        if self.rollouts >= self._most:
            raise OutOfTrials
        self.rollouts += 1
        scores = await self._run.evaluate.again(skill, [item], repeat, series=series)
        return as_selected(self._run, scores[item.id]).as_failure()
