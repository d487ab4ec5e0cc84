"""The Messages API through the Anthropic SDK."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.models import http
from pytest_skillopt.models.client import output_limit
from pytest_skillopt.models.sdk import SdkProvider, tokens

DEFAULT_MAX_TOKENS = 8192


class Anthropic(SdkProvider):
    package, call_path, models_path = "anthropic", "/v1/messages", "/v1/models"

    def __init__(self, spec: ModelSpec) -> None:
        url = spec.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        super().__init__(spec, http.endpoint(spec, url, "ANTHROPIC_BASE_URL"))
        token = http.api_key(spec, "ANTHROPIC_AUTH_TOKEN", required=False)
        key = http.api_key(spec, "ANTHROPIC_API_KEY", required=not token)
        self._credential: dict[str, Any] = {"api_key": key} if key else {"auth_token": token}

    def _new_client(self, **options: Any) -> Any:
        return self._sdk.AsyncAnthropic(**self._credential, **options)

    def _body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.spec.name,
            "max_tokens": output_limit(self, request) or DEFAULT_MAX_TOKENS,
            "messages": _turns(request.messages),
        }
        if self.spec.temperature is not None:
            body["temperature"] = self.spec.temperature
        if self.spec.reasoning_effort:
            body["output_config"] = {"effort": self.spec.reasoning_effort}
        if request.system:
            body["system"] = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
        if tools := request.data.get("tools"):
            body["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in tools
            ]
        return body

    def _reply(self, document: Any) -> Reply:
        fresh, output, read, written = (
            tokens(document.get("usage"), f"{name}_tokens")
            for name in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        blocks, stop = document["content"], document.get("stop_reason")
        calls = [
            {"id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
            for block in blocks
            if block.get("type") == "tool_use"
        ]
        # The API wants the thinking that led to a tool call sent back with its result.
        thinking = [block for block in blocks if block.get("type") in ("thinking", "redacted_thinking")]
        return Reply(
            "".join(block["text"] for block in blocks if block.get("type") == "text"),
            input_tokens=fresh + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cut_off=stop in ("max_tokens", "model_context_window_exceeded"),
            refused=stop == "refusal",
            data={"tool_calls": calls, **({"thinking": thinking} if thinking else {})} if calls else {},
        )


def _turns(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message["role"] != "tool":
            turns.append({"role": message["role"], "content": _content(message)})
            continue
        # The results of one reply's calls go in one user turn.
        if turns[-1]["role"] != "user":
            turns.append({"role": "user", "content": []})
        turns[-1]["content"].append(
            {"type": "tool_result", "tool_use_id": message["id"], "content": message["content"]}
        )
    if messages[-1]["role"] == "tool":
        # The next turn repeats all of this one.
        turns[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return turns


def _content(message: Mapping[str, Any]) -> Any:
    images, calls = message.get("images", ()), message.get("tool_calls", ())
    if not (images or calls):
        return message["content"]
    return [
        *message.get("thinking", ()),
        *({"type": "image", "source": {"type": "base64", **image}} for image in images),
        *([{"type": "text", "text": message["content"]}] if message["content"].strip() else []),
        *({"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in calls),
    ]
