"""The difference between two versions of a skill, as separate changes that can be taken or left."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_skillopt.core.types import Skill
from pytest_skillopt.skills.document import changed_files, document, parse_skill, with_file


@dataclass(frozen=True)
class Hunk:
    #: Empty for the skill's own file.
    file: str
    #: The first line that it replaces, counted from 0.
    start: int
    old: tuple[str, ...]
    new: tuple[str, ...]


def hunks(before: Skill, after: Skill) -> list[Hunk]:
    """Changes with no more than a blank line between them are one, as is a file that is created or removed."""
    found = []
    for file in ("", *changed_files(before, after)):
        old, new = _lines(before, file), _lines(after, file)
        spans: list[list[int]] = []
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if tag == "equal":
                continue
            if spans and not "".join(old[spans[-1][1] : start]).strip():
                spans[-1][1], spans[-1][3] = end, new_end
            else:
                spans.append([start, end, new_start, new_end])
        for start, end, new_start, new_end in spans:
            found.append(Hunk(file, start, tuple(old[start:end]), tuple(new[new_start:new_end])))
    return found


def with_hunks(skill: Skill, chosen: Sequence[Hunk]) -> Skill:
    for file in dict.fromkeys(hunk.file for hunk in chosen):
        lines = _lines(skill, file)
        # From the bottom up, so that each start still holds.
        for hunk in sorted((hunk for hunk in chosen if hunk.file == file), key=lambda hunk: -hunk.start):
            lines[hunk.start : hunk.start + len(hunk.old)] = hunk.new
        edited = parse_skill("".join(lines), document(skill, file).encoding)
        skill = with_file(skill, file, edited.encode() or None) if file else replace(edited, files=skill.files)
    return skill


def _lines(skill: Skill, file: str) -> list[str]:
    return document(skill, file).text.splitlines(keepends=True)
