"""Where a skill departs from the Agent Skills specification, links to nothing or leaves files behind."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place, Skill, SkillKind
from pytest_skillopt.formats.values import Record
from pytest_skillopt.formats.yaml_text import parse_yaml
from pytest_skillopt.skills.description import MOST_CHARS
from pytest_skillopt.skills.references import links, reference_texts

_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_MOST_CHARACTERS = {"name": 64, "description": MOST_CHARS, "compatibility": 500}
_MOST_LINES = 500
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")


def skill_advice(path: Path, skill: Skill) -> Iterator[str]:
    if path.name.lower() == "skill.md":
        yield from _frontmatter(path, skill)
        if (lines := skill.body.count("\n")) > _MOST_LINES:
            yield f"{path}: the body has {lines:,} lines. The Agent Skills spec advises under {_MOST_LINES}."
    if skill.kind is SkillKind.EMBEDDED:
        return
    first_line = len(skill.frontmatter.lstrip("\ufeff").splitlines()) + 1
    seen = set()
    for index, name in links(skill.body):
        if name not in seen and not os.path.exists(path.parent / name):  # noqa: PTH110
            seen.add(name)
            yield f"{path}:{first_line + index}: broken link: {name} is missing. Add it, or correct the path."


def _frontmatter(path: Path, skill: Skill) -> Iterator[str]:
    lines = skill.frontmatter.lstrip("\ufeff").splitlines()
    if not lines or lines[0].strip() != "---":
        yield f"{path}:1: no YAML frontmatter at the top, where the Agent Skills spec needs a name and a description."
        return
    try:
        documents = parse_yaml("\n".join(lines[1:-1]), Place(str(path), 2))
    except InputError as error:
        yield f"{error} Agents may not load a skill with such frontmatter."
        return
    keys = documents[0][0] if documents and isinstance(documents[0][0], Record) else Record()
    for key in ("name", "description"):
        if keys.get(key) in (None, ""):
            yield f"{path}:1: the frontmatter has no {key}, which the Agent Skills spec needs."
    for key, value in keys.items():
        for fault in _faults(key, value, path) if value not in (None, "") else ():
            yield f"{path}:{(keys.key_lines or {}).get(key, 1)}: {fault}."


def _faults(key: str, value: Any, path: Path) -> Iterator[str]:
    if key not in _KEYS:
        yield f"the key {key!r} is outside the Agent Skills spec. Put it under metadata, unless your agent reads it"
    elif key == "metadata":
        if not isinstance(value, dict) or any(isinstance(inner, dict | list) for inner in value.values()):
            yield "metadata must map names to texts, by the Agent Skills spec"
    elif isinstance(value, dict | list):
        yield f"{key} must be one text, by the Agent Skills spec"
    elif len(text := str(value).strip()) > _MOST_CHARACTERS.get(key, len(text)):
        yield f"{key} has {len(text):,} characters. The Agent Skills spec allows {_MOST_CHARACTERS[key]:,}"
    elif key == "name" and (not _NAME.fullmatch(text) or text != text.lower()):
        yield f"the name {text!r} must be lower-case letters and digits with single hyphens, by the Agent Skills spec"
    elif key == "name" and text != path.parent.name:
        yield f"the name {text!r} is not the folder's, {path.parent.name!r}, as the Agent Skills spec asks"


def file_lists(skill: Skill) -> dict[str, list[str]]:
    """The files beside a skill, by whether a target gets them. The suite's own files are in none of the lists."""
    shown = reference_texts(skill)
    return {
        "given": list(shown),
        "agents_only": [name for name in skill.files if name not in shown],
        "not_given": sorted(skill.left_out),
    }
