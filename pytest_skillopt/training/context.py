"""What a search is given: the train and validation items, an optimizer and a way to score. No test item is here."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Item, Outcome, Scores
from pytest_skillopt.execution.evaluator import Evaluator
from pytest_skillopt.skills.edits import EditReport, rewriting
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.training.allowance import Allowance
from pytest_skillopt.training.candidates import Candidate, Change, extended
from pytest_skillopt.training.commands import Commands
from pytest_skillopt.training.history import History
from pytest_skillopt.training.race import race
from pytest_skillopt.training.scripts import ScriptRuns
from pytest_skillopt.training.stages.optimizer import Optimizer
from pytest_skillopt.training.table import ScoreTable
from pytest_skillopt.training.work import Sizes


@dataclass(frozen=True)
class Items:
    train: Sequence[Item]
    validation: Sequence[Item]
    #: The suite is too small to split, so the two are the same items.
    small: bool = False
    #: The contents of files that train items have, and that the optimizer may not see.
    withheld: Collection[bytes] = ()


class Training:
    """All that a search is given."""

    def __init__(
        self,
        table: ScoreTable,
        items: Items,
        optimizer: Optimizer,
        guards: Guards,
        evaluate: Evaluator,
        history: History,
        *,
        allowance: Allowance,
        scripts: ScriptRuns,
        commands: Commands,
    ) -> None:
        self.table, self.optimizer, self.guards, self.history = table, optimizer, guards, history
        self.settings: Settings = optimizer.settings
        self.train, self.withheld = items.train, items.withheld
        shuffled = random.Random(self.settings.train.seed).sample(table.deciding, len(table.deciding))
        #: With the must_pass items of train. All such come first, and any first few of the rest are a fair sample.
        self.validation = sorted(shuffled, key=lambda item: not item.must_pass)
        self.allowance, self.commands = allowance, commands
        counts = len(self.train), len(self.validation)
        self.sizes = Sizes(*counts, self.settings, optimizer.writes_lines, items.small, optimizer.calls_tools)
        self._evaluate, self._scripts = evaluate, scripts

    @property
    def first(self) -> Candidate:
        return self.table.first

    @property
    def best(self) -> Candidate:
        return self.table.best

    def propose(self, parent: Candidate, edits: Iterable[Edit], name: str = "") -> Candidate:
        """The parent with those edits that the guards allow. Its `reports` say what became of each."""
        skill, reports = self.guards.apply(parent.skill, edits)
        return extended(parent, skill, reports, name)

    def propose_text(self, parent: Candidate, body: str, name: str = "") -> Candidate:
        """A skill written anew. Its parts were written to work together, so it counts as one change."""
        return self.as_whole(self.propose(parent, [rewriting(parent.skill, body)], name))

    def as_whole(self, candidate: Candidate) -> Candidate:
        """The candidate with all changes to its body as one, which the last pass does not take apart."""
        if not candidate.edits or candidate.skill.body == self.first.skill.body:
            return candidate
        whole = rewriting(self.first.skill, candidate.skill.body)
        in_files = [change for change in candidate.changes if change.edit.file]
        return replace(candidate, changes=(*in_files, Change(whole, self.first, candidate.key)))

    def refuse(self, candidate: Candidate, reason: str) -> Candidate:
        """The candidate with every edit refused, for a rule of the search's own."""
        parent = candidate.parent or candidate
        reports = [EditReport(report.edit, False, report.reason or reason) for report in candidate.reports]
        return extended(parent, parent.skill, reports, candidate.name)

    async def vetted(self, candidate: Candidate) -> Candidate:
        """The candidate, or the refused one if a script that it adds or changes crashes. Each version runs once."""
        fault = await self._scripts.fault(candidate.skill)
        return self.refuse(candidate, fault) if fault else candidate

    async def score(
        self, candidate: Candidate, items: Sequence[Item], phase: str = "scoring", *, tolerant: bool = False
    ) -> Scores:
        """The candidate's outcome on each item. What the table holds is not rolled out again."""
        missing = [item for item in items if not self.table.repeats(candidate, item)]
        if missing:
            # Errors under the user's own skill mean that the set-up is broken. A candidate's only set it aside.
            tolerant = tolerant or candidate.key != self.first.key
            self.allowance.take(len(missing))
            await self._evaluate(
                candidate.skill,
                missing,
                phase,
                each=lambda outcome: self.table.add(candidate, outcome),
                tolerant=tolerant,
            )
            await gather(self.draw(candidate, item, self.sizes.repeats - 1) for item in missing)
        return self.table.scores(candidate, items)

    async def draw(self, candidate: Candidate, item: Item, repeat: int) -> Outcome:
        """One repeat of an item, from 0."""
        while (number := len(self.table.repeats(candidate, item))) <= repeat:
            self.allowance.take(1)
            scores = await self._evaluate.again(candidate.skill, [item], number)
            if len(self.table.repeats(candidate, item)) == number:  # Two may have asked at once.
                self.table.add(candidate, scores[item.id])
        return self.table.repeats(candidate, item)[repeat]

    async def race(
        self, candidates: Sequence[Candidate], shown: Iterable[Outcome] = (), against: Candidate | None = None
    ) -> Candidate:
        """Score the candidates on validation until the winner is known, and record a step for each.

        They run against the best so far, unless `against` names another. `shown` are the train outcomes behind them.
        """
        candidates = [await self.vetted(candidate) for candidate in candidates]
        holder = against or self.best
        winner, stopped = holder, True
        try:
            winner = await race(self, [candidate for candidate in candidates if candidate.edits], holder)
            stopped = False
        finally:
            # A race that was stopped may already have found a new best.
            winner = self.best if self.best in candidates else winner
            fallbacks = self.optimizer.take_fallbacks()
            self.history.add_race(candidates, holder, winner, list(shown), fallbacks, stopped=stopped)
        return winner
