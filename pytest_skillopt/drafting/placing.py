"""Choosing each new item's split, so that variations of one item never straddle two."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_skillopt.core.types import SPLITS, Item
from pytest_skillopt.drafting.drafts import Draft
from pytest_skillopt.suites.splits import family_of

SHARES = {"train": 2, "val": 1, "test": 2}
#: The share of their letter triples that two prompts have in common.
DUPLICATE, VARIATION = 0.85, 0.6
OF_ANOTHER_SPLIT = "close to items of another split"


@dataclass(frozen=True)
class _Known:
    triples: frozenset[str]
    family: str
    split: str


def _triples(text: str) -> frozenset[str]:
    words = " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
    return frozenset(words[index : index + 3] for index in range(max(len(words) - 2, 1)))


class Placer:
    def __init__(self, splits: Mapping[str, Sequence[Item]], only: str | None = None) -> None:
        """With `only`, every item goes to that split."""
        self._only = only
        self.sizes = Counter({split: len(splits[split]) for split in SPLITS})
        self._known = [_Known(_triples(i.message), family_of(i), split) for split in SPLITS for i in splits[split]]

    def _like(self, draft: Draft, similarity: float) -> list[_Known]:
        own = _triples(draft.prompt)
        return [known for known in self._known if len(own & known.triples) >= similarity * len(own | known.triples)]

    def _kin(self, draft: Draft) -> list[_Known]:
        return [*(known for known in self._known if known.family == draft.family), *self._like(draft, VARIATION)]

    def objection(self, draft: Draft) -> str:
        if self._like(draft, DUPLICATE):
            return "like an earlier one"
        splits = {known.split for known in self._kin(draft)}
        if self._only and splits - {self._only}:
            return OF_ANOTHER_SPLIT
        return "close to items of two splits" if len(splits) > 1 else ""

    def place(self, draft: Draft, otherwise: str = "") -> str:
        """Its family's split, or `otherwise`, or the one that is furthest below its share."""
        kin = self._kin(draft)
        emptiest = min(SPLITS, key=lambda name: self.sizes[name] / SHARES[name])
        split = kin[0].split if kin else self._only or otherwise or emptiest
        self._known.append(_Known(_triples(draft.prompt), draft.family, split))
        self.sizes[split] += 1
        return split
