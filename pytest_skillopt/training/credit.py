"""Crediting edits with items. A report shows both answers behind each credit, and a flaky item earns none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Item, Outcome
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.of_training import EditRecord
from pytest_skillopt.training.candidates import Candidate, Change
from pytest_skillopt.training.context import Training

#: An only edit is tried on so many of the items that it seems to fix, until each skill has so many runs of each.
PROBES, RUNS = 3, 3


class Credit:
    """Its runs stay out of the score table, so they cannot change which skill is the best."""

    def __init__(self, run: Run, training: Training, needed_by: Mapping[Edit, Sequence[str]]) -> None:
        """`needed_by` has the items that the last pass confirmed to fail without each edit."""
        self._run, self._training, self._needed_by = run, training, needed_by
        self._items = {item.id: item for item in (*training.validation, *training.train)}
        self._own: defaultdict[tuple[str, str], list[Outcome]] = defaultdict(list)
        #: By skill and item, whether each of a small suite's final repeats passed.
        self._judged: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)

    async def measure(self) -> None:
        """Make the runs that the search and the last pass left out, within what is left of the last pass's share."""
        training, best = self._training, self._training.best
        if training.sizes.small:  # Both skills are about to repeat every item.
            return
        if len(best.changes) == 1:
            fixed = [item for item in self._items.values() if self._is_steady(training.first, best, item, 1)]
            # So few may be all that chance gave to an edit that does nothing.
            items, runs = fixed[:PROBES], RUNS + (len(fixed) < PROBES)
        else:
            needed = (key for change in best.changes for key in self._needed_by.get(change.edit, ()))
            items, runs = [self._items[key] for key in dict.fromkeys(needed)], 1
        if 2 * runs * len(items) <= training.allowance.left:
            await gather(self._repeat(item, runs) for item in items)

    async def _repeat(self, item: Item, runs: int) -> None:
        for number in range(runs):
            for skill, passes in ((self._training.first, False), (self._training.best, True)):
                if len(self._outcomes(skill, item)) == number:
                    scores = await self._run.evaluate.again(skill.skill, [item], number)
                    self._own[skill.key, item.id].append(self._training.optimizer.disputes.without(scores[item.id]))
                if (not passes) in self._passes(skill, item):
                    return

    def _outcomes(self, skill: Candidate, item: Item) -> list[Outcome]:
        outcomes = (*self._training.table.repeats(skill, item), *self._own[skill.key, item.id])
        return [outcome.as_failure() for outcome in outcomes]

    def _passes(self, skill: Candidate, item: Item) -> list[bool]:
        scored = [bool(outcome.hard) for outcome in self._outcomes(skill, item) if outcome.scored]
        return scored + self._judged[skill.key, item.id]

    def _is_steady(self, failing: Candidate, passing: Candidate, item: Item, runs: int) -> bool:
        """Whether each skill has so many runs of the item, and they all went that skill's way."""
        bad, good = self._passes(failing, item), self._passes(passing, item)
        return min(len(bad), len(good)) >= runs and all(good) and not any(bad)

    def store_reruns(self) -> None:
        """Each answer of the first and the best skill that the files of their first runs lack."""
        for name, skill in (("initial", self._training.first), ("best", self._training.best)):
            reruns = []
            for item in self._items.values():
                # A reply with no answer is stored there as an error, and counts here as a failure.
                stored = [one for one in self._training.table.repeats(skill, item)[:1] if not one.no_answer]
                reruns += self._outcomes(skill, item)[len(stored) :]
            if reruns:
                self._run.folder.write_predictions(f"reruns_{name}", reruns)

    def kept_edits(self) -> list[EditRecord]:
        first, best = self._training.first, self._training.best
        for name, skill in (("initial", first), ("best", best)):
            for row in self._run.folder.predictions(f"suite_{name}"):
                self._judged[skill.key, row["id"]].append(bool(row["hard"]))

        def steady(failing: Candidate, passing: Candidate, keys: Sequence[str], runs: int) -> list[str]:
            return [key for key in keys if self._is_steady(failing, passing, self._items[key], runs)]

        if len(best.changes) == 1:
            # The first skill is this one without its only change.
            keys = list(self._training.table.scores(best, [*self._training.table.deciding, *self._training.train]))
            return [self._record(best.changes[0], steady(first, best, keys, RUNS), steady(best, first, keys, RUNS))]
        return [self._record(one, steady(first, best, self._needed_by.get(one.edit, ()), 1)) for one in best.changes]

    def removed_edits(self, dropped: Sequence[Change]) -> list[EditRecord]:
        return [self._record(change) for change in dropped]

    def _record(self, change: Change, fixed: Sequence[str] = (), broke: Sequence[str] = ()) -> EditRecord:
        history = self._training.history
        step = history.numbers.get(change.source, len(history.steps))
        return EditRecord.of(change.edit, step=step, fixed=fixed, broke=broke, proven=bool(fixed))
