"""Items that are the same or nearly so: across splits they leak, and within one they are one piece of evidence.

Finding them takes time that grows with the number of items, and not with its square.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import canonical, digest, flat_text
from pytest_skillopt.core.types import Item
from pytest_skillopt.suites.splits import HARVESTED, is_runnable

#: Two texts are nearly the same when they share this much of their words.
NEAR = 0.8
#: Each item is compared with this many others for each of its rarest words, which are this many.
_CANDIDATES, _RARE_WORDS = 8, 6
# Scripts that put no spaces between words count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
# A sign, an operator or a bracket can change the question.
_PUNCTUATION = re.compile(r"""[.,!?;:'"…。、，！？；：¿¡]""")
#: Keys that say where an item came from or where it belongs, and nothing of the task.
_OF_ITS_ORIGIN = {"family", "written_by", "varies", "split", HARVESTED}

Splits = Mapping[str, Sequence[Item]]
#: Beyond the suite's template, near copies share at least this much of their words.
NEAR_BEYOND_TEMPLATE = 0.5
#: A word belongs to the template if half of the items of every split have it, and at least so many in all.
TEMPLATE_ITEMS = 10


@dataclass(frozen=True)
class Leak:
    split: str
    item: Item
    first_split: str
    first: Item

    def describe(self, similarity: str) -> str:
        other = f"{self.first_split} item {self.first.id!r} ({self.first.place})"
        return f"{self.item.place}: {self.split} item {self.item.id!r} is {similarity} {other}."


def _besides_text(item: Item, settings: Settings) -> object:
    """What else the target gets. Another agent than the usual two may read any extra key."""
    reads_extra = item.agent or settings.agent.name not in ("", "chat", "tools")
    given = {"turns", "vars", "setup", "mocks", "user"}
    keys = item.extra.keys() - _OF_ITS_ORIGIN if reads_extra else item.extra.keys() & given
    extra = {key: value for key, value in item.extra.items() if key in keys}
    return frozenset(item.files.values()), digest(extra) if extra else ""


def _entries(splits: Splits) -> list[tuple[str, Item]]:
    return [(split, item) for split, items in splits.items() for item in items if item.prompt and is_runnable(item)]


def task_of(item: Item, settings: Settings) -> object:
    """Equal for items that give the target the same thing, letter case and spacing aside."""
    return flat_text(item.transcript) or item.id, _besides_text(item, settings)


def exact_leaks(splits: Splits, settings: Settings) -> Iterator[Leak]:
    seen: dict[object, tuple[str, Item]] = {}
    for split, item in _entries(splits):
        first_split, first = seen.setdefault(task_of(item, settings), (split, item))
        if first_split != split:
            yield Leak(split, item, first_split, first)


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(canonical(text).casefold()))


def overlap(one: frozenset[str], other: frozenset[str]) -> float:
    """The share of their words that two texts have in common."""
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if one or other else 1.0


@dataclass(frozen=True)
class Entry:
    """An item as it is compared."""

    number: int
    split: str
    item: Item
    asked: frozenset[str]
    before: frozenset[str]
    #: The words of both the prompt and what comes before it.
    words: frozenset[str]
    besides: object

    @classmethod
    def of(cls, number: int, split: str, item: Item, settings: Settings) -> Entry:
        asked = _words(item.prompt)
        before = _words(" ".join([item.context, *(turn["content"] for turn in item.messages)]))
        words = asked | before if before else asked
        return cls(number, split, item, asked, before, words, _besides_text(item, settings))

    @cached_property
    def task(self) -> object:
        """Equal for items that differ only in letter case, spacing or punctuation."""
        bare = " ".join(_PUNCTUATION.sub(" ", flat_text(self.item.transcript)).split())
        return bare or self.item.id, self.besides

    def is_like(self, other: Entry) -> bool:
        if overlap(self.asked, other.asked) < NEAR or overlap(self.before, other.before) < NEAR:
            return False
        return self.besides == other.besides


class Texts:
    """Texts that are nearly the same must share one of their rarest words, so only those are compared."""

    def __init__(self, splits: Splits, settings: Settings) -> None:
        self.entries = [Entry.of(number, *entry, settings) for number, entry in enumerate(_entries(splits))]
        self._frequency = Counter(word for entry in self.entries for word in entry.words)

    def with_earlier_alike(self, *, across_splits: bool = False) -> Iterator[tuple[Entry, list[Entry]]]:
        """Each entry, with the earlier ones that are nearly the same."""
        holders: dict[str, dict[str, list[int]]] = {}
        for entry in self.entries:
            rarest, own = self._rarest(entry), holders.setdefault(entry.split, {})
            numbers: set[int] = set()
            for by_word in holders.values():
                if not (across_splits and by_word is own):
                    numbers.update(number for word in rarest for number in by_word.get(word, ()))
            yield entry, [self.entries[number] for number in sorted(numbers) if entry.is_like(self.entries[number])]
            for word in rarest:
                holding = own.setdefault(word, [])
                if len(holding) < _CANDIDATES:
                    holding.append(entry.number)

    def _rarest(self, entry: Entry) -> list[str]:
        rarest = []
        for words in (entry.asked, entry.before):
            ranked = sorted(words, key=lambda word: (self._frequency[word], word))
            rarest += ranked[: min(int(len(ranked) * (1 - NEAR) + 1e-9) + 1, _RARE_WORDS)]
        return rarest


def near_leaks(splits: Splits, settings: Settings) -> Iterator[Leak]:
    for entry, alike in Texts(splits, settings).with_earlier_alike(across_splits=True):
        if alike and flat_text(entry.item.transcript) != flat_text(alike[0].item.transcript):
            yield Leak(entry.split, entry.item, alike[0].split, alike[0].item)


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
