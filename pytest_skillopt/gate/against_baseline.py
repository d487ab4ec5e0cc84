"""Comparing a skill's first pass with its baseline, and running again what changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_skillopt.core.atomic import to_json
from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import count
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item
from pytest_skillopt.evidence import judge
from pytest_skillopt.evidence.regression import MOST_ROUNDS, RERUNS_A_ROUND, Change, Judgement, Pair
from pytest_skillopt.evidence.tally import Tally, score
from pytest_skillopt.gate.baseline_models import USE_TODAYS, changed_settings
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.jobs import manifest
from pytest_skillopt.jobs.draws import Draws, draw, evaluator, every, require_an_answer, require_scored, worst
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES, prediction
from pytest_skillopt.runs.of_evaluation import BaselineFacts, Gate, ItemChange, Passes
from pytest_skillopt.suites.baseline import Baseline, item_hash

#: Reruns are numbered apart from repeats, so that neither takes the other's cached replies.
FIRST_RERUN = 1000


def model_names(plan: EvalPlan) -> dict[str, str]:
    return {role: name for role, name in manifest.model_names(plan).items() if role in ("target", "grader")}


class AgainstBaseline:
    """The gate for one run: the skill's outcomes beside its baseline's, with reruns where they differ."""

    def __init__(self, run: Run, plan: EvalPlan, baseline: Baseline, draws: Draws) -> None:
        self._run, self._plan, self._baseline, self._draws = run, plan, baseline, draws
        self._items = {key: outcomes[0].item for key, outcomes in draws.items() if Tally.of(outcomes).runs}
        #: The same skill on the same settings.
        self.unchanged = plan.same_as_baseline
        now = model_names(plan.for_baseline())
        self._other_models = {role: name for role, name in baseline.models.items() if now.get(role, name) != name}
        self._stored = {key: baseline.tallies[key] for key, item in self._items.items() if self._still_holds(item)}
        self._live: Draws = {}
        self._baseline_reruns: Draws = {}
        self._rounds = 0
        #: The further draws of the skill under test.
        self.reruns: Draws = {}
        self.first: dict[str, Pair] = {}
        self.changes: dict[str, Change] = {}
        self._judgement = Judgement()

    def _still_holds(self, item: Item) -> bool:
        """A stored result counts only for the same item, checks and models."""
        stored = self._baseline.tallies.get(item.id)
        same_item = self._baseline.hashes.get(item.id) == item_hash(item)
        return bool(stored and same_item and not self._other_models and stored.ran == self._tally(item.id).ran)

    def _tally(self, key: str) -> Tally:
        return Tally.of(self._draws[key])

    async def decide(self) -> None:
        missing = [item for key, item in self._items.items() if key not in self._stored]
        if self.unchanged:
            self._live = {item.id: self._draws[item.id] for item in missing}
        else:
            repeats = range(self._plan.suite.settings.evaluation.repeats)
            self._live = await self._draw_baseline(missing, "baseline", repeats)
            require_an_answer(self._live, self._draws, "baseline")
        for key in self._items:
            before = self._stored.get(key) or Tally.of(self._live[key])
            self.first[key] = (before, self._tally(key))
        self._judgement = await judge(self.first, self._rerun, 1 if self.unchanged else MOST_ROUNDS)
        for key, change in self._judgement.changes.items():
            # Only a stored result can have gone stale.
            is_flaky = change is Change.DRIFTED and key in self._live
            self.changes[key] = Change.FLAKY if is_flaky else change
        self._store_answers()
        self._run.caveats += self._caveats()

    async def _rerun(self, keys: Sequence[str]) -> Mapping[str, Pair]:
        start, items = FIRST_RERUN + self._rounds * RERUNS_A_ROUND, [self._items[key] for key in keys]
        repeats = range(start, start + RERUNS_A_ROUND)
        self._rounds += 1
        if self.unchanged:
            # One skill cannot regress from itself. Its reruns only tell flaky from drifted, so the cache may serve.
            before = after = await self._draw_today(items, "reruns", repeats)
        else:
            old_skill = self._draw_baseline(items, "reruns", repeats, fresh=True, quiet=True)
            before, after = await gather([old_skill, self._draw_today(items, "reruns", repeats, fresh=True)])
            require_an_answer(before, after, "reruns")
        for key in keys:
            self._baseline_reruns.setdefault(key, []).extend(before[key])
            self.reruns.setdefault(key, []).extend(after[key])
        return {key: (Tally.of(self._baseline_reruns[key]), Tally.of(self.reruns[key])) for key in keys}

    async def _draw_today(self, items: Sequence[Item], phase: str, repeats: range, *, fresh: bool = False) -> Draws:
        evaluate = evaluator(self._run, self._plan, no_answer_fails=not self.unchanged)
        drawn = await draw(self._run, evaluate, self._plan.skill, items, phase, repeats, fresh=fresh)
        require_scored(every(drawn), phase)
        return drawn

    async def _draw_baseline(
        self, items: Sequence[Item], phase: str, repeats: range, *, fresh: bool = False, quiet: bool = False
    ) -> Draws:
        run, skill = self._run, self._baseline.skill
        evaluate = evaluator(run, self._plan.for_baseline(), no_answer_fails=True)
        try:
            drawn = await draw(run, evaluate, skill, items, phase, repeats, fresh=fresh, quiet=quiet)
            require_scored(every(drawn), phase)
        except Stopped as stop:
            if stop.reason is StopReason.BACKEND and self._plan.baseline_settings:
                message = f"the baseline cannot run on its own settings: {str(stop).rstrip('.')}. {USE_TODAYS}"
                raise Stopped(stop.reason, message) from None
            raise
        return drawn

    def _store_answers(self) -> None:
        folder, rows = self._run.folder, []
        for key in self._items:
            if key in self._stored and key in self._baseline.predictions:
                rows.append(self._baseline.predictions[key])
            elif outcomes := self._live.get(key) or self._baseline_reruns.get(key):
                rows.append(prediction(worst(outcomes)))
        folder.write("baseline_skill.md", self._baseline.skill.encode())
        then, now = self._baseline.skill.files, self._plan.skill.files
        folder.write_files(FIRST_FILES, {name: data for name, data in then.items() if now.get(name) != data})
        folder.write_files(SCORED_FILES, {name: data for name, data in now.items() if then.get(name) != data})
        if rows:
            folder.write("predictions/baseline.jsonl", "".join(to_json(row, indent=None) for row in rows))
        if self.reruns:
            folder.write_predictions("reruns_baseline", every(self._baseline_reruns))
            folder.write_predictions("reruns_eval", every(self.reruns))

    def _caveats(self) -> list[str]:
        found = []
        if self._other_models:
            then, now = score(self._baseline.tallies.values()), model_names(self._plan.for_baseline())
            swaps = " and ".join(f"{role} {name}, not {now[role]}" for role, name in self._other_models.items())
            found.append(
                f"The baseline comes from another model ({swaps}), where {then.passed} of {then.items} passed. "
                "Its skill was scored again, so the gate compares the skills and not the models."
            )
        if drifted := list(self.changes.values()).count(Change.DRIFTED):
            found.append(
                f"The baseline's own skill now fails {count(drifted, 'item')} that it passed when recorded, so the "
                "model or the agent has changed. --skillopt-min-score and must_pass guard against that."
            )
        unanswered = {one.item.id for drawn in self._draws.values() for one in drawn if one.no_answer}
        if unanswered:
            found.append(
                f"On {count(len(unanswered), 'item')} the target refused, or its reply was empty or cut off. "
                "The baseline drew answers there, so they count as failures."
            )
        if unguarded := self._newly_skipped():
            found.append(f"{count(unguarded, 'check')} ran for the baseline but not now, so the gate covers less.")
        return found

    def _newly_skipped(self) -> int:
        then = self._baseline
        return sum(
            index not in self._tally(item.id).ran and (item.id, index) not in self._plan.deselected
            for item in self._plan.items
            if item.id in then.tallies and then.hashes[item.id] == item_hash(item)
            for index in then.tallies[item.id].ran
        )

    @property
    def regressions(self) -> list[str]:
        return [key for key, change in self.changes.items() if change.is_regression]

    def totals(self, key: str) -> Pair:
        """The first pass and the reruns together."""
        (before, after), again = self.first[key], self._judgement.reruns.get(key)
        return (before if self.unchanged else before + again[0], after + again[1]) if again else (before, after)

    def fell(self, key: str, index: int) -> bool:
        """Whether this check passed less often than with the baseline's skill, in the reruns."""
        before, after = self._judgement.reruns[key]
        return after.check(index).share < before.check(index).share

    def fill_in(self, gate: Gate) -> None:
        plan, then, scored = self._plan, self._baseline, self._plan.scored_ids
        gate.baseline = BaselineFacts(
            source=then.source,
            same_skill=then.skill.fingerprint == plan.skill.fingerprint,
            changed_settings=changed_settings(plan),
            other_models=self._other_models,
            score=score(self.first[key][0] for key in self.first if key in scored),
        )
        gate.p_value = None if self.unchanged else self._judgement.p_value
        gate.changes = [self._change(key, change) for key, change in self.changes.items()]
        comparable = [item for split in then.splits for item in plan.splits.get(split, ())]
        # An unsplit suite's items may move between splits as it grows.
        splits = plan.suite.splits if plan.suite.unsplit else then.splits
        remaining = {item.id for split in splits for item in plan.suite.splits.get(split, ())}
        remaining |= {item.id for items in plan.suite.splits.values() for item in items if item.must_pass}
        gate.added = [item.id for item in comparable if item.id not in then.hashes]
        gate.removed = [key for key in then.hashes if key not in remaining]
        gate.edited = [item.id for item in plan.items if then.hashes.get(item.id, item_hash(item)) != item_hash(item)]

    def _change(self, key: str, change: Change) -> ItemChange:
        before, after = self.totals(key)
        rates, check = (before.rate, after.rate), None
        # An item that fails either way is told by the check that moved.
        if not (before.passed or after.passed):
            index = max(after.ran, key=lambda one: abs(before.check(one).share - after.check(one).share))
            rates, check = (before.check(index), after.check(index)), self._draws[key][0].results[index].expected
        then, now = (Passes(passed=rate.passed, runs=rate.runs) for rate in rates)
        return ItemChange(id=key, change=change, check=check, before=then, after=now)
