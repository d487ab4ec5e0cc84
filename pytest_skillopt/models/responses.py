"""OpenAI's Responses API: a request as its JSON, and its JSON as a reply."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.models import endings
from pytest_skillopt.models.bounds import output_limit
from pytest_skillopt.models.chat_completions import image_url, tool_arguments
from pytest_skillopt.models.reasoning import turn_data
from pytest_skillopt.models.sdk import tokens

PATH = "/responses"


def body(spec: ModelSpec, request: Request, mark: Mapping[str, Any]) -> dict[str, Any]:
    """`mark` ends the prefix that the server is to cache."""
    items = [item for message in request.messages for item in _items(message)]
    # Nothing is stored at OpenAI, so a cached turn can be followed by a new one at any later time.
    sent: dict[str, Any] = {"model": spec.name, "input": items, "store": False}
    if request.system and mark:  # `instructions` is plain text, which cannot hold it.
        items.insert(0, {"role": "developer", "content": [{"type": "input_text", "text": request.system, **mark}]})
    elif request.system:
        sent["instructions"] = request.system
    if limit := output_limit(spec, request):
        sent["max_output_tokens"] = limit
    if spec.temperature is not None:
        sent["temperature"] = spec.temperature
    if spec.reasoning_effort:
        sent["reasoning"] = {"effort": spec.reasoning_effort}
    if tools := request.data.get("tools"):
        # This API is strict by default, which would make every optional argument required.
        sent["tools"] = [{"type": "function", **tool, "strict": False} for tool in tools]
        sent["include"] = ["reasoning.encrypted_content"]
    return sent


def reply(document: Any) -> Reply:
    usage = document.get("usage")
    spent = Reply(
        "",
        input_tokens=tokens(usage, "input_tokens"),
        output_tokens=tokens(usage, "output_tokens"),
        cache_read_tokens=tokens(usage, "input_tokens_details", "cached_tokens"),
        cache_write_tokens=tokens(usage, "input_tokens_details", "cache_write_tokens"),
    )
    endings.require_no_error(document, spent)
    output = document["output"]
    calls = [_tool_call(item) for item in output if item["type"] == "function_call"]
    parts = []
    for item in output:
        # Commentary announces the model's next step, so it is never the answer.
        if item["type"] == "message" and (calls or item.get("phase") != "commentary"):
            parts += item["content"]
    text = "".join(part["text"] for part in parts if part["type"] == "output_text")
    refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
    data = turn_data(text, calls, {"output": output} if calls or _can_go_back(output) else {})
    details = document.get("incomplete_details") or {}
    return endings.ended(details.get("reason") or document.get("status"), spent, text, data, refusal=refusal)


def _can_go_back(output: Sequence[Mapping[str, Any]]) -> bool:
    """For an answer that is more than its text. Nothing is stored, so reasoning that is only an id cannot."""
    thoughts = [item.get("encrypted_content") or item.get("content") for item in output if item["type"] == "reasoning"]
    return all(thoughts) and bool(thoughts or any(item.get("phase") for item in output))


def _tool_call(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"id": item["call_id"], "name": item["name"], "arguments": tool_arguments(item.get("arguments"))}


def _items(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["id"], "output": message["content"]}]
    if "output" in message:
        # Reasoning must come back beside the calls that it led to, in its first order.
        return list(message["output"])
    if images := message.get("images"):
        shown = [{"type": "input_image", "image_url": image_url(image), "detail": "auto"} for image in images]
        return [{"role": "user", "content": [*shown, {"type": "input_text", "text": message["content"]}]}]
    items: list[Mapping[str, Any]] = []
    if message["content"]:
        items.append({"role": message["role"], "content": message["content"]})
    # These calls were made over Chat Completions, and come from the cache.
    for call in message.get("tool_calls", ()):
        arguments = json.dumps(call["arguments"], sort_keys=True)
        items.append({"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": arguments})
    return items
