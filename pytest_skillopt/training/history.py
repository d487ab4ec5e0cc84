"""Writing each candidate and its fate to the run folder, as a step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from pytest_skillopt.core.text import clip, count
from pytest_skillopt.core.types import Edit, Outcome, Scores, Status, mean_scores
from pytest_skillopt.evidence.effort import spent
from pytest_skillopt.runs.folder import HISTORY, RunFolder
from pytest_skillopt.runs.of_training import FAILS_MUST_PASS, Action, EditText, Step
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.table import ScoreTable

DIGEST_CHARS = 400
REASONS_GIVEN = 4
#: Begins the reason for a candidate whose rollouts errored. The rest may quote a validation item.
SET_ASIDE = "set aside"


@dataclass(frozen=True)
class Stage:
    """Where a search stands. It sets this on the history, and the steps that follow carry it."""

    epoch: int = 1
    kind: str = "step"
    edit_budget: int | None = None
    diagnosis: str = ""


class History:
    """A search's steps, each written to the run folder as it ends."""

    def __init__(self, folder: RunFolder, table: ScoreTable, emit: Callable[..., None]) -> None:
        self.steps: list[Step] = []
        self.stage = Stage()
        #: Candidates that were raced and lost.
        self.losers: list[Candidate] = []
        #: Those that were accepted, by their step.
        self.accepted: dict[int, Candidate] = {}
        #: The step in which each candidate was accepted, or else first recorded, by its key.
        self.numbers: dict[str, int] = {}
        self.folder, self._table, self._emit = folder, table, emit
        folder.write_json(HISTORY, {"steps": []})

    def note(self, text: str) -> None:
        """A line of progress between two steps."""
        self._emit("note", text=text)

    def add_race(
        self,
        candidates: Sequence[Candidate],
        holder: Candidate,
        winner: Candidate,
        shown: Sequence[Outcome],
        fallbacks: Sequence[str],
        *,
        stopped: bool = False,
    ) -> None:
        """The losers come first, so that the steps end on the winner. The first step carries the train outcomes."""
        for candidate in sorted(candidates, key=lambda candidate: candidate is winner):
            reason = "" if candidate is winner else self._why_it_lost(candidate, winner)
            if reason and candidate.edits:
                self.losers.append(candidate)
            has_a_score = any(outcome.scored for outcome in self._table.scores(candidate).values())
            undecided = not has_a_score or (stopped and not self._table.is_complete(candidate))
            self.add(candidate, holder, reason, shown, fallbacks, loss="not scored" if undecided else "rejected")
            shown, fallbacks = (), ()

    def add_last_pass(self, shorter: Candidate, longer: Candidate) -> None:
        self.stage = Stage(self.stage.epoch, "last_pass")
        kept = [change.edit for change in shorter.changes]
        removed = [change.edit for change in longer.changes if change.edit not in kept]
        self.add(shorter, longer, removed=removed)

    def _why_it_lost(self, candidate: Candidate, winner: Candidate) -> str:
        if not candidate.edits:
            return refusal(candidate)
        if trouble := self._table.trouble(candidate):
            return f"{SET_ASIDE}: {trouble}"
        if candidate.key == winner.key:
            return f"it is the same as {winner.name or 'the winner'}"
        found, scored = self._table.compare(candidate, winner), len(self._table.scores(candidate))
        if found.must_pass < 0:
            return f"{FAILS_MUST_PASS} than {winner.name or 'the best skill'}"
        if not scored:
            return "the run stopped before it was scored"
        beside = f"beside {winner.name or 'the best skill'} on {count(scored, 'validation item')}"
        reason = f"{beside}, it fixed {len(found.fixed)} and broke {len(found.broken)}"
        if found.gain > 0 and not self._table.is_complete(candidate):
            return f"{reason}, but was not scored on the rest"
        if len(found.fixed) != len(found.broken):
            return reason
        if (found.gain, found.tie_break) < (0, 0):
            return f"{reason}, and passed fewer checks"
        return reason + self._what_broke_the_tie(candidate, winner)

    def _what_broke_the_tie(self, candidate: Candidate, winner: Candidate) -> str:
        if (saving := self._table.saving(winner, candidate)).is_clear:
            return f", but took {1 / (1 - saving.share) - 1:.0%} more {saving.measure}"
        if self._table.saving(candidate, winner).matters:
            return ", and its saving could be chance"
        return ", with a larger diff" if candidate.diff_size > winner.diff_size else ""

    def add(
        self,
        candidate: Candidate,
        other: Candidate,
        reason: str = "",
        shown: Sequence[Outcome] = (),
        fallbacks: Sequence[str] = (),
        removed: Sequence[Edit] = (),
        *,
        loss: Action = "rejected",
    ) -> None:
        """Record a candidate as compared with another. With no reason against it, it was accepted."""
        table = self._table
        tried = bool(candidate.edits or removed)
        found = table.compare(candidate, other)
        raced = table.scores(candidate) if tried else {}
        action: Action = loss if reason else "accepted"
        took = spent(raced.values())
        record = Step(
            step=len(self.steps) + 1,
            kind=self.stage.kind,
            epoch=self.stage.epoch,
            edit_budget=self.stage.edit_budget,
            name=candidate.name,
            action=action if tried else "skipped",
            reason=reason,
            diagnosis=self.stage.diagnosis,
            fallbacks=list(fallbacks),
            train=mean_scores(shown),
            validation=mean_scores(raced.values()) if tried and table.is_complete(candidate) else None,
            raced=mean_scores(raced.values()),
            best=mean_scores(table.scores(table.best).values()),
            fixed=list(found.fixed),
            broken=list(found.broken),
            edits=[EditText.of(edit) for edit in candidate.edits],
            blamed=[EditText.of(edit) for edit in removed],
            skill_chars=len(candidate.skill.body),
            tokens=took.tokens,
            turns=took.turns,
        )
        self.steps.append(record)
        self.numbers.setdefault(candidate.key, record.step)
        if record.action == "accepted":
            self.accepted[record.step] = candidate
            self.numbers[candidate.key] = record.step
        self._write(record, candidate, shown, raced)
        self._emit("step", **record.as_json())

    def _write(self, record: Step, candidate: Candidate, shown: Sequence[Outcome], raced: Scores) -> None:
        name = record.key
        self.folder.write(f"steps/{name}/candidate_skill.md", candidate.skill.encode())
        self.folder.write_json(f"steps/{name}/patch.json", {"edits": [edit.as_json() for edit in record.edits]})
        self.folder.write_json(f"steps/{name}/patch_reports.json", {"reports": list(map(asdict, candidate.reports))})
        self.folder.write_json(f"steps/{name}/trajectory_digest.json", {"items": list(map(_digest, shown))})
        self.folder.write_json(f"steps/{name}/step_record.json", record.as_json())
        if raced:
            self.folder.write_predictions(f"val_{name}", raced.values())
        self.folder.write_json(HISTORY, {"steps": [step.as_json() for step in self.steps]})


def refusal(candidate: Candidate) -> str:
    """Why a candidate has no edit. One edit's refusal may follow from another's, so the first reason is not enough."""
    reasons = list(dict.fromkeys(report.reason for report in candidate.reports))[:REASONS_GIVEN]
    return f"refused: {'; '.join(reasons)}" if reasons else "the optimizer offered no edit"


def _digest(outcome: Outcome) -> dict[str, Any]:
    return {
        "id": outcome.item.id,
        "status": outcome.status,
        "answer": clip(outcome.rollout.answer, DIGEST_CHARS),
        "failed": [result.expected for result in outcome.results if result.status is Status.FAILED],
        "error": outcome.error or None,
    }
