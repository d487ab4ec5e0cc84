"""What an older baseline.json leaves unsaid. No other code knows of older formats."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from pytest_skillopt.core.types import Item
from pytest_skillopt.suites.baseline import Baseline
from pytest_skillopt.suites.splits import split_by_ratio

_RATIO = "2:1:2"


def split_as_trained(
    baseline: Baseline, read: Mapping[str, Sequence[Item]], seed: int, task: Callable[[Item], object]
) -> tuple[dict[str, tuple[Item, ...]], frozenset[str]] | None:
    """The splits and the trained items of a skill that release 0c5ec98 promoted. None for any other baseline.

    That release split every file of items by the ratio, and marked a trained skill only by recording its test split.
    """
    if baseline.trained_on:
        return None
    then = split_by_ratio(read.get("all", ()), _RATIO, seed, task=task)
    has_test_items = any(item.id in baseline.hashes for item in (*then["test"], *read.get("test", ())))
    if not (baseline.trained or (baseline.splits == ("test",) and has_test_items)):
        return None
    return then, frozenset(item.id for split in ("train", "val") for item in (*then[split], *read.get(split, ())))
