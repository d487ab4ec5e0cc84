"""The names of the splits, and dividing one list of items among them."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate

from pytest_skillopt.core.text import digest, slug
from pytest_skillopt.core.types import SPLITS, Item
from pytest_skillopt.formats.values import as_text, split_named

DEFAULT_RATIO = "2:1:2"
#: Fewer items than this are not split unless their author asks for it.
FEWEST_TO_SPLIT = 20
#: A verdict needs six items fixed, so the test split is topped up to twice that, or to its share if that is less.
FEWEST_TEST_ITEMS, WANTED_TEST_ITEMS = 6, 12
#: The key under which `pytest-skillopt harvest` notes an item's file, line and conversation.
HARVESTED = "harvested"
_RATIO = re.compile(r"\s*[:/,]\s*".join([r"(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})%?"] * 3))


def own_split(given: object) -> str:
    """The split that an item names for itself, or "" for none. Raises ValueError for another name."""
    name = as_text(given, '"split"')
    if name and not split_named(name):
        raise ValueError(f"its split is {name!r}. Write train, val or test")
    return split_named(name)


def is_runnable(item: Item) -> bool:
    return not item.checks or not all(check.skip for check in item.checks)


def conversation_of(item: Item) -> str:
    source = item.extra.get(HARVESTED)
    return str(source.get("conversation", "")) if isinstance(source, dict) else ""


def shares_of(ratio: str) -> list[float]:
    parts = _RATIO.fullmatch(ratio.strip())
    shares = [float(part) for part in parts.groups()] if parts else []
    if not sum(shares):
        raise ValueError(f"env.split_ratio is {ratio[:80]!r}. Write train:val:test, such as 2:1:7")
    return shares


def split_by_ratio(
    items: Sequence[Item], ratio: str, seed: int, filled: Collection[str] = (), task: Callable[[Item], object] = id
) -> dict[str, tuple[Item, ...]]:
    """An item's split follows from its id and the seed alone, unless a split that is not `filled` would be empty.

    An item that repeats the `task` of an earlier one goes with it, so that the ratio itself causes no leak.
    So do the items that were harvested from one conversation.
    """
    shares = shares_of(ratio)
    edges = [edge / sum(shares) for edge in accumulate(shares)]
    keys = _group_keys(items, task)
    draw = {key: _draw(seed, key) for key in keys}
    chosen = {key: min(bisect_right(edges, value), 2) for key, value in draw.items()}
    groups: list[list[str]] = [[], [], []]
    for key in sorted({key for key, item in zip(keys, items, strict=True) if is_runnable(item)}, key=draw.__getitem__):
        groups[chosen[key]].append(key)
    for index, split in enumerate(SPLITS):
        if shares[index] and not groups[index] and split not in filled and len(largest := max(groups, key=len)) > 1:
            groups[index].append(largest.pop())
            chosen[groups[index][0]] = index
    return {
        split: tuple(item for key, item in zip(keys, items, strict=True) if chosen[key] == index)
        for index, split in enumerate(SPLITS)
    }


def _group_keys(items: Sequence[Item], task: Callable[[Item], object]) -> list[str]:
    """A key for each item. Items with one key stay in one split."""
    firsts: dict[object, str] = {}
    return [firsts.setdefault(task(item), conversation_of(item) or item.id) for item in items]


def _draw(seed: int, key: str) -> float:
    return int(digest(seed, key)[:12], 16) / 16**12


@dataclass(frozen=True)
class DefaultSplit:
    """How the items of a suite are divided when its author has named neither splits nor a ratio."""

    seed: int
    task: Callable[[Item], object]
    #: The ids of the items that the suite's skill was trained on.
    trained_on: Collection[str] = ()

    def divide(self, items: Sequence[Item], placed: Collection[str] = ()) -> dict[str, tuple[Item, ...]]:
        """`placed` names the splits that added items, such as grown ones, are already in."""
        divided: dict[str, list[Item]] = {split: [] for split in SPLITS}
        # Trigger tests train the description and the others train the body, so each kind is counted alone.
        for triggers in (False, True):
            kind = [item for item in items if (item.agent == "trigger") == triggers]
            for item, split in zip(kind, self._splits(kind, () if triggers else placed), strict=True):
                divided[split].append(item)
        return {split: tuple(members) for split, members in divided.items()}

    def _splits(self, items: Sequence[Item], placed: Collection[str]) -> list[str]:
        runnable = sum(map(is_runnable, items))
        # Added test items are of no use without validation items to train with.
        needs_val = "test" in placed and "val" not in placed
        if runnable < FEWEST_TO_SPLIT and not needs_val:
            return ["train"] * len(items)
        keys = _group_keys(items, self.task)
        by_ratio = split_by_ratio(items, DEFAULT_RATIO, self.seed, task=self.task)
        drawn = {id(item): split for split in SPLITS for item in by_ratio[split]}
        chosen = {key: drawn[id(item)] for key, item in zip(keys, items, strict=True)}
        seen = {key for key, item in zip(keys, items, strict=True) if item.id in self.trained_on}
        chosen.update({key: "train" for key in seen if chosen[key] == "test"})
        counted = {key for key, item in zip(keys, items, strict=True) if is_runnable(item)}
        if not needs_val:
            self._top_up(chosen, counted, seen)
        held_out = sum(chosen[key] == "test" for key in counted)
        if seen and not placed and held_out < FEWEST_TEST_ITEMS:
            return ["train"] * len(items)  # Too few items are new to the skill to give a verdict.
        return [chosen[key] for key in keys]

    def _top_up(self, chosen: dict[str, str], counted: Collection[str], seen: Collection[str]) -> None:
        """Move items to the test split, each from the split that is furthest over its share."""
        members = {split: [key for key in counted if chosen[key] == split] for split in SPLITS}
        shares = dict(zip(SPLITS, shares_of(DEFAULT_RATIO), strict=True))
        wanted = min(WANTED_TEST_ITEMS, math.ceil(len(counted) * shares["test"] / sum(shares.values())))
        for _ in range(wanted - len(members["test"])):
            donors = [split for split in ("train", "val") if members[split][1:] and set(members[split]) - set(seen)]
            if not donors:
                return
            donor = max(donors, key=lambda split: len(members[split]) / shares[split])
            key = max(set(members[donor]) - set(seen), key=lambda key: _draw(self.seed, key))
            members[donor].remove(key)
            chosen[key] = "test"


def family_of(item: Item) -> str:
    return str(item.extra.get("family") or slug(item.id))
