"""manifest.json: how a run was started."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from pytest_skillopt.core.calls import SCORING_ROLES
from pytest_skillopt.core.results import Stored
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.settings.models import RATE_KEYS
from pytest_skillopt.core.text import digest

#: With a kappa under this, the usual scales call agreement moderate at best.
TRUSTED_KAPPA = 0.6


_FREE_TO_CHANGE = {"env": {"exec_timeout"}, "model": {"optimizer_timeout", *RATE_KEYS}}
#: In the place of a hash that a run did not keep.
UNKNOWN = ""


def settings_hash(settings: Settings, use_cache: bool) -> str:
    """Without the defaults, so that a key which a later release adds stops no run from resuming."""
    changed = settings.model_dump(mode="json", exclude=_FREE_TO_CHANGE, exclude_defaults=True)
    return digest({name: keys for name, keys in changed.items() if keys}, use_cache)


class Measured(Stored):
    """How well a grader agreed with the user's labels."""

    labels: int
    agreement: float
    #: None where the user and the grader each gave one verdict throughout, and the same.
    kappa: float | None
    kappa_ci95: tuple[float, float] | None
    false_passes: int
    false_fails: int
    #: Further labels, on which it gave no verdict.
    ungraded: int = 0
    scripted: bool = False

    @property
    def is_weak(self) -> bool:
        return self.kappa is not None and self.kappa < TRUSTED_KAPPA


class GraderFacts(Stored):
    #: The other roles that the grader's model plays.
    also: list[str]
    measured: Measured | None = None


class Manifest(Stored):
    mode: Literal["train", "eval"]
    suite: str
    #: These three are relative to the run's folder, so that the project can move.
    suite_path: str
    skill_path: str
    working_folder: str
    started: str
    command: list[str]
    overrides: list[str]
    versions: dict[str, str] = {}
    models: dict[str, str]
    grader: GraderFacts | None = None
    #: The `model` and `agent` keys that the suite's files set. None if they are unknown.
    settings: dict[str, dict[str, Any]] | None = None
    seeds: dict[str, int] = {}
    items: dict[str, int]
    model_written: dict[str, int] = {}
    small: bool = False
    trained_on: list[str] = []
    #: Runs that one command started share it.
    batch: str = ""
    #: What must be unchanged for the run to resume.
    hashes: dict[str, str] = {}
    skill_files: dict[str, str] = {}

    def changed(self, hashes: Mapping[str, str]) -> list[str]:
        """What would keep the run from resuming."""
        return [name for name in hashes if self.hashes.get(name) not in (hashes[name], UNKNOWN)]

    @property
    def measured(self) -> Measured | None:
        return self.grader.measured if self.grader else None

    @property
    def scoring_models(self) -> dict[str, str]:
        return {role: name for role, name in self.models.items() if role in SCORING_ROLES}

    @property
    def skill_version(self) -> str:
        """The start of the hash of the skill that the run began with, which changes with any edit."""
        return self.hashes.get("skill", "")[:7]
