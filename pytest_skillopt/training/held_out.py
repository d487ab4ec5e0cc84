"""A training run's verdict: the first skill and the best one on the test split."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Item, Outcome, Scores, Skill, Status, Verdict
from pytest_skillopt.evidence import compare, paired
from pytest_skillopt.evidence.comparison import with_blame
from pytest_skillopt.evidence.effort import effort_of
from pytest_skillopt.jobs.draws import store_so_far
from pytest_skillopt.jobs.findings import finding
from pytest_skillopt.jobs.kinship import copies_among, copy_caveats, kinship_of
from pytest_skillopt.jobs.looks import note_looks
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.training.cheaper import savings
from pytest_skillopt.training.must_pass import note_must_pass


class HeldOut:
    """Scores the first skill and the best one on the test split, and records the verdict."""

    def __init__(self, run: Run) -> None:
        self._run, self._items = run, run.plan.splits["test"]
        self._arrived: dict[str, list[Outcome]] = {"first": [], "best": []}

    async def judge(self, best_skill: Skill, leak: Callable[[], str] = str) -> None:
        """Fill in the run's verdict and findings. `leak` gives any reason that only the rollouts show."""
        run = self._run
        if not self._items:
            return
        same = best_skill == run.plan.skill
        try:
            first, best = await self._score_both(best_skill, same)
        except BaseException:
            store_so_far(run, "test_initial", self._items, self._arrived["first"])
            store_so_far(run, "test_best", self._items, self._arrived["best"])
            raise
        run.record.copies = copies_among(run.plan.suite, self._items)
        kinship = kinship_of(run, seen_splits=("train", "val"))
        first, best = with_blame(first, best)
        note_must_pass(run, best.values())
        run.record.effort = effort_of((first[key], best[key]) for key in best)
        run.folder.write_predictions("test_initial", first.values())
        run.folder.write_predictions("test_best", best.values())
        if cause := run.plan.suite.leak or leak():
            run.caveats.append(f"There is no verdict: {cause}")
        else:
            run.caveats += copy_caveats(kinship, first)
            run.record.held_out = compare(paired((first, best)), same_skill=same, kinship=kinship)
            run.record.savings = savings(run, best_skill, run.record.held_out, [(first, best)], kinship)
        self._note_errors(first, best)
        if run.record.held_out:
            run.record.verdict = run.record.held_out.verdict
            note_looks(run, best_skill, self._items)
        self._note_findings(first, best, run.record.verdict)

    async def _score_both(self, best_skill: Skill, same: bool) -> tuple[Scores, Scores]:
        first_skill = self._run.plan.skill
        first = await self._score(first_skill, self._items, "first")
        best = first if same else await self._score(best_skill, self._items, "best")
        # The back end answers now, so an outage that hit only the first skill cannot pass for a gain.
        again = [outcome.item for key, outcome in first.items() if outcome.no_answer and best[key].hard]
        if again:
            first = first | await self._score(first_skill, again, "first")
        for scores, name in zip(with_blame(first, best), ("first", "best"), strict=True):
            errors = [outcome for outcome in scores.values() if outcome.status is Status.ERRORED]
            self._limit_errors(errors, name)
        return first, best

    async def _score(self, skill: Skill, items: Sequence[Item], name: str) -> Scores:
        """Whether a reply with no answer is an error is known only once both skills are scored."""
        errors = []

        def watch(outcome: Outcome) -> None:
            if outcome.status is Status.ERRORED and not outcome.no_answer:
                errors.append(outcome)
                self._limit_errors(errors, name)

        phase, arrived = f"{name} skill on test", self._arrived[name].append
        return await self._run.evaluate(skill, items, phase, tolerant=True, each=watch, arrived=arrived)

    def _limit_errors(self, errors: Sequence[Outcome], name: str) -> None:
        total = len(self._items)
        allowed = max(1, self._run.plan.suite.settings.evaluation.max_error_rate * total)
        if len(errors) > allowed or len(errors) == total:
            message = f"{len(errors)} of {total} rollouts errored ({name} skill on test): {errors[-1].error}"
            raise Stopped(StopReason.BACKEND, message)

    def _note_errors(self, first: Scores, best: Scores) -> None:
        for scores, name in ((first, "first"), (best, "best")):
            blamed = [key for key, outcome in scores.items() if outcome.no_answer and outcome.scored]
            if blamed:
                self._run.caveats.append(
                    f"With the {name} skill alone, the target refused or its reply was empty or cut off on "
                    f"{count(len(blamed), 'held-out item')}. "
                    f"They count as that skill's failures: {one_line(', '.join(blamed), 200)}."
                )
        held_out = self._run.record.held_out
        if held_out and (at_worst := held_out.errors_as_losses):
            self._run.caveats.append(
                f"{count(at_worst.items, 'item')} that the first skill passed errored with the best one. Counted as "
                f"losses they give p = {at_worst.p_value:.2g}, so no gain is claimed. Run again to score them."
            )

    def _note_findings(self, first: Scores, best: Scores, verdict: Verdict) -> None:
        for key, outcome in best.items():
            for index, before in enumerate(first[key].results):
                excuse = "" if verdict is Verdict.WORSE else "newly fails, but the skill is not worse overall"
                if before.status is Status.FAILED:
                    excuse = "failed with the first skill too"
                self._run.findings[key, index] = finding(outcome, index, excuse)
