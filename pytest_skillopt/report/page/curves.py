"""Where the charts' marks go, in percent of the plot, so that they fit any width and their text keeps its size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_skillopt.core.results import Score
from pytest_skillopt.evidence.comparison import Delta
from pytest_skillopt.report.wording import passed
from pytest_skillopt.runs.of_training import Step

MOST_TICKS = 10


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str
    kind: str = ""


@dataclass(frozen=True)
class Curves:
    train: list[Point]
    best: list[Point]
    #: One for each step whose candidate was scored on all of validation.
    marks: list[Point]
    ticks: list[Point]


def curves(first: Score, steps: Sequence[Step]) -> Curves:
    """`first` is the first skill's validation score."""

    def point(step: int, score: Score, label: str, kind: str = "") -> Point:
        x, y = 100 * step / len(steps), 100 * (1 - score.share)
        return Point(round(x, 2), round(y, 2), f"{label}: {passed(score)}", kind)

    scored = [(step, step.validation) for step in steps if step.validation and step.validation.items]
    return Curves(
        # A step's train batch is rolled out before its edits, so it scores the skill of the step before.
        train=[
            point(step.step - 1, step.train, f"Train batch of step {step.step}")
            for step in steps
            if step.kind == "step" and step.train.items
        ],
        best=[point(0, first, "First skill"), *(point(step.step, step.best, "Best") for step in steps)],
        marks=[point(step.step, score, f"Step {step.step} {step.action}", step.action) for step, score in scored],
        ticks=[point(n, first, "", str(n)) for n in range(0, len(steps) + 1, math.ceil(len(steps) / MOST_TICKS))],
    )


def interval_bar(delta: Delta) -> dict[str, float]:
    """The change and its interval on an axis that holds zero."""
    low, high = delta.ci95
    start, end = min(low, 0), max(high, 0)
    span = (end - start) or 1
    places = {"low": low, "high": high, "change": delta.hard, "zero": 0}
    return {name: round(8 + 84 * (value - start) / span, 2) for name, value in places.items()}
