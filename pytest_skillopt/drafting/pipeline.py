"""The one way from a model's draft to an item: ask, drop copies, screen the checks, name it and keep it."""

from __future__ import annotations

import asyncio
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from pytest_skillopt.core.calls import Asker
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line, redact
from pytest_skillopt.core.types import Item
from pytest_skillopt.drafting.drafts import Draft
from pytest_skillopt.drafting.files import inline_text
from pytest_skillopt.drafting.proving import Unsound
from pytest_skillopt.drafting.screening import Screen
from pytest_skillopt.drafting.target import Target
from pytest_skillopt.suites.copies import Known

T = TypeVar("T")
#: Requests that are made at once.
Wave = list[Awaitable[list[Draft]]]
LESSON_CHARS = 2000


def comparable(item: Item) -> Item:
    """Without its binary files: a script that is run twice makes two that differ, if only by the time."""
    return replace(item, files={name: data for name, data in item.files.items() if inline_text(data) is not None})


class Source(ABC):
    """Where drafts come from. It learns what became of them from `kept` and `failures`."""

    #: What its items test, where their checks do not say.
    about = ""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.kept: list[Item] = []
        self.failures: list[CallError] = []

    @abstractmethod
    def waves(self) -> Iterator[Wave]:
        """Each wave's drafts are kept or dropped before the next is asked for."""

    async def objection(self, item: Item) -> str:
        """Why an item that passed the screen will not do, or ""."""
        return ""

    def name(self, item: Item, number: int) -> str:
        """An id for the item. The first that is free is taken."""
        return f"{item.id}-{number}"


class Batch:
    """The items that one command drafts for a suite. A subclass says where they go."""

    def __init__(
        self, suite: Suite, registry: Registry, model: Asker, grader: Asker, target: Target | None = None
    ) -> None:
        self.suite, self.model, self.target = suite, model, target or Target()
        self.author = redact(str(model.provider.spec))
        self.known = Known({split: list(map(comparable, items)) for split, items in suite.splits.items()})
        self.items: list[Item] = []
        self.dropped: Counter[str] = Counter()
        self.failures: list[CallError] = []
        #: What went wrong with dropped drafts, which the drafter cannot know without being told.
        self.lessons: list[str] = []
        self._screen = Screen(registry, suite, self.target, grader)
        self._ids = {item.id for item in suite.items}

    def objection(self, item: Item) -> str:
        """Why the item cannot join those that there are, or ""."""
        if not item.prompt:
            return "without a usable question"
        return "like an earlier one" if self.known.has_copy(comparable(item)) else ""

    def keep(self, item: Item, source: Source) -> Item:
        """Store the item, and give it as it was stored."""
        return item

    async def consider(self, draft: Draft, source: Source) -> str:
        """Keep the draft, or give the reason not to."""
        if objection := self.objection(draft.item):
            return objection
        try:
            item = await self._screen.sound(draft)
        except Unsound as unsound:
            if unsound.detail:
                self.lessons.append(f"{one_line(draft.item.prompt, 80)}: {one_line(unsound.detail, LESSON_CHARS)}")
            return unsound.reason
        # The batch is asked again, since it took others while models were at work.
        objection = await source.objection(item) or self.objection(item)
        if not objection and len(source.kept) < source.wanted:
            name = next(name for number in itertools.count(1) if (name := source.name(item, number)) not in self._ids)
            item = self.keep(replace(item, id=name, extra={"written_by": self.author, **item.extra}), source)
            self._ids.add(name)
            self.known.add(comparable(item), item.extra.get("split", "train"))
            self.items.append(item)
            source.kept.append(item)
        return objection

    def losses(self) -> list[str]:
        """What was dropped or never came, in words."""
        dropped = (("items", self.dropped), ("checks", self._screen.dropped_checks))
        lines = [f"Dropped {what}: {tally(reasons.most_common())}." for what, reasons in dropped if reasons]
        if self.lessons:
            lines.append(f"  For example, {one_line(self.lessons[-1], 400)}")
        if self.failures:
            lines.append(f"{count(len(self.failures), 'request')} gave nothing: {self.failures[-1]}")
        return lines


async def draft(batch: Batch, *sources: Source) -> None:
    """Draw on all the sources at once. Whatever stops it, the batch has the items so far."""

    async def draw(source: Source) -> None:
        for wave in source.waves():
            await _finish(take(request, source) for request in wave)

    async def take(request: Awaitable[list[Draft]], source: Source) -> None:
        for one in await _noting_failure(request, batch, source) or ():
            if len(source.kept) >= source.wanted:
                return
            if objection := await _noting_failure(batch.consider(one, source), batch, source):
                batch.dropped[objection] += 1

    await _finish(map(draw, sources))


async def _noting_failure(work: Awaitable[T], batch: Batch, source: Source) -> T | None:
    try:
        return await work
    except CallError as error:
        batch.failures.append(error)
        source.failures.append(error)
        return None


async def _finish(work: Iterable[Awaitable[None]]) -> None:
    """A spent budget must not cancel the calls that it has paid for, so an error waits for the rest."""
    for error in await asyncio.gather(*work, return_exceptions=True):
        if error:
            raise error


def tally(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts)
