"""Trigger tests, which ask whether a model picks the skill: where their files lie, and their items."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_skillopt.core.types import Check, Item, Place
from pytest_skillopt.formats.paths import children, nearby
from pytest_skillopt.suites.files import SUFFIXES
from pytest_skillopt.suites.layout import skill_in, skills_under

_SKILL_HOMES = ("skills", ".github/skills", ".claude/skills", ".agents/skills", "")
#: The skills under each folder that has been searched. Every suite of a repository would otherwise walk all of it.
_SKILLS_SEEN: dict[Path, Sequence[Path]] = {}
#: The optimizer takes what it edits for a whole skill unless it is told otherwise.
_NOTE = (
    "The text that you edit is only the skill's description. The model reads it, among other skills' descriptions, "
    "to decide whether to load the skill. Say plainly and briefly what the skill does, when to use it and when not."
)


def is_trigger_set(path: Path) -> bool:
    stem = path.stem.lower()
    return "trigger" in stem and "baseline" not in stem and path.suffix.lower() in SUFFIXES


def trigger_files(folder: Path) -> list[Path]:
    return [path for home in (folder, folder / "evals") for path in children(home) if is_trigger_set(path)]


def unread_trigger_set(path: Path) -> str:
    return f"{path}: a trigger set, which is not read here. Move it beside the skill, or into its evals/."


def trigger_item(name: str, query: str, wanted: bool, place: Place, why: str = "") -> Item:
    checks, notes = (Check("triggers", wanted),), f"{why}\n{_NOTE}".strip()
    return Item(name, query, checks, notes=notes, place=place, agent="trigger")


def find_named_skill(name: str, folder: Path) -> Path | None:
    """The skill of this name near a folder of tests: in a usual place, else at any depth."""
    around = list(nearby(folder))
    for parent in around:
        for home in _SKILL_HOMES:
            if skill := skill_in(parent / home / name):
                return skill
    known = _SKILLS_SEEN.get(around[-1], ())
    if not any(skill.parent.name == name and skill.is_file() for skill in known):
        known = _SKILLS_SEEN[around[-1]] = list(skills_under(around[-1]))
    named = [skill for skill in known if skill.parent.name == name and not skill.is_relative_to(folder)]
    return next((skill for parent in around for skill in named if skill.is_relative_to(parent)), None)
