"""Reading what a suite tells its grader."""

from __future__ import annotations

from pathlib import Path

from pytest_skillopt.core.grading import INSTRUCTIONS_FILE, Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Skill
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.skills.document import system_prompt


def read_grading(folder: Path, skill: Skill, settings: Settings) -> Grading:
    shown = system_prompt(skill) if settings.evaluation.grader_sees_skill else ""
    return Grading(read_instructions(folder), shown)


def read_instructions(folder: Path) -> str:
    if not (folder / INSTRUCTIONS_FILE).is_file():
        return ""
    path = confined(INSTRUCTIONS_FILE, folder, project_root(folder), str(folder))
    return read_text(path).strip()
