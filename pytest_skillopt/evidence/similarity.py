"""How alike texts are, by the rare words that they share. It only orders work, and decides nothing."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from pytest_skillopt.core.types import Edit, Item, Outcome

#: Only the end of a long text is compared: an item's own question and checks come after its context.
COMPARED_CHARS = 4000
# Scripts that are written without spaces count by the character.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\w")


class Similarity:
    def __init__(self, texts: Sequence[str]) -> None:
        words = [_words(text) for text in texts]
        self._holders: defaultdict[str, list[int]] = defaultdict(list)
        for index, held in enumerate(words):
            for word in held:
                self._holders[word].append(index)
        self._lengths = [math.sqrt(len(held)) or 1 for held in words]

    def to(self, text: str) -> list[float]:
        """For each of the texts, from 0 for no word in common that some text lacks."""
        shared = [0.0] * len(self._lengths)
        for word in _words(text):
            if holders := self._holders.get(word):
                rarity = math.log(len(shared) / len(holders))
                for index in holders:
                    shared[index] += rarity
        # Rounded, so that texts which are as alike tie whatever order their words came in.
        return [round(total / length, 6) for total, length in zip(shared, self._lengths, strict=True)]

    def ranked(self, text: str) -> list[int]:
        """The texts' indices, the most alike first."""
        scores = self.to(text)
        return sorted(range(len(scores)), key=lambda index: -scores[index])


def item_text(item: Item) -> str:
    return " ".join([item.message, *(str(check.value) for check in item.checks)])


def outcome_text(outcome: Outcome) -> str:
    return f"{outcome.rollout.answer} {item_text(outcome.item)}"


def edit_text(edit: Edit) -> str:
    return f"{edit.target} {edit.content}"


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text[-COMPARED_CHARS:].casefold())))
