"""A list of chat messages, as OpenAI, Anthropic and promptfoo write one, into an item's parts."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.formats.values import as_text, field, fold, mark_read, spellings

_ROLES = spellings(user="human", assistant="ai model gpt", system="developer", tool="function")
_TEXT_PARTS = ("text", "input_text", "output_text")
_EXAMPLE = '{"role": "user", "content": "Hello"}'


@dataclass(frozen=True)
class Chat:
    #: The turns before `prompt`, for `Item.messages`.
    earlier: tuple[dict[str, str], ...]
    prompt: str
    #: The system messages. The skill is the target's system prompt, so the caller decides where these go.
    system: str
    #: An assistant's message after the last request, which in a fine-tuning file is the wanted answer.
    answer: str


def is_message_list(value: Any) -> bool:
    """Whether the value is meant as a conversation, well formed or not."""
    return isinstance(value, list) and any(_role_and_content(entry)[0] in _ROLES for entry in value)


def read_chat(value: Any, prompt: str = "") -> Chat:
    """With no `prompt`, the user's last message is the request. Raises ValueError, naming the fix."""
    if isinstance(value, str):  # A table's cell.
        try:
            value = json.loads(value, strict=False)
        except (ValueError, RecursionError):
            raise ValueError(f'"messages" is not valid JSON. Write a list such as [{_EXAMPLE}]') from None
    if not isinstance(value, list):
        raise ValueError(f'"messages" must be a list, such as [{_EXAMPLE}]')
    read = [_message(entry, number) for number, entry in enumerate(value, 1) if entry is not None]
    system = "\n\n".join(message["content"] for message in read if message["role"] == "system")
    turns = [message for message in read if message["role"] != "system"]
    if prompt:
        return Chat(tuple(turns), prompt, system, "")
    requests = [index for index, turn in enumerate(turns) if turn["role"] == "user"]
    if not requests:
        raise ValueError('its "messages" hold none from the user. Add one, or a "prompt"')
    last = requests[-1]
    answer = "\n\n".join(turn["content"] for turn in turns[last + 1 :])
    return Chat(tuple(turns[:last]), turns[last]["content"], system, answer)


def _role_and_content(entry: Any) -> tuple[str, Any]:
    if not isinstance(entry, dict):
        return "", None
    if len(entry) == 1:  # promptfoo's short form, {"user": "Hello"}.
        ((role, content),) = entry.items()
        mark_read(entry, role)
        return fold(role), content
    return fold(str(field(entry, "role", "from"))), field(entry, "content", "parts", "text", "value")


def _message(entry: Any, number: int) -> dict[str, str]:
    written, content = _role_and_content(entry)
    role = _ROLES.get(written)
    if role is None:
        raise ValueError(f"message {number} has no role of user, assistant or system. Write it as {_EXAMPLE}")
    if role == "tool" or field(entry, "tool_calls", "function_call"):
        raise ValueError(f"message {number} is part of a tool call. Write what it found as the assistant's text")
    parts = content if isinstance(content, list) else [content]
    text = "\n\n".join(_text(part, number) for part in parts)
    if not text.strip():
        raise ValueError(f'message {number} has no "content". Add it, or remove the message')
    return {"role": role, "content": text}


def _text(part: Any, number: int) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    if part.get("type", "text") not in _TEXT_PARTS or "text" not in part:
        raise ValueError(
            f'message {number} has a part that is not text. Remove it, and name any image under the item\'s "images"'
        )
    return as_text(part["text"], f"the text of message {number}")
