"""Chat Completions through the OpenAI SDK: OpenAI itself, Azure and compatible servers."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.core.replies import without_thinking
from pytest_skillopt.models import http
from pytest_skillopt.models.client import output_limit
from pytest_skillopt.models.sdk import SdkProvider, tokens


class OpenAI(SdkProvider):
    package, call_path, models_path = "openai", "/chat/completions", "/models"
    key_variable: ClassVar[str] = "OPENAI_API_KEY"
    url_variable: ClassVar[str] = "OPENAI_BASE_URL"
    default_url: ClassVar[str] = "https://api.openai.com/v1"
    limit_field: ClassVar[str] = "max_completion_tokens"
    needs_key: ClassVar[bool] = True

    def __init__(self, spec: ModelSpec) -> None:
        url = spec.base_url or os.environ.get(self.url_variable) or self.default_url
        super().__init__(spec, http.endpoint(spec, url, self.url_variable))
        self._key = http.api_key(spec, self.key_variable, required=self.needs_key)

    def _new_client(self, **options: Any) -> Any:
        # Without a key of its own the SDK would send OPENAI_API_KEY to any server.
        client = self._sdk.AsyncOpenAI(api_key=self._key or "none", **options)
        client.admin_api_key = None
        if type(self) is not OpenAI:
            client.organization = client.project = None
            client._custom_headers = {}
        return client

    def _body(self, request: Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        optional = {
            self.limit_field: output_limit(self, request),
            "temperature": self.spec.temperature,
            "reasoning_effort": self.spec.reasoning_effort or None,
            "tools": [{"type": "function", "function": tool} for tool in request.data.get("tools", ())] or None,
        }
        given = {name: value for name, value in optional.items() if value is not None}
        return {"model": self.spec.name, "messages": [*system, *map(_turn, request.messages)], **given}

    def _reply(self, document: Any) -> Reply:
        choice, usage = document["choices"][0], document.get("usage")
        message, finish = choice["message"], choice.get("finish_reason")
        calls = [_tool_call(call, number) for number, call in enumerate(message.get("tool_calls") or ())]
        # Some compatible servers refuse the next turn unless they get their reasoning back.
        reasoning, refusal = message.get("reasoning_content"), message.get("refusal")
        return Reply(
            without_thinking(message.get("content") or refusal or ""),
            input_tokens=tokens(usage, "prompt_tokens"),
            output_tokens=tokens(usage, "completion_tokens"),
            cache_read_tokens=tokens(usage, "prompt_tokens_details", "cached_tokens"),
            cut_off=finish == "length",
            refused=bool(refusal) or finish == "content_filter",
            data={"tool_calls": calls, **({"reasoning": reasoning} if reasoning else {})} if calls else {},
        )


def _tool_call(call: Any, number: int) -> dict[str, Any]:
    function = call["function"]
    arguments: Any = function.get("arguments") or {}
    with suppress(ValueError, TypeError, RecursionError):  # The tool loop tells the model what was wrong.
        arguments = json.loads(arguments)
    signature = call.get("extra_content")
    read = {"id": call.get("id") or f"call_{number}", "name": str(function.get("name")), "arguments": arguments}
    return read | ({"extra_content": signature} if signature else {})


def _turn(message: Mapping[str, Any]) -> dict[str, Any]:
    turn = {"role": message["role"], "content": message["content"]}
    if message["role"] == "tool":
        turn["tool_call_id"] = message["id"]
    if images := message.get("images"):
        urls = (f"data:{image['media_type']};base64,{image['data']}" for image in images)
        shown = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        turn["content"] = [*shown, {"type": "text", "text": message["content"]}]
    if calls := message.get("tool_calls"):
        turn["tool_calls"] = [
            {
                **{key: call[key] for key in ("id", "extra_content") if key in call},
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"], sort_keys=True)},
            }
            for call in calls
        ]
    if "reasoning" in message:
        turn["reasoning_content"] = message["reasoning"]
    return turn


class Azure(OpenAI):
    key_variable = "AZURE_OPENAI_API_KEY"
    url_variable = "AZURE_OPENAI_ENDPOINT"
    default_url = ""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._url = self._url.rstrip("/").removesuffix("/v1").removesuffix("/openai") + "/openai/v1/"


class Compatible(OpenAI):
    key_variable = "SKILLOPT_API_KEY"
    url_variable = "SKILLOPT_BASE_URL"
    default_url = ""
    # Ollama and llama-cpp-python ignore max_completion_tokens.
    limit_field = "max_tokens"
    needs_key = False
