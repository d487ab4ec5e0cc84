"""The user's project and terminal, as the commands see them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, printable, redact
from pytest_skillopt.execution.options import Options
from pytest_skillopt.plugin.registry import project_config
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
    if path.is_file():
        return [path] if path.suffix.lower() == ".md" else []
    return list(skills_under(path))


def suite_to_fill(folder: Path, registry: Registry, overrides: Sequence[str]) -> Suite:
    """A suite that need not have any items yet."""
    suite, problems = inspect_suite(folder, registry, overrides)
    refuse([error for error in problems.errors if "the suite has no items" not in error])
    return suite
