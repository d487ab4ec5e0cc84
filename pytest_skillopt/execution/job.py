"""One rollout, as it is asked for."""

from __future__ import annotations

from dataclasses import dataclass, field

from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.grading import Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item, Skill


@dataclass(frozen=True)
class Job:
    """Everything that a rollout needs, so that a worker shares no files with the controller."""

    suite: str
    settings: Settings
    agent: str
    target: ModelSpec
    grader: ModelSpec | None
    skill: Skill
    item: Item
    repeat: int = 0
    fresh: bool = False
    allow_exec: bool = False
    grading: Grading = field(default_factory=Grading)
    user: ModelSpec | None = None
