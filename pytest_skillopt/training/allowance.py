"""How many rollouts a search may still ask for, by its own budget and by the command's limits."""

from __future__ import annotations

import itertools
import math

from pytest_skillopt.execution.broker import CallBroker

#: Kept for the optimizer's next turn and its last.
OPTIMIZER_CALLS = 2


class OutOfRollouts(Exception):
    """More rollouts were asked for than the allowance has."""


class Allowance:
    def __init__(self, broker: CallBroker, limit: int | None) -> None:
        """`limit` is `train.max_rollouts`, which holds for every stage."""
        #: The rollouts asked for so far, cached ones too.
        self.used = 0
        self._broker, self._readings = broker, itertools.count()
        self._limit = self._most = limit or math.inf

    def allow(self, more: float) -> None:
        """Begin a stage that may take so many rollouts."""
        self._most = min(self._limit, self.used + more)

    @property
    def left(self) -> float:
        return self._most - self.used

    def take(self, rollouts: int) -> None:
        if rollouts > self.left:
            raise OutOfRollouts
        self.used += rollouts

    def affordable(self, needed: int = 0) -> int:
        """What is left, or less if a limit on calls, cost or time comes first. A resumed run gets the same answers.

        Raises `Stopped` if such a limit leaves fewer than are `needed`, so that the run resumes from here.
        """

        def now() -> str:
            calls, stop = self._broker.calls_left()
            usage = self._broker.usage
            made = sum(used.calls + used.cached for role, used in usage.items() if role != "optimizer")
            rollouts = max(calls - OPTIMIZER_CALLS, 0) / max(made / max(self.used, 1), 1)
            if stop and rollouts < needed:
                raise stop
            return str(int(min(rollouts, self.left)))

        return int(self._broker.as_before(f"rollouts left {next(self._readings)}", now))
