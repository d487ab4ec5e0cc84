"""Who takes part in a plan: a model for each role, and the agent. Each is checked, and none is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pytest_skillopt.agents.mocks import MOCKS, mocks_of
from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.agents.tool_loop import WITH_TOOLS
from pytest_skillopt.agents.user import TURN_CHECKS, USER, user_of
from pytest_skillopt.checks.needs import needs_tools, seems_to_need_tools
from pytest_skillopt.core.calls import Provider
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import CheckType, Registry, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.execution.options import Limits, Options
from pytest_skillopt.execution.plan import Plan, graded_types
from pytest_skillopt.models import prices
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.suites.splits import is_runnable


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
    if any(graded_types(item, registry) for item in (*plan.items, *plan.aside)):
        needed.append("grader")
    if any(map(user_of, plan.items)):
        needed.append("user")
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
    if target.agent or settings.name not in ("", "chat"):
        return target.agent or settings.name
    # Every split counts, so that a selection of items never changes the agent.
    items = [item for item in chain(*plan.suite.splits.values(), plan.aside) if item.agent in ("", PREPARED)]
    if needed := _first_need(items, needs_tools, registry):
        if settings.name:
            raise InputError(f"{needed}, and agent.name 'chat' has no tools. Remove that key.")
        return _tool_loop(target, needed, "")
    if settings.name:
        return settings.name
    if needed := _first_need(items, seems_to_need_tools, registry):
        return _tool_loop(target, needed, " To run it as a chat all the same, set agent.name to chat.")
    types = {check.type for item in items for check in item.checks if not check.skip}
    wants = any(item.agent for item in items) or any(registry.checks[name].wants_tools for name in types)
    chosen = "tools" in settings.model_fields_set or settings.mcp_servers
    return "tools" if chosen or (wants and target.calls_tools) else "chat"


def _first_need(items: Iterable[Item], need: Callable[[Item, Mapping[str, CheckType]], str], registry: Registry) -> str:
    for item in filter(is_runnable, items):
        if why := need(item, registry.checks):
            return f"{item.place}: item {item.id!r} {why}"
    return ""


def _tool_loop(target: Provider, needed: str, other_fix: str) -> str:
    if not target.calls_tools:
        raise InputError(
            f"{needed}, so the suite needs tools, which the target {target.spec} cannot call. {WITH_TOOLS}{other_fix}"
        )
    return "tools"


def _require_support(item: Item, agent: str, registry: Registry) -> None:
    """An agent that passed over an item's mocks would call the real thing."""
    has = {MOCKS: mocks_of(item), USER: user_of(item), TURN_CHECKS: any(check.turn for check in item.checks)}
    if lacking := [name for name in has if has[name] and name not in registry.agents[agent].supports]:
        raise InputError(
            f"{item.place}: the {agent} agent cannot use the {lacking[0]} of item {item.id!r}. "
            "Change the item, or choose another target or agent.name."
        )


def _vetted(plan: Plan, target: Provider, registry: Registry) -> Plan:
    """Let each agent and check type that takes part refuse the run, or warn of it."""
    work: dict[tuple[str, str], dict[str, Item]] = {}
    for item in (*plan.items, *plan.aside):
        if is_runnable(item):
            _require_support(item, plan.agent if item.agent in ("", PREPARED) else item.agent, registry)
        agents = (("agent", name) for name in (plan.agent, item.agent) if name)
        for part in (*agents, *(("check", check.type) for check in item.checks if not check.skip)):
            work.setdefault(part, {})[item.id] = item
    warnings = list(plan.suite.warnings)
    chatted = (item for item in plan.items if plan.agent == "chat" and not item.agent)
    if needed := _first_need(chatted, seems_to_need_tools, registry):
        warnings.append(f"{needed}, which a chat can neither read nor write. Set agent.name to tools.")
    if target.spec.score_cut_off:
        warnings.append(f"Only the first {target.spec.max_tokens:,} tokens of each answer are scored.")
    for (kind, name), items in work.items():
        setup = Setup(
            plan.mode, plan.skill, list(items.values()), plan.suite.settings, target, plan.allow_exec, warnings
        )
        (registry.agents[name] if kind == "agent" else registry.checks[name]).require(setup)
    return replace(plan, suite=replace(plan.suite, warnings=tuple(dict.fromkeys(warnings))))
