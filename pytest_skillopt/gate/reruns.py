"""Running items again on a skill and on its baseline's, so that each run is new evidence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item
from pytest_skillopt.evidence.regression import MOST_ROUNDS, RERUNS_A_ROUND, Pair, changed, fell
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.gate.baseline_models import USE_TODAYS
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.jobs.draws import Draws, as_selected, evaluator, every, require_an_answer, require_scored
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.skills.wordings import Wording, as_it_is, restyled

#: Reruns are numbered apart from repeats, so that neither takes the other's cached replies.
_SERIES = 999
#: For the single runs that are no part of a round.
_SPARE = [MOST_ROUNDS * RERUNS_A_ROUND + 1]
_CONTROLS = 4


@contextmanager
def on_its_own_settings(plan: EvalPlan) -> Iterator[None]:
    """For scoring the baseline's skill, whose model may be gone."""
    try:
        yield
    except Stopped as stop:
        if stop.reason is StopReason.BACKEND and plan.baseline_settings:
            message = f"the baseline cannot run on its own settings: {str(stop).rstrip('.')}. {USE_TODAYS}"
            raise Stopped(stop.reason, message) from None
        raise


class Reruns:
    """Each rerun restyles both skills in a new way. An item that any edit flips then goes both ways on both."""

    def __init__(self, run: Run, plan: EvalPlan, items: Mapping[str, Item], first: Mapping[str, Pair]) -> None:
        self._run, self._plan, self._items, self._first = run, plan, items, first
        self._wording: Wording = as_it_is if plan.same_as_baseline else restyled
        self._rounds = 0
        self.before: Draws = {}
        self.after: Draws = {}

    async def __call__(self, keys: Sequence[str]) -> Mapping[str, Pair]:
        """One more round. Gives the tallies of all the reruns so far."""
        before, after = await self._round(keys)
        if not self._rounds and await self._restyling_breaks_it(before):
            self._wording = as_it_is
            before, after = await self._round(keys)
            # A model that has gone bad fails the exact text too, and the comment is then not the cause.
            if not all(self._lost(key, before) for key in keys if fell(self._first[key])):
                self._run.caveats.append(
                    "The baseline's skill fails once a comment is added, so reruns used the exact text."
                )
        self._rounds += 1
        for key in keys:
            self.before.setdefault(key, []).extend(before[key])
            self.after.setdefault(key, []).extend(after[key])
        return {key: (Tally.of(self.before[key]), Tally.of(self.after[key])) for key in keys}

    async def still_pass(self, keys: Sequence[str]) -> list[str]:
        """Those on which the baseline's exact text does as well today as it did."""
        if self._wording is as_it_is:
            return []
        drawn = await self._baseline(keys, _SPARE, as_it_is)
        return [key for key in keys if not self._lost(key, drawn)]

    async def every_item(self, number: int, keys: Sequence[str]) -> list[Pair]:
        """One more answer from each skill, which is no part of a round."""
        numbers = [number]
        today = self._draw(keys, numbers, self._wording, is_baseline=False)
        before, after = await gather([self._baseline(keys, numbers, self._wording), today])
        return [(Tally.of(before[key]), Tally.of(after[key])) for key in keys]

    async def _round(self, keys: Sequence[str]) -> tuple[Draws, Draws]:
        start = self._rounds * RERUNS_A_ROUND + 1
        numbers = range(start, start + RERUNS_A_ROUND)
        today = self._draw(keys, numbers, self._wording, is_baseline=False)
        if self._plan.same_as_baseline:
            # One skill cannot regress from itself. Its reruns only tell flaky from drifted.
            drawn = await today
            return drawn, drawn
        before, after = await gather([self._baseline(keys, numbers, self._wording), today])
        require_an_answer(before, after, "reruns")
        return before, after

    async def _restyling_breaks_it(self, before: Draws) -> bool:
        """A program may parse its skill. Both sides would then fail alike, and hide any regression."""
        fallen = [key for key in before if fell(self._first[key])]
        if self._wording is as_it_is or not fallen or not all(self._lost(key, before) for key in fallen):
            return False
        steady = [key for key, pair in self._first.items() if pair[0].passed and not changed(pair)][:_CONTROLS]
        return not any(outcome.hard for outcome in every(await self._baseline(steady, _SPARE, self._wording)))

    def _lost(self, key: str, drawn: Draws) -> bool:
        """Whether a check that the baseline's skill passed at first never passes in these draws."""
        rates = zip(self._first[key][0].rates, Tally.of(drawn[key]).rates, strict=False)
        return any(then.passed and now.runs and not now.passed for then, now in rates)

    async def _baseline(self, keys: Sequence[str], numbers: Sequence[int], wording: Wording) -> Draws:
        with on_its_own_settings(self._plan):
            return await self._draw(keys, numbers, wording, is_baseline=True)

    async def _draw(self, keys: Sequence[str], numbers: Sequence[int], wording: Wording, *, is_baseline: bool) -> Draws:
        plan, items = self._plan, [self._items[key] for key in keys]
        assert plan.baseline
        # The cache cannot tell that a model has changed under its name, so it serves only where nothing can regress.
        differs = not plan.same_as_baseline
        evaluate = evaluator(self._run, plan.for_baseline() if is_baseline else plan, no_answer_fails=differs)
        skill, shown = (plan.baseline.skill, None) if is_baseline else (plan.skill, numbers[-1])
        passes = await gather(
            evaluate.again(skill, items, n, "reruns" * (n == shown), series=_SERIES, fresh=differs, wording=wording)
            for n in numbers
        )
        drawn = {key: [as_selected(self._run, scores[key]) for scores in passes] for key in keys}
        require_scored(every(drawn), "reruns")
        return drawn
