"""Items that are copies or near copies of each other, and so are one piece of evidence."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Item
from pytest_skillopt.suites.leaks import Entry, Leak, Splits, Texts, overlap

#: Beyond the suite's template, near copies share at least this much of their words.
NEAR_BEYOND_TEMPLATE = 0.5
#: A word belongs to the template if half of the items of every split have it, and at least so many in all.
TEMPLATE_ITEMS = 10


def originals(copies: Sequence[Leak]) -> dict[str, str]:
    """By the id of each copy, the id of the first item of its kind."""
    found: dict[str, str] = {}
    for copy in copies:
        found[copy.item.id] = found.get(copy.first.id, copy.first.id)
    return found


def find_copies(splits: Splits, settings: Settings) -> list[Leak]:
    """Each copy with the earliest item that it repeats. A copy differs only in letter case, spacing or punctuation.

    A near copy has nearly the same words and wants the same answer. With other checks, it is a different question.
    """
    texts = Texts(splits, settings)
    template = _template(texts.entries)
    first_with_text: dict[object, Entry] = {}
    pairs = []
    for entry, alike in texts.with_earlier_alike():
        same = first_with_text.setdefault(entry.task, entry)
        repeated = [other for other in alike if _is_near_copy(entry, other, template)]
        if same is not entry:
            repeated.append(same)
        if repeated:
            first = min(repeated, key=lambda other: other.number)
            pairs.append(Leak(entry.split, entry.item, first.split, first.item))
    return pairs


class Known:
    """A suite's items and those that join it, for holding a new one to the same rule."""

    def __init__(self, splits: Splits) -> None:
        # With another agent any extra key would make an item new.
        self._settings = Settings()
        self._entries = Texts(splits, self._settings).entries

    def _entry(self, item: Item, split: str = "") -> Entry:
        return Entry.of(len(self._entries), split, item, self._settings)

    def add(self, item: Item, split: str) -> None:
        self._entries.append(self._entry(item, split))

    def alike(self, item: Item) -> list[Entry]:
        """Those with nearly the same words, which would be a leak in another split."""
        return list(filter(self._entry(item).is_like, self._entries))

    def has_text(self, item: Item) -> bool:
        """Whether it is a copy whatever its checks."""
        return self._entry(item).task in (entry.task for entry in self._entries)

    def has_copy(self, item: Item) -> bool:
        alike = self.alike(item)
        template = _template(self._entries) if alike else frozenset()
        return self.has_text(item) or any(_is_near_copy(self._entry(item), other, template) for other in alike)


def _template(entries: Sequence[Entry]) -> frozenset[str]:
    """Items that fill in one template share most of their words without being copies."""
    sizes = Counter(entry.split for entry in entries)
    uses: dict[str, Counter[str]] = {split: Counter() for split in sizes}
    for entry in entries:
        uses[entry.split].update(entry.words)
    common = [word for word, times in sum(uses.values(), Counter[str]()).items() if times >= TEMPLATE_ITEMS]
    return frozenset(word for word in common if all(2 * uses[split][word] >= size for split, size in sizes.items()))


def _is_near_copy(one: Entry, other: Entry, template: frozenset[str]) -> bool:
    if overlap(one.words - template, other.words - template) < NEAR_BEYOND_TEMPLATE:
        return False
    ours, theirs = _checks(one.item), _checks(other.item)
    return ours <= theirs or theirs <= ours


def _checks(item: Item) -> set[str]:
    return {digest(check.type, check.value) for check in item.checks}
