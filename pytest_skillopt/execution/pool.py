"""The controller's side: spreading rollouts over workers, and outliving one that dies."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.calls import Broker, ModelSpec, Receipt, Reply, Request, Ticket
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.types import Outcome
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.peer import Channel, Peer, PeerLost, send
from pytest_skillopt.execution.transport import Sender
from pytest_skillopt.models.specs import Providers

WATCH_SECONDS = 0.02
#: A machine that loses power or its network closes nothing, so silence counts as a loss.
PING_SECONDS, SILENT_PINGS = 10.0, 12
#: A rollout that was on so many workers when they died is then run with no other beside it.
SHARED_ATTEMPTS = 2


@dataclass(frozen=True)
class Link:
    name: str
    channel: Channel
    #: A worker that dies before it loads the plugin never closes the channel.
    is_down: Callable[[], bool]
    #: Forgets the worker, given how it was lost and whether to replace it. Gives the replacement, if one starts.
    retire: Callable[[str, bool], Link | None]


class _Worker:
    def __init__(self, link: Link, providers: Providers, broker_for: Callable[[str], Broker]) -> None:
        self.link = link
        self.jobs = 0
        self.reserved = False
        self.greetings: list[Any] = []
        self._providers, self._broker_for = providers, broker_for
        self._pinged = time.monotonic()
        self._tickets: dict[str, Broker] = {}
        self.peer = Peer(
            link.channel,
            {"ready": self.greetings.append, "admit": self._admit, "settle": self._settle, "complete": self._complete},
        )
        self._sender = Sender(self.peer)

    @property
    def is_open(self) -> bool:
        return bool(self.greetings) and not (self.reserved or self.peer.lost.is_set())

    def has_gone_silent(self) -> bool:
        if time.monotonic() - self._pinged >= PING_SECONDS:
            self._pinged = time.monotonic()
            self.peer.ping()
        return self.peer.unanswered > SILENT_PINGS

    async def attempt(self, job: Job) -> Outcome:
        self.jobs += 1
        try:
            return await self._sender.attempt(job)
        except InputError as error:
            raise InputError(f"on worker {self.link.name}: {error}") from None
        finally:
            self.jobs -= 1

    async def _admit(self, suite: str, ticket: Ticket) -> Reply | None:
        broker = self._tickets[ticket.id] = self._broker_for(suite)
        return await broker.admit(ticket)

    def _settle(self, ticket_id: str, receipt: Receipt) -> None:
        if broker := self._tickets.pop(ticket_id, None):
            broker.settle(ticket_id, receipt)

    async def _complete(self, spec: ModelSpec, request: Request) -> Reply:
        return await self._providers[spec].complete(request)

    def write_off_calls(self) -> None:
        for ticket_id in list(self._tickets):
            self._settle(ticket_id, Receipt())


class WorkerPool:
    """Does rollouts by handing them to workers."""

    def __init__(self, links: Sequence[Link], providers: Providers, broker_for: Callable[[str], Broker]) -> None:
        self._providers, self._broker_for = providers, broker_for
        self._workers = [_Worker(link, providers, broker_for) for link in links]
        self._alone = asyncio.Lock()
        self._last_loss = ""
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            for worker in list(self._workers):
                if worker.peer.lost.is_set() or worker.link.is_down():
                    # One that never started would fail in the same way again.
                    started = bool(worker.greetings)
                    self._retire(worker, "went down" if started else "did not start", replace=started)
                elif worker.has_gone_silent():
                    self._retire(worker, f"was silent for {PING_SECONDS * SILENT_PINGS:g} s", replace=False)
            await asyncio.sleep(WATCH_SECONDS)

    def _retire(self, worker: _Worker, cause: str, *, replace: bool) -> None:
        worker.peer.drop()
        worker.write_off_calls()
        self._workers.remove(worker)
        self._last_loss = f"{worker.link.name} {cause}"
        if link := worker.link.retire(cause, replace):
            self._workers.append(_Worker(link, self._providers, self._broker_for))

    async def _wait(self) -> None:
        if self._watching.done():
            self._watching.result()
        if not self._workers:
            raise Stopped(StopReason.LOST_WORKER, f"every worker was lost; the last, {self._last_loss}")
        await asyncio.sleep(WATCH_SECONDS)

    async def greeting(self) -> Any:
        """Wait until every worker has collected, and give what the first one said."""
        while not (self._workers and all(worker.greetings for worker in self._workers)):
            await self._wait()
        return self._workers[0].greetings[0]

    async def attempt(self, job: Job) -> Outcome:
        for _ in range(SHARED_ATTEMPTS):
            with suppress(PeerLost):
                return await (await self._least_busy()).attempt(job)
        async with self._alone:
            with suppress(PeerLost):
                return await self._attempt_alone(job)
        message = f"item {job.item.id!r} kills each worker that runs it. Run it without -n or --tx to see why."
        raise Stopped(StopReason.LOST_WORKER, message)

    async def _least_busy(self) -> _Worker:
        while not (free := [worker for worker in self._workers if worker.is_open]):
            await self._wait()
        return min(free, key=lambda worker: worker.jobs)

    async def _attempt_alone(self, job: Job) -> Outcome:
        while True:
            worker = await self._least_busy()
            worker.reserved = True
            try:
                while worker.jobs:
                    await self._wait()
                if not worker.peer.lost.is_set():
                    return await worker.attempt(job)
            finally:
                worker.reserved = False


def dismiss(channel: Channel, last_word: object) -> None:
    """End a worker's `serve`, which gives it the last word."""
    send(channel, "notify", "finish", (last_word,))
