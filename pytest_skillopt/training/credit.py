"""Listing changes for the result. An item is credited only where it was measured with the change and without."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_skillopt.core.types import Edit
from pytest_skillopt.runs.of_training import EditRecord
from pytest_skillopt.training.candidates import Change
from pytest_skillopt.training.context import Training


def kept_edits(training: Training, needed_by: Mapping[Edit, Sequence[str]]) -> list[EditRecord]:
    best, table = training.best, training.table
    passing = {
        key for key, outcome in table.scores(best, [*training.validation, *training.train]).items() if outcome.hard
    }
    records = []
    for change in best.changes:
        fixed, broke = needed_by.get(change.edit, ()), tuple[str, ...]()
        if len(best.changes) == 1:
            # The first skill is this one without its only change.
            found = table.compare(best, training.first)
            fixed, broke = found.fixed, found.broken
        records.append(_record(training, change, [key for key in fixed if key in passing], broke))
    return records


def removed_edits(training: Training, dropped: Sequence[Change]) -> list[EditRecord]:
    return [_record(training, change, (), ()) for change in dropped]


def _record(training: Training, change: Change, fixed: Sequence[str], broke: Sequence[str]) -> EditRecord:
    step = training.history.numbers.get(change.source, len(training.history.steps))
    return EditRecord.of(change.edit, step=step, fixed=fixed, broke=broke, proven=bool(fixed))
