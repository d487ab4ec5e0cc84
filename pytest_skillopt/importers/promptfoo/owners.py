"""Finding promptfoo configs, and which skill each of their tests is for."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.formats.paths import children, named, nearby
from pytest_skillopt.formats.values import field
from pytest_skillopt.importers.promptfoo.cases import FOLDERS, Case, Config
from pytest_skillopt.importers.promptfoo.prompts import Prompts
from pytest_skillopt.importers.promptfoo.references import FILE, names_a_skill
from pytest_skillopt.suites.config import config_in
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.layout import skill_in, skills_under
from pytest_skillopt.suites.problems import Problems

_NAMES = ("promptfooconfig.yaml", "promptfooconfig.yml", "promptfooconfig.json")
_OTHER_NAME = re.compile(r"(?i)(?!\.).*promptfoo.*\.(?:ya?ml|json)")


def configs_in(folder: Path) -> list[Path]:
    """The files that are named like a config, with promptfoo's default first."""
    default = named(folder, _NAMES)
    others = [path for path in children(folder) if path != default and _OTHER_NAME.fullmatch(path.name)]
    return [*([default] if default else []), *filter(is_config, others)]


def config_near(folder: Path) -> Path | None:
    """The config in a folder, or in its evals/ or the like."""
    folders = (folder, *(folder / name for name in FOLDERS))
    default = next(filter(None, (named(each, _NAMES) for each in folders)), None)
    return default or next((path for each in folders for path in configs_in(each)), None)


def is_config(path: Path) -> bool:
    """Whether a file of any name holds a config, as `promptfoo eval -c` takes."""
    if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
        with suppress(InputError):
            document = read_document(path)
            return bool(field(document, "prompts", "providers") and field(document, "tests", "scenarios"))
    return False


def config_overrides(paths: Sequence[Path]) -> tuple[str, ...]:
    """The settings that choose a config whose path was given, where another would be read by default."""
    if len(paths) == 1 and is_config(paths[0]) and paths[0].name.lower() not in _NAMES:
        return "env.name=promptfoo", f"env.data_path={paths[0]}"
    return ()


class Owners:
    """Which skill's folder each test of a config belongs to."""

    def __init__(self, path: Path, problems: Problems, skill: Path | None = None) -> None:
        self.config = Config(path, problems)
        self.prompts = Prompts(self.config, skill)
        self._found: dict[str, Path | None] = {}

    @cached_property
    def _skills(self) -> list[Path]:
        return list(skills_under(self.config.home))

    @cached_property
    def default(self) -> Path | None:
        config = self.config
        if config_in(config.folder):
            return config.folder
        beside = next((folder for folder in (config.folder, config.home) if skill_in(folder)), None)
        only = self._skills[0].parent if not beside and len(self._skills) == 1 else None
        return next(filter(None, map(self._folder_of, self.prompts.skills)), beside or only)

    def _folder_of(self, reference: str) -> Path | None:
        if reference not in self._found:
            name = reference.removeprefix(FILE).replace("\\", "/")
            direct = (Path(os.path.normpath(base / name)) for base in (self.config.folder, self.config.home))
            inside = [path for path in direct if os.path.isfile(path) and path.is_relative_to(self.config.project)]  # noqa: PTH113
            found = inside or [path for path in self._skills if f"/{path.as_posix()}".endswith(f"/{name}")]
            self._found[reference] = found[0].parent if found else None
        return self._found[reference]

    def of(self, case: Case) -> Path | None:
        if reference := next(filter(names_a_skill, case.vars.values()), None):
            return self._folder_of(reference)
        name = field(case.metadata, "skill") or field(case.vars, "skill", "skill_name")
        return (self._folder_of(f"{name}/SKILL.md") if isinstance(name, str) else None) or self.default

    def folders(self) -> list[Path]:
        owners = [self.of(case) for case in self.config.cases] or [self.default]
        if not any(owners) and self.config.problems.errors:  # Somebody has to report them.
            owners = [skill.parent for skill in self._skills[:1]]
        return list(dict.fromkeys(filter(None, owners)))


def suites_of(path: Path) -> list[Path]:
    """Every skill near a config asks this, so a config is read once for as long as it is unchanged."""
    return _owners_at(path, os.lstat(path).st_mtime_ns)


@lru_cache(maxsize=64)
def _owners_at(path: Path, modified: int) -> list[Path]:
    return Owners(path, Problems()).folders()


def config_for(folder: Path) -> Path | None:
    """The config in the folder, or near it if it has tests for the folder's skill."""
    if not skill_in(folder) and not config_in(folder):
        return None
    for parent in nearby(folder):
        if (path := config_near(parent)) and (folder in suites_of(path) or (parent == folder and not skill_in(folder))):
            return path
    return None
