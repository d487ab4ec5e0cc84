"""Finding waza's eval.yaml, and reading its tasks as items."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.user import CUMULATIVE, USER
from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Check, Item, Place
from pytest_skillopt.formats.paths import confined, named, nearby, project_root
from pytest_skillopt.formats.values import (
    as_flag,
    as_id,
    as_list,
    as_number,
    as_text,
    field,
    mark_read,
    place_of,
    text_at,
)
from pytest_skillopt.importers.agent_checks import whole_number
from pytest_skillopt.importers.foreign import Graded, Subject, eval_folders, for_one_check, from_place
from pytest_skillopt.importers.waza.graders import Graders
from pytest_skillopt.importers.waza.mocks import WazaMocks
from pytest_skillopt.suites.attachments import MissingFile
from pytest_skillopt.suites.files import read_document, read_rows
from pytest_skillopt.suites.items import EMPTY_PROMPT, NOT_RUN, Ids, skipped
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading
from pytest_skillopt.suites.trigger_sets import find_named_skill
from pytest_skillopt.suites.turns import read_user

_NAMES = ("eval.yaml", "eval.yml")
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
    foreign = True

    def claims(self, folder: Path) -> bool:
        if (path := _spec_file(folder)) is None:
            return False
        try:
            spec = read_document(path)
        except InputError:
            return skill_in(folder) is not None or (folder / "tasks").is_dir()  # So that the error is reported.
        return _is_wazas(spec) and bool(skill_in(folder) or field(spec, "skill"))

    def suites_of(self, folder: Path) -> Sequence[Path]:
        return [candidate for candidate in eval_folders(folder) if self.claims(candidate)][:1]

    def skill_for(self, folder: Path) -> Path | None:
        name = folder.name
        with suppress(InputError, ValueError):
            path = _spec_file(folder)
            name = slug(as_text(field(read_document(path) if path else None, "skill")) or name)
        return find_named_skill(name, folder)

    def items_file(self, folder: Path) -> Path | None:
        return _spec_file(folder)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        path = _spec_file(folder)
        if path is None:
            raise ValueError("there is no eval.yaml. Add it, or unset env.name")
        reading = Reading(project_root(_home(folder)), problems, allow_missing=settings.env.allow_missing_files)
        reading.path(path.name, path.parent, str(path))
        spec = reading.document(path)
        if not _is_wazas(spec):
            raise InputError(f"{path}:1: this is not waza's eval.yaml, whose `tasks` name files. Add them.")
        if field(spec, "hooks"):
            problems.warnings.append(f"{path}: its hooks are commands, which are not run.")
        subject = Subject(skill_in(folder) or self.skill_for(folder), folder, settings)
        subject.names.add(text_at(spec, "skill"))
        items = list(_Tasks(spec, path, reading, subject))
        reading.name_unused_keys()
        for home in (path.parent / "tasks", path.parent / "fixtures") if skill_in(path.parent) else (path.parent,):
            reading.name_unused_files(home)
        return {"all": items}


class _Tasks:
    def __init__(self, spec: dict[str, Any], path: Path, reading: Reading, subject: Subject) -> None:
        self._spec, self._folder, self._reading, self._subject = spec, path.parent, reading, subject
        self._problems, self._ids = reading.problems, Ids()
        self._place = place_of(spec, Place(str(path), 1))
        self._graders = Graders(subject, self._load, self._text)
        self._mocks = WazaMocks(spec, self._folder, reading, self._text)
        self._shared = Graded()
        self._graders.add_graders(self._shared, field(spec, "graders"))

    def _load(self, name: str) -> Any:
        path = self._existing(name)
        with for_one_check():
            return self._reading.document(path)

    def _text(self, name: str) -> str:
        path = self._existing(name)
        with for_one_check():
            return self._reading.text(path)

    def _existing(self, name: str) -> Path:
        """waza takes a grader's file from wherever it is started, which is often the top of the repository."""
        bases = (self._folder / "fixtures", *nearby(self._folder))
        base = next((base for base in bases if (base / name).is_file()), self._folder)
        return self._reading.existing(name, base, self._place)

    def __iter__(self) -> Iterator[Item]:
        for task, place in self._rows() if field(self._spec, "tasks_from") else self._files():
            with self._problems.at(place):
                enabled = field(task, "enabled")
                if enabled is None or as_flag(enabled, '"enabled"'):
                    yield from self._items(task, place)
                else:
                    mark_read(task, *task)
                    self._reading.warn(f"{place}: the task is not enabled, so it is left out.")

    def _files(self) -> Iterator[tuple[Any, Place]]:
        paths: dict[Path, None] = {}
        patterns = as_list(field(self._spec, "tasks"))
        for pattern in patterns:
            with self._problems.at(self._place):
                found = self._reading.includes.matching(pattern, self._folder, self._place, optional=len(patterns) > 1)
                paths.update(dict.fromkeys(found))
                if not found:
                    self._reading.warn(f"{self._place}: no file matches {pattern}.")
        for path in paths:
            with self._problems.at(str(path)):
                for task in as_list(self._reading.document(path)):
                    yield task, place_of(task, Place(str(path), 1))

    def _rows(self) -> Iterator[tuple[Any, Place]]:
        path = self._reading.path(text_at(self._spec, "tasks_from"), self._folder, self._place)
        rows = read_rows(path, ("id", "name", "prompt"))
        self._reading.watch(path, [row for row, _ in rows])
        ends = [int(as_number(end, '"range"')) for end in as_list(field(self._spec, "range"))]
        if len(ends) not in (0, 2):
            raise InputError(f'{self._place}: "range" needs a first and a last row. Write it as [1, 10].')
        first, last = ends or (1, len(rows))
        used: set[str] = set()
        for row, place in rows[max(first - 1, 0) : last]:
            template = text_at(row, "prompt")
            prompt = _filled(template, {**_mapping(field(self._spec, "inputs")), **row})
            used.update(_VARIABLE.findall(template))
            yield {"id": field(row, "id", "name"), "inputs": {"prompt": prompt}}, place
        for row, _ in rows:
            mark_read(row, "prompt", *used)

    def _prompt(self, task: Any, inputs: Any, place: Place) -> str:
        prompt = as_text(field(inputs, "prompt") or field(task, "prompt"), '"prompt"')
        name = text_at(inputs, "prompt_file")
        if name and prompt:
            raise ValueError("the task has both inputs.prompt and inputs.prompt_file. Keep one")
        if not (name or prompt or "prompt" in _mapping(inputs)):
            raise ValueError("the task has no inputs.prompt. Add one")
        return self._reading.text(self._reading.path(name, Path(place.path).parent, place)).strip() if name else prompt

    def _in_folder(self, check: Check, place: Place) -> Check:
        """A program runs in the folder of eval.yaml."""
        return replace(check, options={"folder": from_place(self._folder, place)}) if check.type == "program" else check

    def _checkpoints(self, task: Any) -> Iterator[Check]:
        for checkpoint in as_list(field(task, "checkpoints")):
            mark_read(checkpoint, "on_failure")  # To stop early would only save calls.
            if (turn := whole_number(field(checkpoint, "after_turn"), "after_turn")) < 1:
                raise ValueError(f"a checkpoint's after_turn is {turn}. Count the prompt as 1")
            graded = Graded()
            self._graders.add_graders(graded, field(checkpoint, "graders"))
            yield from (replace(check, turn=turn) for check in graded.checks)

    def _items(self, task: Any, place: Place) -> list[Item]:
        inputs = field(task, "inputs")
        prompt = self._prompt(task, inputs, place)
        graded = Graded(triggers=self._shared.triggers)
        self._graders.add_expected(graded, field(task, "expected"))
        self._graders.add_graders(graded, field(task, "graders"))
        checkpoints = list(self._checkpoints(task))
        context = _mapping(field(inputs, "context"))
        follow_ups = [as_text(text) for text in as_list(field(inputs, "follow_up_prompts"))]
        extra = {"turns": follow_ups, USER: _user(field(inputs, "responder")), CUMULATIVE: bool(checkpoints)}
        checks = (*checkpoints, *graded.checks, *self._shared.checks)
        item = Item(
            id=as_id(field(task, "id", "name")) or self._ids.of(prompt),
            prompt=prompt or NOT_RUN,
            checks=tuple(self._in_folder(check, place) for check in checks),
            # waza keeps a task's context as metadata and sends the prompt alone.
            notes="\n".join([text_at(task, "description"), *(f"{k}: {v}" for k, v in context.items())]).strip(),
            must_pass=as_flag(field(task, "golden"), '"golden"'),
            extra={key: value for key, value in extra.items() if value},
            place=place,
        )
        within = confined(text_at(task, "context_dir") or "fixtures", self._folder, self._reading.project, place)
        unusable = ""
        try:
            item = self._mocks.added(item, task)
        except (ValueError, Unrunnable) as cause:
            unusable = f"its mocks cannot be used: {cause}"
        items = self._subject.items(item, graded.triggers)
        if unusable and item.checks:
            return [skipped(items[0], unusable), *items[1:]]
        try:
            files = self._reading.attachments(within, self._folder).load(field(inputs, "files"), place)
        except MissingFile as missing:
            return [skipped(items[0], str(missing)), *items[1:]]
        if not prompt:
            return [skipped(each, EMPTY_PROMPT) for each in items]
        return [replace(items[0], files=files), *items[1:]]


def _user(responder: Any) -> dict[str, Any] | None:
    turns = field(responder, "max_followups")
    return read_user({"brief": field(responder, "instructions"), "max_turns": turns})


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _filled(template: str, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda match: as_text(variables.get(match[1], match[0])), template)
