"""Keeping account of a suite's files and keys, so that each one is either used or named in a warning."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.paths import NEVER_SEARCHED, Includes, children, confined
from pytest_skillopt.formats.private import Privacy
from pytest_skillopt.formats.text import read_bytes, read_text
from pytest_skillopt.formats.values import Record, fold
from pytest_skillopt.suites.attachments import Attachments, MissingFile, WithheldFile
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.trigger_sets import is_trigger_set, unread_trigger_set

#: Keys that label something for people. They have no effect in any tool, so no warning names them.
_LABELS = ("id", "name", "title", "description", "note", "notes", "comment", "label", "reason", "metric", "tags")
_FOLDED_LABELS = {fold(name) for name in (*_LABELS, "version", "schema_version")}
#: Files that are for people, or that the rest of the product reads.
_NOT_ITEMS = ("readme.md", "license", "skillopt.yaml", "baseline.json", "grown.json", "labels.jsonl", "conftest.py")


class Reading:
    """The door to one suite's files. A key counts as used once `field` or `mark_read` has asked for it."""

    def __init__(self, project: Path, problems: Problems, *, allow_missing: bool = False) -> None:
        self.project, self.problems = project, problems
        self.includes = Includes(project)
        self._allow_missing = allow_missing
        self._documents: dict[Path, Any] = {}
        self._used: set[Path] = set()
        self._privacy: Privacy | None = None
        self._attachments: dict[tuple[Path, ...], Attachments] = {}

    def warn(self, warning: str) -> None:
        if warning not in self.problems.warnings:
            self.problems.warnings.append(warning)

    def path(self, name: str | Path, base: Path, place: Place | str) -> Path:
        """A file that the suite names, which must lie in the project."""
        path = confined(name, base, self.project, place)
        self._used.add(path)
        return path

    def existing(self, name: str, base: Path, place: Place) -> Path:
        """As `path`, for a file without which an item or a check is skipped."""
        path = self.path(name, base, place)
        if not path.is_file():
            raise MissingFile(f"the file {name} is missing")
        return path

    def document(self, path: Path, columns: Collection[str] = ()) -> Any:
        if path not in self._documents:
            self.watch(path, read_document(path, columns, self.warn))
        return self._documents[path]

    def watch(self, path: Path, document: Any) -> None:
        """Account for the keys of a document that was parsed elsewhere."""
        self._documents[path] = document
        self._used.add(path.resolve())

    def text(self, path: Path) -> str:
        self._used.add(path.resolve())
        self.require_public(path)
        return read_text(path)

    def require_public(self, path: Path) -> None:
        """For a file whose text goes into an item."""
        self._privacy = self._privacy or Privacy(next(iter(self._documents), path))
        if why := self._privacy.objection(path, path.name, read_bytes(path)):
            raise WithheldFile(path.name, why)

    def attachments(self, *folders: Path) -> Attachments:
        made = Attachments(self.project, folders, self.warn, allow_missing=self._allow_missing)
        return self._attachments.setdefault(folders, made)

    def name_unused_keys(self) -> None:
        """One warning for each file. A key that an earlier file has too is not named again."""
        named: set[str] = set()
        for path, document in self._documents.items():
            first: dict[str, tuple[Record, str]] = {}
            for record, key, label in _unused(document, "", set()):
                if label not in named:
                    first.setdefault(label, (record, key))
            if first:
                named.update(first)
                record, key = next(iter(first.values()))
                place = Place(str(path), (record.key_lines or {}).get(key, record.line))
                listed = ", ".join(label + _guess(*found) for label, found in first.items())
                self.warn(f"{place}: keys that have no effect here: {listed}.")

    def name_unused_files(self, folder: Path, ignored: Iterable[Path] = ()) -> None:
        """For a folder that holds nothing but the suite. A folder in it that is wholly unused is named as one."""
        used = {*self._used, *(path.resolve() for path in ignored)}
        for attachments in self._attachments.values():
            used.update(attachments.paths)
        holding = {parent for path in used for parent in path.parents}
        if folder.resolve() in used:
            return
        unused = list(_unused_files(folder, used, holding))
        for path in filter(is_trigger_set, unused):
            self.warn(unread_trigger_set(path))
        if unused := [path for path in unused if not is_trigger_set(path)]:
            names = [path.relative_to(folder).as_posix() + "/" * path.is_dir() for path in unused]
            self.warn(f"{folder}: files that are not read: {', '.join(names)}.")


def _unused(value: Any, parent: str, seen: set[int]) -> Iterator[tuple[Record, str, str]]:
    """Each key that was not asked for, with its record and its name under its parent."""
    if not isinstance(value, list | Record) or id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, list):
        for inner in value:
            yield from _unused(inner, parent, seen)
    elif value.asked:
        for key, inner in value.items():
            if fold(key) in value.asked:
                yield from _unused(inner, key, seen)
            elif fold(key) not in _FOLDED_LABELS and key != "$schema":
                yield value, key, f"{parent}.{key}" if parent else key


def _guess(record: Record, key: str) -> str:
    absent: Sequence[str] = sorted(record.asked - set(map(fold, record)))
    close = get_close_matches(fold(key), absent, 1, 0.85)
    return f" (is {close[0]} meant?)" if close else ""


def _unused_files(folder: Path, used: set[Path], holding: set[Path]) -> Iterator[Path]:
    for path in children(folder):
        real = path.resolve()
        if real in used or path.name.startswith(".") or path.name in NEVER_SEARCHED:
            continue
        if real in holding and not path.is_symlink():
            yield from _unused_files(path, used, holding)
        elif path.name.lower() not in _NOT_ITEMS:
            yield path
