"""What all suites of one command share."""

from __future__ import annotations

import uuid
from collections.abc import Sequence

from pytest_skillopt.core.events import Listener
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.broker import CallBroker
from pytest_skillopt.execution.budget import Budget
from pytest_skillopt.execution.limiter import Limiter
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.rollouts import RolloutRunner, Runner
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.models.specs import Providers


class Session:
    def __init__(self, options: Options, registry: Registry, listeners: Sequence[Listener] = ()) -> None:
        self.options, self.registry, self.listeners = options, registry, list(listeners)
        self.providers = Providers(registry)
        self.limiter = Limiter(options.concurrency)
        self.budget = Budget(options.limits, options.concurrency, options.started)
        #: Names this command in its runs' manifests. Resuming takes over the stopped command's.
        self.batch = uuid.uuid4().hex
        self.brokers: dict[str, CallBroker] = {}
        #: Rollouts run in this process unless a pool of workers is put here.
        self.runner: Runner = RolloutRunner(registry, self.providers.__getitem__, self.brokers.__getitem__)
        #: Filled as each suite ends, so that an interrupt keeps them.
        self.conclusions: list[Conclusion] = []

    @property
    def calls(self) -> int:
        return sum(usage.calls for broker in self.brokers.values() for usage in broker.usage.values())
