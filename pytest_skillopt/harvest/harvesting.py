"""The turns that were found, as sources of items and of trigger tests."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.core.calls import Asker, Usage
from pytest_skillopt.core.errors import Stopped
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import flat_text
from pytest_skillopt.core.types import Item
from pytest_skillopt.drafting import Batch, Draft, Source, Wave, append_item, draft, stored
from pytest_skillopt.execution.calling import open_models
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.harvest.files import HarvestFiles
from pytest_skillopt.harvest.masking import mask
from pytest_skillopt.harvest.questions import Question, TriggerQuestion, provenance
from pytest_skillopt.harvest.scanning import Survey
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.trigger_reader import TriggerReader
from pytest_skillopt.suites.trigger_sets import trigger_files


class Harvest(Batch):
    """A batch for harvested.json, with the trigger tests that were written beside it."""

    def __init__(self, suite: Suite, registry: Registry, model: Asker, grader: Asker, files: HarvestFiles) -> None:
        masked = replace(suite.grading, skill=mask(suite.grading.skill))
        super().__init__(replace(suite, grading=masked), registry, model, grader)
        self.files = files
        self.triggers: list[dict[str, Any]] = []
        #: Why it ended early, if it did.
        self.stopped = ""
        #: By role.
        self.usage: dict[str, Usage] = {}

    def keep(self, item: Item, source: Source) -> Item:
        append_item(self.files.items, stored(item), indent=1)
        return item


def harvest(suite: Suite, registry: Registry, limits: Limits, found: Survey) -> Harvest:
    """Ask each question, and add what is sound to the suite's files. A stop keeps what was written."""

    async def work() -> Harvest:
        async with open_models(registry, suite.settings, limits, suite.root) as models:
            made = Harvest(suite, registry, models["optimizer"], models["grader"], found.files)
            sources = [_Correction(made, q) if isinstance(q, Question) else _Requests(made, q) for q in found.questions]
            try:
                if sources:
                    await made.model.provider.prepare()
                await draft(made, *sources)
            except Stopped as stop:
                made.stopped = str(stop)
            if sources and all(source.failures for source in sources):
                made.stopped = made.stopped or str(made.failures[-1])
            made.usage = models.used()
            return made

    return asyncio.run(work())


class _Turns(Source):
    """One request about some turns. Once it is answered, no later harvest asks about them."""

    def __init__(self, harvest: Harvest, keys: Sequence[str]) -> None:
        super().__init__(wanted=1)
        self._harvest, self._keys = harvest, keys

    def waves(self) -> Iterator[Wave]:
        yield [self._ask()]
        # A trial with a scripted model must leave the turns for a real one.
        if not (self.failures or self._harvest.model.provider.scripted):
            self._harvest.files.remember(*self._keys)

    @abstractmethod
    async def _ask(self) -> list[Draft]: ...


class _Correction(_Turns):
    def __init__(self, harvest: Harvest, question: Question) -> None:
        super().__init__(harvest, [question.find.key])
        self._question = question

    def name(self, item: Item, number: int) -> str:
        return item.id if number == 1 else super().name(item, number)

    async def _ask(self) -> list[Draft]:
        harvest, question = self._harvest, self._question
        if harvest.known.has_text(question.item):
            harvest.dropped["already in the suite"] += 1
        elif drafted := await harvest.model.ask(question.request, question.read):
            return [drafted]
        else:
            harvest.dropped["with no fault that the skill could mend"] += 1
        return []


class _Requests(_Turns):
    """A trigger test has a label in place of checks, so there is nothing to screen, and it is written at once."""

    def __init__(self, harvest: Harvest, question: TriggerQuestion) -> None:
        super().__init__(harvest, [find.key for find in question.finds])
        self._question, self._queries = question, _queries(harvest.suite)

    async def _ask(self) -> list[Draft]:
        harvest, question = self._harvest, self._question
        labels = await harvest.model.ask(question.request, question.read)
        for find, query, label in zip(question.finds, question.queries, labels, strict=True):
            if label is None or flat_text(query) in self._queries:
                continue
            self._queries.add(flat_text(query))
            exchange = find.excerpt.exchange
            loaded = "loaded" if exchange.loaded_skill else "did not load"
            entry = {
                "id": f"harvested-{find.key}",
                "query": query,
                "should_trigger": label,
                "reason": f"In the transcript the agent {loaded} the skill.",
                "written_by": harvest.author,
                **provenance(find, exchange.line),
            }
            append_item(harvest.files.triggers, entry, indent=1)
            harvest.triggers.append(entry)
        return []


def _queries(suite: Suite) -> set[str]:
    """Those of the suite's trigger tests."""
    if not trigger_files(suite.root):
        return set()
    settings = suite.settings.model_copy(update={"env": suite.settings.env.model_copy(update={"data_path": ""})})
    splits = TriggerReader().gather(suite.root, settings, Problems())
    return {flat_text(item.prompt) for items in splits.values() for item in items}
