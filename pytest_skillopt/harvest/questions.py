"""What the model is asked about each find, and reading its reply. All text is masked here, before it is asked."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from pytest_skillopt.core.calls import Reply, Request
from pytest_skillopt.core.replies import json_object
from pytest_skillopt.core.text import clip, count, from_here
from pytest_skillopt.core.types import Check, Item, Skill
from pytest_skillopt.drafting import Draft
from pytest_skillopt.harvest.exchanges import Exchange
from pytest_skillopt.harvest.finding import Find, Finder
from pytest_skillopt.harvest.masking import MARK, mask, mask_together, without_home
from pytest_skillopt.harvest.seen_by_agent import Seen
from pytest_skillopt.skills.description import description_of
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.suites.splits import HARVESTED

SKILL_CHARS, EARLIER_CHARS = 12_000, 4000
MOST_CHECKS = 5
_QUOTED = re.compile(r'["“`]([^"”`\n]+)["”`]')


@dataclass(frozen=True)
class Question:
    """One find, masked and ready to be asked about."""

    find: Find
    #: The conversation up to the request, with no checks yet.
    item: Item
    answer: str
    request: Request

    @property
    def about(self) -> str:
        return f"{_source_name(self.find)}:{self.find.excerpt.exchange.line}, {self.find.sign or 'replied to'}"

    def read(self, reply: Reply) -> Draft | None:
        """None if the model sees no test in it."""
        fields = json_object(reply, "checks")
        listed = fields["checks"] or []
        if not isinstance(listed, list) or not all(isinstance(check, dict) for check in listed):
            raise ValueError('"checks" is not a list of objects')
        checks = (Check(str(check.get("type")).lower(), str(check.get("value") or "")) for check in listed)
        usable = tuple(filter(_needs_no_secret, checks))[:MOST_CHECKS]
        item = replace(self.item, checks=usable, notes=mask(str(fields.get("reason") or "")))
        return Draft(item, str(fields.get("good_answer") or ""), self.answer) if listed else None


def _needs_no_secret(check: Check) -> bool:
    return mask(check.value) == check.value and (check.type == "grader" or not MARK.search(check.value))


@dataclass(frozen=True)
class TriggerQuestion:
    finds: Sequence[Find]
    queries: Sequence[str]
    request: Request

    @property
    def about(self) -> str:
        return f"{count(len(self.finds), 'request')} for trigger tests"

    def read(self, reply: Reply) -> list[bool | None]:
        labels = json_object(reply, "should_trigger")["should_trigger"]
        numbers = [str(number) for number in range(1, len(self.finds) + 1)]
        if not isinstance(labels, dict) or not all(isinstance(labels.get(key, ""), bool | None) for key in numbers):
            raise ValueError(f"it does not give true, false or null for each of {len(numbers)} requests")
        return [labels[number] for number in numbers]


def questions_for(finder: Finder, skill: Skill) -> list[Question | TriggerQuestion]:
    shown = {"description": mask(description_of(skill)), "text": clip(mask(system_prompt(skill)), SKILL_CHARS)}
    triggers = [_about_triggers(finder.requests(), shown)] if finder.requests() else []
    return [*(_about(find, shown) for find in finder.turns()), *triggers]


def _source_name(find: Find) -> str:
    return without_home(from_here(find.path))


def provenance(find: Find, line: int) -> dict[str, Any]:
    return {HARVESTED: {"file": _source_name(find), "line": line, "conversation": find.excerpt.exchange.conversation}}


def _about(find: Find, skill: dict[str, str]) -> Question:
    excerpt = find.excerpt
    assert excerpt.follow_up, "only a turn that the user replied to can have been corrected"
    exchanges = [*excerpt.earlier, excerpt.exchange]
    said = [text for exchange in exchanges for text in (exchange.request, _answer_of(exchange))]
    seen = Seen.by(exchanges)
    texts = [excerpt.follow_up.text, *said, *seen.texts]
    masked = dict(zip(texts, mask_together(texts), strict=True))
    follow_up, *earlier, prompt, answer = (masked[text] for text in (excerpt.follow_up.text, *said))
    messages = tuple(
        {"role": ("user", "assistant")[index % 2], "content": clip(text, EARLIER_CHARS)}
        for index, text in enumerate(earlier)
    )
    item = Item(
        f"harvested-{find.key}",
        prompt,
        context=seen.context(masked, with_files=False),
        messages=messages,
        files={name: text.encode() for name, text in seen.files(masked).items()},
        extra=({"files": seen.files(masked)} if seen.names else {}) | provenance(find, excerpt.follow_up.line),
    )
    case = {
        "skill": skill,
        "skill_was_in_use": excerpt.exchange.skill_in_use,
        "conversation": replace(item, context=seen.context(masked, with_files=True)).transcript,
        "answer": answer,
        "user_stopped_or_refused_it": excerpt.exchange.rejected,
        "user_said_next": clip(follow_up, EARLIER_CHARS),
    }
    # A scripted model asks for whatever the user put between quotation marks.
    quoted = [{"type": "contains", "value": text} for text in _QUOTED.findall(follow_up)]
    return Question(find, item, answer, _request("item", case, {"reason": "scripted", "checks": quoted}))


def _answer_of(exchange: Exchange) -> str:
    """With the call that the user refused, which is then what was wrong."""
    refused = [step for step in exchange.steps if step.result is None]
    if exchange.rejected and refused:
        return f"{exchange.answer}\n\n[about to run: {refused[0].call}]".strip()
    return exchange.answer or f"[ran: {exchange.steps[-1].call}]"


def _about_triggers(finds: Sequence[Find], skill: dict[str, str]) -> TriggerQuestion:
    queries = [mask(find.excerpt.exchange.request) for find in finds]
    loaded = {number: find.excerpt.exchange.loaded_skill for number, find in enumerate(finds, 1)}
    requests = {number: {"request": query, "loaded": loaded[number]} for number, query in enumerate(queries, 1)}
    request = _request("triggers", {"skill": skill, "requests": requests}, {"should_trigger": loaded})
    return TriggerQuestion(finds, queries, request)


def _request(name: str, case: dict[str, Any], scripted: dict[str, Any]) -> Request:
    instructions = (files("pytest_skillopt.harvest") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()
    asked = json.dumps(case, ensure_ascii=False, indent=1)
    return Request.of(instructions, asked, purpose="harvest", hints={"reply": scripted})
