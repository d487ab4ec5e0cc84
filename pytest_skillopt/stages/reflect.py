"""Reflect: read minibatches of failures and of successes, and propose a patch for each."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_skillopt.core.threads import cancel_all, gather
from pytest_skillopt.core.types import Edit, Outcome, Skill, Status
from pytest_skillopt.stages.lessons import draw_lessons
from pytest_skillopt.stages.optimizer import Optimizer, edits_in
from pytest_skillopt.stages.transcripts import chunks, missing_texts, transcripts


@dataclass(frozen=True)
class Patch:
    #: "failures" or "successes".
    source: str
    edits: Sequence[Edit]
    #: The optimizer put these in order when it merged them.
    ranked: bool = False


class Reflection:
    """Starts on each minibatch of failures as it fills. Errored rollouts are never shown."""

    def __init__(self, optimizer: Optimizer, skill: Skill, budget: int) -> None:
        self._optimizer, self._skill, self._budget = optimizer, skill, budget
        self._settings = optimizer.settings.gradient
        self._failures: list[Outcome] = []
        self._successes: list[Outcome] = []
        self._started: list[asyncio.Task[Patch]] = []

    def add(self, outcome: Outcome) -> None:
        if outcome.status is Status.PASSED and not self._settings.failure_only:
            self._successes.append(outcome)
        elif outcome.status is Status.FAILED:
            self._failures.append(outcome)
        if len(self._failures) == self._settings.minibatch_size and not self._optimizer.writes_lines:
            self._start("failures", self._failures)
            self._failures = []

    async def patches(self) -> list[Patch]:
        """Those from failures come first."""
        if self._optimizer.writes_lines:
            return [Patch("failures", await draw_lessons(self._optimizer, self._skill, self._failures, self._budget))]
        if self._failures:
            self._start("failures", self._failures)
        # Successes seldom teach much, so a thrifty batch shows one minibatch of them.
        most = 1 if self._settings.end_batch_early else None
        for minibatch in chunks(self._successes, self._settings.minibatch_size)[:most]:
            self._start("successes", minibatch)
        return await gather(self._started)

    async def close(self) -> None:
        await cancel_all(self._started)

    def _start(self, source: str, minibatch: Sequence[Outcome]) -> None:
        self._started.append(asyncio.create_task(self._analyse(source, minibatch)))

    async def _analyse(self, source: str, minibatch: Sequence[Outcome]) -> Patch:
        optimizer = self._optimizer
        sections = {source: transcripts(minibatch), "most_edits": str(self._budget)}
        wanted = [text for outcome in minibatch for text in missing_texts(outcome, optimizer.checks)]
        reply = await optimizer.consult(f"reflect_{source}", self._skill, sections, wanted=wanted)
        return Patch(source, edits_in(reply), ranked=source == "failures")
