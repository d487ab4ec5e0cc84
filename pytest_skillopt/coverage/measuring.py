"""Which parts of a skill the items need, found by taking parts away in groups.

Work goes in waves whose results are applied in order, so nothing depends on timing and a stopped run replays exactly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from enum import StrEnum

from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome, Skill
from pytest_skillopt.coverage.work import coverage_items, most_rollouts
from pytest_skillopt.evidence import fails, passes
from pytest_skillopt.evidence.causes import Cause, find_cause
from pytest_skillopt.evidence.confirming import MARGIN
from pytest_skillopt.evidence.similarity import Similarity, item_text, outcome_text
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.trials import OutOfTrials, Trials
from pytest_skillopt.skills.parts import Part, parts_of, without

#: The items that are worked on at once after a finding. The wave doubles while nothing is found.
WAVE = 3
#: So many failing items, which no likely part explains, are tried against every part.
WIDE_SEARCHES = 4
#: So many likeliest parts, none of them needed, show that shared words are no guide in this suite.
MISSES = 6

_WHOLE: frozenset[Part] = frozenset()
#: Stands for everything, the frontmatter and scripts too.
_NO_SKILL = frozenset({Part("", "the whole skill")})


class State(StrEnum):
    NEEDED = "needed"
    HARMFUL = "harmful"
    REDUNDANT = "redundant"
    UNTESTED = "untested"
    UNCLEAR = "unclear"


class Coverage:
    """Which parts of the run's skill its items need, as far as `measure` has got."""

    def __init__(self, run: Run, items: Iterable[Item], *, by_sentence: bool = False) -> None:
        self.skill, self.items = run.plan.skill, coverage_items(items)
        self.parts = parts_of(self.skill, by_sentence=by_sentence)
        #: By part, the ids of the items that fail without it, that pass without it, and that flip for no sure reason.
        self.needed_by: defaultdict[Part, list[str]] = defaultdict(list)
        self.harms: defaultdict[Part, list[str]] = defaultdict(list)
        self.doubts: defaultdict[Part, list[str]] = defaultdict(list)
        #: Sets of parts of which any one is enough, with the items that fail when all of them are gone.
        self.covers: defaultdict[frozenset[Part], list[str]] = defaultdict(list)
        self.pass_without_skill: list[str] = []
        #: The items that pass under the whole skill.
        self.passing: list[Item] = []
        #: Until then, no part is known to be untested.
        self.finished = False
        self.trials = Trials(run, self._without, most_rollouts(len(self.parts), len(self.items)))
        self._run, self._draw = run, self.trials.draw
        self._similarity = Similarity([part.text for part in self.parts])
        self._words_help = True

    def _without(self, parts: frozenset[Part]) -> Skill:
        return Skill("") if parts == _NO_SKILL else without(self.skill, parts)

    def state(self, part: Part) -> State:
        if self.needed_by[part]:
            return State.NEEDED
        if self.harms[part]:
            return State.HARMFUL
        if any(part in cover for cover in self.covers):
            return State.REDUNDANT
        return State.UNCLEAR if self.doubts[part] or not self.finished else State.UNTESTED

    def having(self, *states: State) -> list[Part]:
        return [part for part in self.parts if self.state(part) in states]

    async def measure(self, known: Iterable[Outcome] = ()) -> None:
        """`known` are outcomes under the whole skill. Whatever stops it, the findings so far stand."""
        for outcome in known:
            self.trials.add(_WHOLE, outcome)
        with suppress(OutOfTrials):
            self._begin("with no skill")
            dependent, failing = await self._sort_items()
            self._begin("likeliest parts")
            await self._try_likeliest(dependent)
            self._begin("other parts")
            await self._try_the_rest(dependent)
            await self._find_stand_ins(dependent)
            self._begin("failing items")
            await self._find_harm(failing)
            self.finished = True

    def _begin(self, name: str) -> None:
        self._run.emit("phase", name=f"coverage: {name}", items=[])

    async def _sort_items(self) -> tuple[list[Item], list[Item]]:
        """The items that pass only with the skill, and those that fail with it."""
        with_skill = await gather(self._passes_with_skill(item) for item in self.items)
        with_none = await gather(passes(self._draw, _NO_SKILL, item) for item in self.items)
        dependent, failing = [], []
        for item, passed, passed_anyway in zip(self.items, with_skill, with_none, strict=True):
            if passed_anyway:
                self.pass_without_skill.append(item.id)
            if not passed:
                failing.append(item)
                continue
            self.passing.append(item)
            if not passed_anyway:
                dependent.append(item)
        return dependent, failing

    async def _passes_with_skill(self, item: Item) -> bool:
        """A failure is confirmed first, since the search for what harms an item is the dearest one."""
        return not await fails(self._draw, _WHOLE, item)

    def _ranked(self, text: str, parts: Iterable[Part]) -> tuple[list[Part], int]:
        """The parts that are most like the text first, and how many of them, up to two, stand out."""
        scores = dict(zip(self.parts, self._similarity.to(text), strict=True))
        ranked = sorted(parts, key=lambda part: -scores[part])
        best, _, third, *_ = *sorted(scores.values(), reverse=True), 0, 0, 0
        standing_out = sum(scores[part] > max(best / 2, third) for part in ranked[:2])
        return ranked, standing_out if self._words_help else 0

    async def _try_likeliest(self, items: Sequence[Item]) -> None:
        """Each item is tried without the one part that it most resembles."""
        by_part: defaultdict[Part, list[Item]] = defaultdict(list)
        for item in items:
            ranked, likely = self._ranked(outcome_text(await self._draw(_WHOLE, item, 0)), self.parts)
            if likely:
                by_part[ranked[0]].append(item)
        await gather(self._try_part(part, alike) for part, alike in by_part.items())
        self._words_help = len(by_part) < MISSES or bool(self.having(State.NEEDED))

    async def _try_part(self, part: Part, items: Sequence[Item]) -> None:
        waiting = list(items[:WAVE])
        while waiting and not self.needed_by[part]:
            item = waiting.pop(0)
            self._note_need(item, await find_cause(self._draw, item, [part], passing=True))
        if self.needed_by[part]:
            # Its state is settled, so one repeat is enough to name a further item.
            waiting += items[WAVE:]
            failed = await gather(fails(self._draw, frozenset({part}), item, MARGIN - 1) for item in waiting)
            self.needed_by[part] += [item.id for item, lost in zip(waiting, failed, strict=True) if lost]

    def _note_need(self, item: Item, cause: Cause[Part] | None) -> bool:
        """Whether there was a confirmed need that this item was not yet known to have."""
        if cause is None:
            return False
        first, *others = cause.changes
        if not cause.confirmed:
            for part in cause.changes:
                _add(self.doubts[part], item)
            return False
        return _add(self.covers[cause.changes] if others else self.needed_by[first], item)

    def _unexplained(self, items: Sequence[Item]) -> list[Item]:
        explained = {key for keys in (*self.needed_by.values(), *self.covers.values()) for key in keys}
        return [item for item in items if item.id not in explained]

    async def _try_the_rest(self, items: Sequence[Item]) -> None:
        """Every part that is not known to be needed goes at once. An item that then fails needs one of them."""
        first = self._unexplained(items)
        first_ids = {item.id for item in first}
        others = [item for item in items if item.id not in first_ids]
        waiting = [*first, *others]
        size = WAVE
        while waiting:
            wave, waiting = waiting[:size], waiting[size:]
            groups = self._spare_groups()
            causes = await gather(self._first_cause(item, groups, passing=True) for item in wave)
            again = [item for item, cause in zip(wave, causes, strict=True) if self._note_need(item, cause)]
            waiting += again  # It may need more than one part.
            size = WAVE if again else 2 * size

    def _spare_groups(self) -> list[list[Part]]:
        """Between them they hold every part that is not needed, and each leaves a member of every known cover."""
        spare = [part for part in self.parts if not self.needed_by[part]]
        covers = [sorted(cover, key=self.parts.index) for cover in self.covers if cover.issubset(spare)]
        firsts, lasts = {cover[0] for cover in covers}, {cover[-1] for cover in covers}
        return [
            [part for part in spare if part not in firsts],
            [part for part in spare if part in firsts and part not in lasts],
            [part for part in spare if part in firsts and part in lasts],
        ]

    async def _first_cause(self, item: Item, groups: Iterable[Iterable[Part]], *, passing: bool) -> Cause[Part] | None:
        """The first confirmed cause in any of the groups, or else the first guess."""
        text, guess = outcome_text(await self._draw(_WHOLE, item, 0)), None
        for group in groups:
            ranked, likely = self._ranked(text, group)
            cause = await find_cause(self._draw, item, ranked, passing=passing, likely=likely)
            if cause and cause.confirmed:
                return cause
            guess = guess or cause
        return guess

    async def _find_stand_ins(self, items: Sequence[Item]) -> None:
        """An item that passes on the unused parts alone shows that one of them repeats a part that is in use."""
        waiting, size = self._unexplained(items), WAVE
        while waiting:
            used = frozenset(self.having(State.NEEDED, State.REDUNDANT))
            if len(used) in (0, len(self.parts)):
                return
            wave, waiting = waiting[:size], waiting[size:]
            causes = await gather(self._stand_in(item, used) for item in wave)
            found = [self._note_need(item, cause) for item, cause in zip(wave, causes, strict=True)]
            size = WAVE if any(found) else 2 * size

    async def _stand_in(self, item: Item, used: frozenset[Part]) -> Cause[Part] | None:
        if not await passes(self._draw, used, item):
            return None
        return await self._first_cause(item, [self.parts], passing=True)

    async def _find_harm(self, items: Sequence[Item]) -> None:
        unused = self.having(State.UNCLEAR)
        causes = await gather(self._likely_harm(item, unused) for item in items)
        unexplained = [item for item, cause in zip(items, causes, strict=True) if not self._note_harm(item, cause)]
        wave = unexplained[:WIDE_SEARCHES]
        causes = await gather(self._first_cause(item, _separating(self.parts), passing=False) for item in wave)
        for item, cause in zip(wave, causes, strict=True):
            self._note_harm(item, cause)

    async def _likely_harm(self, item: Item, unused: Sequence[Part]) -> Cause[Part] | None:
        """A failing item may also need some part, so not everything can go at once."""
        answer = (await self._draw(_WHOLE, item, 0)).rollout.answer
        like_answer, _ = self._ranked(answer, self.parts)
        like_item, _ = self._ranked(item_text(item), self.parts)
        groups = [like_answer[:1], like_item[:1], unused, like_item[1:]]
        if item.id in self.pass_without_skill:
            groups = [like_answer[:1], self.parts]
        return await self._first_cause(item, groups, passing=False)

    def _note_harm(self, item: Item, cause: Cause[Part] | None) -> bool:
        if cause is None:
            return False
        for part in cause.changes:
            _add((self.harms if cause.confirmed else self.doubts)[part], item)
        return cause.confirmed


def _add(ids: list[str], item: Item) -> bool:
    if item.id in ids:
        return False
    ids.append(item.id)
    return True


def _separating(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Few groups such that, for any two parts, some group holds the first and not the second."""
    bits = (len(parts) - 1).bit_length()
    if len(parts) <= 2 * bits + 1:
        yield from ([part] for part in parts)
        return
    for bit in range(bits):
        for side in (0, 1):
            yield [part for index, part in enumerate(parts) if (index >> bit) & 1 == side]
