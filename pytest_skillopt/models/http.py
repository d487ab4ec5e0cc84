"""What the two SDKs share: keys, endpoints and what their errors mean."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import CallError, Fault, InputError, Stopped, StopReason
from pytest_skillopt.core.text import one_line, redact, remember_secrets

CONNECT_SECONDS = 4.0
_NO_MONEY = re.compile(r"(?i)insufficient_quota|billing_hard_limit|spend_limit|credit.balance|usage(_limit| limits)")
_TOO_LONG = re.compile(
    r"(?i)context.(length|window|size|limit)|(prompt|input) is too long|request.too.large|input token count.*exceeds"
)
_FLAGGED = re.compile(
    r"(?i)moderation|(input|prompt|content|request|message) (was|is|has been) flagged|guardrail|data_inspection_failed"
    r"|content.?(filter|policy|management)|usage (polic|guideline)|safety.(system|check|filter)|policy_violation"
    r"|\b(bio|cyber)_policy"
)
#: llama.cpp says so with status 500.
_NO_IMAGES = re.compile(r"(?i)image input is not supported")
_NEEDS_RESPONSES = re.compile(r"v1/responses|Responses API")
_NO_SUCH_MODEL = re.compile(r"(?i)model_not_found|model.?deprecated|model identifier is invalid|end of its life")
#: Anthropic's status for too much traffic from all its users. As with a 429, the cure is to send less.
OVERLOADED = 529


class UnknownModel(Stopped):
    """The provider has no such model, or has it no longer."""


class NeedsResponses(Stopped):
    """The model takes this request only over the Responses API."""


def api_key(spec: ModelSpec, default_variable: str, *, required: bool = True) -> str:
    variable = spec.api_key_env or default_variable
    key = os.environ.get(variable, "").strip()
    if not key and (required or spec.api_key_env) and not spec.dry_run:
        raise InputError(f"the {spec.role} {spec} needs a key. Set the {variable} environment variable.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds characters that no key has. Copy the key again.")
    remember_secrets(key)
    return key


def require_name(spec: ModelSpec) -> None:
    if not spec.name:
        raise InputError(f"the {spec.role} {spec} names no model. Write {spec.provider}:MODEL.")


def endpoint(spec: ModelSpec, url: str, variable: str) -> str:
    require_name(spec)
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        given = f", not {redact(url)!r}" if url else ""
        raise InputError(f"the {spec.role} {spec} needs an http(s) URL{given}. Set model.base_url or {variable}.")
    return url


@contextmanager
def translated(sdk: ModuleType, spec: ModelSpec, url: str, sign_in_advice: str) -> Iterator[None]:
    try:
        yield
    except sdk.APIStatusError as error:
        raise _from_status(spec, error, sign_in_advice) from None
    except sdk.APIConnectionError as error:
        cause = one_line(str(error.__cause__ or "") or str(error))
        raise CallError(f"cannot reach {url} ({cause}). Check the URL and the server", Fault.CONNECTION) from None


def fault_of_content(error: str) -> Fault | None:
    """The fault, if the error is about what this one request holds."""
    if _FLAGGED.search(error):
        return Fault.FLAGGED
    return Fault.TOO_LONG if _TOO_LONG.search(error) else None


def _from_status(spec: ModelSpec, error: Any, sign_in_advice: str = "") -> Exception:
    status, body = error.status_code, str(error.body or error.message)
    detail = f"HTTP {status}: {one_line(redact(body), 240)}"
    # This comes first because the error quotes the input, in which any other sign might stand.
    if status in (400, 403, 422, 451) and fault_of_content(body) is Fault.FLAGGED:
        return CallError(f"the provider's moderation refused the request ({detail})", Fault.FLAGGED)
    return _stop(spec, status, body, detail, sign_in_advice) or _failure(error, body, detail)


def _stop(spec: ModelSpec, status: int, body: str, detail: str, sign_in_advice: str) -> Stopped | None:
    """For an error that every call would meet."""
    who = f"the {spec.role} {spec}"
    if status in (401, 403):
        advice = sign_in_advice or "Set a valid key."
        return Stopped(StopReason.BACKEND, f"{who} rejected the key ({detail}). {advice}")
    if status == 402 or _NO_MONEY.search(body):
        return Stopped(StopReason.BACKEND, f"{who} is out of quota ({detail}). Add credit or raise the limit.")
    if status in (400, 404) and _NEEDS_RESPONSES.search(body) and "chat" in body.lower():
        return NeedsResponses(StopReason.BACKEND, f"{who} needs the Responses API ({detail}).")
    if status in (404, 405, 410) or (status == 400 and _NO_SUCH_MODEL.search(body)):
        return UnknownModel(StopReason.BACKEND, f"{who} was not found, and may be retired ({detail}).")
    return None


def _failure(error: Any, body: str, detail: str) -> CallError:
    status = error.status_code
    # OpenAI answers 429 to a single request that is over a whole minute's tokens, and no wait mends that.
    if status == 413 or _TOO_LONG.search(body):
        return CallError(f"the prompt is too long ({detail}). Shorten the item or the skill", Fault.TOO_LONG)
    advice = error.response.headers.get("x-should-retry")
    if advice == "false" or _NO_IMAGES.search(body):
        return CallError(detail, Fault.REJECTED)
    if status in (429, OVERLOADED):
        return CallError(detail, Fault.RATE_LIMIT, _retry_after(error))
    if status >= 500 or status in (408, 409) or advice == "true":
        return CallError(detail, Fault.SERVER, _retry_after(error))
    return CallError(detail, Fault.REJECTED)


def _retry_after(error: Any) -> float | None:
    for header, scale in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = error.response.headers.get(header, "")
        if value.replace(".", "", 1).isdecimal():
            return float(value) / scale
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(error.response.headers.get("retry-after", "")):
            return mktime_tz(date) - time.time()
    return None


@contextmanager
def probing(sdk: ModuleType, spec: ModelSpec, url: str) -> Iterator[None]:
    """Listing models is free and shows a dead endpoint or bad key. Any other failure proves nothing."""
    try:
        yield
    except sdk.AuthenticationError as error:
        if "scope" not in str(error).lower():  # A restricted key may chat but not list.
            raise _from_status(spec, error) from None
    except sdk.APIConnectionError as error:
        if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
            message = f"cannot reach the {spec.role} {spec} at {url}. Check the URL and the server."
            raise Stopped(StopReason.BACKEND, redact(message)) from None
    except sdk.APIError:
        return
