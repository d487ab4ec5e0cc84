"""The record of a run: result.json, typed, with the manifest and the folder that belong to it."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import StopReason
from pytest_skillopt.core.results import Score, Stored
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.evidence import Comparison
from pytest_skillopt.evidence.effort import Effort
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.manifest import Manifest
from pytest_skillopt.runs.of_evaluation import CoverageRecord, Gate, ModelRow, Repeats, SoFar
from pytest_skillopt.runs.of_training import BeforeAndAfter, Dispute, EditRecord, Pruning, Savings


class Decision(Stored):
    """A run's answer to "should I ship this?"."""

    ship: Literal["yes", "no", "unsure"]
    #: The same in a few words.
    answer: str
    reasons: list[str]
    #: The command to run next, if there is one.
    next: str | None = None

    @property
    def reason(self) -> str:
        return " ".join(self.reasons)


class CheckCounts(Stored):
    total: int = 0
    skipped: int = 0


class Looks(Stored):
    """The runs that have looked at the same held-out items, and the p-value once they are allowed for."""

    earlier: int
    comparisons: int
    p_value: float


class RunRecord(Stored):
    """What a job found. It is filled in as the job goes, so a run that stops has one too."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    folder: RunFolder = Field(exclude=True)
    manifest: Manifest = Field(exclude=True)

    mode: Literal["train", "eval"]
    suite: str
    status: Literal["completed", "stopped", "failed"]
    stop_reason: StopReason
    message: str
    run_type: Literal["live", "mechanics", "mixed"]
    #: Only some of the items were selected.
    partial: bool
    decision: Decision = Decision(ship="unsure", answer="Not yet", reasons=["The run has not ended."])
    verdict: Verdict
    held_out: Comparison | None
    looks: Looks | None = None
    effort: Effort | None = None
    #: By the id of each scored item that is a copy, the id of its original.
    copies: dict[str, str] = {}
    coverage: CoverageRecord | None = None

    # Of training.
    search: str = ""
    validation: BeforeAndAfter | None = None
    on_suite: Comparison | None = None
    variations: Comparison | None = None
    #: On the held-out items or a small suite's own, and on its variations.
    savings: Savings | None = None
    savings_on_variations: Savings | None = None
    #: The must_pass items, of any split, that the new skill fails, and those that errored or could not run.
    must_pass_failed: list[str] = []
    must_pass_unscored: list[str] = []
    edits: list[EditRecord] = []
    removed: list[EditRecord] = []
    wrong_tests: list[Dispute] = []
    prune: Pruning | None = None

    # Of an evaluation.
    score: Score | None = None
    so_far: SoFar | None = None
    repeats: Repeats | None = None
    gate: Gate | None = None
    comparison: list[ModelRow] = []

    checks: CheckCounts = CheckCounts()
    #: By role: for the last command, and for all that worked on the run.
    usage: dict[str, Usage] = {}
    usage_total: dict[str, Usage] = {}
    seconds: float = 0
    caveats: list[str] = []

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def is_complete(self) -> bool:
        return self.status == "completed"

    @property
    def exit_code(self) -> int:
        """What pytest exits with for this suite."""
        if not self.is_complete:
            return 4 if self.stop_reason is StopReason.BAD_INPUT else 2
        is_untested = bool(self.coverage and self.coverage.under_minimum)
        return int((not self.gate.passed or is_untested) if self.gate else self.verdict is Verdict.WORSE)

    @property
    def suite_path(self) -> Path:
        return self.folder.at(self.manifest.suite_path)

    @property
    def skill_path(self) -> Path:
        return self.folder.at(self.manifest.skill_path)
