"""Telling a suite's own files from its skill's, and saying which of the skill's files no target gets."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item, Skill, SkillKind
from pytest_skillopt.skills.folder import LIKE_A_TEST
from pytest_skillopt.skills.references import (
    MOST_SHOWN,
    is_script,
    links,
    named_files,
    paths_from,
    readable_references,
    reference_texts,
)


def without_tests(skill: Skill, path: Path, items: Sequence[Item], read: Collection[Path]) -> Skill:
    """The skill less its suite's files of items, and less what only the suite uses: fixtures and checking scripts.

    `read` are the files that the suite's readers opened.
    """
    sources = {Path(source).resolve() for source in {item.place.path for item in items}}
    commands = {str(check.value) for item in items for check in item.checks if check.type.startswith("command")}
    run = {name.rstrip("/") for name in paths_from("\n".join(commands), "")}
    named = named_files(skill)
    scripts = [data for name, data in named.items() if is_script(name, data)]

    def is_a_test(name: str) -> bool:
        real = (path.parent / name).resolve()
        if real in sources:
            return True
        if name in named or not (real in read or name in run):
            return False
        return not any(posixpath.basename(name).encode(errors="replace") in script for script in scripts)

    return replace(skill, files={name: data for name, data in skill.files.items() if not is_a_test(name)})


def left_out_warnings(skill: Skill, path: Path) -> Iterator[str]:
    by_reason: dict[str, list[str]] = {}
    for name, why in skill.left_out.items():
        if why != LIKE_A_TEST:
            by_reason.setdefault(why, []).append(name)
    linked = links(skill.body) if skill.kind is SkillKind.SKILL else ()
    for name in dict.fromkeys(posixpath.normpath(name) for _, name in linked):
        is_explained = name in skill.files or name.startswith(tuple(skill.left_out))
        file = path.parent / name
        if not is_explained and _is_a_test_file(file, path, skill):
            by_reason.setdefault("it belongs to the tests", []).append(name)
    for why, names in by_reason.items():
        yield f"{path}: no target gets {one_line(', '.join(names), 300)}, since {why}."
    if too_long := sorted(readable_references(skill).keys() - reference_texts(skill).keys()):
        yield (
            f"{path}: a chat target gets {MOST_SHOWN:,} characters of references at most, "
            f"which leaves out {one_line(', '.join(too_long), 200)}."
        )


def _is_a_test_file(file: Path, skill_path: Path, skill: Skill) -> bool:
    """For a linked file that the skill lacks for no stated reason. It may only be spelt another way."""
    try:
        return file.is_file() and not any(file.samefile(skill_path.parent / n) for n in (skill_path.name, *skill.files))
    except OSError:
        return False
