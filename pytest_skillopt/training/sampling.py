"""Which train items to roll out or show first."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from pytest_skillopt.core.types import Item
from pytest_skillopt.evidence.similarity import Similarity, item_text

T = TypeVar("T")

#: Comparing costs time for each pair, so at most so many train items meet so many failing ones.
COMPARED_TRAIN, COMPARED_FAILING = 1000, 100


def in_turn(groups: Iterable[Sequence[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on."""
    return [member for turn in zip_longest(*groups) for member in turn if member is not None]


def varied(items: Sequence[Item], seed: object) -> list[Item]:
    """The items in a seeded order that gets to each expected answer before it repeats one."""
    groups: dict[str, list[Item]] = {}
    for item in random.Random(str(seed)).sample(items, len(items)):
        groups.setdefault(repr([check.value for check in item.checks]), []).append(item)
    return in_turn(groups.values())


def like(failing: Sequence[Item], items: Sequence[Item]) -> list[Item]:
    """The items, with those first that share rare words with the failing ones, spread evenly over them."""
    compared = items[:COMPARED_TRAIN]
    similarity = Similarity([item_text(item) for item in compared])
    rankings = [similarity.ranked(item_text(item)) for item in failing[:COMPARED_FAILING]]
    order = dict.fromkeys([*in_turn(rankings), *range(len(items))])
    return [items[index] for index in order]
