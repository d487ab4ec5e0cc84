"""A promptfoo config's test cases, with their includes, defaults and scenarios worked in."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.formats.text import read_bytes
from pytest_skillopt.formats.values import Record, as_list, as_mapping, field, fold, mark_read, place_of, plain, text_at
from pytest_skillopt.formats.workbook import parse_sheet
from pytest_skillopt.importers.foreign import from_place
from pytest_skillopt.importers.promptfoo.references import FILE, is_code, is_file, is_glob
from pytest_skillopt.importers.promptfoo.rows import row_as_test
from pytest_skillopt.suites.files import SUFFIXES, TABLES
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading

#: Where a config may lie, below the folder whose skills it is about.
FOLDERS = ("evals", "eval", "promptfoo", "tests", "test")
_OPTIONS = (
    *("prefix", "suffix", "transform", "postprocess", "transformVars", "rubricPrompt", "storeOutputAs"),
    *("disableVarExpansion", "disableDefaultAsserts"),
)
_COLUMNS = ("__expected", "__expected1", "__description")
_SHEET = re.compile(r"(?i)(.+\.xlsx)#(.+)")
_TEST_KEYS = {"vars", "assert", "description", "path", "options", "metadata", "threshold", "ref"}


@dataclass(frozen=True)
class Case:
    place: Place
    description: str
    vars: dict[str, Any]
    assertions: list[Any]
    options: dict[str, Any]
    metadata: dict[str, Any]
    threshold: Any
    #: The labels of the prompts that it is for. Empty means all.
    prompts: list[Any]
    #: It comes with its answer, so no model is asked.
    is_answered: bool
    #: Its provider, if that is the simulated user.
    simulated_user: Any = None


class Config:
    def __init__(self, path: Path, problems: Problems) -> None:
        self.folder, self.place, self.problems = path.parent, Place(str(path), 1), problems
        #: The folder whose skills the config is about.
        self.home = self.folder.parent if self.folder.name in FOLDERS else self.folder
        self.project = project_root(self.home)
        self.reading = Reading(self.project, problems)
        self._entries = 0
        self.document: Any = None
        self.cases: list[Case] = []
        with problems.at(self.place):
            self.document = self.read(self.path_of(path.name, self.place))
            if not isinstance(self.document, dict):
                raise ValueError("this is not a promptfoo config. Give `prompts:` and `tests:`")
            self._gather()

    def path_of(self, reference: str, place: Place) -> Path:
        """Relative to the config, else to the included file that names it."""
        name = reference.removeprefix(FILE)
        path = self.reading.path(name, self.folder, place)
        return path if path.exists() else self.reading.path(name, Path(place.path).parent, place)

    def matching(self, reference: str, place: Place) -> list[Path]:
        pattern, beside = reference.removeprefix(FILE), Path(place.path).parent
        if not is_glob(pattern) and os.path.lexists(beside / pattern):
            return self.reading.includes.matching(pattern, beside, place)
        with suppress(InputError):
            return self.reading.includes.matching(pattern, self.folder, place)
        return self.reading.includes.matching(pattern, beside, place)

    def read(self, path: Path, sheet: str = "") -> Any:
        if not sheet:
            return self.reading.document(path, _COLUMNS)
        rows = parse_sheet(read_bytes(path), str(path), sheet, set(map(fold, _COLUMNS)))
        self.reading.watch(path.with_name(f"{path.name}#{sheet}"), rows)
        return rows

    def inline(self, value: Any, place: Place) -> Any:
        """The contents of the data file, or of the part of the config, that a value refers to."""
        if is_file(value) and not is_code(value):
            return self.read(self.path_of(value, place))
        reference = value.get("$ref") if isinstance(value, dict) else None
        if not isinstance(reference, str):
            return value
        mark_read(value, "$ref")
        name, _, pointer = reference.partition("#")
        target = self.read(self.path_of(name, place)) if name else self.document
        for key in filter(None, pointer.split("/")):
            keyed = {str(index): each for index, each in enumerate(target)} if isinstance(target, list) else target
            if not isinstance(keyed, dict) or key not in keyed:
                raise ValueError(f"$ref {reference} leads nowhere. Correct it")
            mark_read(target, key)
            target = keyed[key]
        if len(value) == 1 or not isinstance(target, Record):
            return target
        extended = Record([*target.items(), *(pair for pair in value.items() if pair[0] != "$ref")], target.line)
        extended.asked = target.asked
        if isinstance(value, Record):
            extended.asked.update(value.asked)
            value.asked = extended.asked
        return extended

    @cached_property
    def parses_answers(self) -> bool:
        """Whether the first prompt or provider asks for a JSON Schema, so that code gets the answer as an object."""
        for key in ("prompts", "providers"):
            first = next(iter(as_list(plain(self.document.get(key)))), None)
            wanted = field(field(first, "config"), "response_format")
            with suppress(InputError, ValueError):
                if field(plain(self.inline(wanted, self.place)), "type") == "json_schema":
                    return True
        return False

    def _gather(self) -> None:
        default = self.inline(field(self.document, "defaultTest"), self.place)
        tests = list(self._tests(field(self.document, "tests"), self.place, ()))
        layered = [([default, test], place) for test, place in tests]
        for scenario, place in self._tests(field(self.document, "scenarios"), self.place, ()):
            inner = list(self._tests(field(scenario, "tests"), place, ())) or [({}, place)]
            settings = list(self._tests(field(scenario, "config"), place, ())) or [({}, place)]
            self._count(len(inner) * len(settings))
            layered += [([default, shared, test], at) for (shared, _), (test, at) in product(settings, inner)]
        if not self._entries and field(default, "assert"):  # promptfoo runs the defaults as the one test.
            layered = [([default, {}], self.place)]
        self._entries = 0
        for layers, place in layered:
            with self.problems.at(place):
                self.cases += self._expanded(layers, place)
            self._count(0)

    def _count(self, more: int) -> None:
        self._entries += more
        if self._entries > limits.ITEMS:
            raise limits.too_many_items(self.place)

    def _tests(self, given: Any, around: Place, including: tuple[Path, ...]) -> Iterator[tuple[Any, Place]]:
        for entry in as_list(given):
            self._count(1)
            place = place_of(entry, around)
            reference = entry
            if isinstance(entry, dict):
                entry = self.inline(entry, place)
                reference = None if "vars" in _keys(entry) else field(entry, "path")
            if isinstance(entry, dict) and reference is None:
                yield entry, place
            elif not isinstance(reference, str):
                self.problems.errors.append(f"{place}: this is not a test. Give `vars` and `assert`, or a file.")
            elif is_code(reference) or re.match(r"(?!file:)\w+://", reference):
                self.reading.warn(f"{place}: the tests from {reference} are left out: only data files are read.")
            else:
                yield from self._included(reference, place, including)

    def _included(self, pattern: str, place: Place, including: tuple[Path, ...]) -> Iterator[tuple[Any, Place]]:
        documents, named = [], _SHEET.fullmatch(pattern)
        pattern, sheet = named.groups() if named else (pattern, "")
        with self.problems.at(place):
            for path in self.matching(pattern, place):
                if path in including or len(including) >= limits.INCLUDE_DEPTH:
                    raise ValueError(
                        f"includes loop, or go past the limit of {limits.INCLUDE_DEPTH} files. Flatten them"
                    )
                documents.append((path, self.read(path, sheet)))
        for path, document in documents:
            is_wrapped = "config" not in _keys(document) and field(document, "tests")
            entries = as_list(field(document, "tests") if is_wrapped else document)
            tests = [row_as_test(entry) if _is_row(entry, path) else entry for entry in entries]
            yield from self._tests(tests, Place(str(path), 1), (*including, path))

    def _expanded(self, layers: list[Any], place: Place) -> list[Case]:
        """promptfoo runs a test once for each combination of the vars that are lists."""
        variables: dict[str, Any] = {}
        metadata: dict[str, Any] = {}
        for layer in layers:
            variables.update(self._variables(field(layer, "vars"), place))
            metadata.update(as_mapping(self.inline(field(layer, "metadata"), place), "`metadata`"))
        given = [as_mapping(self.inline(field(layer, "options"), place), "`options`") for layer in layers]
        options = {name: _last(given, name) for name in _OPTIONS}
        asserted = [as_list(field(layer, "assert")) for layer in layers]
        asserting = asserted[1:] if options["disableDefaultAsserts"] is True else asserted
        lists = {} if options["disableVarExpansion"] else self._lists(variables, place)
        self._count(math.prod(map(len, lists.values())))
        shared = (
            [assertion for assertions in asserting for assertion in assertions],
            options,
            metadata,
            _last(layers, "threshold"),
            as_list(_last(layers, "prompts")),
            _last(layers, "providerOutput") is not None,
            _simulated_user(layers),
        )
        description = text_at(layers[-1], "description")
        combinations = (dict(zip(lists, chosen, strict=True)) for chosen in product(*lists.values()))
        return [Case(place, description, variables | chosen, *shared) for chosen in combinations]

    def _lists(self, variables: dict[str, Any], place: Place) -> dict[str, list[Any]]:
        lists = {}
        for name, value in variables.items():
            if isinstance(value, list) and value and type(value[0]) is str:
                lists[name] = value
            elif is_file(value) and is_glob(value) and not self.path_of(value, place).exists():
                paths = self.matching(value, place)
                lists[name] = [FILE + from_place(path, self.place) for path in paths]
        return lists

    def _variables(self, given: Any, place: Place) -> dict[str, Any]:
        """A mapping, or the files that hold one between them."""
        if isinstance(given, dict):
            return as_mapping(self.inline(given, place), "`vars`")
        variables: dict[str, Any] = {}
        for name in as_list(given):
            if not isinstance(name, str) or not name.lower().endswith((*SUFFIXES, "*")):
                raise ValueError("`vars` must be a mapping, or name files. Write it as names with values")
            for path in self.matching(name, place):
                variables.update(as_mapping(self.read(path), f"the vars in {path.name}"))
        return variables


def _last(layers: list[Any], key: str) -> Any:
    """The value in the last layer that has one. Spaces count as a value, since a prefix may be nothing more."""
    found = None
    for layer in layers:
        value = field(layer, key)
        if value is None and isinstance(layer, dict) and isinstance(layer.get(key), str):
            value = layer[key] or None
        found = found if value is None else value
    return found


def _simulated_user(layers: list[Any]) -> Any:
    """Any other provider stays unread, so that a warning names it."""
    for layer in reversed(layers):
        if provider := isinstance(layer, dict) and layer.get("provider"):
            name = provider.get("id") if isinstance(provider, dict) else provider
            return field(layer, "provider") if name == "promptfoo:simulated-user" else None
    return None


def _keys(entry: Any) -> set[str]:
    return set(map(fold, entry)) if isinstance(entry, dict) else set()


def _is_row(entry: Any, path: Path) -> bool:
    """Every record of a table, and a flat one in any other file."""
    if not isinstance(entry, Record):
        return False
    if path.suffix.lower() in TABLES:
        return True
    if any(fold(key) in ("vars", "assert", "tests", "config") and isinstance(entry[key], dict | list) for key in entry):
        return False
    return any(key.startswith("__") for key in entry) or not _keys(entry) <= _TEST_KEYS
