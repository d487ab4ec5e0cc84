"""The pruning job: coverage on the train and validation items, a shorter skill, then the held-out evidence for it."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.types import Edit, Item, Skill
from pytest_skillopt.coverage.measuring import Coverage, State
from pytest_skillopt.coverage.pruner import Pruner
from pytest_skillopt.coverage.record import recording
from pytest_skillopt.coverage.work import pruning_items
from pytest_skillopt.evidence.no_worse import is_no_worse, items_to_rule_out
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.models import prices
from pytest_skillopt.runs.folder import HISTORY
from pytest_skillopt.runs.of_training import Cut, EditText, Pruning, RefusedCut, RefusedEdit, Size
from pytest_skillopt.runs.trained_skill import write_best
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.parts import Part, skill_tokens
from pytest_skillopt.training import Judge, Optimizer

REQUESTS = 1000


async def prune(run: Run) -> None:
    await _Job(run).run()


class _Job:
    def __init__(self, run: Run) -> None:
        plan = run.plan
        self._run, self._plan, self._judge = run, plan, Judge(run)
        self._settings = plan.suite.settings.train
        # What goes must be no more than what was tested, and a paragraph may hold several rules.
        self._coverage = Coverage(run, pruning_items(plan), by_sentence=True)
        self._optimizer = Optimizer(run.model("optimizer"), plan.suite.settings, run.session.registry.checks)
        self._pruner = Pruner(run, self._optimizer, Guards(plan.skill, (), None, allow_exec=plan.allow_exec))

    async def run(self) -> None:
        run = self._run
        run.folder.write_json(HISTORY, {"steps": []})
        try:
            await self._judge.after(self._shorten, lambda: self._pruner.skill)
        finally:
            write_best(run.folder, self._plan.skill, self._pruner.skill, self._plan.skill_path)
            run.record.prune = self._record()

    async def _shorten(self) -> None:
        coverage, pruner = self._coverage, self._pruner
        with recording(self._run, coverage):
            await coverage.measure()
        await pruner.drop(self._prose(State.HARMFUL), coverage.passing)
        items = self._items_to_keep()
        untested = coverage.having(State.UNTESTED) if self._settings.prune_untested else []
        await pruner.drop([*self._spare_copies(), *untested], items)
        settled = {*pruner.dropped, *self._prose(State.NEEDED, State.HARMFUL, State.REDUNDANT)}
        unguarded = [part for part in coverage.parts if part not in settled]
        if len(unguarded) + len(pruner.dropped) == len(coverage.parts):
            return
        if self._optimizer.writes_lines:
            self._run.caveats.append("Nothing was condensed, since that takes an optimizer that can write JSON edits.")
            return
        await pruner.condense(unguarded, items)
        if self._optimizer.failures:
            self._run.caveats.append(f"A request to condense the skill failed: {self._optimizer.failures[-1]}")

    def _prose(self, *states: State) -> list[Part]:
        """An item that tests one line of a code block or a data file says nothing of its other lines."""
        return [part for part in self._coverage.having(*states) if not part.is_code]

    def _items_to_keep(self) -> list[Item]:
        """Those that passed at first, and those that a harmful part was holding back."""
        coverage = self._coverage
        mended = {key for part in self._pruner.dropped for key in coverage.harms[part]}
        return [*coverage.passing, *(item for item in coverage.items if item.id in mended)]

    def _spare_copies(self) -> list[Part]:
        """Redundant parts, leaving one of each cover. The longest stays, since it may say more than the items test."""
        gone, spare = set(self._pruner.dropped), []
        for part in sorted(self._prose(State.REDUNDANT), key=lambda part: part.tokens):
            if all(cover - gone - {part} for cover in self._coverage.covers if part in cover):
                gone.add(part)
                spare.append(part)
        return spare

    def _record(self) -> Pruning:
        pruner, held_out, margin = self._pruner, self._run.record.held_out, self._settings.prune_margin
        changed = pruner.skill != self._plan.skill
        no_worse = changed and is_no_worse(held_out, margin)
        return Pruning(
            before=self._size(self._plan.skill),
            after=self._size(pruner.skill),
            dropped=[self._cut(part) for part in pruner.dropped],
            condensed=[EditText.of(edit) for edit in pruner.condensed],
            refused=[self._refused(refusal.change, refusal.reason) for refusal in pruner.refusals],
            untested_kept=len(self._kept(self._coverage.having(State.UNTESTED))),
            margin=margin,
            no_worse=no_worse,
            items_to_settle=items_to_rule_out(held_out, margin) if changed and not no_worse else None,
        )

    def _kept(self, parts: Sequence[Part]) -> list[Part]:
        if self._settings.prune_untested:
            return []
        return [part for part in parts if part not in self._pruner.dropped]

    def _size(self, skill: Skill) -> Size:
        tokens, target = skill_tokens(skill), self._run.session.providers[self._plan.models["target"]]
        cost = prices.cost(target, Reply("", tokens, 0))
        return Size(tokens=tokens, cost_per_1000_requests=None if cost is None else REQUESTS * cost)

    def _cut(self, part: Part) -> Cut:
        file = part.file or self._plan.skill_path.name
        return Cut(file=file, title=part.title, lines=part.lines, state=self._coverage.state(part))

    def _refused(self, change: Part | Edit, reason: str) -> RefusedCut | RefusedEdit:
        if isinstance(change, Edit):
            return RefusedEdit.of(change, reason=reason)
        return RefusedCut(**dict(self._cut(change)), reason=reason)
