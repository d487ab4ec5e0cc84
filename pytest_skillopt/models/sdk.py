"""Making a call through the OpenAI or the Anthropic SDK."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, ClassVar

from pytest_skillopt.core.calls import ModelSpec, Provider, Reply, Request
from pytest_skillopt.models import http


class SdkProvider(Provider):
    """Sends plain JSON with the client's own `post`: the typed methods convert it twice, for nothing that we use."""

    package: ClassVar[str]
    call_path: ClassVar[str]
    models_path: ClassVar[str]
    calls_tools = True
    sees_images = True

    def __init__(self, spec: ModelSpec, url: str) -> None:
        super().__init__(spec)
        self._url = url
        self._clients: list[Any] = []
        self._idle: list[Any] = []

    @abstractmethod
    def _new_client(self, **options: Any) -> Any: ...

    @abstractmethod
    def _body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def _reply(self, document: Any) -> Reply: ...

    @property
    def identity(self) -> str:
        return self._url

    async def prepare(self) -> None:
        with http.probing(self._sdk, self.spec, self._url), self._client() as client:
            await client.get(self.models_path, cast_to=bytes, options={"timeout": http.CONNECT_SECONDS})

    async def complete(self, request: Request) -> Reply:
        body = self._body(request) | json.loads(self.spec.extra_body)
        with http.translated(self._sdk, self.spec, self._url), self._client() as client:
            # As bytes, because some servers do not label their JSON as such.
            answer = await client.post(self.call_path, body=body, cast_to=bytes)
            return request.closed_by(self._reply(json.loads(answer)))

    async def close(self) -> None:
        for client in self._clients:
            await client.close()

    @cached_property
    def _sdk(self) -> ModuleType:
        return import_module(self.package)

    @cached_property
    def _tls(self) -> object:
        """The context that the SDK's HTTP library, httpx or httpx2, would otherwise build for every client."""
        base = next(kind for kind in self._sdk.DefaultAsyncHttpxClient.__mro__ if kind.__name__ == "AsyncClient")
        return import_module(base.__module__.partition(".")[0]).create_ssl_context()

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Each call in flight has a client to itself: a shared one goes through all its connections twice a call."""
        if self._idle:
            client = self._idle.pop()
        else:
            client = self._new_client(
                base_url=self._url,
                max_retries=0,
                timeout=self._sdk.Timeout(None, connect=http.CONNECT_SECONDS),
                http_client=self._sdk.DefaultAsyncHttpxClient(verify=self._tls),
            )
            self._clients.append(client)
        try:
            yield client
        finally:
            self._idle.append(client)


def tokens(usage: object, *path: str) -> int:
    """A count in a reply's usage, or 0: servers leave out whatever they do not track."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) else 0
