"""Dividing a suite that its author did not split, so that no item that its skill was trained on is held out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.suites.baseline import BASELINE_FILE, Baseline, read_baseline
from pytest_skillopt.suites.leaks import task_of
from pytest_skillopt.suites.splits import DEFAULT_RATIO, DefaultSplit, split_by_ratio


def divide_unsplit(
    folder: Path, read: Mapping[str, Sequence[Item]], settings: Settings
) -> tuple[dict[str, tuple[Item, ...]], frozenset[str]]:
    """The items under "all" by split, and the ids of the items that the suite's skill was trained on."""
    task, seed = partial(task_of, settings=settings), settings.env.split_seed
    baseline = _baseline(folder)
    listed = frozenset(baseline.trained_on if baseline else ())
    trained_on = _trained_on_by_ratio(baseline, read, seed, task) if baseline and not listed else listed
    placed = [split for split in ("val", "test") if read.get(split)]
    split = DefaultSplit(seed, task, trained_on, was_split=trained_on != listed)
    return split.divide(read.get("all", ()), placed), trained_on


def _baseline(folder: Path) -> Baseline | None:
    if not (folder / BASELINE_FILE).is_file():
        return None
    try:
        return read_baseline(folder / BASELINE_FILE)
    except InputError:  # The gate and `check` report it.
        return None


def _trained_on_by_ratio(
    baseline: Baseline, read: Mapping[str, Sequence[Item]], seed: int, task: Callable[[Item], object]
) -> frozenset[str]:
    """A baseline from the first release, which split every suite by the ratio, does not list the trained items."""
    then = split_by_ratio(read.get("all", ()), DEFAULT_RATIO, seed, task=task)
    has_test_items = any(item.id in baseline.hashes for item in (*then["test"], *read.get("test", ())))
    # That release marked a trained skill only by recording the test split alone.
    if not (baseline.trained or (baseline.splits == ("test",) and has_test_items)):
        return frozenset()
    return frozenset(item.id for split in ("train", "val") for item in (*then[split], *read.get(split, ())))
