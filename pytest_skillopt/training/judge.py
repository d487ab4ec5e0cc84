"""What training and pruning end in: the first skill against the one that they found, whatever the budget."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pytest_skillopt.agents.python_tests.overlap import Asked
from pytest_skillopt.core.errors import Stopped
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Scores, Skill
from pytest_skillopt.execution.evaluator import Evaluator
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import repeat_calls
from pytest_skillopt.runs.folder import INITIAL_SKILL
from pytest_skillopt.training.held_out import HeldOut
from pytest_skillopt.training.must_pass import must_pass_items, run_must_pass
from pytest_skillopt.training.on_suite import judge_on_suite


class _NotingEvaluator(Evaluator):
    def __init__(self, run: Run, asked: Asked) -> None:
        super().__init__(run.plan, run.session.runner, run.session.options.concurrency, run.emit)
        self._asked = asked

    async def __call__(self, skill: Skill, items: Sequence[Item], phase: str, **options: Any) -> Scores:
        scores = await super().__call__(skill, items, phase, **options)
        self._asked.note(scores.values())
        return scores


class Judge:
    """Holds the test split and the variations, and keeps back the calls that scoring them takes."""

    def __init__(self, run: Run) -> None:
        self._run, self._plan, self._budget = run, run.plan, run.session.budget
        self._variations: Sequence[Item] = ()
        self._asked = Asked()
        if any(item.agent == "python" for item in run.plan.items):
            run.evaluate = _NotingEvaluator(run, self._asked)
        run.folder.write(INITIAL_SKILL, run.plan.skill.encode())
        run.record.validation, run.record.edits, run.record.removed = None, [], []
        run.record.must_pass_failed, run.record.must_pass_unscored = [], []
        if run.plan.suite.is_small:
            run.record.on_suite = run.record.variations = None

    def add_variations(self, variations: Sequence[Item]) -> None:
        self._variations = variations
        self._keep_back()

    def _keep_back(self) -> None:
        plan, registry = self._plan, self._run.session.registry
        if not plan.keeps_back:
            return
        once = sum(plan.rollout_calls([*plan.splits["test"], *self._variations], registry).values())
        must_pass = sum(plan.rollout_calls(must_pass_items(plan), registry).values())
        self._budget.reserved = 2 * once + must_pass + repeat_calls(plan, registry).total()

    async def after(self, work: Callable[[], Awaitable[None]], best: Callable[[], Skill]) -> None:
        """Do the work, then judge its best skill. A spent budget stops the run only once that is done."""
        run, spent = self._run, None
        self._keep_back()
        try:
            async with self._budget.clock():
                run.emit("phase", name="connect", items=[])
                await gather(run.session.providers[spec].prepare() for spec in run.plan.models.values())
                await work()
        except Stopped as stop:
            if not stop.reason.is_budget:
                raise
            spent = stop
        finally:
            self._budget.reserved = 0
        async with self._budget.clock():
            # First, so that a run with a figure to ship on has been through these.
            await run_must_pass(run, best())
            if self._plan.suite.is_small:
                await judge_on_suite(run, best(), self._variations)
            else:
                await HeldOut(run).judge(best(), lambda: self._asked.leak(self._plan.splits["test"]))
        if spent:
            raise spent
