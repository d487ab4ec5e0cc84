"""The Messages API through the Anthropic SDK."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.models import endings, http
from pytest_skillopt.models.bounds import output_limit
from pytest_skillopt.models.reasoning import turn_data
from pytest_skillopt.models.sdk import SdkProvider, tokens

DEFAULT_MAX_TOKENS = 8192
_SAMPLING_FIELDS = {"temperature", "top_p", "top_k"}


class MessagesProvider(SdkProvider):
    package = "anthropic"

    async def _exchange(self, request: Request) -> Reply:
        body = _body(self.spec, request)
        headers: dict[str, str] = {}
        if self._needs_first_version():
            self._use_first_version(body, headers)
        return await self._post("/v1/messages", body, _reply, headers)

    def _needs_first_version(self) -> bool:
        """The API's version 2026-10-21, which the SDK asks for, answers 400 to any setting for sampling."""
        return self.spec.temperature is not None or not _SAMPLING_FIELDS.isdisjoint(json.loads(self.spec.extra_body))

    def _use_first_version(self, body: dict[str, Any], headers: dict[str, str]) -> None:
        headers["anthropic-version"] = "2023-06-01"


class Anthropic(MessagesProvider):
    models_path = "/v1/models?limit=1000"

    def __init__(self, spec: ModelSpec) -> None:
        url = spec.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        super().__init__(spec, http.endpoint(spec, url, "ANTHROPIC_BASE_URL"))
        token = http.api_key(spec, "ANTHROPIC_AUTH_TOKEN", required=False)
        key = http.api_key(spec, "ANTHROPIC_API_KEY", required=not token)
        self._credential: dict[str, Any] = {"api_key": key} if key else {"auth_token": token}

    @property
    def is_regional(self) -> bool:
        return json.loads(self.spec.extra_body).get("inference_geo") not in (None, "global")

    def _new_client(self, **options: Any) -> Any:
        return self._sdk.AsyncAnthropic(**self._credential, **options)


def _body(spec: ModelSpec, request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": spec.name,
        "max_tokens": output_limit(spec, request) or DEFAULT_MAX_TOKENS,
        "messages": _turns(request.messages),
    }
    if spec.temperature is not None:
        body["temperature"] = spec.temperature
    if spec.reasoning_effort:
        body["output_config"] = {"effort": spec.reasoning_effort}
    if request.system:
        body["system"] = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
    if tools := request.data.get("tools"):
        body["tools"] = [
            {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
            for tool in tools
        ]
    return body


def _reply(document: Any) -> Reply:
    usage = document.get("usage")
    read = tokens(usage, "cache_read_input_tokens")
    written = tokens(usage, "cache_creation_input_tokens")
    spent = Reply(
        "",
        input_tokens=tokens(usage, "input_tokens") + read + written,
        output_tokens=tokens(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    endings.require_no_error(document, spent)
    blocks = document["content"]
    calls = [
        {"id": block.get("id"), "name": block.get("name"), "arguments": block.get("input")}
        for block in blocks
        if block.get("type") == "tool_use"
    ]
    text = "".join(block["text"] for block in blocks if block.get("type") == "text")
    thought = any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)
    # The API may send an empty text block, but takes none.
    data = turn_data(text, calls, {"blocks": [block for block in blocks if block.get("text") != ""]} if thought else {})
    return endings.ended(document.get("stop_reason"), spent, text, data)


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
    if "blocks" in message:
        return message["blocks"]
    images, calls = message.get("images", ()), message.get("tool_calls", ())
    if not (images or calls):
        return message["content"]
    return [
        *message.get("thinking", ()),  # Of a turn that release 0.1.0 cached.
        *({"type": "image", "source": {"type": "base64", **image}} for image in images),
        *([{"type": "text", "text": message["content"]}] if message["content"].strip() else []),
        *({"type": "tool_use", "id": c["id"], "name": c["name"], "input": c["arguments"]} for c in calls),
    ]
