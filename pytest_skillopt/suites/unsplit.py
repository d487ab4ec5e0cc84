"""Dividing a suite that its author did not split, so that no item that its skill was trained on is held out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.suites.baseline import Baseline, baseline_of, read_baseline
from pytest_skillopt.suites.copies import task_of
from pytest_skillopt.suites.migrations import split_as_trained
from pytest_skillopt.suites.splits import DefaultSplit


def divide_unsplit(
    folder: Path, read: Mapping[str, Sequence[Item]], settings: Settings
) -> tuple[dict[str, tuple[Item, ...]], frozenset[str]]:
    """The items under "all" by split, and the ids of the items that the suite's skill was trained on."""
    task, seed = partial(task_of, settings=settings), settings.env.split_seed
    baseline = _baseline(folder)
    if baseline and (kept := split_as_trained(baseline, read, seed, task)):
        return kept
    trained_on = frozenset(baseline.trained_on if baseline else ())
    placed = [split for split in ("val", "test") if read.get(split)]
    return DefaultSplit(seed, task, trained_on).divide(read.get("all", ()), placed), trained_on


def trained_ids(folder: Path) -> frozenset[str]:
    baseline = _baseline(folder)
    return frozenset(baseline.trained_on if baseline else ())


def _baseline(folder: Path) -> Baseline | None:
    if not (path := baseline_of(folder)).is_file():
        return None
    try:
        return read_baseline(path)
    except InputError:  # The gate and `check` report it.
        return None
