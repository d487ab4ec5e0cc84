"""Asking the optimizer for items. It is shown the skill and train items, never a validation or held-out one."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from itertools import chain, islice
from typing import Any, Protocol

from pytest_skillopt.agents.mocks import MOCKS
from pytest_skillopt.agents.user import USER
from pytest_skillopt.core.calls import Asker, Request
from pytest_skillopt.core.text import clip, digest, one_line, tagged
from pytest_skillopt.core.types import Check, Item, Skill
from pytest_skillopt.drafting.drafts import CHECK_TYPES, Draft, drafts_in, shown_item
from pytest_skillopt.drafting.facts import Fact, facts_in
from pytest_skillopt.drafting.failures import Failure
from pytest_skillopt.drafting.pipeline import Batch, Wave
from pytest_skillopt.drafting.target import Target, missing_modules, scripts_of
from pytest_skillopt.skills.document import as_files, system_prompt
from pytest_skillopt.skills.references import reference_texts
from pytest_skillopt.suites.splits import family_of

ITEMS_A_REQUEST, REQUESTS_AT_ONCE, EXAMPLES, PROMPTS_SHOWN = 8, 6, 6, 60
LINES_AT_ONCE, QUESTION_TOKENS, LONGEST_REWORDED = 12, 48, 200
TASKS_A_REQUEST, LESSONS_SHOWN = 3, 4
FAILURE_CHARS, SCRIPT_CHARS, SCRIPTS_SHOWN = 8000, 6000, 8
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
FOCUS = (
    "Every item must test this part of the skill: a model that has read it passes, and one that has read all the "
    "rest of the skill fails. Ask for what only this part says and nobody could guess, and check nothing else. "
    "Give the items families of their own."
)


def instructions(name: str) -> str:
    return (files("pytest_skillopt.drafting") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


def briefing(name: str, target: Target, *, acts: bool) -> str:
    """The instructions, with what the target can do."""
    if not acts:
        return f"{instructions(name)}\n\nThe model has no tools and no files."
    mocks, user, script, command, shell = instructions("task_parts").split("\n---\n")
    tools = ", ".join(target.solution_tools) or "only an item's mocks"
    said = f"It has tools of its own, and a solution has: {tools}." if target.is_program else f"Its tools are: {tools}."
    keys = [mocks * (MOCKS in target.supports), user * (USER in target.supports), script * target.allow_exec]
    checks = [command * target.allow_exec, f"\n{shell}" * target.has_shell]
    text = instructions("tasks").replace("{tools}", said + " It can run no code." * (not target.has_shell))
    for mark, parts in (("\n{keys}", keys), ("\n{checks}", checks)):
        text = text.replace(mark, "".join(f"\n{part}" for part in parts if part))
    return f"{instructions(name)}\n\n{text}"


def shown_skill(skill: Skill, *, acts: bool) -> dict[str, str]:
    """By tag. A reference solution must call the skill's scripts rightly without trying them."""
    if not acts:
        return {"skill": system_prompt(skill)}
    scripts = {name: clip(text, SCRIPT_CHARS) for name, text in islice(scripts_of(skill).items(), SCRIPTS_SHOWN)}
    missing = ", ".join(missing_modules(skill))
    return {"skill": system_prompt(skill), "scripts": as_files(scripts), "modules_that_are_not_installed": missing}


class Writer(Protocol):
    def wave(self, wanted: int, train: Sequence[Item]) -> Wave:
        """Requests for about so many more drafts. It is empty once there is nothing left to ask for."""


def writer_for(batch: Batch, part: str = "") -> Writer:
    """The way that suits the model. With `part`, the items are to test that text of the skill."""
    model, suite = batch.model, batch.suite
    if not suite.settings.optimizer.writes_lines(model.provider.embedded):
        return JsonWriter(batch, part)
    if part:  # The train items test other parts, so they are not reworded.
        return LineWriter(model, facts_in(part), rewords=False)
    checked = {(family_of(i), str(c.value)) for items in suite.splits.values() for i in items for c in i.checks}
    return LineWriter(model, [fact for fact in _facts(suite.skill) if (fact.family, fact.term) not in checked])


def _facts(skill: Skill) -> list[Fact]:
    return [fact for text in (skill.body, *reference_texts(skill).values()) for fact in facts_in(text)]


