"""A training run's candidates by round, each with how far it got in its race."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pytest_skillopt.report import wording
from pytest_skillopt.runs.folder import RunFolder

_Record = Mapping[str, Any]


@dataclass(frozen=True)
class Bar:
    """In percent of the validation items. The rest were not scored."""

    passed: float
    failed: float
    label: str


@dataclass(frozen=True)
class Entry:
    step: _Record
    bar: Bar
    #: The reports of the edits that a guard kept out.
    refused: list[_Record]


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


def race(run: RunFolder, manifest: _Record, result: _Record, steps: Sequence[_Record]) -> Race:
    items = max(manifest["items"]["train" if manifest.get("small") else "val"], 1)
    word = "Round" if result.get("search") == "race" else "Epoch"

    def title(step: _Record) -> str:
        return "Last pass" if step["kind"] == "last_pass" else f"{word} {step.get('epoch', 1)}"

    rounds = []
    for name, group in groupby(steps, title):
        entries = [_entry(run, step, items) for step in group]
        rounds.append(Round(name, entries[0].step.get("diagnosis", ""), entries))
    return Race(items, _bar(result["validation"]["baseline"], items), rounds)


def _entry(run: RunFolder, step: _Record, items: int) -> Entry:
    reports = run.json(f"steps/step_{step['step']:04d}/patch_reports.json").get("reports", [])
    refused = [report for report in reports if not report["applied"]]
    # Version 0.1 stored only the scores of candidates that went through all of validation.
    return Entry(step, _bar(step["validation"] or step.get("raced"), items), refused)


def _bar(score: _Record | None, items: int) -> Bar:
    if not score or not score["items"]:
        return Bar(0, 0, "no validation score")
    passed, failed = score["passed"], score["items"] - score["passed"]
    label = wording.passed(score) if score["items"] >= items else f"{passed} of {score['items']}, partial"
    return Bar(round(100 * passed / items, 2), round(100 * failed / items, 2), label)
