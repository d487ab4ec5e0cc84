"""waza's eval.yaml with its tasks and graders."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Item, Place
from pytest_skillopt.suites.attachments import Attachments, MissingFile
from pytest_skillopt.suites.files import read_document, read_rows
from pytest_skillopt.suites.formats.text import read_text
from pytest_skillopt.suites.formats.values import as_flag, as_id, as_list, as_number, as_text, field, place_of
from pytest_skillopt.suites.items import NO_ASSERTIONS, Ids, skipped
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.paths import Includes, confined, named, nearby, project_root
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.waza_graders import expectation_checks, grader_checks

_NAMES = ("eval.yaml", "eval.yml")
_SKILL_HOMES = ("skills", ".github/skills", ".claude/skills", ".agents/skills", "")
_VARIABLE = re.compile(r"\{\{\s*\.Vars\.(\w+)\s*\}\}")


def _spec_file(folder: Path) -> Path | None:
    inner = named(folder, ("evals", "eval")) if skill_in(folder) else None
    return named(folder, _NAMES) or (named(inner, _NAMES) if inner else None)


def _is_wazas(spec: Any) -> bool:
    """Other tools use the name eval.yaml too. waza's names the files of its tasks."""
    tasks = as_list(field(spec, "tasks"))
    return bool(field(spec, "tasks_from") or (tasks and all(isinstance(task, str) for task in tasks)))


def _home(folder: Path) -> Path:
    """waza keeps evals/NAME/ beside skills/NAME/."""
    return folder.parent.parent if folder.parent.name == "evals" else folder


class WazaReader(Layout):
    name = "waza"

    def claims(self, folder: Path) -> bool:
        if (path := _spec_file(folder)) is None:
            return False
        try:
            spec = read_document(path)
        except InputError:
            return skill_in(folder) is not None or (folder / "tasks").is_dir()  # So that the error is reported.
        return _is_wazas(spec) and bool(skill_in(folder) or field(spec, "skill"))

    def suites_of(self, folder: Path) -> Sequence[Path]:
        candidates = (parent / "evals" / folder.name for parent in nearby(folder)) if skill_in(folder) else ()
        return [candidate for candidate in candidates if self.claims(candidate)][:1]

    def skill_for(self, folder: Path) -> Path | None:
        name = folder.name
        with suppress(InputError, ValueError):
            path = _spec_file(folder)
            name = slug(as_text(field(read_document(path) if path else None, "skill")) or name)
        homes = (parent / home / name for parent in nearby(folder) for home in _SKILL_HOMES)
        return next(filter(None, map(skill_in, homes)), None)

    def items_file(self, folder: Path) -> Path | None:
        return _spec_file(folder)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        path, project = _spec_file(folder), project_root(_home(folder))
        if path is None:
            raise ValueError("there is no eval.yaml. Add it, or unset env.name")
        spec = read_document(confined(path.name, path.parent, project, str(path)))
        if not _is_wazas(spec):
            raise InputError(f"{path}:1: this is not waza's eval.yaml, whose `tasks` name files. Add them.")
        if field(spec, "hooks"):
            problems.warnings.append(f"{path}: its hooks are commands, which are not run.")
        return {"all": list(_Tasks(spec, path, project, settings, problems))}


class _Tasks:
    def __init__(self, spec: dict[str, Any], path: Path, project: Path, settings: Settings, problems: Problems) -> None:
        self._spec, self._folder, self._problems = spec, path.parent, problems
        self._place = place_of(spec, Place(str(path), 1))
        self._project, self._includes, self._ids = project, Includes(project), Ids()
        self._allow_missing = settings.env.allow_missing_files
        self._attachments: dict[str, Attachments] = {}
        self._shared = grader_checks(field(spec, "graders"), self._load)

    def _load(self, name: str) -> Any:
        return read_document(confined(name, self._folder, self._project, self._place))

    def __iter__(self) -> Iterator[Item]:
        for task, place in self._rows() if field(self._spec, "tasks_from") else self._files():
            with self._problems.at(place):
                enabled = field(task, "enabled")
                if enabled is None or as_flag(enabled, '"enabled"'):
                    yield self._item(task, place)

    def _files(self) -> Iterator[tuple[Any, Place]]:
        paths: dict[Path, None] = {}
        for pattern in as_list(field(self._spec, "tasks")):
            with self._problems.at(self._place):
                paths.update(dict.fromkeys(self._includes.matching(pattern, self._folder, self._place)))
        for path in paths:
            with self._problems.at(str(path)):
                yield from ((task, place_of(task, Place(str(path), 1))) for task in as_list(read_document(path)))

    def _rows(self) -> Iterator[tuple[Any, Place]]:
        path = confined(as_text(field(self._spec, "tasks_from")), self._folder, self._project, self._place)
        rows = read_rows(path, ("id", "name", "prompt"))
        ends = [int(as_number(end, '"range"')) for end in as_list(field(self._spec, "range"))]
        if len(ends) not in (0, 2):
            raise InputError(f'{self._place}: "range" needs a first and a last row. Write it as [1, 10].')
        first, last = ends or (1, len(rows))
        for row, place in rows[max(first - 1, 0) : last]:
            prompt = _filled(as_text(field(row, "prompt")), {**_mapping(field(self._spec, "inputs")), **row})
            yield {"id": field(row, "id", "name"), "inputs": {"prompt": prompt}}, place

    def _item(self, task: Any, place: Place) -> Item:
        inputs = field(task, "inputs")
        prompt = as_text(field(inputs, "prompt") or field(task, "prompt"), '"prompt"')
        if name := as_text(field(inputs, "prompt_file"), '"prompt_file"'):
            if prompt:
                raise ValueError("the task has both inputs.prompt and inputs.prompt_file. Keep one")
            prompt = read_text(confined(name, Path(place.path).parent, self._project, place)).strip()
        if not prompt:
            raise ValueError("the task has no inputs.prompt. Add one")
        own = [*expectation_checks(field(task, "expected")), *grader_checks(field(task, "graders"), self._load)]
        context = _mapping(field(inputs, "context"))
        follow_ups = [as_text(text) for text in as_list(field(inputs, "follow_up_prompts"))]
        item = Item(
            id=as_id(field(task, "id", "name")) or self._ids.of(prompt),
            prompt=prompt,
            checks=(*own, *self._shared) or (NO_ASSERTIONS,),
            # waza keeps a task's context as metadata and sends the prompt alone.
            notes="\n".join([as_text(field(task, "description")), *(f"{k}: {v}" for k, v in context.items())]).strip(),
            extra={"turns": follow_ups} if follow_ups else {},
            place=place,
        )
        within = as_text(field(task, "context_dir")) or "fixtures"
        folders = [confined(within, self._folder, self._project, place), self._folder]
        attachments = Attachments(self._project, folders, allow_missing=self._allow_missing)
        attachments = self._attachments.setdefault(within, attachments)
        try:
            return replace(item, files=attachments.load(field(inputs, "files"), place))
        except MissingFile as missing:
            return skipped(item, str(missing))


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _filled(template: str, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda match: as_text(variables.get(match[1], match[0])), template)
