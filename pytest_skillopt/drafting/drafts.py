"""Items as a model drafts them, and as they are stored once they have been screened."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.replies import json_object
from pytest_skillopt.core.text import clip, digest, slug
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.suites.splits import family_of

CHECK_TYPES = ("contains", "not_contains", "regex", "grader")
PROMPT_CHARS = 1500


@dataclass(frozen=True)
class Draft:
    """An item that has yet to be screened. It is a whole `Item`, so whatever an item can have, a draft can."""

    item: Item
    #: An answer that should pass. Empty when the checks are those of an item that is already in the suite.
    good_answer: str = ""
    #: A real answer that was wrong, which every check must fail.
    bad_answer: str = ""

    @classmethod
    def of(cls, family: str, prompt: str, checks: Iterable[Check], good_answer: str = "") -> Draft:
        return cls(Item(family, prompt, tuple(checks), extra={"family": family}), good_answer)


def shown_item(item: Item, most_chars: int = PROMPT_CHARS) -> str:
    """An item as an example for the model that drafts others."""
    checks = [{"type": check.type, "value": check.value} for check in item.checks if not check.skip]
    shown = {"id": family_of(item), "prompt": clip(item.transcript, most_chars), "checks": checks}
    if item.author_notes:
        shown["author_notes"] = clip(item.author_notes, most_chars)
    return json.dumps(shown, ensure_ascii=False, default=str)


def wants(item: Item) -> str:
    return "; ".join(f"{check.type} {check.value}" for check in item.checks)


def stored(item: Item) -> dict[str, Any]:
    """The item as a suite's file holds it."""
    fields = {
        "id": item.id,
        "split": item.extra.get("split"),
        "messages": list(item.messages),
        "context": item.context,
        "prompt": item.prompt,
        "checks": list(map(_stored_check, item.checks)),
        "notes": item.notes,
    }
    return {key: value for key, value in fields.items() if value} | dict(item.extra)


def _stored_check(check: Check) -> dict[str, Any]:
    weight = {} if check.weight == 1 else {"weight": check.weight}
    return {"type": check.type, "value": check.value, **check.options, **weight}


def drafts_in(reply: Reply, family: str = "") -> list[Draft]:
    """With `family`, they all join that one."""
    listed = json_object(reply, "items")["items"]
    if not isinstance(listed, list):
        raise ValueError('"items" is not a list')
    read = [_draft(raw, family) for raw in listed if isinstance(raw, dict)]
    drafts = [draft for draft in read if draft]
    if listed and not drafts:
        raise ValueError('no item has a "prompt", a "good_answer" and "checks"')
    return drafts


def _draft(raw: Mapping[str, Any], family: str) -> Draft | None:
    prompt, answer, listed = raw.get("prompt"), raw.get("good_answer"), raw.get("checks")
    if not (isinstance(prompt, str) and prompt.strip() and answer and isinstance(listed, list)):
        return None
    checks = (Check(str(c.get("type")).lower(), _as_text(c.get("value"))) for c in listed if isinstance(c, dict))
    family = family or slug(str(raw.get("family") or digest(prompt)[:6]))[:40]
    return Draft.of(family, prompt.strip(), checks, _as_text(answer))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
