"""The pruning job: coverage on the train and validation items, a shorter skill, then the held-out evidence for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.types import Edit, Item, Skill, Verdict
from pytest_skillopt.coverage.measuring import Coverage, State
from pytest_skillopt.coverage.pruner import Pruner
from pytest_skillopt.coverage.record import measure_and_record
from pytest_skillopt.coverage.work import pruning_items
from pytest_skillopt.evidence.no_worse import is_no_worse, items_to_rule_out
from pytest_skillopt.jobs.held_out import HeldOut
from pytest_skillopt.jobs.on_suite import judge_on_suite
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.small_suite import repeat_calls
from pytest_skillopt.jobs.within_budget import within_budget
from pytest_skillopt.models import prices
from pytest_skillopt.runs.trained_skill import write_best
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.parts import Part, skill_tokens
from pytest_skillopt.training.history import edit_record
from pytest_skillopt.training.stages.optimizer import Optimizer

REQUESTS = 1000


async def prune(run: Run) -> None:
    await _Job(run).run()


class _Job:
    def __init__(self, run: Run) -> None:
        plan = run.plan
        self._run, self._plan, self._budget = run, plan, run.session.budget
        self._settings = plan.suite.settings.train
        self._coverage = Coverage(run, pruning_items(plan))
        self._optimizer = Optimizer(run.model("optimizer"), plan.suite.settings, run.session.registry.checks)
        self._pruner = Pruner(run, self._optimizer, Guards(plan.skill, (), None, allow_exec=plan.allow_exec))

    async def run(self) -> None:
        run = self._run
        run.result.update(verdict=Verdict.NO_HELD_OUT, held_out=None, validation=None, edits=[], removed=[])
        run.folder.write("initial_skill.md", self._plan.skill.encode())
        run.folder.write_json("history.json", {"steps": []})
        try:
            self._keep_back_the_report()
            spent = await within_budget(run, self._shorten)
            async with self._budget.clock():
                await self._judge(self._pruner.skill)
        finally:
            write_best(run.folder, self._plan.skill, self._pruner.skill, self._plan.skill_path)
            run.result["prune"] = self._record()
        if spent:
            raise spent

    async def _judge(self, shorter: Skill) -> None:
        if self._plan.suite.is_small:
            self._run.result["variations"] = None
            await judge_on_suite(self._run, shorter, [])
        else:
            await HeldOut(self._run).judge(shorter)

    def _keep_back_the_report(self) -> None:
        plan, registry = self._plan, self._run.session.registry
        held_out = sum(plan.rollout_calls(plan.splits["test"], registry).values())
        self._budget.reserved = 2 * held_out + repeat_calls(plan, registry).total()

    async def _shorten(self) -> None:
        coverage, pruner = self._coverage, self._pruner
        await measure_and_record(self._run, coverage)
        await pruner.drop(coverage.having(State.HARMFUL), coverage.passing)
        items = self._items_to_keep()
        untested = coverage.having(State.UNTESTED) if self._settings.prune_untested else []
        await pruner.drop([*self._spare_copies(), *untested], items)
        unguarded = [part for part in coverage.having(State.UNTESTED, State.UNCLEAR) if part not in pruner.dropped]
        if len(unguarded) + len(pruner.dropped) == len(coverage.parts):
            return
        if self._optimizer.writes_lines:
            self._run.caveats.append("Nothing was condensed, since that takes an optimizer that can write JSON edits.")
            return
        await pruner.condense(unguarded, items)
        if self._optimizer.failures:
            self._run.caveats.append(f"A request to condense the skill failed: {self._optimizer.failures[-1]}")

    def _items_to_keep(self) -> list[Item]:
        """Those that passed at first, and those that a harmful part was holding back."""
        coverage = self._coverage
        mended = {key for part in self._pruner.dropped for key in coverage.harms[part]}
        return [*coverage.passing, *(item for item in coverage.items if item.id in mended)]

    def _spare_copies(self) -> list[Part]:
        """Redundant parts, leaving one of each cover. The longest stays, since it may say more than the items test."""
        gone, spare = set(self._pruner.dropped), []
        for part in sorted(self._coverage.having(State.REDUNDANT), key=lambda part: part.tokens):
            if all(cover - gone - {part} for cover in self._coverage.covers if part in cover):
                gone.add(part)
                spare.append(part)
        return spare

    def _record(self) -> dict[str, Any]:
        pruner, held_out, margin = self._pruner, self._run.result["held_out"], self._settings.prune_margin
        changed = pruner.skill != self._plan.skill
        no_worse = changed and is_no_worse(held_out, margin)
        return {
            "before": self._size(self._plan.skill),
            "after": self._size(pruner.skill),
            "dropped": [self._change(part) for part in pruner.dropped],
            "condensed": [self._change(edit) for edit in pruner.condensed],
            "refused": [{**self._change(refusal.change), "reason": refusal.reason} for refusal in pruner.refusals],
            "untested_kept": len(self._kept(self._coverage.having(State.UNTESTED))),
            "margin": margin,
            "no_worse": no_worse,
            "items_to_settle": items_to_rule_out(held_out, margin) if changed and not no_worse else None,
        }

    def _kept(self, parts: Sequence[Part]) -> list[Part]:
        if self._settings.prune_untested:
            return []
        return [part for part in parts if part not in self._pruner.dropped]

    def _size(self, skill: Skill) -> dict[str, Any]:
        tokens, target = skill_tokens(skill), self._run.session.providers[self._plan.models["target"]]
        cost = prices.cost(target, Reply("", tokens, 0))
        return {"tokens": tokens, "cost_per_1000_requests": None if cost is None else REQUESTS * cost}

    def _change(self, change: Part | Edit) -> dict[str, Any]:
        if isinstance(change, Edit):
            return dict(edit_record(change))
        file = change.file or self._plan.skill_path.name
        return {"file": file, "title": change.title, "lines": change.lines, "state": self._coverage.state(change)}
