"""evals/evals.json, as the Agent Skills guides describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.paths import children, named, nearby, project_root
from pytest_skillopt.formats.values import field, text_of
from pytest_skillopt.skills.document import names_of
from pytest_skillopt.suites.checkers import runs_a_command
from pytest_skillopt.suites.files import SUFFIXES, read_document
from pytest_skillopt.suites.items import ItemFiles
from pytest_skillopt.suites.layout import SKILL_FILES, Layout, skill_in, skills_under
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading

_NAMES = [f"evals{suffix}" for suffix in SUFFIXES]


def _evals_file(folder: Path) -> Path | None:
    inner = named(folder, ("evals", "eval"))
    return (named(inner, _NAMES) if inner else None) or named(folder, _NAMES)


def _is_like_evals(path: Path) -> bool:
    name = path.name.lower()
    return "evals" in name and "trigger" not in name and name.endswith(SUFFIXES) and not name.startswith(".")


def _skill_named_by(home: Path) -> list[Path]:
    """The folder of the skill that a file apart from any skill is for: the one that it names, or the only one."""
    path = None if skill_in(home) else _evals_file(home)
    if path is None:
        return []
    name = ""
    with suppress(InputError):
        name = text_of(field(read_document(path), "skill_name", "skill"))
    for parent in nearby(home) if name else (home,):
        skills = [skill for skill in skills_under(parent) if "evals" not in skill.relative_to(parent).parts]
        found = [skill for skill in skills if name in names_of(skill)] if name else skills
        if len(found) == 1:
            return [found[0].parent]
    return []


def _file_elsewhere(folder: Path) -> Path | None:
    for parent in nearby(folder):
        for home in (parent / "evals" / folder.name, parent):
            if folder in _skill_named_by(home):
                return _evals_file(home)
    return None


class EvalsReader(Layout):
    name = "evals"
    foreign = True

    def claims(self, folder: Path) -> bool:
        return skill_in(folder) is not None and self.items_file(folder) is not None

    def items_file(self, folder: Path) -> Path | None:
        return _evals_file(folder)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        path, project = _evals_file(folder) or _file_elsewhere(folder), project_root(folder)
        if path is None:
            raise ValueError("there is no evals/evals.json. Add it, or unset env.name")
        reading = Reading(project, problems, allow_missing=settings.env.allow_missing_files)
        reading.path(path.name, path.parent, str(path))
        attachments = reading.attachments(folder, path.parent / "files", path.parent / "fixtures", project)
        reader = ItemFiles(attachments, reading, foreign=True, unattached=SKILL_FILES)
        reader.add(path)
        homes = dict.fromkeys((path.parent, folder))
        others = [other for home in homes for other in children(home) if other != path and _is_like_evals(other)]
        problems.warnings += [f"{other}: not read. If it holds cases, move them to {path.name}." for other in others]
        reading.name_unused_keys()
        # A checker and its files are found later, once the skill is known.
        has_checkers = any(runs_a_command(c) for items in reader.splits.values() for i in items for c in i.checks)
        if "evals" in (path.parent.name, path.parent.parent.name) and not (skill_in(path.parent) or has_checkers):
            reading.name_unused_files(path.parent, ignored=others)
        return reader.splits


class SeparateEvalsReader(EvalsReader):
    """The file lies apart from its skill, as at the top of a repository with the skill in skills/NAME/."""

    def items_file(self, folder: Path) -> Path | None:
        return None if _evals_file(folder) else _file_elsewhere(folder)

    def suites_of(self, folder: Path) -> Sequence[Path]:
        return _skill_named_by(folder.parent if folder.name == "evals" else folder)

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return not skill_in(folder) and _evals_file(folder) is not None
