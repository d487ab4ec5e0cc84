"""Comparing a skill's first pass with its baseline, and running again what changed."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_skillopt.core.calls import SCORING_ROLES
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Item, Status
from pytest_skillopt.evidence import judge
from pytest_skillopt.evidence.regression import DROP_ALPHA, MOST_ROUNDS, Change, Judgement, Pair, is_far_worse
from pytest_skillopt.evidence.statistics import sign_test
from pytest_skillopt.evidence.tally import Tally, score, score_by_item
from pytest_skillopt.execution.options import GIT
from pytest_skillopt.gate.baseline_models import changed_settings
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.gate.reruns import Reruns, on_its_own_settings
from pytest_skillopt.gate.unstored_files import with_every_file
from pytest_skillopt.jobs import manifest
from pytest_skillopt.jobs.draws import Draws, draw, evaluator, every, require_an_answer, require_scored, worst
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES
from pytest_skillopt.runs.of_evaluation import BaselineFacts, Gate, ItemChange, Passes
from pytest_skillopt.suites.baseline import BASELINE_FILE, Baseline, baseline_of, item_hash, read_baseline


def model_names(plan: EvalPlan) -> dict[str, str]:
    return {role: name for role, name in manifest.model_names(plan).items() if role in SCORING_ROLES}


def _is_clear(passed: float, losses: Mapping[str, float]) -> bool:
    """Whether the losses are large, and outnumber the gains. Flaky items give as many of the one as of the other."""
    gained, lost = (sum(sign * loss > 0 for loss in losses.values()) for sign in (-1, 1))
    return is_far_worse(passed, sum(losses.values())) and sign_test(gained, lost) <= DROP_ALPHA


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
        self.first: dict[str, Pair] = {}
        self.reruns = Reruns(run, plan, self._items, self.first)
        self.changes: dict[str, Change] = {}
        self._judgement = Judgement()
        #: Where the model has changed so much that the baseline guards little, the items that its own skill lost.
        self.lost_to_the_model: list[str] = []

    def _still_holds(self, item: Item) -> bool:
        return not self._other_models and self._has_a_result(self._baseline, item)

    def _has_a_result(self, baseline: Baseline, item: Item) -> bool:
        """A stored result counts only for the same item and checks."""
        stored = baseline.tallies.get(item.id)
        same_item = baseline.hashes.get(item.id) == item_hash(item)
        return bool(stored and same_item and stored.ran == self._tally(item.id).ran)

    def _tally(self, key: str) -> Tally:
        return Tally.of(self._draws[key])

    async def decide(self) -> None:
        missing = [item for key, item in self._items.items() if key not in self._stored]
        if self.unchanged:
            self._live = {item.id: self._draws[item.id] for item in missing}
        else:
            self._live = await self._score_baseline(missing)
        for key in self._items:
            before = self._stored.get(key) or Tally.of(self._live[key])
            self.first[key] = (before, self._tally(key))
        self._judgement = await judge(self.first, self.reruns, 1 if self.unchanged else MOST_ROUNDS)
        self.changes = dict(self._judgement.changes)
        await self._look_for_drift()
        self._look_for_drift_since_recording()
        self._store_answers()
        self._run.caveats += self._caveats()

    async def _look_for_drift(self) -> None:
        passed = sum(before.rate.share for before, _ in self.first.values())
        losses = {
            key: self.first[key][0].rate.share - again[0].rate.share for key, again in self._judgement.reruns.items()
        }
        suspects = [key for key in losses if losses[key] > 0] if _is_clear(passed, losses) else []
        # What passes with the baseline's exact text, and with no other, is thrown by any edit.
        for key in await self.reruns.still_pass(list(dict.fromkeys([*self.drifted, *suspects]))):
            del losses[key]
            if self.changes.get(key) is Change.DRIFTED:
                self.changes[key] = Change.FLAKY
        if _is_clear(passed, losses) or is_far_worse(passed, sum(losses[key] for key in self.drifted)):
            self.lost_to_the_model = [key for key in losses if losses[key] > 0]

    def _look_for_drift_since_recording(self) -> None:
        """A commit's skill is run now, so it falls with the model. Only a record of that skill can show the fall."""
        recorded = {key: tally.rate.share for key, tally in self._recorded().items()}
        losses = {key: share - self.first[key][0].rate.share for key, share in recorded.items()}
        if _is_clear(passed := sum(recorded.values()), losses):
            self.lost_to_the_model = [key for key in losses if losses[key] > 0]
            self._run.caveats.append(
                f"The commit's own skill now passes {passed - sum(losses.values()):.0f} of {len(losses)} items, where "
                f"{BASELINE_FILE} has {passed:.0f}, so the model or the agent has changed."
            )

    def _recorded(self) -> dict[str, Tally]:
        """Results for the commit's skill, models and items. They are today's file's, so recording accepts a change."""
        plan, then = self._plan, self._baseline
        if not then.source.startswith(GIT) or plan.record_to or self._run.session.options.gate.todays_settings:
            return {}
        try:
            record = with_every_file(read_baseline(baseline_of(plan.suite.root)), plan.suite)
        except InputError:
            return {}  # A gate against a commit needs no record.
        same_models = record.models == model_names(plan.for_baseline()) and record.settings in (None, then.settings)
        if not same_models or record.skill.fingerprint != then.skill.fingerprint:
            return {}
        return {key: record.tallies[key] for key, item in self._items.items() if self._has_a_result(record, item)}

    async def _score_baseline(self, items: list[Item]) -> Draws:
        evaluate = evaluator(self._run, self._plan.for_baseline(), no_answer_fails=True)
        repeats = range(self._plan.suite.settings.evaluation.repeats)
        with on_its_own_settings(self._plan):
            drawn = await draw(self._run, evaluate, self._baseline.skill, items, "baseline", repeats)
            require_scored(every(drawn), "baseline")
        require_an_answer(drawn, self._draws, "baseline")
        return drawn

    def _store_answers(self) -> None:
        folder, stored, drawn = self._run.folder, [], []
        for key in self._items:
            if key in self._stored and key in self._baseline.predictions:
                stored.append(self._baseline.predictions[key])
            elif outcomes := self._live.get(key) or self.reruns.before.get(key):
                drawn.append(worst(outcomes))
        folder.write("baseline_skill.md", self._baseline.skill.encode())
        then, now = self._baseline.skill.files, self._plan.skill.files
        folder.write_files(FIRST_FILES, {name: data for name, data in then.items() if now.get(name) != data})
        folder.write_files(SCORED_FILES, {name: data for name, data in now.items() if then.get(name) != data})
        if stored or drawn:
            folder.write_predictions("baseline", drawn, stored)
        if self.reruns.after:
            folder.write_predictions("reruns_baseline", every(self.reruns.before))
            folder.write_predictions("reruns_eval", every(self.reruns.after))

    def _caveats(self) -> list[str]:
        found = []
        if self._other_models:
            then, now = score(self._baseline.tallies.values()), model_names(self._plan.for_baseline())
            swaps = " and ".join(f"{role} {name}, not {now[role]}" for role, name in self._other_models.items())
            found.append(
                f"The baseline comes from another model ({swaps}), where {then.passed} of {then.items} passed. "
                "Its skill was scored again, so the gate compares the skills and not the models."
            )
        if drifted := len(self.drifted):
            found.append(
                f"The baseline's own skill now fails {count(drifted, 'item')} that it passed before, so the "
                "model or the agent has changed."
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

    @property
    def drifted(self) -> list[str]:
        return [key for key, change in self.changes.items() if change is Change.DRIFTED]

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
            score=score_by_item([self.first[key][0] for key in self.first if key in scored]),
        )
        gate.model_changed = bool(self.lost_to_the_model)
        gate.p_value = None if self.unchanged else self._judgement.p_value
        gate.changes = [self._change(key, change) for key, change in self.changes.items()]
        comparable = [item for split in then.splits for item in plan.splits.get(split, ())]
        # An unsplit suite's items may move between splits as it grows.
        splits = plan.suite.splits if plan.suite.unsplit else then.splits
        remaining = {item.id for split in splits for item in plan.suite.splits.get(split, ())}
        remaining |= {item.id for item in plan.suite.must_pass_items}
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
        found = ItemChange(id=key, change=change, check=check, before=then, after=now)
        if change.is_regression:
            outcome = self._draws[key][0]
            found.prompt = one_line(outcome.prompt, 300)
            found.failed = [result.expected for index, result in enumerate(outcome.results) if self.fell(key, index)]
            if outcome.no_answer:
                found.failed = [next(one.evidence for one in outcome.results if one.status is Status.FAILED)]
        return found
