"""A run's broker: every call passes it for the cache, the limit, the budget and the count."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from pytest_skillopt.core.calls import Receipt, Reply, Ticket, Usage
from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.execution.budget import Budget
from pytest_skillopt.execution.cache import CallStore
from pytest_skillopt.execution.limiter import Limiter
from pytest_skillopt.models import prices
from pytest_skillopt.models.specs import Providers

#: A worker answers a cancelled rollout at once, unless it hangs.
DRAIN_SECONDS = 5.0


class CallBroker:
    """Answers a call from the journal or the cache, or admits it within the limit and the budget."""

    def __init__(
        self,
        providers: Providers,
        limiter: Limiter,
        budget: Budget,
        *,
        journal: CallStore,
        cache: CallStore,
        use_cache: bool,
    ) -> None:
        self.usage: defaultdict[str, Usage] = defaultdict(Usage, target=Usage(), optimizer=Usage())
        #: Why the latest failed call failed.
        self.last_error = ""
        self._providers, self._limiter, self._budget = providers, limiter, budget
        # The journal holds every reply that this run used, so replaying the run repeats it exactly.
        self._journal, self._cache, self._use_cache = journal, cache, use_cache
        self._open: dict[str, tuple[Ticket, float, float]] = {}
        self._served: dict[str, str] = {}
        self._spoilt: set[str] = set()
        #: Why no further call may start.
        self._stop: Stopped | None = None

    async def admit(self, ticket: Ticket) -> Reply | None:
        if self._stop:
            raise self._stop
        usage = self.usage[ticket.spec.role]
        if reply := self._recall(ticket):
            usage.cached += 1
            self._served[ticket.id] = ticket.key
            return reply
        bound = 0.0
        if self._budget.limits.cost is not None:
            bound = prices.worst_cost(self._providers[ticket.spec], ticket.input_tokens, ticket.output_tokens) or 0.0
        await self._limiter.acquire(ticket)
        try:
            await self._budget.charge(bound, rollout=ticket.spec.role != "optimizer")
        except BaseException:
            self._limiter.release(ticket, Receipt())
            raise
        usage.calls += 1
        self._open[ticket.id] = (ticket, bound, time.monotonic())
        return None

    async def drain(self) -> None:
        """Wait until workers have settled their calls: a reply that was paid for may still be on its way here."""
        self._stop = Stopped(StopReason.INTERRUPTED, "the run has ended")
        deadline = time.monotonic() + min(DRAIN_SECONDS, self._budget.seconds_to_close())
        while self._open and time.monotonic() < deadline:
            with suppress(asyncio.CancelledError):  # The run is ending already.
                await asyncio.sleep(0.005)

    def _recall(self, ticket: Ticket) -> Reply | None:
        if ticket.key in self._spoilt:
            return None
        reply = self._journal.get(ticket.key)
        if reply is None and self._use_cache and not ticket.fresh and (reply := self._cache.get(ticket.key)):
            self._journal.put(ticket.key, reply)
        return reply

    def as_before(self, key: str, now: Callable[[], str]) -> str:
        """A reading that may differ from one moment to the next. A resumed run gets the one that it had before."""
        if not (kept := self._journal.get(key)):
            self._journal.put(key, kept := Reply(now()))
        return kept.text

    def calls_left(self) -> tuple[float, Stopped | None]:
        """As `Budget.calls_left`, at the mean price so far."""
        paid = [used for role, used in self.usage.items() if role != "optimizer"]
        return self._budget.calls_left(sum(used.cost or 0 for used in paid) / max(sum(used.calls for used in paid), 1))

    def settle(self, ticket_id: str, receipt: Receipt) -> None:
        if (served := self._served.pop(ticket_id, None)) and receipt.unusable:
            self._spoilt.add(served)
        if ticket_id not in self._open:
            return
        ticket, bound, started = self._open.pop(ticket_id)
        reply, succeeded = receipt.reply, receipt.reply is not None and not receipt.unusable
        self.usage[ticket.spec.role].failed += receipt.unusable
        self.last_error = receipt.error or self.last_error
        cost = self._count(ticket, reply) if reply else None
        if not (reply or receipt.turned_away or self._is_free(ticket)):
            self.usage[ticket.spec.role].unanswered += 1
        if reply and succeeded:
            self._keep(ticket.key, reply)
        if not (reply and reply.input_tokens):
            # A call that was dropped, or that reported no tokens, may still be billed in full.
            cost = 0.0 if receipt.turned_away else bound
        rollout = ticket.spec.role != "optimizer"
        self._budget.settle(bound, cost or 0.0, time.monotonic() - started, rollout=rollout, succeeded=succeeded)
        self._limiter.release(ticket, receipt)

    def _is_free(self, ticket: Ticket) -> bool:
        return prices.worst_cost(self._providers[ticket.spec], 1, 1) == 0

    def _count(self, ticket: Ticket, reply: Reply) -> float | None:
        usage, cost = self.usage[ticket.spec.role], prices.cost(self._providers[ticket.spec], reply)
        usage.input_tokens += reply.input_tokens
        usage.output_tokens += reply.output_tokens
        usage.cache_read_tokens += reply.cache_read_tokens
        usage.cost = None if cost is None or usage.cost is None else usage.cost + cost
        return cost

    def _keep(self, key: str, reply: Reply) -> None:
        self._spoilt.discard(key)
        try:
            self._journal.put(key, reply)
            self._cache.put(key, reply)
        except Stopped as failure:
            self._stop = failure
