"""The providers that go through the OpenAI SDK: OpenAI itself, Azure and compatible servers."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pytest_skillopt.core.calls import ModelSpec, Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, Stopped, StopReason
from pytest_skillopt.core.text import digest, remember_secrets
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.models import chat_completions, endings, http, responses
from pytest_skillopt.models.sdk import SdkProvider, require_extra

OPENAI_HOST = "api.openai.com"
ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"
_GPT = re.compile(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)")


def _gpt_version(name: str) -> tuple[int, int]:
    match = _GPT.search(name.lower())
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def _cache_mark(name: str) -> Mapping[str, Any]:
    """What must end a prefix for this model to reuse it. Most need nothing, and earlier GPTs refuse a mark."""
    if _gpt_version(name) >= (5, 6):
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral"}} if "claude" in name.lower() else {}


class OpenAI(SdkProvider):
    """Speaks Chat Completions until OpenAI answers that the model needs the Responses API.

    Which models do changes with every release, and an Azure deployment's name does not show its model.
    """

    package, models_path = "openai", "/models"
    key_variable: ClassVar[str] = "OPENAI_API_KEY"
    url_variable: ClassVar[str] = "OPENAI_BASE_URL"
    default_url: ClassVar[str] = f"https://{OPENAI_HOST}/v1"
    limit_field: ClassVar[str] = "max_completion_tokens"
    needs_key: ClassVar[bool] = True
    speaks_responses = False

    def __init__(self, spec: ModelSpec) -> None:
        url = spec.base_url or os.environ.get(self.url_variable) or self.default_url
        super().__init__(spec, http.endpoint(spec, url, self.url_variable))
        self._key = http.api_key(spec, self.key_variable, required=self.needs_key)
        #: As the server names it. An Azure deployment's own name need not show it.
        self._model = spec.name
        #: Whether the server takes a mark, once that is known.
        self._takes_marks: bool | None = None

    @property
    def _is_official(self) -> bool:
        # A region has a host of its own, such as eu.api.openai.com.
        return f".{urlsplit(self._url).hostname}".endswith(f".{OPENAI_HOST}")

    @property
    def is_regional(self) -> bool:
        return f"{urlsplit(self._url).hostname}".endswith(f".{OPENAI_HOST}") and _gpt_version(self.spec.name) >= (5, 4)

    def _credential(self) -> Any:
        # Without a key of its own the SDK would send OPENAI_API_KEY to any server.
        return self._key or "none"

    def _new_client(self, **options: Any) -> Any:
        client = self._sdk.AsyncOpenAI(api_key=self._credential(), **options)
        client.admin_api_key = None
        if self.key_variable != OpenAI.key_variable:
            client.organization = client.project = None
            client._custom_headers = {}
        return client

    async def _exchange(self, request: Request) -> Reply:
        mark = _cache_mark(self.spec.name) or _cache_mark(self._model)
        if not (mark and request.system) or self._takes_marks is False:
            return await self._send(request, {})
        try:
            reply, self._takes_marks = await self._send(request, mark), True
        except CallError as error:
            if self._takes_marks or error.fault is not Fault.REJECTED:
                raise
            # A gateway or a deployment may not know the mark. A refused call costs nothing.
            reply, self._takes_marks = await self._send(request, {}), False
        return reply

    async def _send(self, request: Request, mark: Mapping[str, Any]) -> Reply:
        if not self.speaks_responses:
            try:
                return await self._chat(request, mark)
            except http.NeedsResponses as refusal:
                if not self._is_official:
                    advice = f"If its server has that API, name the model openai-responses:{self.spec.name}."
                    raise Stopped(StopReason.BACKEND, f"{refusal} {advice}") from None
                self.speaks_responses = True
        return await self._call(
            responses.PATH, responses.body(self.spec, request, mark), responses.reply, request, mark
        )

    async def _call(
        self, path: str, body: dict[str, Any], read: Callable[[Any], Reply], request: Request, mark: Mapping[str, Any]
    ) -> Reply:
        def noting_the_model(document: Any) -> Reply:
            self._model = str(document.get("model") or self._model)
            return read(document)

        if "prompt_cache_breakpoint" in mark:  # It sends the calls that share a prefix to the machine that has it.
            body["prompt_cache_key"] = digest(request.system)[:32]
        return await self._post(path, body, noting_the_model)

    async def _chat(self, request: Request, mark: Mapping[str, Any]) -> Reply:
        body = chat_completions.body(self.spec, request, self.limit_field, mark)
        reply = await self._call(chat_completions.PATH, body, chat_completions.reply, request, mark)
        if not self._is_official:
            endings.require_whole_prompt(request, reply)
        return reply


class OpenAIResponses(OpenAI):
    """The Responses API from the first call, at any URL."""

    speaks_responses = True


class Azure(OpenAI):
    """Signs in with a key if there is one, and otherwise through Entra ID."""

    key_variable = "AZURE_OPENAI_API_KEY"
    url_variable = "AZURE_OPENAI_ENDPOINT"
    default_url = ""
    needs_key = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._url = self._url.rstrip("/").removesuffix("/v1").removesuffix("/openai") + "/openai/v1/"
        self._signing_in = asyncio.Lock()
        if not self._key:
            require_extra(spec, "azure.identity", f"a key in {self.key_variable} or, for Entra ID, the azure extra")
            self.sign_in_advice = f"Run `az login` with an account that may use it, or set {self.key_variable}."

    @property
    def _is_official(self) -> bool:
        return True

    def _credential(self) -> Any:
        return self._key or self._entra_token

    async def _entra_token(self) -> str:
        # The first call signs in for all the others.
        async with self._signing_in:
            token = await in_daemon_thread(self._token_provider)
        remember_secrets(token)
        return token

    @cached_property
    def _token_provider(self) -> Callable[[], str]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        provider: Callable[[], str] = get_bearer_token_provider(DefaultAzureCredential(), ENTRA_SCOPE)
        return provider


class Compatible(OpenAI):
    key_variable = "SKILLOPT_API_KEY"
    url_variable = "SKILLOPT_BASE_URL"
    default_url = ""
    # Ollama and llama-cpp-python ignore max_completion_tokens.
    limit_field = "max_tokens"
    needs_key = False
