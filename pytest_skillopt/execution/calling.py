"""Models under a budget, for work that has no run folder."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.execution.broker import CallBroker
from pytest_skillopt.execution.budget import Budget
from pytest_skillopt.execution.cache import CallStore
from pytest_skillopt.execution.limiter import Limiter
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.execution.roles import Roles
from pytest_skillopt.models.client import Model
from pytest_skillopt.models.specs import Providers

CONCURRENCY = 8


class Models:
    def __init__(
        self, roles: Callable[[Settings], Roles], broker: CallBroker, limiter: Limiter, settings: Settings
    ) -> None:
        self._roles, self._broker, self._limiter, self._settings = roles, broker, limiter, settings

    def __getitem__(self, role: str) -> Model:
        return self.with_settings(role, self._settings)

    def with_settings(self, role: str, settings: Settings) -> Model:
        """Another model in a role, under the same budget."""
        provider = self._roles(settings)[role]
        self._limiter.cap(provider.spec, *settings.model.rate_caps(role))
        return Model(provider, self._broker)

    def used(self) -> dict[str, Usage]:
        return {role: used for role, used in self._broker.usage.items() if used.calls or used.cached}


@asynccontextmanager
async def open_models(
    registry: Registry,
    settings: Settings,
    limits: Limits,
    folder: Path,
    cache: Path | None = None,
    concurrency: int = CONCURRENCY,
) -> AsyncIterator[Models]:
    """With no `cache` folder no reply is kept: asking again for items, or whether a key works, must reach the model."""
    providers, budget = Providers(registry), Budget(limits, concurrency, time.monotonic())

    def roles(chosen: Settings) -> Roles:
        made = Roles(registry, chosen, folder, limits)
        made.providers = providers
        return made

    with TemporaryDirectory() as scratch, closing(CallStore(cache or Path(scratch))) as store:
        limiter = Limiter(concurrency)
        broker = CallBroker(providers, limiter, budget, journal=store, cache=store, use_cache=False)
        try:
            yield Models(roles, broker, limiter, settings)
        finally:
            await providers.close()
