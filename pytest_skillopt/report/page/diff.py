"""The skill's diff, with each kept edit set under the lines that it wrote."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from pytest_skillopt.report.comparison import Versions
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES, RunFolder
from pytest_skillopt.runs.of_training import EditRecord
from pytest_skillopt.runs.skill_texts import NOT_TEXT, as_text
from pytest_skillopt.skills.references import is_script

_KINDS = {"+": "added", "-": "removed", " ": "same", "@": "gap"}

#: The edits of a whole file, which have no line of their own.
_OF_A_FILE = ("create", "remove")


@dataclass
class Line:
    kind: str
    text: str
    edits: list[EditRecord] = field(default_factory=list)


@dataclass(frozen=True)
class FileDiff:
    name: str
    #: "new", "changed" or "removed".
    state: str
    #: An agent may run it, as it now is.
    is_script: bool
    lines: list[Line]
    #: The edits that created or removed it.
    whole: list[EditRecord]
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
    versions: dict[str, tuple[str | None, str | None]] = {"": (run.text(before), run.text(after))}
    first, last = run.files(FIRST_FILES), run.files(SCORED_FILES)
    for name in sorted({*first, *last}):
        old, new = (as_text(files[name]) if name in files else None for files in (first, last))
        versions[name] = (old, new)
    return versions


def file_diffs(versions: Versions, own_name: str, edits: Sequence[EditRecord] = ()) -> list[FileDiff]:
    """One for each file that changed. Scripts come first, since the reader is about to run them."""
    diffs = []
    for name, (before, after) in versions.items():
        own = [edit for edit in edits if edit.file == name]
        lines, unplaced = annotated_diff(before or "", after or "", [one for one in own if one.op not in _OF_A_FILE])
        state = "new" if before is None else "removed" if after is None else "changed"
        if lines or state != "changed":
            whole = [edit for edit in own if edit.op in _OF_A_FILE]
            diffs.append(FileDiff(name or own_name, state, _may_be_run(name, after), lines, whole, unplaced))
    return sorted(diffs, key=lambda diff: not diff.is_script)


def _may_be_run(name: str, text: str | None) -> bool:
    """A picture or a workbook is no script, though it is no plain document either."""
    if not name or text is None or (NOT_TEXT in text[:50] and not name.startswith("scripts/")):
        return False
    return is_script(name, text.encode(errors="replace"))


def _last_line(lines: Sequence[Line], edit: EditRecord) -> Line | None:
    adds = edit.op != "delete" and edit.content.strip()
    kind, written = ("added", edit.content) if adds else ("removed", edit.target)
    changed = [line for line in lines if line.kind == kind]
    for text in filter(None, map(str.strip, reversed(written.splitlines()))):
        if holders := [line for line in changed if text in line.text]:
            return min(holders, key=lambda line: (len(line.edits), len(line.text)))
    return None
