"""Items as a model drafts them, and as it is shown those that there are."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_skillopt.agents.mocks import MOCKS
from pytest_skillopt.agents.user import USER
from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.replies import json_object
from pytest_skillopt.core.text import clip, digest, slug
from pytest_skillopt.core.types import Check, Item, Place
from pytest_skillopt.drafting.files import inline_text, stored_check
from pytest_skillopt.formats.values import as_list
from pytest_skillopt.suites.attachments import workspace_name
from pytest_skillopt.suites.checkers import runs_a_command
from pytest_skillopt.suites.mock_specs import merged, read_mocks
from pytest_skillopt.suites.splits import family_of
from pytest_skillopt.suites.turns import read_turns, read_user

CHECK_TYPES = ("contains", "not_contains", "regex", "grader")
FILE_CHECKS = ("file_exists", "file_contains", "file_matches")
TOOL_CHECKS = ("tool_called", "tool_not_called", "tool_order")
ACTION_CHECKS = (*FILE_CHECKS, "file_absent", *TOOL_CHECKS, "command_succeeds")
#: The keys of `Item.extra` that are part of the task.
OF_THE_TASK = ("turns", USER, MOCKS)
PROMPT_CHARS, FILES_SHOWN = 1500, 20
_OPTIONS = ("path", "arguments", "times", "ignore_case")


@dataclass(frozen=True)
class Draft:
    """An item that has yet to be screened. It is a whole `Item`, so whatever an item can have, a draft can."""

    item: Item
    #: An answer that should pass. Empty when the checks are those of an item that is already in the suite.
    good_answer: str = ""
    #: A real answer that was wrong, which every check must fail.
    bad_answer: str = ""
    #: The steps before `good_answer`: {"tool", "arguments"}, {"assistant": text} or {"user": text}.
    solution: tuple[Mapping[str, Any], ...] = ()
    #: Python that makes more of the item's files.
    script: str = ""
    #: Why a part of it could not be read.
    flaw: str = ""

    @classmethod
    def of(cls, family: str, prompt: str, checks: Iterable[Check], good_answer: str = "") -> Draft:
        return cls(Item(family, prompt, tuple(checks), extra={"family": family}), good_answer)


def task_parts(item: Item) -> dict[str, Any]:
    return {key: item.extra[key] for key in OF_THE_TASK if item.extra.get(key)}


def shown_item(item: Item, most_chars: int = PROMPT_CHARS) -> str:
    """An item as an example for the model that drafts others."""
    texts = {name: inline_text(data) for name, data in list(item.files.items())[:FILES_SHOWN]}
    shown = {
        "id": family_of(item),
        "messages": [{**turn, "content": clip(turn["content"], most_chars)} for turn in item.messages],
        "prompt": clip(item.message, most_chars),
        "files": {name: "(not shown)" if text is None else clip(text, most_chars) for name, text in texts.items()},
        **task_parts(item),
        "checks": [stored_check(check) for check in item.checks if not check.skip],
        "author_notes": clip(item.author_notes, most_chars),
    }
    return json.dumps({key: value for key, value in shown.items() if value}, ensure_ascii=False, default=str)


def wants(item: Item) -> str:
    """A command's code is too long for a line."""
    values = ("" if runs_a_command(check) else check.value or check.options.get("path") for check in item.checks)
    return "; ".join(f"{check.type} {value}".strip() for check, value in zip(item.checks, values, strict=True))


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
    if not (
        isinstance(prompt, str) and prompt.strip() and (answer or raw.get("solution")) and isinstance(listed, list)
    ):
        return None
    checks = (_check(check) for check in listed if isinstance(check, dict))
    family = family or slug(str(raw.get("family") or digest(prompt)[:6]))[:40]
    draft = Draft.of(family, prompt.strip(), checks, _as_text(answer or "Done."))
    try:
        return _with_task(draft, raw)
    except ValueError as error:
        return replace(draft, flaw=str(error))


def _check(raw: Mapping[str, Any]) -> Check:
    kind, value = str(raw.get("type")).lower(), raw.get("value")
    if kind not in ACTION_CHECKS:
        return Check(kind, _as_text(value))
    options = {key: raw[key] for key in _OPTIONS if raw.get(key) is not None}
    return Check(kind, value if value is None or kind == "tool_order" else _as_text(value), options)


def _with_task(draft: Draft, raw: Mapping[str, Any]) -> Draft:
    """By the readers of a suite's files, so that what is kept can be read again. No name leads to a user's file."""
    place = Place("the draft")
    parts = {
        "turns": [text for text, _ in read_turns(raw.get("turns"), place)],
        USER: read_user(raw.get(USER)),
        MOCKS: merged(read_mocks(raw.get(MOCKS), place), ""),
    }
    extra = {**draft.item.extra, **{key: value for key, value in parts.items() if value}}
    steps = as_list(raw.get("solution"))
    if not all(isinstance(step, dict) and step.keys() & {"tool", "assistant", "user"} for step in steps):
        raise ValueError('each step of "solution" needs "tool", "assistant" or "user"')
    item = replace(draft.item, extra=extra, files=_files(raw.get("files") or {}))
    return replace(draft, item=item, solution=tuple(steps), script=_as_text(raw.get("script")))


def _files(given: Any) -> dict[str, bytes]:
    if isinstance(given, list) and all(isinstance(one, dict) and "content" in one for one in given):
        given = {_as_text(one.get("path") or one.get("name")): one["content"] for one in given}
    if not isinstance(given, dict):
        raise ValueError('"files" must give the text of each file')
    return {workspace_name(name): _as_text(text).encode(errors="replace") for name, text in given.items()}


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
