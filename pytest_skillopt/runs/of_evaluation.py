"""The parts of a record that an evaluation fills in."""

from __future__ import annotations

from typing import Any, Literal

from pytest_skillopt.core.results import Score, Stored
from pytest_skillopt.evidence.comparison import Delta
from pytest_skillopt.evidence.effort import Spent
from pytest_skillopt.evidence.regression import Change
from pytest_skillopt.runs.of_training import Cut

#: The value of --skillopt-accept that lets a far worse baseline be recorded.
LOWER_SCORE = "lower-score"


class SoFar(Score):
    """The score of a pass that a stop cut short."""

    planned: int


class Repeats(Stored):
    """Over the items that were scored every time."""

    k: int
    items: int
    pass_at_k: int
    pass_all_k: int
    #: How often each item passed, of those that did not always pass or always fail.
    flaky: dict[str, int]


class Passes(Stored):
    passed: int
    runs: int

    def __str__(self) -> str:
        return f"{self.passed} of {self.runs}"


class ItemChange(Stored):
    id: str
    change: Change
    #: The check that moved, for an item that fails either way.
    check: str | None
    before: Passes
    after: Passes
    #: Of a regression: the start of what the target was asked, and the checks that now pass less often.
    prompt: str = ""
    failed: list[str] = []


class BaselineFacts(Stored):
    source: str
    same_skill: bool
    #: By dotted key, the value `before` and `after`.
    changed_settings: dict[str, dict[str, Any]] = {}
    other_models: dict[str, str]
    score: Score


class TokenLimit(Stored):
    percent: float
    #: "unconfirmed": the first pass was beyond the limit, and the reruns were not.
    state: Literal["within", "unconfirmed", "exceeded", "unmeasured"]


class Gate(Stored):
    passed: bool
    #: No baseline or minimum applied, so any failed check is red.
    plain: bool
    regressions: list[str]
    must_pass_failed: list[str]
    min_score: float | None
    under_min_score: bool
    recorded: str | None
    baseline: BaselineFacts | None
    #: For the overall drop. None if nothing was run again.
    p_value: float | None = None
    changes: list[ItemChange] = []
    added: list[str] = []
    removed: list[str] = []
    edited: list[str] = []
    #: By id, how each must_pass item of the baseline's commit was weakened. Those that the user accepted are apart.
    weakened: dict[str, str] = {}
    accepted: list[str] = []
    #: The baseline's own skill now fails much of what it passed.
    model_changed: bool = False
    #: Why the baseline that was asked for was not recorded, although no check is red.
    not_recorded: str | None = None
    token_limit: TokenLimit | None = None

    @property
    def too_many_tokens(self) -> bool:
        return bool(self.token_limit and self.token_limit.state == "exceeded")

    @property
    def drifted(self) -> list[str]:
        return [change.id for change in self.changes if change.change is Change.DRIFTED]


class NamedCheck(Stored):
    id: str
    check: str


class NoSkill(Stored):
    score: Score
    delta: Delta | None
    checks: int
    checks_passed: list[NamedCheck]
    spent: Spent | None = None


class ModelRow(Stored):
    model: str
    score: Score
    no_skill: NoSkill | None
    spent: Spent | None = None


class Section(Cut):
    """A part of the skill, with what coverage found of it."""

    tokens: int
    #: Those that show its state.
    items: list[str]
    harms: list[str]
    #: The indexes of the sections that stand in for it.
    covered_by: list[int]
    #: Since the baseline, if there is one.
    changed: bool | None


class CoverageRecord(Stored):
    percent: float
    tokens: int
    needed_tokens: int
    items: int
    complete: bool
    fail_under: float | None
    under_minimum: bool
    pass_without_skill: list[str]
    sections: list[Section]
    suites_own_skill: bool
