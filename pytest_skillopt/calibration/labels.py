"""labels.jsonl: answers that the user has marked as meeting a rubric, or not."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Place, Rollout
from pytest_skillopt.formats import values
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.suites.files import entries_of, read_document
from pytest_skillopt.suites.problems import Problems, refuse
from pytest_skillopt.suites.splits import own_split

LABELS_FILE = "labels.jsonl"
#: People write these lines too, so one with no "format" is of this version.
FORMAT = 1
_EXAMPLE = '{"prompt": "…", "answer": "…", "rubric": "…", "passed": true}'
_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}


@dataclass(frozen=True)
class Case:
    """An answer with one rubric to judge it by."""

    prompt: str
    answer: str
    rubric: str
    steps: tuple[Mapping[str, Any], ...] = ()
    files_written: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return digest(self.prompt, self.answer, self.rubric, self.steps, dict(self.files_written))[:12]

    @property
    def rollout(self) -> Rollout:
        return Rollout(self.answer, self.steps, prompt=self.prompt, files_written=self.files_written)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"prompt": self.prompt, "answer": self.answer, "rubric": self.rubric}
        if self.steps:
            fields["steps"] = list(self.steps)
        if self.files_written:
            fields["files_written"] = dict(self.files_written)
        return fields


@dataclass(frozen=True)
class Label:
    case: Case
    passed: bool
    place: Place
    #: Why, in the user's words. The optimizer reads it, and the grader does not.
    reason: str = ""
    split: str = ""


def read_labels(folder: Path) -> list[Label]:
    """A line that repeats another counts once. Raises `InputError` for all that cannot be read."""
    if not (folder / LABELS_FILE).exists():
        return []
    path = confined(LABELS_FILE, folder, project_root(folder), str(folder))
    labels: dict[str, Label] = {}
    problems = Problems()
    document = read_document(path)
    is_one_label = values.field(document, "rubric") is not None
    for entry, place in entries_of([document] if is_one_label else document, Place(str(path), 1))[0]:
        with problems.at(place):
            label = _label(entry, place)
            first = labels.setdefault(label.case.key, label)
            if first.passed != label.passed:
                raise ValueError(f"line {first.place.line} marks the same answer the other way. Keep one")
    refuse(problems.errors)
    return list(labels.values())


def _label(entry: Any, place: Place) -> Label:
    given = {values.fold(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    if str(given.get("format", FORMAT)) != str(FORMAT):
        raise ValueError(f"the label has format {given['format']}, and this release reads {FORMAT}. Upgrade")
    for key in ("prompt", "answer", "rubric", "passed"):
        # An empty answer is worth marking.
        if given.get(key) is None or (key in ("rubric", "passed") and values.is_blank(given[key])):
            raise ValueError(f'the label has no "{key}". Write each line as {_EXAMPLE}')
    steps, files = values.plain(given.get("steps") or []), values.plain(given.get("fileswritten") or {})
    if not (isinstance(steps, list) and isinstance(files, dict)):
        raise ValueError('"steps" must be a list, and "files_written" an object of names and texts')
    case = Case(
        values.as_text(given["prompt"], '"prompt"'),
        values.text_of(given["answer"]),
        values.as_text(given["rubric"], '"rubric"'),
        tuple(steps),
        {name: values.text_of(text) for name, text in files.items()},
    )
    passed = _VERDICTS.get(str(given["passed"]).strip().lower())
    if passed is None:
        passed = values.as_flag(given["passed"], '"passed"')
    return Label(case, passed, place, values.text_of(given.get("reason")), own_split(given.get("split")))


def add_label(folder: Path, case: Case, *, passed: bool) -> None:
    write_atomically(folder / LABELS_FILE, f"{_text(folder).rstrip()}\n{_line(case, passed)}\n".lstrip("\n"))


def remove_label(folder: Path, case: Case, *, passed: bool) -> None:
    """Takes out the line that `add_label` wrote, and never one that has been edited since."""
    path, lines, line = folder / LABELS_FILE, _text(folder).split("\n"), _line(case, passed)
    kept = [other for other in lines if other.strip() != line]
    if kept == lines:
        raise InputError(f"that label has since been changed in {path}. Correct it there.")
    if any(map(str.strip, kept)):
        write_atomically(path, "\n".join(kept))
    else:
        path.unlink()


def _line(case: Case, passed: bool) -> str:
    return json.dumps({**case.fields(), "passed": passed}, ensure_ascii=False)


def _text(folder: Path) -> str:
    exists = (folder / LABELS_FILE).exists()
    return read_text(confined(LABELS_FILE, folder, project_root(folder), str(folder))) if exists else ""
