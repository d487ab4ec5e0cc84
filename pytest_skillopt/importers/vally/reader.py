"""Finding Vally's eval files and the skill that they are for, and reading their stimuli or scenarios as items."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Check, Item, Place, Threshold
from pytest_skillopt.formats.paths import children, named, nearby, project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.formats.values import (
    as_flag,
    as_list,
    as_mapping,
    as_number,
    as_text,
    field,
    place_of,
    text_at,
    text_of,
)
from pytest_skillopt.importers import agent_checks
from pytest_skillopt.importers.foreign import Graded, Subject, eval_folders, or_skipped, sharing, with_setup
from pytest_skillopt.importers.vally.graders import graded_by, kind_of
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.items import NOT_RUN, Ids
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading
from pytest_skillopt.suites.trigger_sets import find_named_skill

_NAME = re.compile(r"(?i)(?:[^.].*\.)?eval\.ya?ml")
_CASES = re.compile(r"""(?im)(?:^|[{,]|^ +(?=["']))\s*["']?(?:stimuli|scenarios)["']?\s*:""")
_ENVIRONMENT = ("agent_environment", "environment")
_NOT_GIVEN = {"git": "a git checkout", "mcpServers": "MCP servers"}


def _eval_files(folder: Path) -> list[Path]:
    """Told by their text, so that one with a slip in it is still found and the slip reported."""
    inner = named(folder, ("evals", "eval", "tests")) if skill_in(folder) else None
    found = []
    for path in (*children(folder), *(children(inner) if inner else ())):
        with suppress(InputError):
            if _NAME.fullmatch(path.name) and _CASES.search(read_text(path)):
                found.append(path)
    return found


class VallyReader(Layout):
    name = "vally"
    foreign = True

    def claims(self, folder: Path) -> bool:
        return bool(_eval_files(folder)) and bool(skill_in(folder) or self.skill_for(folder))

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return bool(_eval_files(folder))

    def suites_of(self, folder: Path) -> Sequence[Path]:
        return [candidate for candidate in eval_folders(folder) if self.claims(candidate)][:1]

    def items_file(self, folder: Path) -> Path | None:
        return next(iter(_eval_files(folder)), None)

    def skill_for(self, folder: Path) -> Path | None:
        """The skill that the environment loads, else the one that a tag or the folder names."""
        names = [folder.name, folder.parent.name]
        for path in _eval_files(folder):
            with suppress(InputError):
                spec = read_document(path)
                loaded = as_list(field(field(spec, "agent_environment", "environment"), "skills"))
                homes = [Path(os.path.normpath(path.parent / text_of(each))) for each in loaded]
                skills = [skill_in(home.parent if home.suffix == ".md" else home) for home in homes]
                inside = [skill for skill in skills if skill and skill.resolve().is_relative_to(project_root(folder))]
                if inside:
                    return next((skill for skill in inside if skill.parent.name == folder.name), inside[0])
                names[:0] = [slug(text_of(tag)) for tag in as_list(field(field(spec, "tags"), "skill"))]
        return next(filter(None, (find_named_skill(name, folder) for name in dict.fromkeys(names))), None)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        paths = _eval_files(folder)
        if not paths:
            raise ValueError("there is no eval.yaml with `stimuli` or `scenarios`. Add it, or unset env.name")
        reading = Reading(project_root(folder), problems, allow_missing=settings.env.allow_missing_files)
        subject, ids = Subject(skill_in(folder) or self.skill_for(folder), folder, settings), Ids()
        items: list[Item] = []
        for path in paths:
            with problems.at(str(path)):
                items += _EvalFile(path, reading, subject, ids)
        reading.name_unused_keys()
        for home in {path.parent for path in paths if not skill_in(path.parent)}:
            reading.name_unused_files(home, ignored=[inner for inner in children(home) if _eval_files(inner)])
        return {"all": items}


class _EvalFile:
    def __init__(self, path: Path, reading: Reading, subject: Subject, ids: Ids) -> None:
        self._path, self._reading, self._subject, self._ids = path, reading, subject, ids
        reading.path(path.name, path.parent, str(path))
        self._spec = reading.document(path)
        self._older = field(self._spec, "stimuli") is None
        self._attachments = reading.attachments(path.parent, *([subject.path.parent] if subject.path else []))

    def __iter__(self) -> Iterator[Item]:
        for case in as_list(field(self._spec, "stimuli", "scenarios")):
            place = place_of(case, Place(str(self._path), 1))
            with self._reading.problems.at(place):
                yield from self._items(as_mapping(case, "each case"), place)

    def _items(self, case: dict[str, Any], place: Place) -> list[Item]:
        turns = [as_text(turn, "a turn") for turn in as_list(field(case, "turns", "prompt"))]
        if not turns and "prompt" not in case:
            raise ValueError('it has no "prompt". Add one')
        turns = turns or [NOT_RUN]
        name = text_at(case, "name")
        rubric = [as_text(line, "a rubric") for line in as_list(field(case, "rubric"))]
        graded = self._scenario_checks(case, rubric) if self._older else self._stimulus_checks(case, rubric)
        item = Item(
            id=self._ids.named(name) if name else self._ids.of(*turns),
            prompt=turns[0],
            checks=tuple(graded.checks),
            notes="\n".join(filter(None, (name, text_at(case, "description"), *rubric))),
            extra={"turns": turns[1:]} if turns[1:] else {},
            place=place,
        )
        return self._subject.prepared_items(item, graded.triggers, partial(self._prepared, case=case))

    def _prepared(self, item: Item, case: dict[str, Any]) -> Item:
        files, commands = self._setup(case, item.place) if self._older else self._environment(case, item.place)
        return with_setup(replace(item, files=files), commands)

    def _stimulus_checks(self, case: dict[str, Any], rubric: list[str]) -> Graded:
        graders, scoring = as_list(field(case, "graders")), field(self._spec, "scoring")
        weights = as_mapping(field(scoring, "weights"), "`scoring.weights`")
        of_kind = Counter(map(kind_of, graders))
        graded = Graded()
        for grader in graders:
            own, kind = graded_by(grader, rubric, self._subject, older=False), kind_of(grader)
            # A type's weight is shared among its graders, and a type that has none counts for nothing.
            weight = abs(as_number(weights.get(kind, 0), "a weight")) / of_kind[kind] if weights else 1.0
            graded.add(replace(own, checks=sharing(weight, own.checks)))
        if rubric and not of_kind.keys() & {"prompt", "panel"}:
            self._reading.warn(f"{self._path}: as in Vally, a rubric is graded only beside a prompt grader.")
        threshold = field(scoring, "threshold")
        if threshold is not None:
            group = Threshold("the stimulus", as_number(threshold, '"threshold"'))
            graded.checks = [replace(check, within=(group,)) for check in graded.checks]
        return graded

    def _scenario_checks(self, case: dict[str, Any], rubric: list[str]) -> Graded:
        graded = Graded()
        for assertion in as_list(field(case, "assertions")):
            graded.checks += graded_by(assertion, rubric, self._subject, older=True).checks
        graded.checks += [Check("grader", line) for line in rubric]
        with or_skipped(graded.checks, "limit"):
            for key, check in (("expect_tools", agent_checks.calls_to), ("reject_tools", agent_checks.no_call_to)):
                graded.checks += [check(agent_checks.tool_named(tool)) for tool in as_list(field(case, key))]
            for key in ("max_turns", "max_tokens"):
                if (most := field(case, key)) is not None:
                    graded.checks.append(Check(key, agent_checks.whole_number(most, key)))
            if (wanted := field(case, "expect_activation")) is not None:
                self._subject.expect_pick(graded, as_flag(wanted, '"expect_activation"'))
        return graded

    def _setup(self, case: dict[str, Any], place: Place) -> tuple[dict[str, bytes], list[str]]:
        setup = field(case, "setup")
        commands, given = as_list(field(setup, "commands")), as_list(field(setup, "files"))
        files: dict[str, bytes] = {}
        if as_flag(field(setup, "copy_test_files"), '"copy_test_files"'):
            beside = [path.name for path in children(self._path.parent) if path != self._path]
            files = self._attachments.load(beside, place)
        for entry, source in [(entry, text_at(entry, "source")) for entry in given]:
            name = text_at(entry, "path")
            files |= self._attachments.placed(source, name, place) if source else self._attachments.load([entry], place)
        return files, [as_text(command, "a command") for command in commands]

    def _environment(self, case: dict[str, Any], place: Place) -> tuple[dict[str, bytes], list[str]]:
        environments = [self._named(field(layer, *_ENVIRONMENT)) for layer in (self._spec, case)]
        commands, placed, lacking = [], [], []
        for environment, base in environments:
            commands += [as_text(command, "a command") for command in as_list(field(environment, "commands"))]
            lacking += [what for key, what in _NOT_GIVEN.items() if field(environment, key)]
            for entry in as_list(field(environment, "files")):
                placed.append((base + text_at(entry, "src"), text_at(entry, "dest")))
            others = {Path(as_text(path)).name for path in as_list(field(environment, "skills"))} - self._subject.names
            if others := others - {"", "..", "SKILL.md"}:
                self._reading.warn(f"{self._path}: only one skill is loaded, so not {', '.join(sorted(others))}.")
        attached = field(case, "attachments")
        if lacking:
            raise Unrunnable(f"the stimulus needs {lacking[0]}, which cannot be set up here")
        files = self._attachments.load(attached, place)
        for source, destination in placed:
            files |= self._attachments.placed(source, destination, place)
        return files, commands

    def _named(self, environment: Any) -> tuple[Any, str]:
        """An environment, and the way from the eval file to the folder that its paths start from."""
        if not isinstance(environment, str):
            return environment, ""
        for steps, parent in enumerate(nearby(self._path.parent)):
            if project := named(parent, (".vally.yaml", ".vally.yml")):
                known = as_mapping(field(self._reading.document(project), "environments"), "`environments`")
                if environment in known:
                    return known[environment], "../" * steps
        raise Unrunnable(f"no .vally.yaml defines the environment {environment}")
