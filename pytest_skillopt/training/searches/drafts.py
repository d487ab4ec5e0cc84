"""Asking the optimizer for whole candidates, trying them on train items, and having it repair them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_skillopt.core.text import clip, one_line, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.suites.splits import is_runnable
from pytest_skillopt.training.candidates import Candidate, changed_chars
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import refusal
from pytest_skillopt.training.sampling import varied
from pytest_skillopt.training.stages.optimizer import edits_in
from pytest_skillopt.training.stages.transcripts import task_text, transcript

FIRST_DRAFTS, LATER_DRAFTS, REPAIRS = 3, 2, 2
#: The train items on which first drafts are tried, and the largest share of train that is withheld for that.
TRIAL_ITEMS, WITHHELD_SHARE = 8, 0.25
#: A skill that is longer than this, or has references, is mature: it is edited and never written anew.
MATURE_CHARS = 3000
#: The share of a mature skill's text that one candidate may replace or delete.
REPLACED_SHARE = 1 / 3
DIAGNOSIS_CHARS, LOSERS_SHOWN = 2000, 6
NO_EXAMPLES = (
    "These few tasks are all the tests that the skill has. Write rules that hold for other requests too, and take no "
    "example, name or figure from a task's prompt."
)


@dataclass
class Drafts:
    #: The most promising first.
    candidates: list[Candidate] = field(default_factory=list)
    diagnosis: str = ""
    #: Drafts that the trial ruled out, each with the reason.
    dropped: list[tuple[Candidate, str]] = field(default_factory=list)


class Drafter:
    """Has the optimizer write a round's candidates."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._numbers = itertools.count(1)
        first = training.first.skill
        self._mature = len(system_prompt(first)) > MATURE_CHARS or bool(training.optimizer.files_of(first))

    async def write(self, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
        """Candidates that build on the parent, whose train outcomes are `seen`."""
        training = self._training
        order = varied(training.train, training.optimizer.salt)
        # Until a draft has won, nothing shows that the target answers drafts in the right form.
        # On a small suite, the race itself is that trial.
        if training.sizes.small or (parent.changes and parent.name != "few-shot"):
            return await self._ask("draft", parent, seen, order, LATER_DRAFTS)
        answered = {outcome.item.id for outcome in seen}
        unseen = [item for item in order if item.id not in answered]
        # From the end, so that no answer loses its only example.
        withheld = varied(unseen[len(unseen) // 4 :], 0)[: min(TRIAL_ITEMS, int(WITHHELD_SHARE * len(order)))]
        shown = [item for item in order if item not in withheld]
        drafts = await self._ask("draft", parent, seen, shown, FIRST_DRAFTS)
        failed = [outcome.item for outcome in seen if not outcome.hard]
        return await self._try_and_repair(drafts, [*withheld, *failed], order)

    async def _try_and_repair(self, drafts: Drafts, items: Sequence[Item], order: Sequence[Item]) -> Drafts:
        """Train items are the cheap place to find a fault: a few rollouts show it, where a race takes dozens."""
        for _ in range(REPAIRS):
            tried = await self._try([draft for draft in drafts.candidates if draft.edits], items)
            if not tried:
                break
            best, *others = tried
            drafts.candidates.sort(key=lambda draft: draft is not best)
            items = [outcome.item for outcome in tried[best] if not outcome.hard]
            if not items:
                break
            reports = [_draft_report(draft, tried[draft]) for draft in others]
            repairs = await self._ask("repair", best, tried[best], order, LATER_DRAFTS, reports)
            if not any(repair.edits for repair in repairs.candidates):
                break
            drafts.dropped += [(draft, _outdone(draft, best, tried)) for draft in others]
            drafts.dropped += [(draft, refusal(draft)) for draft in drafts.candidates if not draft.edits]
            drafts.diagnosis = f"{drafts.diagnosis}\n\n{repairs.diagnosis}".strip()
            drafts.candidates = repairs.candidates
            drafts.dropped.append((best, "it was repaired"))
        return drafts

    async def _try(self, drafts: Sequence[Candidate], items: Sequence[Item]) -> dict[Candidate, list[Outcome]]:
        """Each draft's scored outcomes, the best draft first."""
        items = items[: FIRST_DRAFTS * TRIAL_ITEMS // max(len(drafts), 1)]  # Fewer drafts get a longer trial each.
        scores = await gather(self._training.score(draft, items, "trying drafts") for draft in drafts)
        tried = {}
        for draft, outcomes in zip(drafts, scores, strict=True):
            tried[draft] = [outcome for outcome in outcomes.values() if outcome.scored]
        return dict(sorted(tried.items(), key=lambda entry: _total(entry[1]), reverse=True))

    async def _ask(
        self,
        stage: str,
        parent: Candidate,
        seen: Sequence[Outcome],
        items: Sequence[Item],
        most: int,
        other_drafts: Sequence[str] = (),
    ) -> Drafts:
        """Ask the optimizer for up to `most` candidates. It is shown the outcomes seen, and the other items."""
        optimizer = self._training.optimizer
        answered = [outcome for outcome in seen if outcome.scored]
        answered.sort(key=lambda outcome: outcome.hard)  # Failures first.
        if self._training.settings.gradient.failure_only:
            answered = [outcome for outcome in answered if not outcome.hard]
        told = {outcome.item.id for outcome in seen}
        items = [optimizer.disputes.undisputed(item) for item in items if item.id not in told]
        sections = {
            "model": optimizer.target,
            "earlier_candidates_that_lost": self._losers(),
            "other_drafts": other_drafts,
            "tasks_done_with_this_skill": [transcript(outcome) for outcome in answered],
            "more_tasks": [task_text(item, optimizer.checks) for item in items if is_runnable(item)],
            "request": f"Write {most} candidates, each under {self._training.guards.max_chars:,} characters in all.",
        }
        if self._training.sizes.small:
            sections["request"] = f"{sections['request']} {NO_EXAMPLES}"
        form = "mature_candidates" if self._mature else "whole_candidates"
        wanted = optimizer.missing_texts(*answered)
        reply = await optimizer.consult(stage, parent.skill, sections, wants="candidates", form=form, wanted=wanted)
        return Drafts() if reply is None else self._drafts_in(reply, stage, parent, most)

    def _drafts_in(self, reply: Mapping[str, Any], stage: str, parent: Candidate, most: int) -> Drafts:
        listed = reply.get("candidates")
        if not isinstance(listed, list):
            self._training.optimizer.fell_back(stage, "took the edits as one candidate")
            listed = [reply]
        offers = [offer for offer in listed if isinstance(offer, dict)][:most]
        candidates = [self._candidate(parent, offer, f"{stage} {next(self._numbers)}") for offer in offers]
        return Drafts(candidates, clip(str(reply.get("diagnosis") or ""), DIAGNOSIS_CHARS))

    def _candidate(self, parent: Candidate, offer: Mapping[str, Any], name: str) -> Candidate:
        training, text = self._training, offer.get("skill")
        if offer.get("name"):
            name = f"{name} ({one_line(str(offer['name']), 40)})"
        if isinstance(text, str) and text.strip():
            candidate = training.propose_text(parent, text, name)
        else:
            candidate = training.propose(parent, edits_in(offer), name)
        removed, _ = changed_chars(parent.skill, candidate.skill)
        if self._mature and removed > REPLACED_SHARE * max(len(system_prompt(parent.skill)), MATURE_CHARS):
            return training.refuse(candidate, "it rewrites over a third of a long skill")
        return candidate

    def _losers(self) -> str:
        """What was tried, with the guards' reasons. No validation item is named."""
        lines = []
        for step in self._training.history.steps:
            if step.action != "accepted":
                text = one_line(" ".join(edit.content or edit.target for edit in step.edits), 300)
                lines.append(f"- {step.name}: {step.reason}. {text}")
        return "\n".join(lines[-LOSERS_SHOWN:])


def _total(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    return sum(outcome.hard for outcome in outcomes), sum(outcome.soft for outcome in outcomes)


def _outdone(draft: Candidate, best: Candidate, tried: Mapping[Candidate, Sequence[Outcome]]) -> str:
    passed = sum(bool(outcome.hard) for outcome in tried[draft])
    return f"it passed {passed} of {len(tried[draft])} train items, no more than {best.name}"


def _draft_report(draft: Candidate, outcomes: Sequence[Outcome]) -> str:
    written = "\n\n".join(edit.content for edit in draft.edits)
    return tagged("draft", "\n".join([tagged("text", written), *map(transcript, outcomes)]))
