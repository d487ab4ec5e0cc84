"""A training run's verdict: the first skill and the best one on the test split."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Item, Outcome, Scores, Skill, Status, Verdict
from pytest_skillopt.evidence.verdict import Kinship, compare, with_blame
from pytest_skillopt.jobs.draws import store_so_far
from pytest_skillopt.jobs.findings import finding
from pytest_skillopt.jobs.looks import note_looks
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.suites.copies import find_copies, originals


class HeldOut:
    """Scores the first skill and the best one on the test split, and records the verdict."""

    def __init__(self, run: Run) -> None:
        self._run, self._items = run, run.plan.splits["test"]
        self._arrived: dict[str, list[Outcome]] = {"first": [], "best": []}

    async def judge(self, best_skill: Skill, leak: Callable[[], str] = str) -> None:
        """Fill in the run's verdict, findings and exit code. `leak` gives any reason that only the rollouts show."""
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
        run.result["copies"] = copies_among(run.plan.suite, self._items)
        kinship = kinship_of(run, seen_splits=("train", "val"))
        verdict, held_out = compare(first, best, same_skill=same, kinship=kinship)
        first, best = with_blame(first, best)
        run.folder.write_predictions("test_initial", first.values())
        run.folder.write_predictions("test_best", best.values())
        if cause := run.plan.suite.leak or leak():
            verdict, held_out = Verdict.NO_HELD_OUT, None
            run.caveats.append(f"There is no verdict: {cause}")
        else:
            run.caveats += copy_caveats(kinship, first)
        run.result.update(verdict=verdict, held_out=held_out)
        run.exit_code = int(verdict is Verdict.WORSE)
        self._note_errors(first, best)
        self._note_findings(first, best, verdict)
        if held_out:
            note_looks(run, best_skill, self._items)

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
                    f"{count(len(blamed), 'held-out item')}. They count as that skill's failures: {_names(blamed)}."
                )
        if at_worst := (self._run.result["held_out"] or {}).get("errors_as_losses"):
            self._run.caveats.append(
                f"{count(at_worst['items'], 'item')} that the first skill passed errored with the best one. Counted as "
                f"losses they give p = {at_worst['p_value']:.2g}, so no gain is claimed. Run again to score them."
            )

    def _note_findings(self, first: Scores, best: Scores, verdict: Verdict) -> None:
        for key, outcome in best.items():
            for index, before in enumerate(first[key].results):
                excuse = "" if verdict is Verdict.WORSE else "newly fails, but the skill is not worse overall"
                if before.status is Status.FAILED:
                    excuse = "failed with the first skill too"
                self._run.findings[key, index] = finding(outcome, index, excuse)


def copies_among(suite: Suite, items: Sequence[Item]) -> dict[str, str]:
    """The result's `copies`: by the id of each of these items that is a copy, the id of its original."""
    found = originals(find_copies(suite.splits, suite.settings))
    return {item.id: found[item.id] for item in items if item.id in found}


def kinship_of(run: Run, seen_splits: Collection[str]) -> Kinship:
    seen = {item.id for split in seen_splits for item in run.plan.suite.splits[split]}
    return Kinship(run.result["copies"], seen)


def copy_caveats(kinship: Kinship, held_out_ids: Collection[str]) -> list[str]:
    leaked = [key for key in held_out_ids if kinship.is_leaked(key)]
    copies = [key for key in held_out_ids if key in kinship.originals and not kinship.is_leaked(key)]
    found = []
    if leaked:
        effect = "There is no verdict" if len(leaked) == len(held_out_ids) else "The verdict leaves some items out"
        found.append(
            f"{effect}: {len(leaked):,} of {len(held_out_ids):,} held-out items are copies or near copies of train or "
            f"validation items ({_names(leaked)})."
        )
    if copies:
        found.append(
            f"{len(copies):,} of {len(held_out_ids):,} held-out items are copies or near copies of another "
            f"({_names(copies)}), and count with it as one item. `pytest-skillopt check` names each pair."
        )
    return found


def _names(keys: Sequence[str]) -> str:
    return one_line(", ".join(keys), 200)
