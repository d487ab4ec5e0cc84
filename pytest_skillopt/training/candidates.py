"""A skill as training knows it: its text, and the changes that lead to it from the first skill."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pytest_skillopt.core.types import Edit, Skill
from pytest_skillopt.skills.document import changed_files, document
from pytest_skillopt.skills.edits import CREATE, REMOVE, SLOW_UPDATE, EditReport, apply_edits
from pytest_skillopt.skills.links import needing
from pytest_skillopt.skills.references import is_script


@dataclass(frozen=True, eq=False)
class Change:
    """One edit, with the skills on either side of the proposal that brought it."""

    edit: Edit
    before: Candidate
    #: The key of the candidate that it was proposed in.
    source: str


@dataclass(frozen=True, eq=False)
class Candidate:
    """One version of the skill, with the changes that make it."""

    skill: Skill
    #: What the reports call it.
    name: str = "first skill"
    #: The candidate that it was made from. Only the first skill has none.
    parent: Candidate | None = field(default=None, repr=False)
    #: What became of each edit that was proposed for the parent.
    reports: tuple[EditReport, ...] = ()
    #: Applied in order to the first skill, these give this one.
    changes: tuple[Change, ...] = field(default=(), repr=False)

    @cached_property
    def key(self) -> str:
        """Candidates with the same text have the same key, and so share their scores."""
        return self.skill.fingerprint

    @property
    def edits(self) -> list[Edit]:
        """The edits that it adds to its parent."""
        return [report.edit for report in self.reports if report.applied]

    @property
    def first(self) -> Candidate:
        candidate = self
        while candidate.parent:
            candidate = candidate.parent
        return candidate

    @cached_property
    def diff_size(self) -> int:
        return sum(changed_chars(self.first.skill, self.skill))

    def without(self, dropped: Sequence[Change], name: str = "") -> Candidate | None:
        """This candidate with some changes left out. A file comes and goes with the links to it.

        None if a change that stays rewrites their text or needs their file, or a script would be one that never ran.
        """
        skill, changes = self.first.skill, []
        for change in self.changes:
            if change in dropped:
                continue
            skill, (report,) = apply_edits(skill, [change.edit])
            if not report.applied and change.edit.op == "insert_after":
                # The line that it followed is gone, but its own text can still stand.
                change = replace(change, edit=Edit("append", content=change.edit.content, file=change.edit.file))
                skill, (report,) = apply_edits(skill, [change.edit])
            if report.applied:
                changes.append(change)
            elif change.edit.op == "replace":
                return None
        if loose := [change for change in changes if self._is_loose(change.edit, skill)]:
            files = {change.edit.file for change in loose}
            created = (change for change in changes if change.edit.file in files - self.first.skill.files.keys())
            return self.without([*dropped, *loose, *created], name)
        if any(self._is_broken(file, skill) for file in {change.edit.file for change in dropped} - {""}):
            return None
        return Candidate(skill, name, self, (), tuple(changes))

    def _is_loose(self, edit: Edit, shorter: Skill) -> bool:
        """Whether the edit creates a file that has lost its last link, or removes one that has a link again."""
        if edit.op == CREATE:
            return bool(needing(self.skill, edit.file)) and not needing(shorter, edit.file)
        return edit.op == REMOVE and edit.file not in shorter.files and bool(needing(shorter, edit.file))

    def _is_broken(self, file: str, shorter: Skill) -> bool:
        first, data = self.first.skill, shorter.files.get(file)
        if data is None:
            return bool(needing(shorter, file))
        if file not in self.skill.files and needing(first, file) and not needing(shorter, file):
            return True
        return is_script(file, data) and data not in (first.files.get(file), self.skill.files.get(file))


def extended(parent: Candidate, skill: Skill, reports: Sequence[EditReport], name: str) -> Candidate:
    """The candidate that these edits make of the parent."""
    changes, source = list(parent.changes), skill.fingerprint
    for report in reports:
        if not report.applied:
            continue
        if report.edit.op == SLOW_UPDATE:
            changes = [change for change in changes if change.edit.op != SLOW_UPDATE]  # Each replaces the last.
        changes.append(Change(report.edit, parent, source))
    return Candidate(skill, name, parent, tuple(reports), tuple(changes))


def changed_chars(before: Skill, after: Skill) -> tuple[int, int]:
    """The characters in the lines that were removed, and in those that were added, over the body and the files."""
    removed = added = 0
    for name in ("", *changed_files(before, after)):
        old, new = (document(skill, name).body.splitlines(keepends=True) for skill in (before, after))
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        kept = sum(len("".join(old[block.a : block.a + block.size])) for block in blocks)
        removed += sum(map(len, old)) - kept
        added += sum(map(len, new)) - kept
    return removed, added
