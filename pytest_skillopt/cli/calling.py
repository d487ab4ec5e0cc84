"""The suite that a command which calls models is given."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_skillopt.cli.project import find_skills, say, suite_to_fill
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.drafting import adding_to
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.suites.discovery import find_suites


@dataclass(frozen=True)
class Project:
    config: pytest.Config
    registry: Registry
    suite: Suite


@contextmanager
def open_project(
    given: Path, overrides: Sequence[str], flag: str = "", adds_to: Sequence[str] = ()
) -> Iterator[Project]:
    """The one suite at or under a path. A skill with no items yet counts.

    `flag` is how the user would name it, and `adds_to` names the files of the suite that the command will add to.
    """
    path = given.resolve()
    with project_config([path]) as config:
        folders = find_suites([path], load_registry(config).readers) or [skill.parent for skill in find_skills(path)]
        if len(folders) != 1:
            choices = command_line(*folders) or "a folder with a SKILL.md"
            raise InputError(f"{given} holds {len(folders) or 'no'} suites or skills. Name one: {flag}{choices}")
        registry = load_registry(config, folders)
        with adding_to(folders[0], adds_to, say) if adds_to else nullcontext():
            yield Project(config, registry, suite_to_fill(folders[0], registry, overrides))
