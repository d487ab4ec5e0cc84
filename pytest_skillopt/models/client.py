"""The one way to call a model: through the broker, under one retry policy and a deadline."""

from __future__ import annotations

import asyncio
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from pytest_skillopt.core.calls import Broker, Provider, Receipt, Reply, Request, Ticket
from pytest_skillopt.core.errors import CallError, Fault, Stopped, StopReason, timed_out
from pytest_skillopt.core.replies import without_thinking
from pytest_skillopt.core.text import digest, one_line, redact
from pytest_skillopt.models.bounds import token_bounds

T = TypeVar("T")

ATTEMPTS = {
    Fault.RATE_LIMIT: 9,
    Fault.SERVER: 6,
    Fault.CONNECTION: 5,
    Fault.REFUSED: 3,
    Fault.EMPTY: 3,
    Fault.CUT_OFF: 3,
    Fault.UNUSABLE: 3,
    Fault.TIMEOUT: 2,
    Fault.UNREADABLE: 2,
    Fault.FLAGGED: 1,
    Fault.TOO_LONG: 1,
    Fault.REJECTED: 1,
}
#: With no reply, these mean that the server did no work, and bills none.
TURNED_AWAY = (Fault.RATE_LIMIT, Fault.SERVER, Fault.FLAGGED, Fault.TOO_LONG, Fault.REJECTED)
#: Waits double from the first, so those of a rate limit outlast the minute over which it is counted.
FIRST_WAIT = 0.5
#: A server that asks for a longer wait stops the run: trying sooner would only be refused again.
LONGEST_WAIT = 120.0
#: So many calls in a row that run out of attempts mean that the back end is down.
OUTAGE_CALLS = 3


class Model:
    """A provider in one role, behind the broker's cache and limits."""

    def __init__(self, provider: Provider, broker: Broker) -> None:
        self.provider = provider
        self._broker = broker
        self._spec = spec = provider.spec
        settings = (spec.temperature, spec.reasoning_effort, spec.max_tokens, spec.extra_body)
        self._identity = digest(spec.provider, spec.name, spec.base_url, provider.identity, settings)
        self._lost_in_a_row = 0

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        """What `read` makes of the model's reply. Where it raises ValueError, the model is asked again."""
        key = digest(self._identity, request.system, request.messages, request.max_tokens, request.data, request.salt)
        faults: Counter[Fault] = Counter()
        while True:
            try:
                value = await self._attempt(key, request, read)
            except CallError as error:
                faults[error.fault] += 1
                if faults[error.fault] >= ATTEMPTS[error.fault]:
                    raise self._give_up(error) from None
                if error.fault.is_outage:
                    await self._back_off(error, faults[error.fault])
            else:
                self._lost_in_a_row = 0
                return value

    async def _back_off(self, error: CallError, failures: int) -> None:
        asked = error.wait or 0
        if asked > LONGEST_WAIT:
            message = f"the {self._spec.role} {self._spec} asks for a wait of {asked:,.0f} s ({error}). Run again then."
            raise Stopped(StopReason.BACKEND, redact(message)) from None
        # Calls that were refused together must not come back together.
        await asyncio.sleep(max(asked, FIRST_WAIT * 2 ** (failures - 1)) * random.uniform(1, 1.25))

    def _give_up(self, error: CallError) -> Exception:
        message = redact(f"the {self._spec.role} {self._spec} failed: {error}")
        self._lost_in_a_row += error.fault.is_outage
        if self._lost_in_a_row >= OUTAGE_CALLS:
            return Stopped(StopReason.BACKEND, message)
        return CallError(message, error.fault)

    async def _attempt(self, key: str, request: Request, read: Callable[[Reply], T]) -> T:
        ticket = Ticket(uuid.uuid4().hex, self._spec, key, request.fresh, *token_bounds(self._spec, request))
        receipt = Receipt()
        try:
            reply = await self._broker.admit(ticket)
            if reply is None:
                try:
                    reply = await self._complete(request)
                except Stopped:  # A bad key or an unknown model ends the run, and is a failed call too.
                    receipt = Receipt(unusable=True, turned_away=True)
                    raise
                receipt = Receipt(reply)
            return self._read(request, reply, read)
        except CallError as error:
            billed = receipt.reply or error.spent
            turned_away = billed is None and error.fault in TURNED_AWAY
            throttled = error.fault is Fault.RATE_LIMIT
            why = redact(f"the {self._spec.role} {self._spec} failed: {error}")
            receipt = Receipt(billed, unusable=True, turned_away=turned_away, throttled=throttled, error=why)
            raise
        finally:
            self._broker.settle(ticket.id, receipt)

    async def _complete(self, request: Request) -> Reply:
        started = time.monotonic()
        try:
            async with asyncio.timeout(None if self.provider.keeps_time else self._spec.timeout):
                reply = await self.provider.complete(request)
        except TimeoutError:
            raise timed_out(self._spec) from None
        text = reply.text.encode(errors="replace").decode()
        return replace(reply, text=redact(text, lookalikes=False), seconds=round(time.monotonic() - started, 3))

    def _read(self, request: Request, reply: Reply, read: Callable[[Reply], T]) -> T:
        # Here rather than in a provider, so that it holds for every provider and for replies cached long ago.
        reply = replace(reply, text=without_thinking(reply.text))
        if reply.refused:
            raise CallError(f"it refused: {one_line(reply.text)}", Fault.REFUSED)
        limit_key = f"model.{self._spec.role}_max_tokens"
        if reply.cut_off and not reply.text.strip() and not reply.data:
            raise CallError(f"its reply was cut off before any answer; raise {limit_key}", Fault.CUT_OFF)
        # A request with a limit of its own reads only a reply's start. Half a tool call is of use to nobody.
        if reply.cut_off and (reply.data.get("tool_calls") or not (request.max_tokens or self._spec.score_cut_off)):
            fix = f"{'raise' if self._spec.max_tokens else 'set'} {limit_key}"
            if self.provider.embedded and self._spec.role == "target":  # It may ramble past any limit.
                fix += ", with model.score_cut_off to score how answers begin"
            raise CallError(f"its reply was cut off; {fix}", Fault.CUT_OFF)
        if not reply.text.strip() and not reply.data:
            raise CallError("its reply was empty", Fault.EMPTY)
        try:
            return read(reply)
        except ValueError as error:
            raise CallError(f"unreadable reply ({error}): {one_line(reply.text)!r}", Fault.UNREADABLE) from None
