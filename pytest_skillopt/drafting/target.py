"""What a suite's target can do, which decides whether its items are questions or whole tasks."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import PurePosixPath

from pytest_skillopt.agents.tools import TOOLS
from pytest_skillopt.checks.needs import needs_tools, seems_to_need_tools
from pytest_skillopt.core.calls import Provider
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Skill
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.skills.references import file_text, is_script, named_files

LOOP, PROGRAM = "tools", "program"
_COMMANDS = re.compile(r"(?im)^\s*```(?:bash|sh|shell|zsh|console)\b|^allowed-tools:.*\bBash\b")
_TOOLS = re.compile(r"(?m)^allowed-tools:|\bMCP\b|\bmcp__|(?i:`[\w.:-]+` tool\b|\btool `)")
_MODULE = r"\w[\w.]*(?: as \w+)?"
_IMPORT = re.compile(rf"(?m)^\s*(?:from (\w+)[\w.]* import |import ({_MODULE}(?:, *{_MODULE})*)\s*$)")


@dataclass(frozen=True)
class Target:
    """By default, a chat."""

    #: It can work in a folder, so an item may check files and tool calls.
    has_workspace: bool = False
    #: The skill or the suite is about such work, so the drafter is asked for it.
    acts: bool = False
    #: The tool loop's tools.
    tools: tuple[str, ...] = ()
    #: As `Agent.supports`.
    supports: Collection[str] = ()
    #: The user lets model-written code run.
    allow_exec: bool = False
    #: It is an agent CLI or a command, with tools of its own.
    is_program: bool = False

    @property
    def has_shell(self) -> bool:
        return self.allow_exec and (self.is_program or "run" in self.tools)

    @property
    def solution_tools(self) -> tuple[str, ...]:
        """What a reference solution may call. The loop's tools stand for a program's own."""
        return tuple(name for name in (TOOLS if self.is_program else self.tools) if name != "run" or self.has_shell)


def target_of(suite: Suite, registry: Registry, *, allow_exec: bool) -> Target:
    """A suite that has items keeps its agent, since another would change every score."""
    settings, provider = suite.settings.agent, _provider(suite, registry)
    items = suite.items
    in_use = any(needs_tools(item, registry.checks) or seems_to_need_tools(item, registry.checks) for item in items)
    in_use = in_use or "tools" in settings.model_fields_set or settings.name == LOOP
    agent = (provider and provider.agent) or settings.name
    if not agent:
        agent = LOOP if in_use or (not items and provider and provider.calls_tools) else "chat"
    supports = registry.agents[agent].supports if agent in registry.agents else ()
    if agent not in (LOOP, PROGRAM):
        return Target(supports=supports)
    acts = in_use or runs_commands(suite.skill) or bool(_TOOLS.search(suite.skill.text))
    return Target(True, acts, settings.tools if agent == LOOP else (), supports, allow_exec, agent == PROGRAM)


def _provider(suite: Suite, registry: Registry) -> Provider | None:
    """Drafting calls no target, so one that is not ready is no obstacle."""
    role = "target" if suite.settings.model.target else "optimizer"
    try:
        return Providers(registry)[replace(model_spec(role, suite.settings), dry_run=True, folder=str(suite.root))]
    except InputError:
        return None


def scripts_of(skill: Skill) -> dict[str, str]:
    """Those nearest the top first, since the deeper ones are mostly their helpers."""
    named = sorted(named_files(skill).items(), key=lambda entry: entry[0].count("/"))
    return {name: text for name, data in named if is_script(name, data) and (text := file_text(data))}


def runs_commands(skill: Skill) -> bool:
    return bool(scripts_of(skill) or _COMMANDS.search(skill.text))


def missing_modules(skill: Skill) -> list[str]:
    """What the skill's text and scripts import, and commands here cannot."""
    own = {PurePosixPath(part).stem for name in skill.files for part in name.split("/")}
    lists = ("".join(found) for text in (skill.body, *scripts_of(skill).values()) for found in _IMPORT.findall(text))
    imported = {name for listed in lists for name in re.findall(r"(?:^|,) *(\w+)", listed)}
    return sorted(name for name in imported - own - {"__main__"} if not find_spec(name))
