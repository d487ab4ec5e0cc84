"""Checks on what the target's calls took, in seconds and in dollars."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from pytest_skillopt.checks.actions import verdict
from pytest_skillopt.core.calls import Asker, Reply, Request
from pytest_skillopt.core.extensions import Attempt, CheckType
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status
from pytest_skillopt.models import prices

T = TypeVar("T")


class Meter:
    """A model that keeps one rollout's replies."""

    def __init__(self, model: Asker) -> None:
        self._model, self.provider = model, model.provider
        self.replies: list[Reply] = []

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        reply, value = await self._model.ask(request, lambda reply: (reply, read(reply)))
        self.replies.append(reply)
        return value

    def noted(self, rollout: Rollout, *, priced: bool) -> Rollout:
        """With what its agent left unsaid. Pricing is slow enough to do only where it is shown."""
        tokens = sum(reply.input_tokens + reply.output_tokens for reply in self.replies)
        costs = [prices.cost(self.provider, reply) for reply in self.replies if priced]
        cost = sum(filter(None, costs)) if costs and None not in costs else None
        return replace(rollout, tokens=rollout.tokens or tokens or None, cost=cost)


class _Spends(CheckType):
    """The target's calls took at most `value`, in seconds or dollars."""

    def __init__(self, unit: str, of_reply: Callable[[Meter, Reply], float | None], unknown: str) -> None:
        self._unit, self._of_reply, self._unknown = unit, of_reply, unknown

    def validate(self, check: Check) -> None:
        if type(check.value) not in (int, float) or check.value < 0:
            raise ValueError(f'it needs a "value" that is a number of {self._unit}')

    def describe(self, check: Check) -> str:
        return f"takes at most {check.value:g} {self._unit}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        meter = attempt.target
        amounts = [self._of_reply(meter, reply) for reply in meter.replies] if isinstance(meter, Meter) else []
        if not amounts or None in amounts:
            return [CheckResult(Status.SKIPPED, self._unknown)] * len(checks)
        total = sum(filter(None, amounts))
        return [verdict(total <= check.value, f"it took {total:.3g}") for check in checks]


SPENDING_CHECKS: dict[str, CheckType] = {
    "max_seconds": _Spends(
        "seconds", lambda meter, reply: reply.seconds, "the cached reply was not timed; pass --skillopt-no-cache"
    ),
    "max_cost": _Spends(
        "dollars",
        lambda meter, reply: prices.cost(meter.provider, reply),
        "the target's price is not known; set model.target_price",
    ),
}
