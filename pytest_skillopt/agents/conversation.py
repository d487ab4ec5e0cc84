"""What agents on a chat model share: an item's turns and attachments, and the record of the exchange."""

from __future__ import annotations

import json
import re
from base64 import b64encode
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.workspace import inner_name
from pytest_skillopt.core.calls import Provider, Reply, Request
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.errors import CallError, Fault, InputError
from pytest_skillopt.core.extensions import Attempt, Setup
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item, Rollout, conversation_text
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.skills.invoking import loaded_body, unfilled

NAMED_FILES = 50
_AROUND_A_CALL = re.compile(r"(?:\s|```(?:json)?|\[TOOL_CALLS\]|<\|python_tag\|>|</?tool_call>)*")
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_kind(content: bytes) -> str:
    """The usual suffix of an image that models take. Empty for anything else."""
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "webp"
    return next((kind for start, kind in _SIGNATURES.items() if content.startswith(start)), "")


def is_opaque(content: bytes) -> bool:
    """Neither text nor an image, so a message cannot hold it."""
    return not image_kind(content) and readable(content) is None


def images_of(item: Item) -> list[dict[str, str]]:
    kinds = ((image_kind(content), content) for content in item.files.values())
    return [{"media_type": f"image/{kind}", "data": b64encode(content).decode()} for kind, content in kinds if kind]


def user_turns(item: Item) -> list[str]:
    """The user's messages: the prompt, then each of the item's `turns`."""
    given = item.extra.get("turns") or []
    if not isinstance(given, list | tuple) or not all(isinstance(text, str) and text.strip() for text in given):
        raise InputError(f'{item.place}: item {item.id!r}: "turns" must be a list of the user\'s messages, as text.')
    return [item.message, *given] if item.prompt or not given else [item.message + given[0], *given[1:]]


def turns_as_text(item: Item) -> list[str]:
    """`user_turns` for a target that cannot be given an assistant's turn. The first quotes the item's `messages`."""
    first, *rest = user_turns(item)
    return [conversation_text(item.messages, first), *rest]


def with_file_names(text: str, item: Item) -> str:
    names = [inner_name(name) for name in item.files]
    listed = ", ".join(names[:NAMED_FILES]) + (" and more" if names[NAMED_FILES:] else "")
    return text + (f"\n\nFiles in your workspace: {listed}" if names else "")


def require_conversation(setup: Setup) -> None:
    for item in setup.items:
        user_turns(item)
        require_sight(item, setup.target)
    if marks := unfilled(setup.skill):
        listed = one_line(", ".join(marks), 200)
        setup.warnings.append(f"Only Claude Code fills in {listed}, so this target gets that as it is written.")


def require_sight(item: Item, target: Provider) -> None:
    if not target.sees_images and any(map(image_kind, item.files.values())):
        raise InputError(
            f"{item.place}: item {item.id!r} has an image, which the target {target.spec} cannot see. "
            "Choose a hosted or compatible model that takes images."
        )


def _calls_as_text(text: str, offered: Collection[str]) -> list[dict[str, Any]]:
    """Some servers leave a model's calls in its text. Only a reply that is calls and nothing else counts."""
    if not offered:
        return []
    calls, at = [], 0
    try:
        # Each value is read to its own end, since its arguments may hold such tags too.
        while (around := _AROUND_A_CALL.match(text, at)) and around.end() < len(text):
            value, at = json.JSONDecoder(strict=False).raw_decode(text, around.end())
            for call in value if isinstance(value, list) else [value]:
                arguments = call["arguments" if "arguments" in call else "parameters"]
                if call["name"] not in offered or call.keys() - {"name", "arguments", "parameters", "type", "id"}:
                    return []
                arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
                calls.append({"name": call["name"], "arguments": arguments})
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    return calls


def with_calls(reply: Reply, offered: Collection[str], turn: int) -> Reply:
    """The reply, with the calls that it made as text made real ones. `turn` keeps their ids apart."""
    if reply.data.get("tool_calls") or not (calls := _calls_as_text(reply.text, offered)):
        return reply
    # Mistral takes only ids of nine letters and digits.
    calls = [{"id": f"t{turn:04}n{number:03}", **call} for number, call in enumerate(calls)]
    reasoning = {key: value for key, value in reply.data.items() if key == "reasoning_fields"}
    return replace(reply, text="", data={"tool_calls": calls, **reasoning})


class Conversation:
    def __init__(self, attempt: Attempt, system: str | None = None, **data: Any) -> None:
        self.messages: list[Mapping[str, Any]] = list(attempt.item.messages)
        self.steps: list[Mapping[str, Any]] = []
        self._attempt, self._data = attempt, data
        self._system = (
            system_prompt(attempt.skill, loaded_body(attempt.skill, attempt.item)) if system is None else system
        )
        self._turns = self._tokens = 0

    def say(self, text: str) -> None:
        """The first message carries the item's images. It is no step if it is the item's prompt."""
        item = self._attempt.item
        is_first = len(self.messages) == len(item.messages)
        images = images_of(item) if is_first else []
        if not (is_first and item.prompt):
            self.steps.append({"role": "user", "content": text})
        self.messages.append({"role": "user", "content": text, **({"images": images} if images else {})})

    async def reply(self) -> Reply:
        attempt = self._attempt
        request = Request(self._system, tuple(self.messages), data=self._data, salt=attempt.salt, fresh=attempt.fresh)
        reply = await attempt.target.ask(request, self._read)
        self._turns += 1
        self._tokens += reply.input_tokens + reply.output_tokens
        # APIs refuse an earlier turn that holds nothing.
        text = reply.text if reply.text.strip() or reply.data.get("tool_calls") else "Done."
        self.messages.append({"role": "assistant", "content": text, **reply.data})
        if reply.text.strip():
            self.steps.append({"role": "assistant", "content": reply.text})
        return reply

    def _read(self, reply: Reply) -> Reply:
        if self._attempt.needs_answer and not (reply.data.get("tool_calls") or reply.text.strip()):
            raise CallError("its reply was empty", Fault.EMPTY)
        return with_calls(reply, [tool["name"] for tool in self._data.get("tools", ())], len(self.messages))

    def rollout(self, workspace: Path | None = None) -> Rollout:
        """The answer is the last step, if that is the model's."""
        answered = bool(self.steps) and self.steps[-1].get("role") == "assistant"
        answer, steps = (self.steps[-1]["content"], self.steps[:-1]) if answered else ("", self.steps)
        return Rollout(answer, tuple(steps), workspace=workspace, turns=self._turns, tokens=self._tokens or None)
