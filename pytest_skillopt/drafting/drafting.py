"""Asking the optimizer for items. It is shown the skill and train items, never a validation or held-out one."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterator, Sequence
from importlib.resources import files
from itertools import chain, islice
from typing import Any

from pytest_skillopt.core.calls import Asker, Request
from pytest_skillopt.core.text import clip, digest, one_line, tagged
from pytest_skillopt.core.types import Check, Item, Skill
from pytest_skillopt.drafting.drafts import CHECK_TYPES, Draft, drafts_in, shown_item
from pytest_skillopt.drafting.facts import Fact, facts_in
from pytest_skillopt.drafting.failures import Failure
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.skills.references import reference_texts
from pytest_skillopt.suites.splits import family_of

ITEMS_A_REQUEST, REQUESTS_AT_ONCE, EXAMPLES, PROMPTS_SHOWN = 8, 6, 6, 60
LINES_AT_ONCE, QUESTION_TOKENS, LONGEST_REWORDED = 12, 48, 200
FAILURE_CHARS = 8000
#: The share of a question's longer words that its rewording must keep.
KEPT_WORDS = 0.6
ANGLES = (
    "everyday requests",
    "edge cases and exceptions",
    "requests that tempt the model to break a rule",
    "requests that need two rules at once",
    "terse, vague or badly typed requests",
    "long requests with distracting detail",
)


def _instructions(name: str) -> str:
    return (files("pytest_skillopt.drafting") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


class Drafter(ABC):
    def __init__(self, model: Asker, skill: Skill) -> None:
        self._model, self._skill, self._facts = model, skill, facts_in(skill.body)
        for text in reference_texts(skill).values():
            self._facts += facts_in(text)

    @abstractmethod
    def requests(self, wanted: int, train: Sequence[Item]) -> list[Awaitable[list[Draft]]]:
        """One wave of requests. It is empty once there is nothing left to ask for."""


class JsonDrafter(Drafter):
    """Whole items, several a request."""

    _asked = 0

    def requests(self, wanted: int, train: Sequence[Item]) -> list[Awaitable[list[Draft]]]:
        first, number = self._asked, min(math.ceil(wanted / ITEMS_A_REQUEST), REQUESTS_AT_ONCE)
        self._asked += number
        size = min(max(math.ceil(wanted / number), 2), ITEMS_A_REQUEST)
        return [self._model.ask(self._request(n, size, train), drafts_in) for n in range(first, self._asked)]

    def _request(self, number: int, size: int, train: Sequence[Item]) -> Request:
        # People's own items show best what is wanted.
        shown = sorted(train, key=lambda item: ("written_by" in item.extra, digest(number, item.id)))
        sections = {
            "skill": system_prompt(self._skill),
            "examples": "\n".join(map(shown_item, shown[:EXAMPLES])),
            "prompts_that_exist": "\n".join(one_line(item.prompt, 160) for item in shown[EXAMPLES:PROMPTS_SHOWN]),
        }
        task = f"Write {size} items. This time favour {ANGLES[number % len(ANGLES)]}."
        user = "\n\n".join([*(tagged(tag, text) for tag, text in sections.items() if text), task])
        canned = [_cloze_item(fact) for fact in self._facts[number * ITEMS_A_REQUEST :][:ITEMS_A_REQUEST]]
        hints = {"reply": {"items": canned}}
        return Request.of(_instructions("draft"), user, purpose="draft", salt=str(number), hints=hints)


class FailureDrafter(JsonDrafter):
    """Items of the same kind as one failure."""

    def __init__(self, model: Asker, skill: Skill, failure: Failure) -> None:
        super().__init__(model, skill)
        self._failure = failure

    def _request(self, number: int, size: int, train: Sequence[Item]) -> Request:
        failure, request = self._failure, super()._request(number, size, train)
        kin = (one_line(item.prompt, 160) for item in train if family_of(item) == failure.family)
        sections = {
            "skill": system_prompt(self._skill),
            "failed_request": clip(failure.prompt, FAILURE_CHARS),
            "bad_answer": clip(failure.answer, FAILURE_CHARS),
            "what_was_wrong": clip(failure.fault, FAILURE_CHARS),
            "prompts_that_exist": "\n".join(islice(kin, PROMPTS_SHOWN)),
        }
        parts = [tagged(tag, text) for tag, text in sections.items() if text]
        user = "\n\n".join([*parts, f"{_instructions('from_failure')} Write {size} items."])
        return Request.of(request.system, user, purpose="draft", salt=str(number), hints=request.hints)


def _cloze_item(fact: Fact) -> dict[str, Any]:
    checks = [{"type": "contains", "value": fact.term}]
    return {"family": fact.family, "prompt": f"Complete: {fact.cloze}", "good_answer": fact.term, "checks": checks}


class LineDrafter(Drafter):
    """For small models: one question a request. The fact that it asks for, and so its check, comes from the skill."""

    def __init__(self, model: Asker, skill: Skill, checked: set[tuple[str, str]]) -> None:
        """`checked` holds each family and check value that the suite has, which need no second question."""
        super().__init__(model, skill)
        self._unasked = iter([fact for fact in self._facts if (fact.family, fact.term) not in checked])
        self._reworded: set[str] = set()

    def requests(self, wanted: int, train: Sequence[Item]) -> list[Awaitable[list[Draft]]]:
        asks = chain(map(self._question, self._unasked), map(self._rewording, self._to_reword(train)))
        return list(islice(asks, min(wanted + 2, LINES_AT_ONCE)))

    def _to_reword(self, train: Sequence[Item]) -> Iterator[Item]:
        for item in train:
            simple = all(check.type in CHECK_TYPES and not check.skip for check in item.checks)
            alone = not (item.context or item.files or item.extra.keys() - {"written_by", "family"})
            if simple and alone and len(item.prompt) <= LONGEST_REWORDED and family_of(item) not in self._reworded:
                self._reworded.add(family_of(item))
                yield item

    async def _question(self, fact: Fact) -> list[Draft]:
        question = await self._line("question", f"Topic: {fact.topic or 'General'}\nFact: {fact.cloze}")
        return [Draft(question, (Check("contains", fact.term),), fact.family, fact.sentence)]

    async def _rewording(self, item: Item) -> list[Draft]:
        question = await self._line("reword", item.prompt)
        # A question that has lost its subject no longer has the old answer.
        words = re.findall(r"\w{5,}", item.prompt.casefold())
        faithful = sum(word in question.casefold() for word in words) >= KEPT_WORDS * len(words)
        return [Draft(question if faithful else "", item.checks, family_of(item))]

    async def _line(self, purpose: str, text: str) -> str:
        """The reply's first question, or "". A small model that is asked again says the same."""
        request = Request.by_example(_instructions(purpose), text, purpose=purpose, max_tokens=QUESTION_TOKENS)
        line = await self._model.ask(request, lambda reply: reply.text)
        question, mark, _ = line.strip().partition("\n")[0].replace("？", "?").partition("?")
        return question + mark if mark and "__" not in question else ""
