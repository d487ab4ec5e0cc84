"""Choosing, with no model, the turns that are worth showing to one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from rapidfuzz import fuzz

from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import digest
from pytest_skillopt.formats.transcripts import Turn
from pytest_skillopt.harvest.exchanges import Excerpt
from pytest_skillopt.harvest.readers.typed import ATTACHMENT
from pytest_skillopt.skills.description import description_of
from pytest_skillopt.skills.document import skill_name

#: A longer request or answer makes no item, since a check could not be tried on the whole of it.
LONGEST_TEXT = 20_000
#: Trigger tests come from so many requests for which the skill was loaded, and as many for which it was not.
REQUESTS_OF_A_KIND, LONGEST_QUERY = 20, 2000
_CORRECTS = re.compile(
    r"(?i)^\W*(no|nope|stop|ugh)\b|\b(wrong|incorrect|mistake|undo|revert|redo|not what|supposed to|(that|it).?s not"
    r"|(that|this|it) is not|i (said|asked|told|meant)|you (forgot|missed|didn.?t|did not|left out|should)"
    r"|why (did|would|are) you)\b"
)
#: Words that corrections often have, and so do other messages. "I don't" is seldom about the answer.
_MAY_CORRECT = re.compile(
    r"(?i)^\W*(wait|but|actually|hmm+)\b|(?<!\bi )\b(instead|again|still|rewrite|shorter|always|never|missing"
    r"|should(n.?t)?|must|do not|don.?t|didn.?t|doesn.?t|isn.?t|too \w+)\b"
)
_TOO_LONG, _ATTACHED = f"of more than {LONGEST_TEXT:,} characters", "with an image or other attachment"
_HEADLESS = "sent by a script"
_PERHAPS = "perhaps corrected"
_REPEATED = 85
_WORD = re.compile(r"\w{4,}")


@dataclass(frozen=True)
class Find:
    #: The same wherever the same turn is found.
    key: str
    path: Path
    excerpt: Excerpt
    #: "rejected", "repeated", "corrected", "perhaps corrected", or "" for a turn with no such sign.
    sign: str
    #: The higher, the sooner it is shown to the model.
    rank: tuple[float, ...]


class _Best:
    """The highest ranked of however many finds, without copies."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: dict[str, Find] = {}
        self.offered: set[str] = set()

    def offer(self, find: Find) -> None:
        if find.key in self.offered:
            return
        self.offered.add(find.key)
        self._kept[find.key] = find
        if len(self._kept) > 2 * self._most:
            self._kept = {kept.key: kept for kept in self.finds()}

    def finds(self) -> list[Find]:
        return sorted(self._kept.values(), key=lambda find: find.rank, reverse=True)[: self._most]


class Finder:
    def __init__(self, suite: Suite, seen: Collection[str], limit: int, *, every_turn: bool = False) -> None:
        self._seen, self._every_turn = seen, every_turn
        self._names = {skill_name(suite.skill).casefold(), suite.skill_path.parent.name.casefold()} - {""}
        self._opening = " ".join(suite.skill.body.split())[:200]
        self._description = description_of(suite.skill)
        self._words = _words(" ".join([*self._names, self._description or suite.skill.body[:1000]]))
        self._turns = _Best(limit)
        self._loaded, self._not_loaded = _Best(REQUESTS_OF_A_KIND), _Best(REQUESTS_OF_A_KIND)
        self.seen_before: set[str] = set()
        #: By reason, the keys of the requests that can make no test.
        self.left_out: dict[str, set[str]] = defaultdict(set)

    def names_skill(self, turn: Turn) -> bool:
        if turn.role == "system":
            return bool(self._opening) and self._opening in " ".join(turn.text.split())
        return turn.text.rpartition(":")[2].strip("/ ").casefold() in self._names  # A plugin's is plugin:name.

    def consider(self, excerpt: Excerpt, path: Path) -> None:
        exchange = excerpt.exchange
        shared = len(self._words & _words(exchange.request[:LONGEST_QUERY]))
        if excerpt.follow_up:
            self._consider_turn(excerpt, excerpt.follow_up, path, shared)
        had_a_choice = not (exchange.had_skill or exchange.commanded)
        stands_alone = exchange.loaded_skill or not excerpt.earlier
        if self._description and had_a_choice and stands_alone and len(exchange.request) <= LONGEST_QUERY:
            key = _request_key(exchange.request)
            # Of the requests that did without the skill, those in its own words are the telling ones.
            requests = self._loaded if exchange.loaded_skill else self._not_loaded
            if exchange.headless or ATTACHMENT in exchange.request:
                self.left_out[_HEADLESS if exchange.headless else _ATTACHED].add(key)
            elif key not in self._seen:
                requests.offer(Find(key, path, excerpt, "", (shared,)))

    def _consider_turn(self, excerpt: Excerpt, follow_up: Turn, path: Path, shared: int) -> None:
        exchange = excerpt.exchange
        sign = _sign(excerpt, follow_up)
        is_clear = sign in ("rejected", "corrected")
        if not (sign or exchange.skill_in_use or self._every_turn) or not (exchange.answer or is_clear):
            return
        key = digest([earlier.request for earlier in excerpt.earlier], exchange.request, follow_up.text)[:12]
        if key in self._seen:
            self.seen_before.add(key)
        elif max(len(exchange.request), len(exchange.answer)) > LONGEST_TEXT:
            self.left_out[_TOO_LONG].add(_request_key(exchange.request))
        elif ATTACHMENT in exchange.request:
            self.left_out[_ATTACHED].add(_request_key(exchange.request))
        elif follow_up.headless and not (is_clear or self._every_turn):
            self.left_out[_HEADLESS].add(_request_key(exchange.request))
        else:
            is_related = exchange.skill_in_use or shared > 0
            rank = (is_related, bool(sign), sign != _PERHAPS, exchange.skill_in_use, exchange.loaded_skill, shared)
            self._turns.offer(Find(key, path, excerpt, sign, rank))

    @property
    def found(self) -> int:
        return len(self._turns.offered)

    def turns(self) -> list[Find]:
        return self._turns.finds()

    def requests(self) -> list[Find]:
        unloaded = [find for find in self._not_loaded.finds() if find.key not in self._loaded.offered]
        return [*self._loaded.finds(), *unloaded]


def _request_key(request: str) -> str:
    return digest("request", request.casefold().split())[:12]


def _sign(excerpt: Excerpt, follow_up: Turn) -> str:
    if excerpt.exchange.rejected:
        return "rejected"
    said, asked = follow_up.text[:1000].casefold(), excerpt.exchange.request[:1000].casefold()
    if len(asked.split()) > 2 and fuzz.ratio(said, asked) >= _REPEATED:
        return "repeated"
    if _CORRECTS.search(said):
        return "corrected"
    return _PERHAPS if _MAY_CORRECT.search(said) else ""


def _words(text: str) -> set[str]:
    """Cut to their stems, roughly."""
    return {word[:6] for word in _WORD.findall(text.casefold())}
