"""The parts of a record that training and pruning fill in."""

from __future__ import annotations

from typing import Any, Literal, Self

from pytest_skillopt.core.results import Score, Stored
from pytest_skillopt.core.types import Edit
from pytest_skillopt.evidence.saving import Saving


class EditText(Stored):
    op: str
    target: str
    content: str
    #: Absent for an edit of the skill's body.
    file: str = ""

    @classmethod
    def of(cls, edit: Edit, **others: Any) -> Self:
        place = {"file": edit.file} if edit.file else {}
        return cls(op=edit.op, target=edit.target, content=edit.content, **place, **others)

    @property
    def text(self) -> str:
        return (self.target if self.op == "delete" else self.content).strip()


class EditRecord(EditText):
    """An edit that was kept, or that the last pass took out."""

    step: int
    #: Train and validation items that were measured to fail without the edit, and that pass under the exported skill.
    fixed: list[str]
    broke: list[str]
    #: Whether `fixed` names any.
    proven: bool


class EditRefusal(Stored):
    """An edit that a guard kept out of a candidate."""

    edit: EditText
    reason: str


#: How a step's reason begins when a must_pass item decided against it.
FAILS_MUST_PASS = "it fails more must_pass items"


#: A candidate is "skipped" if it has no edit, and "not scored" if a stop or errors left its race undecided.
Action = Literal["accepted", "rejected", "skipped", "not scored"]


class Step(Stored):
    """An entry of history.json: one candidate and its fate."""

    step: int
    #: "step", "slow_update" or "last_pass".
    kind: str
    #: The search's round or epoch, from 1.
    epoch: int = 1
    edit_budget: int | None = None
    name: str = ""
    action: Action
    #: Why it was not accepted.
    reason: str = ""
    #: What the optimizer took to be the causes of the failures.
    diagnosis: str = ""
    fallbacks: list[str] = []
    train: Score
    #: None unless it was scored on all of validation.
    validation: Score | None
    #: Its score on the validation items that it got to.
    raced: Score | None = None
    best: Score
    fixed: list[str]
    broken: list[str]
    edits: list[EditText]
    #: The edits that the last pass took out.
    blamed: list[EditText]
    skill_chars: int
    #: The means of its rollouts in `raced`. None where the agent cannot tell.
    tokens: float | None = None
    turns: float | None = None

    @property
    def key(self) -> str:
        """Names its folder and its predictions."""
        return f"step_{self.step:04d}"

    @property
    def title(self) -> str:
        return f"step {self.step}, {self.name}" if self.name else f"step {self.step}"


class BeforeAndAfter(Stored):
    baseline: Score
    best: Score


class Savings(Stored):
    """What the best skill saves beside the first, and whether it keeps the score."""

    saving: Saving
    no_worse: bool


class Dispute(Stored):
    """A test that the optimizer holds to be wrong."""

    id: str
    #: None for the whole item.
    check: str | None
    reason: str


class Size(Stored):
    tokens: int
    cost_per_1000_requests: float | None


class Cut(Stored):
    """A part that pruning set out to drop."""

    file: str
    title: str
    lines: tuple[int, int]
    state: str


class RefusedCut(Cut):
    reason: str


class RefusedEdit(EditText):
    reason: str


class Pruning(Stored):
    before: Size
    after: Size
    dropped: list[Cut]
    condensed: list[EditText]
    refused: list[RefusedCut | RefusedEdit]
    untested_kept: int
    margin: float
    no_worse: bool
    items_to_settle: int | None

    @property
    def is_shorter(self) -> bool:
        return bool(self.dropped or self.condensed)
