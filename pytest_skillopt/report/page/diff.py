"""The skill's diff, with each kept edit set under the lines that it wrote."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice

from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.text import count
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES, RunFolder
from pytest_skillopt.runs.of_training import EditRecord

_KINDS = {"+": "added", "-": "removed", " ": "same", "@": "gap"}

#: Each file's text before and after, by its path. The skill's own file is named "".
Versions = Mapping[str, tuple[str, str]]


@dataclass
class Line:
    kind: str
    text: str
    edits: list[EditRecord] = field(default_factory=list)


@dataclass(frozen=True)
class FileDiff:
    name: str
    lines: list[Line]
    #: The edits that have no line because a later edit rewrote their text.
    unplaced: list[EditRecord]


def annotated_diff(before: str, after: str, edits: Sequence[EditRecord] = ()) -> tuple[list[Line], list[EditRecord]]:
    """The lines, and the edits that have none because a later edit rewrote their text."""
    changes = islice(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2), 3, None)
    lines = [Line(_KINDS[change[0]], "" if change[0] == "@" else change[1:]) for change in changes]
    unplaced = []
    for edit in edits:
        if line := _last_line(lines, edit):
            line.edits.append(edit)
        else:
            unplaced.append(edit)
    return lines, unplaced


def stored_versions(run: RunFolder, before: str, after: str) -> Versions:
    """Of the skill's own file, which the run holds under these two names, and of each other file that changed."""
    versions = {"": (run.text(before), run.text(after))}
    first, last = run.files(FIRST_FILES), run.files(SCORED_FILES)
    for name in sorted({*first, *last}):
        versions[name] = (_as_text(first.get(name, b"")), _as_text(last.get(name, b"")))
    return versions


def _as_text(data: bytes) -> str:
    text = readable(data)
    return f"({count(len(data), 'byte')} that are not text, {sha256(data).hexdigest()[:7]})" if text is None else text


def file_diffs(versions: Versions, own_name: str, edits: Sequence[EditRecord] = ()) -> list[FileDiff]:
    """One for each file that changed."""
    diffs = []
    for name, (before, after) in versions.items():
        lines, unplaced = annotated_diff(before, after, [edit for edit in edits if edit.file == name])
        if lines:
            diffs.append(FileDiff(name or own_name, lines, unplaced))
    return diffs


def _last_line(lines: Sequence[Line], edit: EditRecord) -> Line | None:
    adds = edit.op != "delete" and edit.content.strip()
    kind, written = ("added", edit.content) if adds else ("removed", edit.target)
    changed = [line for line in lines if line.kind == kind]
    for text in filter(None, map(str.strip, reversed(written.splitlines()))):
        if holders := [line for line in changed if text in line.text]:
            return min(holders, key=lambda line: (len(line.edits), len(line.text)))
    return None
