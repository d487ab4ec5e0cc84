"""The Chat Completions API: a request as its JSON, and its JSON as a reply."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.core.replies import without_thinking
from pytest_skillopt.models import endings
from pytest_skillopt.models.bounds import output_limit
from pytest_skillopt.models.reasoning import turn_data
from pytest_skillopt.models.sdk import tokens

PATH = "/chat/completions"
#: Where compatible servers put a model's reasoning. Each wants its own back, under the same name.
_REASONING = (
    *("reasoning_content", "reasoning", "reasoning_details", "reasoning_text", "reasoning_opaque"),
    *("thinking_blocks", "encrypted_content", "extra_content"),
)


def body(spec: ModelSpec, request: Request, limit_field: str, mark: Mapping[str, Any]) -> dict[str, Any]:
    """`mark` ends the prefix that the server is to cache."""
    messages = [_turn(message) for message in request.messages]
    if request.system:
        system = [{"type": "text", "text": request.system, **mark}] if mark else request.system
        messages.insert(0, {"role": "system", "content": system})
    sent: dict[str, Any] = {"model": spec.name, "messages": messages}
    if limit := output_limit(spec, request):
        sent[limit_field] = limit
    if spec.temperature is not None:
        sent["temperature"] = spec.temperature
    if spec.reasoning_effort:
        sent["reasoning_effort"] = spec.reasoning_effort
    if tools := request.data.get("tools"):
        sent["tools"] = [{"type": "function", "function": tool} for tool in tools]
    return sent


def reply(document: Any) -> Reply:
    usage = document.get("usage")
    spent = Reply(
        "",
        input_tokens=tokens(usage, "prompt_tokens"),
        output_tokens=tokens(usage, "completion_tokens"),
        cache_read_tokens=tokens(usage, "prompt_tokens_details", "cached_tokens"),
        cache_write_tokens=tokens(usage, "prompt_tokens_details", "cache_write_tokens"),
    )
    endings.require_no_error(document, spent)
    choice = document["choices"][0]
    endings.require_no_error(choice, spent)
    message = choice["message"]
    content = message.get("content")
    text = _text(content)
    calls = [_tool_call(call, number) for number, call in enumerate(message.get("tool_calls") or ())]
    kept: dict[str, Any] = {}
    if fields := {name: message[name] for name in _REASONING if message.get(name) is not None}:
        kept["reasoning_fields"] = fields
    if isinstance(content, list) or (calls and without_thinking(text) != text):
        kept["whole_content"] = content
    data = turn_data(text, calls, kept)
    return endings.ended(choice.get("finish_reason"), spent, text, data, refusal=message.get("refusal"))


def _text(content: Any) -> str:
    """Content may come in parts, of which the model's thinking is one."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part.get("type") in ("text", "output_text"))


def tool_arguments(given: Any) -> Any:
    """Arguments that are not JSON stay text, and the tool loop tells the model what was wrong."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(given or "{}")
    return given


def image_url(image: Mapping[str, str]) -> str:
    return f"data:{image['media_type']};base64,{image['data']}"


def _tool_call(call: Any, number: int) -> dict[str, Any]:
    function = call["function"]
    read = {
        "id": call.get("id") or f"call_{number}",
        "name": str(function.get("name")),
        "arguments": tool_arguments(function.get("arguments")),
    }
    if signature := call.get("extra_content"):
        read["extra_content"] = signature
    return read


def _turn(message: Mapping[str, Any]) -> dict[str, Any]:
    turn = {"role": message["role"], "content": message.get("whole_content", message["content"])}
    if message["role"] == "tool":
        turn["tool_call_id"] = message["id"]
    if images := message.get("images"):
        shown = [{"type": "image_url", "image_url": {"url": image_url(image)}} for image in images]
        turn["content"] = [*shown, {"type": "text", "text": message["content"]}]
    if calls := message.get("tool_calls"):
        turn["tool_calls"] = [_sent_call(call) for call in calls]
    if "reasoning" in message:  # A turn that release 0.1.0 cached.
        turn["reasoning_content"] = message["reasoning"]
    return {**turn, **message.get("reasoning_fields", {})}


def _sent_call(call: Mapping[str, Any]) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"], sort_keys=True)}
    sent = {"id": call["id"], "type": "function", "function": function}
    if "extra_content" in call:
        sent["extra_content"] = call["extra_content"]
    return sent
