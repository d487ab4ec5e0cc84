"""A suite once it has been read, and one that a command did not run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pytest_skillopt.core.grading import Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item, Skill


@dataclass(frozen=True)
class Suite:
    name: str
    root: Path
    skill_path: Path
    skill: Skill
    #: Always has "train", "val" and "test"; any may be empty.
    splits: Mapping[str, tuple[Item, ...]]
    settings: Settings
    #: The splits were made by the default ratio, so evaluation takes every item unless trained on.
    unsplit: bool = False
    warnings: tuple[str, ...] = ()
    #: Why the test split is not truly held out, if it is not. Training then gives no verdict.
    leak: str = ""
    #: Why the suite cannot be trained, though it can be evaluated.
    obstacles: tuple[str, ...] = ()
    grading: Grading = field(default_factory=Grading)
    #: The ids of an unsplit suite's items that its skill was trained on. They are never held out.
    trained_on: frozenset[str] = frozenset()

    @property
    def items(self) -> list[Item]:
        return [item for items in self.splits.values() for item in items]

    @property
    def must_pass_items(self) -> list[Item]:
        return [item for item in self.items if item.must_pass]

    @property
    def is_small(self) -> bool:
        """It has too few items to hold any out, so all of them are in the train split."""
        return self.unsplit and not self.splits["val"] and not self.splits["test"]


@dataclass(frozen=True)
class NotRun:
    """A skill under the command's paths that was not scored. A command may have these and no suite at all."""

    name: str
    folder: Path
    #: "unaffected": `--skillopt-changed` found that the change cannot reach its suite.
    reason: Literal["unaffected", "no_tests"]
    #: It differs from the baseline's commit, so the change went untested. False where no commit is known.
    changed: bool = False
