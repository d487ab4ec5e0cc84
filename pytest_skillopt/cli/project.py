"""The user's project and terminal, as the commands see them."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, printable, redact
from pytest_skillopt.core.types import SkillKind
from pytest_skillopt.drafting import adding_to
from pytest_skillopt.execution.options import Limits, Options
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.skills.embedded import file_of
from pytest_skillopt.skills.folder import kind_of
from pytest_skillopt.suites.discovery import find_suites
from pytest_skillopt.suites.layout import skills_under
from pytest_skillopt.suites.loading import inspect_suite
from pytest_skillopt.suites.problems import refuse


def output_folder(given: Path | None) -> Path:
    """Where pytest, started here, puts its runs."""
    if given:
        return given.expanduser().resolve()
    with project_config() as config:
        return Options(config.rootpath, root_is_guessed=not config.inipath).default_output


def say(*lines: str) -> None:
    for line in lines:
        print(printable(redact(from_here(line))), flush=True)


def find_skills(path: Path) -> list[Path]:
    if file_of(path).is_file():
        return [path] if path.suffix.lower() == ".md" or kind_of(path) is not SkillKind.SKILL else []
    return list(skills_under(path))


def suite_to_fill(folder: Path, registry: Registry, overrides: Sequence[str]) -> Suite:
    """A suite that need not have any items yet."""
    suite, problems = inspect_suite(folder, registry, overrides)
    refuse([error for error in problems.errors if "the suite has no items" not in error])
    return suite


@dataclass(frozen=True)
class Project:
    config: pytest.Config
    registry: Registry
    suite: Suite
    overrides: Sequence[str]

    def options(self, flags: argparse.Namespace) -> Options:
        """From a command's --output, --max-calls and --max-cost."""
        return Options(
            self.config.rootpath,
            output=flags.output.expanduser().resolve() if flags.output else None,
            overrides=tuple(self.overrides),
            limits=Limits(flags.max_calls, flags.max_cost),
            root_is_guessed=not self.config.inipath,
        )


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
            yield Project(config, registry, suite_to_fill(folders[0], registry, overrides), overrides)
