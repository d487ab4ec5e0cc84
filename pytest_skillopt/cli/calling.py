"""What the commands that call models share: their suite, and the models under a run's limits."""

from __future__ import annotations

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

from pytest_skillopt.cli.project import find_skills, suite_to_fill
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.execution.broker import CallBroker
from pytest_skillopt.execution.budget import Budget
from pytest_skillopt.execution.cache import CallStore
from pytest_skillopt.execution.limiter import Limiter
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.execution.roles import Roles
from pytest_skillopt.models.client import Model
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.suites.discovery import find_suites

CONCURRENCY = 8


@dataclass(frozen=True)
class Project:
    config: pytest.Config
    registry: Registry
    suite: Suite


@contextmanager
def open_project(given: Path, overrides: Sequence[str], flag: str = "") -> Iterator[Project]:
    """The one suite at or under a path. A skill with no items yet counts. `flag` is how the user would name it."""
    path = given.resolve()
    with project_config([path]) as config:
        folders = find_suites([path], load_registry(config).readers) or [skill.parent for skill in find_skills(path)]
        if len(folders) != 1:
            choices = command_line(*folders) or "a folder with a SKILL.md"
            raise InputError(f"{given} holds {len(folders) or 'no'} suites or skills. Name one: {flag}{choices}")
        registry = load_registry(config, folders)
        yield Project(config, registry, suite_to_fill(folders[0], registry, overrides))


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

    def used(self) -> dict[str, dict[str, Any]]:
        return {role: dict(vars(used)) for role, used in self._broker.usage.items() if used.calls or used.cached}

    def usage(self) -> list[str]:
        return [usage_sentence(role, used) for role, used in self.used().items()]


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
