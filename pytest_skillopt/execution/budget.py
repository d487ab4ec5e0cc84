"""Limits on calls, cost and time for one command, checked before each call starts."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.execution.options import Limits

#: Calls that are kept back may be retried, and may cost more than those seen so far.
CALL_MARGIN, COST_MARGIN, TIME_MARGIN = 1.1, 1.5, 2.0
#: Left for writing the reports.
CLOSING_SECONDS = 0.5


class Budget:
    """What one command may still spend, in calls, cost and time."""

    def __init__(self, limits: Limits, concurrency: int, started: float) -> None:
        """`started` is the command's start on the monotonic clock."""
        self.limits = limits
        #: Rollout calls to keep back for the held-out report.
        self.reserved = 0
        self._concurrency = concurrency
        self._started = started
        self._calls = self._in_flight = self._failed = self._timed = 0
        self._spent = self._promised = self._dearest = self._highest_bound = self._seconds = 0.0
        self._optimizer_bound = 0.0
        self._settled = asyncio.Event()

    async def charge(self, bound: float, *, rollout: bool) -> None:
        """Count a call that costs at most `bound`. Calls in flight are paid for, so they finish first."""
        if rollout:
            self._highest_bound = max(self._highest_bound, bound)
        else:
            self._optimizer_bound = bound
        while stop := self._shortfall(bound):
            if not self._in_flight:
                raise stop
            self._settled.clear()
            await self._settled.wait()
        self._calls += 1
        self._in_flight += 1
        self._promised += bound

    def settle(self, bound: float, cost: float, seconds: float, *, rollout: bool, succeeded: bool) -> None:
        self._in_flight -= 1
        self._promised -= bound
        self._spent += cost
        self._failed += not succeeded
        if rollout and succeeded:
            self._dearest = max(self._dearest, cost)
            self._seconds += seconds
            self._timed += 1
        self._settled.set()

    def _kept_calls(self) -> int:
        retries = self._failed / max(self._calls - self._failed, 1)
        return math.ceil(self.reserved * (1 + retries) * CALL_MARGIN) if self._failed else self.reserved

    def _kept_cost(self) -> float:
        return self.reserved * self._dearest * COST_MARGIN + self._highest_bound if self.reserved else 0

    def _shortfall(self, bound: float) -> Stopped | None:
        limits = self.limits
        if limits.calls is not None and self._calls + 1 + self._kept_calls() > limits.calls:
            return self._spent_on(StopReason.BUDGET_CALLS)
        if limits.cost is not None and self._spent + self._promised + bound + self._kept_cost() > limits.cost:
            return self._spent_on(StopReason.BUDGET_COST)
        return None

    def _spent_on(self, reason: StopReason, state: str = "is spent") -> Stopped:
        limits = self.limits
        if reason is StopReason.BUDGET_TIME:
            return Stopped(reason, f"the budget of {limits.seconds:g} s {state}")
        amount = f"{limits.calls} calls" if reason is StopReason.BUDGET_CALLS else f"${limits.cost:g}"
        but = f", apart from the {self.reserved:,} calls that the final report may need" if self.reserved else ""
        return Stopped(reason, f"the budget of {amount} {state}{but}")

    def calls_left(self, cost_each: float) -> tuple[float, Stopped | None]:
        """About how many more rollout calls the limits allow, besides those kept back, and the nearest limit."""
        limits, left = self.limits, dict[StopReason, float]()
        if limits.calls is not None:
            left[StopReason.BUDGET_CALLS] = limits.calls - self._calls - self._kept_calls()
        if limits.cost is not None:
            # A call starts only if its longest reply is affordable, and an optimizer's next is dearer than its last.
            purse = limits.cost - self._spent - self._kept_cost() - self._optimizer_bound
            left[StopReason.BUDGET_COST] = purse / cost_each if cost_each else math.copysign(math.inf, purse)
        if limits.seconds is not None and self._seconds:
            wave = TIME_MARGIN * self._seconds / self._timed
            left[StopReason.BUDGET_TIME] = self._seconds_left() / wave * self._concurrency
        if not left:
            return math.inf, None
        reason = min(left, key=left.__getitem__)
        return max(left[reason], 0), self._spent_on(reason, "has too little left for another round")

    def seconds_to_close(self) -> float:
        """How long an ending run may still wait for its workers. Half of the closing time stays for the reports."""
        if self.limits.seconds is None:
            return math.inf
        return self.limits.seconds - (time.monotonic() - self._started) - CLOSING_SECONDS / 2

    def _seconds_left(self) -> float:
        assert self.limits.seconds is not None
        # The first and the best skill are scored one after the other, so there is one more wave.
        waves = math.ceil(self.reserved / self._concurrency) + 1 if self.reserved else 0
        kept = waves * TIME_MARGIN * self._seconds / max(self._timed, 1)
        return self.limits.seconds - (time.monotonic() - self._started) - kept - CLOSING_SECONDS

    @asynccontextmanager
    async def clock(self) -> AsyncIterator[None]:
        """Cancels the work inside when only the time that is kept back is left."""
        if self.limits.seconds is None:
            yield
            return
        loop = asyncio.get_running_loop()
        timer: asyncio.Handle

        def watch() -> None:
            nonlocal timer
            if self._seconds_left() <= 0:
                deadline.reschedule(loop.time())
            else:
                timer = loop.call_later(0.05, watch)

        try:
            async with asyncio.timeout(None) as deadline:
                timer = loop.call_soon(watch)
                try:
                    yield
                finally:
                    timer.cancel()
        except TimeoutError:
            raise self._spent_on(StopReason.BUDGET_TIME) from None
