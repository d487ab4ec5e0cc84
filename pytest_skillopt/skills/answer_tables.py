"""Telling a table of the train items' answers, which helps on no new item, from examples and facts, which do."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.types import Item

#: So many items make a table, or all of them if there are fewer, but never one.
TABLE_ITEMS = 3
#: As many as the few-shot candidate shows. Each may have an answer of its own, and stand with no instructions.
BARE_EXAMPLES = 16
#: Text of which this share is prompts and their answers holds nothing else to speak of.
BARE_SHARE = 0.7
#: How near to its key an answer stands, in characters.
NEAR = 160
#: A run of so many words that only one prompt has stands for that prompt.
PHRASE_WORDS = 4
HASH_CHARS = 8


def words(text: str) -> str:
    """In lower case, with one space between them and at each end."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.lower()), ""])


@dataclass(frozen=True)
class _Entry:
    """One train item as a table would hold it. All but the hashes are given as `words`."""

    prompt: str
    answers: frozenset[str]
    #: Its id and its files' names, where no other item has them and it is not asked about them.
    names: frozenset[str]
    #: What its prompt alone says: phrases, and figures such as an order's number.
    phrases: frozenset[str]
    hashes: frozenset[str]

    def is_answered(self, keys: Iterable[str], text: str) -> bool:
        """Whether one of the keys stands beside the item's answer, or at all where that is not known."""
        for key in (key for key in keys if key in text):
            for match in re.finditer(re.escape(key), text):
                near = f"{text[max(match.start() - NEAR, 0) : match.start()]} {text[match.end() :][:NEAR]}"
                if not self.answers or any(answer in near for answer in self.answers):
                    return True
        return False


class AnswerTables:
    """Finds the train items' answers, filed under whatever tells the items apart."""

    def __init__(self, train: Sequence[Item], checks: Mapping[str, CheckType]) -> None:
        self._train, self._checks = train, checks
        self._fewest = max(2, min(TABLE_ITEMS, len(train)))

    @cached_property
    def _entries(self) -> list[_Entry]:
        names, phrases, hashes = (_own([find(item) for item in self._train]) for find in (_names, _phrases, _hashes))
        return [
            _Entry(words(item.prompt), self._answers(item), *keys)
            for item, *keys in zip(self._train, names, phrases, hashes, strict=True)
        ]

    def _answers(self, item: Item) -> frozenset[str]:
        known = (check for check in item.checks if not check.skip and check.type in self._checks)
        answers = (words(str(needle)) for check in known for needle in self._checks[check.type].needles(check))
        return frozenset(filter(str.strip, answers))

    def in_prose(self, before: str, after: str) -> str:
        """What an edit of the body or of the author's documents adds that cannot carry over. Empty if nothing."""
        old, new = words(before), words(after)
        if found := self._by_identity(old, new, [entry for entry in self._entries if entry.answers]):
            return found
        # An answer that several items share is a label, which its examples define.
        own = _own([entry.answers for entry in self._entries])
        quoted = [
            entry
            for entry, answers in zip(self._entries, own, strict=True)
            if answers and entry.prompt not in old and entry.is_answered([entry.prompt], new)
        ]
        if len(quoted) <= BARE_EXAMPLES:
            return ""
        listed = sum(len(entry.prompt) + sum(map(len, entry.answers)) for entry in quoted)
        kept = set(before.splitlines())
        added = words(" ".join(line for line in after.splitlines() if line not in kept))
        return _table(len(quoted), "prompt") if listed >= BARE_SHARE * len(added) else ""

    def in_files(self, before: str, after: str, *, is_code: bool) -> str:
        """The same for scripts and new files, which may hold no list of examples either."""
        old, new = words(before), words(after)
        if found := self._by_identity(old, new, self._entries):
            return found

        def holds(entry: _Entry, text: str) -> bool:
            if len(entry.prompt.split()) >= PHRASE_WORDS and entry.prompt in text:
                return True
            # A document that states a fact shares phrases with the question that asks for it.
            keys = [entry.prompt, *entry.phrases] if is_code else []
            return bool(entry.answers) and entry.is_answered(filter(str.strip, keys), text)

        held = {entry.prompt for entry in self._entries if holds(entry, new) and not holds(entry, old)}
        return _table(len(held), "prompt") if len(held) >= self._fewest else ""

    def _by_identity(self, old: str, new: str, answered: Sequence[_Entry]) -> str:
        hashed = sum(any(f" {key}" in new and f" {key}" not in old for key in e.hashes) for e in self._entries)
        if hashed:
            return _table(hashed, "hash")
        named = sum(e.is_answered(e.names, new) and not e.is_answered(e.names, old) for e in answered)
        return _table(named, "id or file name") if named >= self._fewest else ""


def _table(items: int, key: str) -> str:
    return f"it looks up {items} of the train items by {key}, which helps on no new task. Give the rule or the method"


def _own(keys: Sequence[Iterable[str]]) -> list[frozenset[str]]:
    """Of each item's keys, those that no other has."""
    sets = list(map(frozenset, keys))
    counts = Counter(key for each in sets for key in each)
    return [frozenset(key for key in each if counts[key] == 1) for each in sets]


def _names(item: Item) -> list[str]:
    names = [name for path in item.files for name in (path, PurePosixPath(path).name)]
    # An id such as "warranty" or "7" may stand in any text, and one that the prompt gives may be a fact's subject.
    if len(item.id) > 2 and re.search(r"\d", item.id) and words(item.id) not in words(item.prompt):
        names.append(item.id)
    return list(filter(str.strip, map(words, names)))


def _phrases(item: Item) -> list[str]:
    said = words(item.prompt).split()
    runs = (said[start : start + PHRASE_WORDS] for start in range(len(said) - PHRASE_WORDS + 1))
    figures = ([word] for word in said if len(word) > 3 and re.search(r"\d", word))
    return [f" {' '.join(run)} " for run in (*runs, *figures)]


def _hashes(item: Item) -> list[str]:
    contents = (item.prompt.encode(errors="replace"), *item.files.values())
    kinds = ("md5", "sha1", "sha256")
    return [
        hashlib.new(kind, data, usedforsecurity=False).hexdigest()[:HASH_CHARS] for data in contents for kind in kinds
    ]
