"""Making a call through the OpenAI or the Anthropic SDK."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, ClassVar

from pytest_skillopt.core.calls import ModelSpec, Provider, Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, InputError, Stopped, StopReason
from pytest_skillopt.core.text import one_line, redact
from pytest_skillopt.models import catalog, http
from pytest_skillopt.models.catalog import Listed

_MALFORMED = (ValueError, AttributeError, TypeError, LookupError, OverflowError, RecursionError)


class SdkProvider(Provider):
    """Sends plain JSON with the client's own `post`: the typed methods convert it twice, for nothing that we use."""

    package: ClassVar[str]
    #: Empty if the service has no list of models.
    models_path: ClassVar[str] = ""
    #: What to do when signing in fails, if the SDK signs in by itself rather than with a key.
    sign_in_advice = ""
    calls_tools = True
    sees_images = True

    def __init__(self, spec: ModelSpec, url: str) -> None:
        """An empty `url` leaves it to the SDK."""
        super().__init__(spec)
        self._url = url
        self._clients: list[Any] = []
        self._idle: list[Any] = []

    @abstractmethod
    def _new_client(self, **options: Any) -> Any: ...

    @abstractmethod
    async def _exchange(self, request: Request) -> Reply: ...

    @property
    def identity(self) -> str:
        return self._url

    @property
    def is_regional(self) -> bool:
        """Calls are held to one region, at a surcharge that the model's listed price lacks."""
        return False

    async def prepare(self) -> None:
        await self.models()

    async def models(self) -> list[Listed]:
        """What the key can use, newest first. Empty if the server does not say. Asking is free."""
        listing = b""
        if self.models_path:
            with self._signing_in_errors(), http.probing(self._sdk, self.spec, self._url), self._client() as client:
                listing = await client.get(self.models_path, cast_to=bytes, options={"timeout": http.CONNECT_SECONDS})
        with suppress(*_MALFORMED):
            entries = json.loads(listing)["data"]
            # Anthropic's come newest first, with no such field.
            entries.sort(key=lambda entry: entry.get("created") or 0, reverse=True)
            return [_listed(entry) for entry in entries]
        return []

    async def complete(self, request: Request) -> Reply:
        try:
            return request.closed_by(await self._exchange(request))
        except http.UnknownModel as unknown:
            advice = catalog.what_to_pick(self.spec.provider, self.spec.role, await self.models())
            raise Stopped(StopReason.BACKEND, f"{unknown} {advice}") from None

    async def _post(
        self, path: str, body: dict[str, Any], read: Callable[[Any], Reply], headers: Mapping[str, str] | None = None
    ) -> Reply:
        body = body | json.loads(self.spec.extra_body)
        try:
            with self._signing_in_errors(), self._client() as client:  # noqa: SIM117
                with http.translated(self._sdk, self.spec, self._url or str(client.base_url), self.sign_in_advice):
                    # As bytes, because some servers do not label their JSON as such.
                    answer = await client.post(path, body=body, cast_to=bytes, options={"headers": headers or {}})
            return read(json.loads(answer))
        except (self._sdk.APIError, *_MALFORMED) as error:
            # A 200 is not validated, so a malformed one fails only when it is read.
            where = self._url or self.spec.provider
            raise CallError(f"malformed reply from {where} ({type(error).__name__})", Fault.SERVER) from None

    @contextmanager
    def _signing_in_errors(self) -> Iterator[None]:
        """Each cloud's library raises errors of its own, which the SDK passes on as they are."""
        try:
            yield
        except (CallError, Stopped, UnicodeError, self._sdk.APIError):
            raise
        except Exception as error:
            if not self.sign_in_advice:
                raise
            cause = one_line(redact(str(error)), 240)
            message = f"the {self.spec.role} {self.spec} cannot sign in ({cause}). {self.sign_in_advice}"
            raise Stopped(StopReason.BACKEND, message) from None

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
                base_url=self._url or None,
                max_retries=0,
                timeout=self._sdk.Timeout(None, connect=http.CONNECT_SECONDS),
                http_client=self._sdk.DefaultAsyncHttpxClient(verify=self._tls),
            )
            self._clients.append(client)
        try:
            yield client
        finally:
            self._idle.append(client)


def _listed(entry: Mapping[str, Any]) -> Listed:
    ends = str(entry.get("shutdown_date") or entry.get("retires_at") or "")[:10]
    retiring = bool(ends) or entry.get("lifecycle") in ("deprecated", "retired")
    return Listed(one_line(entry["id"]), retiring, one_line(ends))


def require_extra(spec: ModelSpec, module: str, what: str) -> None:
    """Each extra has its provider's name."""
    with suppress(ModuleNotFoundError):  # Its parent package is missing.
        if find_spec(module):
            return
    install = f'pip install ".[{spec.provider}]"'
    raise InputError(f"the {spec.role} {spec} needs {what}. To install that, run in a checkout: {install}")


def tokens(usage: object, *path: str) -> int:
    """A count in a reply's usage, or 0: servers leave out whatever they do not track."""
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) else 0
