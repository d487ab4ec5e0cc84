"""Making a skill shorter without losing an item: dropping parts, then having the optimizer condense the others."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pytest_skillopt.core.text import clip, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Item, Skill
from pytest_skillopt.coverage.work import CONDENSE_ROUNDS, PRUNE_PASSES, most_checking_rollouts
from pytest_skillopt.evidence import passes
from pytest_skillopt.evidence.causes import C, Cause, find_cause
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.trials import OutOfTrials, Trials
from pytest_skillopt.skills.document import document
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.parts import Part, documents, skill_tokens, without
from pytest_skillopt.training import Optimizer, edits_in

SHOWN_CHARS = 600


@dataclass(frozen=True)
class Refusal:
    change: Part | Edit
    reason: str


class Pruner:
    """Shortens a skill, and keeps an account of what went and what was refused."""

    def __init__(self, run: Run, optimizer: Optimizer, guards: Guards) -> None:
        #: The shortest skill so far that has been seen to lose no item.
        self.skill = run.plan.skill
        self.dropped: list[Part] = []
        self.condensed: list[Edit] = []
        self.refusals: list[Refusal] = []
        self._run, self._optimizer, self._guards = run, optimizer, guards

    async def drop(self, parts: Sequence[Part], passing: Sequence[Item]) -> None:
        """Drop parts of the first skill. `passing` are the items that must go on passing."""
        first, earlier, allowed = self._run.plan.skill, list(self.dropped), list[Part]()

        def build(chosen: Collection[Part]) -> Skill:
            return without(first, [*earlier, *chosen])

        for part in parts:
            before, after = build(allowed), build([*allowed, part])
            edit = Edit("replace", document(before, part.file).body, document(after, part.file).body, part.file)
            _, (report,) = self._guards.apply(before, [edit])
            if report.applied:
                allowed.append(part)
            else:
                self.refusals.append(Refusal(part, report.reason))
        self._run.emit("phase", name="dropping parts", items=[])
        kept = await self._harmless(allowed, build, passing)
        self.dropped += kept
        self.skill = build(kept)

    async def condense(self, untouchable: Collection[Part], passing: Sequence[Item]) -> None:
        """No item would notice if the `untouchable` parts lost their meaning, so they stay word for word."""
        for number in range(1, CONDENSE_ROUNDS + 1):
            self._optimizer.step = number
            self._run.emit("phase", name=f"condensing, round {number}", items=[])
            if not await self._condense_once(untouchable, passing):
                return

    async def _condense_once(self, untouchable: Collection[Part], passing: Sequence[Item]) -> bool:
        """Whether the optimizer offered anything."""
        start = self.skill
        refused = [refusal for refusal in self.refusals if isinstance(refusal.change, Edit)]
        sections = {
            "parts_to_leave_as_they_are": "\n\n".join(clip(part.text.strip(), SHOWN_CHARS) for part in untouchable),
            "edits_that_were_refused": [_shown(refusal) for refusal in refused],
        }
        offered = edits_in(await self._optimizer.consult("condense", start, sections))
        edits, so_far = [], start
        for edit in dict.fromkeys(offered):
            edited, (report,) = self._guards.apply(so_far, [edit])
            if objection := report.reason or _objection(so_far, edited, untouchable):
                self.refusals.append(Refusal(edit, objection))
            else:
                edits.append(edit)
                so_far = edited

        def build(chosen: Collection[Edit]) -> Skill:
            return self._guards.apply(start, [edit for edit in edits if edit in chosen])[0]

        kept = await self._harmless(edits, build, passing)
        self.condensed += kept
        self.skill = build(kept)
        return bool(offered)

    async def _harmless(
        self, changes: Sequence[C], build: Callable[[frozenset[C]], Skill], passing: Sequence[Item]
    ) -> list[C]:
        """Those of the changes under which no item is lost. For each lost item, one change of its cause is undone."""
        trials, kept = Trials(self._run, build, most_checking_rollouts(len(passing))), list(changes)
        with suppress(OutOfTrials):
            for _ in range(PRUNE_PASSES):
                causes = await gather(_cause_of_loss(trials, item, kept) for item in passing)
                if not any(causes):
                    return kept
                for cause in filter(None, causes):
                    if cause.changes.issubset(kept):
                        self._undo(kept, max(cause.changes, key=kept.index), "an item failed after the change")
        for change in list(kept):
            self._undo(kept, change, "items went on failing after these changes")
        return []

    def _undo(self, kept: list[C], change: C, reason: str) -> None:
        assert isinstance(change, Part | Edit)
        kept.remove(change)
        self.refusals.append(Refusal(change, reason))


async def _cause_of_loss(trials: Trials[C], item: Item, changes: Sequence[C]) -> Cause[C] | None:
    cause = await find_cause(trials.draw, item, changes, passing=True)
    if cause and not cause.confirmed and not await passes(trials.draw, frozenset(), item):
        return None  # It fails without the changes too.
    return cause


def _objection(before: Skill, after: Skill, untouchable: Collection[Part]) -> str:
    if skill_tokens(after) >= skill_tokens(before):
        return "it does not make the skill shorter"
    texts = documents(after)
    for part in untouchable:
        if part.file not in texts or part.text.strip() not in texts[part.file].body:
            return f"it changes {part.title!r}, which no item tests"
    return ""


def _shown(refusal: Refusal) -> str:
    assert isinstance(refusal.change, Edit)
    target, content = (clip(text, SHOWN_CHARS) for text in (refusal.change.target, refusal.change.content))
    return tagged("edit", "\n".join([tagged("target", target), tagged("content", content), refusal.reason]))