class JsonWriter:
    """Whole items, several a request."""

    def __init__(self, batch: Batch, part: str = "", family: str = "") -> None:
        # A scripted model has only blanked-out sentences to give.
        skill, acts = batch.suite.skill, batch.target.acts and not batch.model.provider.scripted
        self._model, self._lessons, self._part = batch.model, batch.lessons, part
        self._system, self._skill = briefing("draft", batch.target, acts=acts), shown_skill(skill, acts=acts)
        self._most = TASKS_A_REQUEST if acts else ITEMS_A_REQUEST
        self._facts = facts_in(part) if part else _facts(skill)
        self._read, self._asked = partial(drafts_in, family=family), 0

    def wave(self, wanted: int, train: Sequence[Item]) -> Wave:
        first, number = self._asked, min(math.ceil(wanted / self._most), REQUESTS_AT_ONCE)
        self._asked += number
        size = min(max(math.ceil(wanted / number), 2), self._most)
        return [self._model.ask(self._request(n, size, train), self._read) for n in range(first, self._asked)]

    def _request(self, number: int, size: int, train: Sequence[Item]) -> Request:
        sections, task = self._brief(number, size, train)
        sections = {**self._skill, **sections, "why_drafts_were_dropped": "\n".join(self._lessons[-LESSONS_SHOWN:])}
        parts = [*(tagged(tag, text) for tag, text in sections.items() if text), task]
        if self._part:
            parts += [tagged("untested_part", self._part), FOCUS]
        canned = [_cloze_item(fact) for fact in self._facts[number * ITEMS_A_REQUEST :][:ITEMS_A_REQUEST]]
        user, hints = "\n\n".join(parts), {"reply": {"items": canned}}
        # Whoever runs the command again wants new drafts.
        return Request.of(self._system, user, purpose="draft", salt=str(number), hints=hints, fresh=True)

    def _brief(self, number: int, size: int, train: Sequence[Item]) -> tuple[dict[str, str], str]:
        """What is shown after the skill, by tag, and the task."""
        # People's own items show best what is wanted.
        shown = sorted(train, key=lambda item: ("written_by" in item.extra, digest(number, item.id)))
        sections = {
            "examples": "\n".join(map(shown_item, shown[:EXAMPLES])),
            "prompts_that_exist": "\n".join(one_line(item.prompt, 160) for item in shown[EXAMPLES:PROMPTS_SHOWN]),
        }
        return sections, f"Write {size} items. This time favour {ANGLES[number % len(ANGLES)]}."


class FailureWriter(JsonWriter):
    """Items of the same kind as one failure."""

    def __init__(self, batch: Batch, failure: Failure) -> None:
        super().__init__(batch, family=failure.family)
        self._failure = failure

    def _brief(self, number: int, size: int, train: Sequence[Item]) -> tuple[dict[str, str], str]:
        failure = self._failure
        kin = (one_line(item.prompt, 160) for item in train if family_of(item) == failure.family)
        sections = {
            "failed_request": clip(failure.prompt, FAILURE_CHARS),
            "bad_answer": clip(failure.answer, FAILURE_CHARS),
            "what_was_wrong": clip(failure.fault, FAILURE_CHARS),
            "prompts_that_exist": "\n".join(islice(kin, PROMPTS_SHOWN)),
        }
        return sections, f"{instructions('from_failure')} Write {size} items."


def _cloze_item(fact: Fact) -> dict[str, Any]:
    checks = [{"type": "contains", "value": fact.term}]
    return {"family": fact.family, "prompt": f"Complete: {fact.cloze}", "good_answer": fact.term, "checks": checks}


class LineWriter:
    """For small models: one question a request. The fact that it asks for, and so its check, comes from the skill."""

    def __init__(self, model: Asker, facts: Sequence[Fact], *, rewords: bool = True) -> None:
        self._model, self._unasked, self._rewords = model, iter(facts), rewords
        self._reworded: set[str] = set()

    def wave(self, wanted: int, train: Sequence[Item]) -> Wave:
        to_reword = self._to_reword(train if self._rewords else ())
        asks = chain(map(self._question, self._unasked), map(self._rewording, to_reword))
        return list(islice(asks, min(wanted + 2, LINES_AT_ONCE)))

    def _to_reword(self, train: Sequence[Item]) -> Iterator[Item]:
        for item in train:
            simple = all(check.type in CHECK_TYPES and not check.skip for check in item.checks)
            alone = not (item.context or item.files or item.extra.keys() - {"written_by", "family", "split"})
            if simple and alone and len(item.prompt) <= LONGEST_REWORDED and family_of(item) not in self._reworded:
                self._reworded.add(family_of(item))
                yield item

    async def _question(self, fact: Fact) -> list[Draft]:
        question = await self._line("question", f"Topic: {fact.topic or 'General'}\nFact: {fact.cloze}")
        return [Draft.of(fact.family, question, [Check("contains", fact.term)], fact.sentence)]

    async def _rewording(self, item: Item) -> list[Draft]:
        question = await self._line("reword", item.prompt)
        # A question that has lost its subject no longer has the old answer.
        words = re.findall(r"\w{5,}", item.prompt.casefold())
        faithful = sum(word in question.casefold() for word in words) >= KEPT_WORDS * len(words)
        return [Draft.of(family_of(item), question if faithful else "", item.checks)]

    async def _line(self, purpose: str, text: str) -> str:
        """The reply's first question, or "". A small model that is asked again says the same."""
        request = Request.by_example(instructions(purpose), text, purpose=purpose, max_tokens=QUESTION_TOKENS)
        line = await self._model.ask(request, lambda reply: reply.text)
        question, mark, _ = line.strip().partition("\n")[0].replace("？", "?").partition("?")
        return question + mark if mark and "__" not in question else ""
