"""A round's candidates: from an optimizer's own experiments, or from plain requests with a trial and repairs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pytest_skillopt.core.text import clip, one_line, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Item, Outcome
from pytest_skillopt.suites.splits import is_runnable
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import SET_ASIDE, refusal
from pytest_skillopt.training.investigation.conversation import Investigation
from pytest_skillopt.training.investigation.trials import Trials
from pytest_skillopt.training.offers import DIAGNOSIS_CHARS, Drafts, Offers, offers_in
from pytest_skillopt.training.race import SMALLEST_GAP
from pytest_skillopt.training.sampling import varied
from pytest_skillopt.training.stages.optimizer import Sections
from pytest_skillopt.training.stages.transcripts import takes_steps, task_text, transcript

FIRST_DRAFTS, LATER_DRAFTS, REPAIRS = 3, 2, 2
#: The train items on which we try a draft, and the largest share of train that is withheld for that.
TRIAL_ITEMS, WITHHELD_SHARE = 8, 0.25
LOSERS_SHOWN = 6
NO_EXAMPLES = (
    "These few tasks are all the tests that the skill has. Write rules that hold for other requests too, and take no "
    "example, name or figure from a task's prompt."
)
ALL_PASS = "These tasks all pass. Look for steps and tokens that the model wastes on them, and keep every task passing."


class Drafter:
    """Has the optimizer write a round's candidates."""

    def __init__(self, training: Training) -> None:
        self._training, self._offers = training, Offers(training)
        self._trials = Trials(training, self._offers)
        self._has_tools = training.optimizer.calls_tools
        self._has_experimented = False
        self._diagnosis = ""

    async def write(self, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
        """Candidates that build on the parent, whose train outcomes are `seen`. Each has been tried on train items."""
        earlier = len(self._offers.numbered)
        try:
            return await self._write(parent, seen)
        except BaseException:
            self._record_unfinished([draft for draft in self._offers.numbered[earlier:] if draft is not parent], parent)
            raise

    def _record_unfinished(self, drafts: Sequence[Candidate], parent: Candidate) -> None:
        """A stopped run shows the drafts that it paid for. On a small suite, a trial may have made one the best."""
        best = self._training.best
        for draft in sorted(drafts, key=lambda draft: draft is best):
            stopped = f"{self._trials.passed(draft)}, and the search stopped before its race"
            reason = "" if draft is best else stopped if draft.edits else refusal(draft)
            self._training.history.add(draft, parent, reason, loss="not scored")

    async def _write(self, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
        training = self._training
        training.optimizer.seen = seen
        order = varied(training.train, training.optimizer.salt)
        # Until a draft has won, nothing shows that the target answers drafts in the right form.
        is_first = not training.sizes.small and (not parent.changes or parent.name == "few-shot")
        answered = {outcome.item.id for outcome in seen}
        unseen = [item for item in order if item.id not in answered and is_first]
        # From the end, so that no answer loses its only example.
        withheld = varied(unseen[len(unseen) // 4 :], 0)[: min(TRIAL_ITEMS, int(WITHHELD_SHARE * len(order)))]
        shown = [item for item in order if item not in withheld]
        drafts = await self._investigate(parent, seen, shown) or await self._ask(
            "draft", parent, seen, shown, FIRST_DRAFTS if is_first else LATER_DRAFTS
        )
        self._diagnosis = drafts.diagnosis
        failed = [outcome.item for outcome in seen if not outcome.hard]
        if is_first and failed and not drafts.by_experiment:
            drafts = await self._try_and_repair(drafts, [*withheld, *failed], order)
        # On a small suite, the race itself is the trial.
        return drafts if training.sizes.small else await self._try_the_untried(drafts, parent, seen)

    async def _investigate(self, parent: Candidate, seen: Sequence[Outcome], items: Sequence[Item]) -> Drafts | None:
        if not self._has_tools:
            return None
        sections = {
            "your_last_diagnosis": self._diagnosis,
            **self._sections(seen, items, "Find better drafts", named=True),
            "drafts_so_far": self._trials.standings(parent),
        }
        drafts = await Investigation(self._training, self._offers, self._trials, parent).run(sections, seen)
        self._has_experimented |= bool(drafts and drafts.by_experiment)
        self._has_tools = drafts is not None or self._has_experimented
        return drafts

    async def _try_the_untried(self, drafts: Drafts, parent: Candidate, seen: Sequence[Outcome]) -> Drafts:
        """A draft that has met no train item meets the parent's failures and some passes. A plain loser is dropped."""
        table = self._training.table
        untried = [one for one in drafts.candidates if one.edits and not table.scores(one, self._training.train)]
        known = sorted((outcome for outcome in seen if outcome.scored), key=lambda outcome: outcome.hard)
        passes = [outcome for outcome in known if outcome.hard][: TRIAL_ITEMS // 2]
        sample = [*(outcome for outcome in known if not outcome.hard)][: TRIAL_ITEMS - len(passes)] + passes
        before = {outcome.item.id: outcome.hard for outcome in sample}
        for draft, outcomes in (await self._try(untried, [outcome.item for outcome in sample])).items():
            if sum(before[outcome.item.id] - outcome.hard for outcome in outcomes) >= SMALLEST_GAP:
                drafts.candidates.remove(draft)
                drafts.dropped.append((draft, f"{self._trials.passed(draft)}, fewer than {parent.name}"))
        return drafts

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
        training = self._training
        spare = training.allowance.left - len(training.validation)  # Enough must be left to score one of them.
        # Fewer drafts get a longer trial each.
        items = items[: max(int(min(FIRST_DRAFTS * TRIAL_ITEMS, spare)) // max(len(drafts), 1), 1)]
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
        sections = self._sections(seen, items, f"Write {most} candidates", other_drafts)
        form = "mature_candidates" if self._offers.mature else "whole_candidates"
        wanted = optimizer.missing_texts(*seen)
        reply = await optimizer.consult(stage, parent.skill, sections, wants="candidates", form=form, wanted=wanted)
        if reply is None:
            return Drafts()
        if "candidates" not in reply:
            optimizer.fell_back(stage, "took the edits as one candidate")
        made = [self._offers.draft(parent, offer, stage) for offer in offers_in(reply)[:most]]
        candidates = [await self._training.vetted(draft) for draft in made]
        return Drafts(candidates, clip(str(reply.get("diagnosis") or ""), DIAGNOSIS_CHARS))

    def _sections(
        self,
        seen: Sequence[Outcome],
        items: Sequence[Item],
        request: str,
        other_drafts: Sequence[str] = (),
        *,
        named: bool = False,
    ) -> Sections:
        training, optimizer = self._training, self._training.optimizer
        answered = sorted(self._trials.shown(seen), key=lambda outcome: outcome.hard)  # Failures first.
        told = {outcome.item.id for outcome in seen}
        others = [optimizer.disputes.undisputed(item) for item in items if item.id not in told]
        requests = [f"{request}, each under {training.guards.max_chars:,} characters in all."]
        if any(map(takes_steps, seen)) and all(outcome.hard for outcome in seen if outcome.scored):
            requests.append(ALL_PASS)
        return {
            "model": optimizer.target,
            "earlier_candidates_that_lost": self._losers(),
            "other_drafts": other_drafts,
            "tasks_done_with_this_skill": [transcript(outcome, named=named) for outcome in answered],
            "more_tasks": [task_text(item, optimizer.checks, named=named) for item in others if is_runnable(item)],
            "request": " ".join([*requests, *[NO_EXAMPLES] * training.sizes.small]),
        }

    def _losers(self) -> str:
        """What was tried, with the guards' reasons. No validation item is named."""
        lines = []
        for step in self._training.history.steps:
            if step.action != "accepted":
                text = one_line(" ".join(edit.content or edit.target for edit in step.edits), 300)
                reason = "it could not be scored" if step.reason.startswith(SET_ASIDE) else step.reason
                lines.append(f"- {step.name}: {reason}. {text}")
        return "\n".join(lines[-LOSERS_SHOWN:])


def _total(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    return sum(outcome.hard for outcome in outcomes), sum(outcome.soft for outcome in outcomes)


def _outdone(draft: Candidate, best: Candidate, tried: Mapping[Candidate, Sequence[Outcome]]) -> str:
    passed = sum(bool(outcome.hard) for outcome in tried[draft])
    return f"it passed {passed} of {len(tried[draft])} train items, no more than {best.name}"


def _draft_report(draft: Candidate, outcomes: Sequence[Outcome]) -> str:
    written = "\n\n".join(edit.content for edit in draft.edits)
    return tagged("draft", "\n".join([tagged("text", written), *map(transcript, outcomes)]))
