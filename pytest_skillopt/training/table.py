"""Every score of a training run, by candidate, item and repeat. Rows are only added, and the best is read from them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from pytest_skillopt.core.settings.evaluation import EvaluationSettings
from pytest_skillopt.core.types import Item, Outcome, Scores, Status
from pytest_skillopt.evidence.saving import Saving, cut_chars, saving
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.disputes import Disputes


@dataclass(frozen=True)
class Standing:
    """One candidate beside another, on the deciding items that both have a score for."""

    #: How many fewer must_pass items it fails.
    must_pass: int
    #: The sum of the differences in the score that chooses (`evaluation.gate_metric`).
    gain: float
    #: The same for the soft score while no item passes under either, and otherwise 0.
    tie_break: float
    fixed: tuple[str, ...]
    broken: tuple[str, ...]

    @property
    def lead(self) -> tuple[int, float, float]:
        """No gain makes up for a must_pass item, since such a skill could not be shipped."""
        return self.must_pass, self.gain, self.tie_break


class ScoreTable:
    """Every score so far, and the best candidate by them."""

    def __init__(
        self,
        first: Candidate,
        validation: Sequence[Item],
        settings: EvaluationSettings,
        disputes: Disputes | None = None,
        train: Sequence[Item] = (),
    ) -> None:
        self.first = first
        own = {item.id for item in validation}
        #: The items that choose among candidates: those of validation, and the must_pass items of train.
        self.deciding = [*validation, *(item for item in train if item.must_pass and item.id not in own)]
        self._disputes = disputes or Disputes()
        self._validation, self._settings = validation, settings
        self._soft_weight = {"hard": 0.0, "soft": 1.0, "mixed": settings.gate_mixed_weight}[settings.gate_metric]
        self._candidates = {first.key: first}
        #: Whether a candidate that is scored may thereby become the best. If not, it must be admitted.
        self.is_open = True
        #: In the order in which candidates were first asked about. Timing has no part in that, as it has in arrival.
        self._rows: defaultdict[str, dict[str, list[Outcome]]] = defaultdict(dict)

    def add(self, candidate: Candidate, outcome: Outcome) -> None:
        """Record the candidate's next repeat of an item."""
        if self.is_open:
            self.admit(candidate)
        self._rows[candidate.key].setdefault(outcome.item.id, []).append(outcome)

    def admit(self, candidate: Candidate) -> None:
        self._candidates.setdefault(candidate.key, candidate)

    def repeats(self, candidate: Candidate, item: Item) -> Sequence[Outcome]:
        return [self._disputes.without(outcome) for outcome in self._rows[candidate.key].get(item.id, ())]

    def scores(self, candidate: Candidate, items: Iterable[Item] | None = None) -> Scores:
        """The first outcome of each item that has one; by default, of the validation items."""
        rows = self._rows[candidate.key]
        asked = self._validation if items is None else items
        return {item.id: self._disputes.without(rows[item.id][0]) for item in asked if item.id in rows}

    def value(self, candidate: Candidate, item: Item) -> float | None:
        """The item's usual score over its repeats. None if it has none: an outage is no wrong answer."""
        weight = self._soft_weight
        values = []
        for repeat in self.repeats(candidate, item):
            outcome = repeat.as_failure()
            if outcome.scored:
                values.append((1 - weight) * outcome.hard + weight * outcome.soft)
        return median(values) if values else None

    def failing(self, candidate: Candidate) -> list[Item]:
        """The deciding items on which it is known to fall short."""
        return [item for item in self.deciding if self.value(candidate, item) not in (None, 1)]

    def passing(self, candidate: Candidate) -> list[Item]:
        return [item for item in self.deciding if self.value(candidate, item) == 1]

    def breaks(self, candidate: Candidate, item: Item) -> bool:
        """Whether it is known to fail a must_pass item, usually or in the first repeat, which is the gate's."""
        if not item.must_pass:
            return False
        failed = [repeat.as_failure().status is Status.FAILED for repeat in self.repeats(candidate, item)]
        return any(failed[:1]) or 2 * sum(failed) > len(failed)

    def trouble(self, candidate: Candidate) -> str:
        """Why its scores cannot be relied on, if too many of its rollouts errored."""
        outcomes = self.scores(candidate).values()
        errors = [outcome.error for outcome in outcomes if outcome.status is Status.ERRORED]
        if len(errors) <= max(1, self._settings.max_error_rate * len(outcomes)):
            return ""
        return f"{len(errors)} of {len(outcomes)} rollouts errored: {errors[-1]}"

    def is_complete(self, candidate: Candidate) -> bool:
        return all(item.id in self._rows[candidate.key] for item in self.deciding)

    def compare(self, candidate: Candidate, other: Candidate) -> Standing:
        gain = soft_gain = passes = 0.0
        must_pass, fixed, broken = 0, [], []
        for item in self.deciding:
            mine, theirs = self.value(candidate, item), self.value(other, item)
            if mine is None or theirs is None:
                continue
            must_pass += self.breaks(other, item) - self.breaks(candidate, item)
            gain += mine - theirs
            passes += (mine == 1) + (theirs == 1)
            soft_gain += self.repeats(candidate, item)[0].soft - self.repeats(other, item)[0].soft
            if mine == 1 != theirs:
                fixed.append(item.id)
            elif theirs == 1 != mine:
                broken.append(item.id)
        # Rounded, so that equal scores tie in whatever order they were summed.
        return Standing(must_pass, round(gain, 9), 0 if passes else round(soft_gain, 9), tuple(fixed), tuple(broken))

    def acts(self, candidate: Candidate) -> bool:
        """Whether the target has taken more than one turn with it."""
        return any((outcome.rollout.turns or 0) > 1 for outcome in self.scores(candidate, self.deciding).values())

    def saving(self, candidate: Candidate, other: Candidate, items: Sequence[Item] | None = None) -> Saving:
        """What it saves on the items that both were run on; by default, the deciding ones."""
        rows = []
        for item in self.deciding if items is None else items:
            if row := list(zip(self.repeats(other, item), self.repeats(candidate, item), strict=False)):
                rows.append(row)
        # Only repeats that every item has, or one that was run again would outweigh the others.
        units = [[pair] for repeat in zip(*rows, strict=False) for pair in repeat]
        return saving(units, cut_chars(self.first.skill, candidate.skill) - cut_chars(self.first.skill, other.skill))

    def is_cheaper(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether it passes the same items for clearly less: by enough to matter, and by more than chance."""
        return self.saving(candidate, other).is_clear

    def beats(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether it was scored in full and is better, or as good and cheaper, or alike in both with a smaller diff."""
        if not self.is_complete(candidate) or self.trouble(candidate):
            return False
        lead = self.compare(candidate, other).lead
        if any(lead):
            return lead > (0, 0, 0)
        if self.is_cheaper(candidate, other):
            return True
        if candidate.diff_size >= other.diff_size or self.is_cheaper(other, candidate):
            return False
        # Alike is not equal, so a row of smaller diffs could give back all that was saved.
        return self.is_cheaper(candidate, self.first) or not self.is_cheaper(other, self.first)

    @property
    def best(self) -> Candidate:
        best = self.first
        for candidate in [self._candidates[key] for key in self._rows if key in self._candidates]:
            if self.beats(candidate, best):
                best = candidate
        return best
