"""The one door to a score."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome, Scores, Skill, Status
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.rollouts import Runner
from pytest_skillopt.skills.wordings import Wording, with_comments

#: So many errors before any score mean that no request can work.
HOPELESS_ERRORS = 8


@dataclass(frozen=True)
class Cutoff:
    """Scoring ends at the first item, in the order given, where the losses add up to the allowance."""

    loss: Callable[[Outcome], float]
    allowance: float


_NEVER = Cutoff(lambda _: 0, math.inf)


class _Decided(Exception):
    pass


class _Tally:
    """Takes outcomes as they come, and keeps the run of them that does not depend on timing."""

    def __init__(self, cutoff: Cutoff, each: Callable[[Outcome], None] | None) -> None:
        self.kept: Scores = {}
        self.errors: list[str] = []
        self.scored = 0
        self._cutoff, self._each = cutoff, each
        self._ahead: dict[int, Outcome] = {}
        self._seen_loss = self._kept_loss = 0.0

    @property
    def needs_more(self) -> bool:
        return self._seen_loss < self._cutoff.allowance

    def add(self, index: int, outcome: Outcome) -> None:
        self.scored += outcome.scored
        if outcome.status is Status.ERRORED:
            self.errors.append(outcome.error)
        self._seen_loss += self._cutoff.loss(outcome)
        self._ahead[index] = outcome
        while self._kept_loss < self._cutoff.allowance and (due := self._ahead.pop(len(self.kept), None)):
            self.kept[due.item.id] = due
            self._kept_loss += self._cutoff.loss(due)
            if self._each:
                self._each(due)
        if self._kept_loss >= self._cutoff.allowance:
            raise _Decided


class Evaluator:
    def __init__(self, plan: Plan, runner: Runner, concurrency: int, emit: Callable[..., None]) -> None:
        self._plan, self._runner, self._concurrency, self._emit = plan, runner, concurrency, emit

    async def __call__(
        self,
        skill: Skill,
        items: Sequence[Item],
        phase: str,
        *,
        cutoff: Cutoff | None = None,
        each: Callable[[Outcome], None] | None = None,
        arrived: Callable[[Outcome], None] | None = None,
        tolerant: bool = False,
        repeat: int = 0,
        fresh: bool = False,
        quiet: bool = False,
    ) -> Scores:
        """Roll the skill out on the items.

        `each` hears of outcomes in the order of the items. `arrived` hears of them at once, in an order that
        depends on timing, so it is only for showing what a stopped run has. Too many errors, as a share of
        the items, stop the run unless `tolerant`. Each `repeat` number is a separate draw, and `fresh` passes
        over the cache. `quiet` work goes on beside the phase that is being shown.
        """
        plan, tally, waiting = self._plan, _Tally(cutoff or _NEVER, each), enumerate(items)
        emit: Callable[..., None] = (lambda *_, **__: None) if quiet else self._emit
        emit("phase", name=phase, items=[item.id for item in items])

        async def lane() -> None:
            while tally.needs_more and (entry := next(waiting, None)):
                index, item = entry
                emit("item", phase=phase, id=item.id, state="running")
                job = plan.job(skill, item, repeat=repeat, fresh=fresh)
                outcome = await self._runner.attempt(job)
                emit("item", phase=phase, id=item.id, state=outcome.error_kind or outcome.status.value)
                if arrived:
                    arrived(outcome)
                tally.add(index, outcome)
                if not tolerant:
                    self._limit_errors(tally, len(items), phase)
                await asyncio.sleep(0)  # Cached rollouts never wait, and would starve everything else.

        with suppress(_Decided):
            await gather(lane() for _ in range(min(self._concurrency, len(items))))
        return tally.kept

    async def again(
        self,
        skill: Skill,
        items: Sequence[Item],
        number: int,
        phase: str = "",
        *,
        series: int = 0,
        fresh: bool = False,
        wording: Wording = with_comments,
    ) -> Scores:
        """The items once more. Each `number` has its own wording, so it is new evidence even at temperature 0.

        Another `series` shares no cached reply with this one. Errors are the caller's to judge. With no `phase` it
        goes on beside the one that is being shown.
        """
        worded, repeat = wording(skill, number), series + number
        return await self(worded, items, phase, repeat=repeat, tolerant=True, fresh=fresh, quiet=not phase)

    def _limit_errors(self, tally: _Tally, total: int, phase: str) -> None:
        errors = len(tally.errors)
        allowed = max(1, self._plan.suite.settings.evaluation.max_error_rate * total)
        if errors > allowed or (not tally.scored and errors >= min(total, HOPELESS_ERRORS)):
            raise Stopped(StopReason.BACKEND, f"{errors} of {total} rollouts errored ({phase}): {tally.errors[-1]}")
