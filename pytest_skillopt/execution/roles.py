"""Who takes part in a plan: a model for each role, and the agent. Each is checked, and none is called."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.core.calls import Provider
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Registry, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.execution.options import Limits, Options
from pytest_skillopt.execution.plan import Plan, graded_types
from pytest_skillopt.models import prices
from pytest_skillopt.models.specs import Providers, model_spec


class Roles:
    """The provider of each role, for the suite in `folder`."""

    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        folder: Path,
        limits: Limits,
        timeout: float | None = None,
        *,
        dry_run: bool = False,
    ) -> None:
        self.providers = Providers(registry)
        self._factories, self._settings, self._folder = registry.providers, settings, folder
        self._capped, self._timeout = limits.cost is not None, timeout
        self._dry_run = dry_run

    def __getitem__(self, role: str) -> Provider:
        spec = replace(model_spec(role, self._settings, capped=self._capped), dry_run=self._dry_run)
        if self._timeout and role != "optimizer":
            spec = replace(spec, timeout=min(self._timeout, spec.timeout or self._timeout))
        if getattr(self._factories.get(spec.provider), "finds_files", False):
            spec = replace(spec, folder=str(self._folder))
        provider = self.providers[spec]
        if self._capped and prices.worst_cost(provider, 1, 1) is None:
            raise InputError(
                f"a cost budget needs a price for the {role} {spec}, and none is known. Set "
                f"model.{role}_price to [input, output] dollars a million tokens, or budget calls instead."
            )
        return provider


def with_models(plan: Plan, options: Options, registry: Registry) -> Plan:
    needed = ["target", *(["optimizer"] if plan.mode == "train" else [])]
    if any(graded_types(item, registry) for item in plan.items):
        needed.append("grader")
    roles = Roles(
        registry, plan.suite.settings, plan.suite.root, options.limits, options.timeout, dry_run=options.dry_run
    )
    models, target = {role: roles[role].spec for role in needed}, roles["target"]
    plan = replace(plan, models=models, agent=_agent(plan, target, registry), allow_exec=options.allow_exec)
    return _vetted(plan, target, registry)


def _agent(plan: Plan, target: Provider, registry: Registry) -> str:
    settings = plan.suite.settings.agent
    if settings.name and settings.name not in registry.agents:
        raise InputError(
            f"{plan.suite.root}: unknown agent.name {settings.name!r}. {nearest(settings.name, registry.agents)}"
        )
    # Every split counts, so that a selection of items never changes the agent.
    items = [item for split in plan.suite.splits.values() for item in split]
    types = {check.type for item in items for check in item.checks if not check.skip}
    acts = "tools" in settings.model_fields_set or any(registry.checks[name].needs_tools for name in types)
    if target.calls_tools:
        is_prepared = any(item.agent == PREPARED for item in items)
        acts = acts or is_prepared or any(registry.checks[name].wants_tools for name in types)
    return target.agent or settings.name or ("tools" if acts else "chat")


def _vetted(plan: Plan, target: Provider, registry: Registry) -> Plan:
    """Let each agent and check type that takes part refuse the run, or warn of it."""
    work: dict[tuple[str, str], dict[str, Item]] = {}
    for item in plan.items:
        agents = (("agent", name) for name in (plan.agent, item.agent) if name)
        for part in (*agents, *(("check", check.type) for check in item.checks if not check.skip)):
            work.setdefault(part, {})[item.id] = item
    warnings = list(plan.suite.warnings)
    for (kind, name), items in work.items():
        setup = Setup(
            plan.mode, plan.skill, list(items.values()), plan.suite.settings, target, plan.allow_exec, warnings
        )
        (registry.agents[name] if kind == "agent" else registry.checks[name]).require(setup)
    return replace(plan, suite=replace(plan.suite, warnings=tuple(dict.fromkeys(warnings))))
