"""Asking about each find, screening the reply and writing what is sound."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.core.calls import Asker
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.extensions import Attempt, Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import digest, flat_text, from_here, redact
from pytest_skillopt.harvest.drafting import Question, TriggerQuestion, read_draft, read_trigger_labels
from pytest_skillopt.harvest.files import HarvestFiles
from pytest_skillopt.harvest.finding import Find
from pytest_skillopt.harvest.masking import mask, without_home
from pytest_skillopt.harvest.screening import failing_checks
from pytest_skillopt.suites.splits import HARVESTED


class Harvest:
    """Whatever stops it, what it has written so far is kept."""

    def __init__(self, suite: Suite, registry: Registry, files: HarvestFiles, model: Asker, grader: Asker) -> None:
        self._suite, self._registry, self._files, self._model, self._grader = suite, registry, files, model, grader
        self._grading = replace(suite.grading, skill=mask(suite.grading.skill))
        items = [item for split in suite.splits.values() for item in split if item.agent != "trigger"]
        self._known = {digest(flat_text(item.transcript)) for item in items}
        self.items: list[dict[str, Any]] = []
        self.triggers: list[dict[str, Any]] = []
        self.dropped: Counter[str] = Counter()
        self.failures: list[CallError] = []
        self.answered = 0

    async def run(self, questions: Sequence[Question], triggers: TriggerQuestion | None, queries: set[str]) -> None:
        """`queries` are those of the suite's trigger tests, as `flat_text`."""
        work: list[Awaitable[Sequence[Find]]] = [self._make_item(question) for question in questions]
        if triggers:
            work.append(self._make_triggers(triggers, queries))
        # A spent budget must not cancel the calls that it has paid for.
        for error in await asyncio.gather(*map(self._noting_failure, work), return_exceptions=True):
            if error:
                raise error

    async def _noting_failure(self, work: Awaitable[Sequence[Find]]) -> None:
        try:
            finds = await work
        except CallError as error:
            self.failures.append(error)
            return
        self.answered += 1
        # A trial with a scripted model must leave the turns for a real one.
        if not self._model.provider.scripted:
            self._files.remember(*(find.key for find in finds))

    async def _make_item(self, question: Question) -> list[Find]:
        item, task = question.item, digest(flat_text(question.item.transcript))
        if task in self._known:
            self.dropped["already in the suite"] += 1
            return [question.find]
        draft = await self._model.ask(question.request, read_draft)
        suite = self._suite
        attempt = Attempt(suite.skill, item, suite.settings, self._grader, self._grader, grading=self._grading)
        checks = await failing_checks(draft, question.answer, attempt, self._registry.checks)
        if not draft.checks:
            self.dropped["with no fault that the skill could mend"] += 1
        elif not checks:
            self.dropped["with no sound check that fails on the corrected answer"] += 1
        elif task in self._known:  # Another copy was written while the model was at work.
            self.dropped["already in the suite"] += 1
        else:
            self._known.add(task)
            fields = {
                "id": item.id,
                "messages": list(item.messages),
                "context": item.context,
                "prompt": item.prompt,
                "checks": [{"type": check.type, "value": check.value} for check in checks],
                "notes": draft.reason,
            }
            entry = {key: value for key, value in fields.items() if value} | self._provenance(question.find)
            self._files.add(self._files.items, entry)
            self.items.append(entry)
        return [question.find]

    async def _make_triggers(self, question: TriggerQuestion, queries: set[str]) -> Sequence[Find]:
        labels = await self._model.ask(question.request, lambda reply: read_trigger_labels(reply, len(question.finds)))
        for find, query, label in zip(question.finds, question.queries, labels, strict=True):
            if label is None or flat_text(query) in queries:
                continue
            queries.add(flat_text(query))
            loaded = find.excerpt.exchange.loaded_skill
            entry = {
                "id": f"harvested-{find.key}",
                "query": query,
                "should_trigger": label,
                "reason": f"In the transcript the agent {'loaded' if loaded else 'did not load'} the skill.",
                **self._provenance(find, find.excerpt.exchange.line),
            }
            self._files.add(self._files.triggers, entry)
            self.triggers.append(entry)
        return question.finds

    def _provenance(self, find: Find, line: int = 0) -> dict[str, Any]:
        excerpt = find.excerpt
        line = line or (excerpt.follow_up or excerpt.exchange).line
        source = {"file": source_name(find), "line": line, "conversation": excerpt.conversation}
        return {"written_by": redact(str(self._model.provider.spec)), HARVESTED: source}


def source_name(find: Find) -> str:
    return without_home(from_here(find.path))
