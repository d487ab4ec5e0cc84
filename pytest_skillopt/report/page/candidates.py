"""A training run's candidates by round, each with how far it got in its race."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from pytest_skillopt.core.results import Score
from pytest_skillopt.report import wording
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.loading import load_refusals
from pytest_skillopt.runs.of_training import EditRefusal, Step


@dataclass(frozen=True)
class Bar:
    """In percent of the validation items. The rest were not scored."""

    passed: float
    failed: float
    label: str


@dataclass(frozen=True)
class Entry:
    step: Step
    bar: Bar
    refused: list[EditRefusal]


@dataclass(frozen=True)
class Round:
    title: str
    #: What the optimizer took to be the causes of the failures.
    diagnosis: str
    entries: list[Entry]


@dataclass(frozen=True)
class Race:
    items: int
    first: Bar
    rounds: list[Round]


def race(record: RunRecord, first: Score, steps: Sequence[Step]) -> Race:
    items = max(record.manifest.items["train" if record.manifest.small else "val"], 1)
    word = "Round" if record.search == "race" else "Epoch"

    def title(step: Step) -> str:
        return "Last pass" if step.kind == "last_pass" else f"{word} {step.epoch}"

    rounds = []
    for name, group in groupby(steps, title):
        entries = [
            Entry(step, _bar(step.validation or step.raced, items), load_refusals(record.folder, step))
            for step in group
        ]
        rounds.append(Round(name, entries[0].step.diagnosis, entries))
    return Race(items, _bar(first, items), rounds)


def _bar(score: Score | None, items: int) -> Bar:
    if not score or not score.items:
        return Bar(0, 0, "no validation score")
    passed, failed = score.passed, score.items - score.passed
    label = wording.passed(score) if score.items >= items else f"{passed} of {score.items}, partial"
    return Bar(round(100 * passed / items, 2), round(100 * failed / items, 2), label)
