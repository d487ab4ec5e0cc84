"""A suite's files about its grader: its instructions, and how well `calibrate` found it to agree with the labels."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from pytest_skillopt.core.atomic import to_json, write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.grading import INSTRUCTIONS_FILE, Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Skill
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.runs.manifest import Measured
from pytest_skillopt.skills.document import system_prompt

AGREEMENT_FILE = "grader_agreement.json"


def read_grading(folder: Path, skill: Skill, settings: Settings) -> Grading:
    shown = system_prompt(skill) if settings.evaluation.grader_sees_skill else ""
    return Grading(read_instructions(folder), shown)


def read_instructions(folder: Path) -> str:
    if not (folder / INSTRUCTIONS_FILE).is_file():
        return ""
    path = confined(INSTRUCTIONS_FILE, folder, project_root(folder), str(folder))
    return read_text(path).strip()


class Agreements(BaseModel):
    #: Format 1 lacks `ungraded`.
    format: Literal[1, 2] = 2
    #: By `Grading.name`, so that a figure lapses when the model or the instructions change.
    graders: dict[str, Measured] = {}
    #: The keys of the labels that the suite's instructions were trained on, which can no longer measure them.
    learned_from: list[str] = []


def read_agreements(folder: Path) -> Agreements:
    path = folder / AGREEMENT_FILE
    if not path.is_file():
        return Agreements()
    try:
        return Agreements.model_validate_json(read_text(path))
    except ValidationError:
        raise InputError(
            f"{path}: the file is damaged, or from a later release. Restore it, or delete it and calibrate again."
        ) from None


def write_agreements(folder: Path, agreements: Agreements) -> None:
    write_atomically(folder / AGREEMENT_FILE, to_json(agreements.model_dump(mode="json") | {"format": 2}))
