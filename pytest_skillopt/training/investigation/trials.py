"""The optimizer's main tool: trying a draft on train items, and what it is told of the result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.workspace import Refused
from pytest_skillopt.core.text import clip, count, one_line, tagged
from pytest_skillopt.core.types import Item, Outcome, Status
from pytest_skillopt.suites.splits import is_runnable
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import refusal
from pytest_skillopt.training.offers import Offers
from pytest_skillopt.training.sampling import quoted, varied
from pytest_skillopt.training.stages.optimizer import edits_in
from pytest_skillopt.training.stages.transcripts import effort, takes_steps, transcript

USUAL_ITEMS = 12
#: The room for a trial's transcripts, the least for one of them, and the room for a passing answer.
RESULT_CHARS, SHORTEST_CHARS, ANSWER_CHARS = 12_000, 600, 120
DRAFTS_LISTED = 12

_TEXT = {"type": "string"}
_EDIT = {"type": "object", "properties": dict.fromkeys(("op", "file", "target", "content"), _TEXT), "required": ["op"]}
DESCRIPTION = (
    "Run a draft of the skill on train tasks, and get the model's answers and steps. "
    "With neither `skill` nor `edits`, it runs the draft that you name on more tasks."
)
PARAMETERS: dict[str, dict[str, Any]] = {
    "draft": {"type": "integer", "description": "The number of the draft to start from. By default, the skill."},
    "skill": {**_TEXT, "description": "The whole text of a new draft."},
    "edits": {"type": "array", "items": _EDIT, "description": "Edits that make a new draft."},
    "name": {**_TEXT, "description": "A new draft's approach, in three words."},
    "tasks": {
        "type": "array",
        "items": _TEXT,
        "description": "The ids of the tasks to run it on. An empty list only saves it, for you to run its scripts.",
    },
    "count": {
        "type": "integer",
        "description": f"In place of `tasks`: so many ({USUAL_ITEMS} by default) that it has not run and does not "
        "quote. Every draft gets them in the same order.",
    },
}


def require_edits(draft: Candidate) -> None:
    if draft.parent and draft.reports and not draft.edits:
        raise Refused(f"{draft.name} was {refusal(draft)}")


class Trials:
    """The drafts of one training, as they have done on train items."""

    def __init__(self, training: Training, offers: Offers) -> None:
        self._training, self._offers = training, offers
        self._items = {item.id: item for item in training.train if is_runnable(item)}
        self._order = varied(list(self._items.values()), training.settings.train.seed)
        self._quoted: dict[str, set[str]] = {}

    def base(self, offer: Mapping[str, Any], parent: Candidate) -> Candidate:
        number, drafts = str(offer.get("draft", "")).lower().removeprefix("draft "), self._offers.numbered
        if number not in ("", *map(str, range(len(drafts)))):
            raise Refused(f"there is no draft {number}; they are 0 to {len(drafts) - 1}")
        return drafts[int(number)] if number.isdigit() else parent

    async def draft(self, offer: Mapping[str, Any], parent: Candidate) -> Candidate:
        """The draft that the offer names, or the one that its changes make of that."""
        base, first = self.base(offer, parent), self._training.first
        if len(edits_in(offer)) < len(offer.get("edits", ())):
            raise Refused('each edit must be an object, such as {"op": "append", "content": "new text"}')
        if not isinstance(offer.get("skill", ""), str):
            raise Refused("`skill` must be the draft's whole text")
        if not (offer.get("skill") or offer.get("edits")):
            return base
        # What was tried as one text stays one.
        is_whole = any(change.edit.target == first.skill.body != "" for change in base.changes)
        made = self._offers.draft(base, offer, "draft", as_whole=is_whole and base is not parent)
        self._offers.numbered[-1] = vetted = await self._training.vetted(made)
        return vetted

    def named(self, offer: Mapping[str, Any]) -> list[Item]:
        keys = list(dict.fromkeys(map(str, offer.get("tasks", ()))))
        if unknown := [key for key in keys if key not in self._items]:
            raise Refused(f"{one_line(unknown[0])!r} is not the id of a task in train/tasks.md")
        return [self._items[key] for key in keys]

    def unmet(self, draft: Candidate) -> list[Item]:
        """The items that it has not run, those that it quotes last."""
        items = [item for item in self._order if not self._training.table.repeats(draft, item)]
        return sorted(items, key=lambda item: item.id in self.quoted(draft))

    async def run(self, draft: Candidate, items: Sequence[Item], room: int) -> str:
        """Try it on as many of the items as `room` rollouts allow, and say how it went."""
        training, lines = self._training, [self._title(draft)]
        lines += [f"Left out, the {one.edit.op} edit: {one.reason}." for one in draft.reports if not one.applied]
        new = [item.id for item in items if not training.table.repeats(draft, item)]
        if beyond := set(new[room // training.sizes.repeats :]):
            lines.append(f"{count(len(beyond), 'task')} had to be left out, for want of rollouts.")
        # The items are the optimizer's choice, so their errors do not show that the set-up is broken.
        within = [item for item in items if item.id not in beyond]
        scores = await training.score(draft, within, "trying drafts", tolerant=True)
        if len(new) > len(beyond):
            training.history.note(f"{draft.name}: {self.passed(draft)}")
        if quotes := self.quoted(draft):
            lines.append(f"It quotes these tasks, so their results say little: {', '.join(sorted(quotes))}.")
        lines += self._results(list(scores.values()))
        return "\n".join([*lines, tagged("drafts_so_far", self.standings(draft))])

    def _title(self, draft: Candidate) -> str:
        require_edits(draft)
        return f"This is draft {self._offers.number(draft)}."

    def _results(self, outcomes: Sequence[Outcome]) -> list[str]:
        failed = [outcome for outcome in outcomes if outcome.status is Status.FAILED]
        passed = [outcome for outcome in outcomes if outcome.hard]
        lines = [f"It passed {len(passed)} of these {len(passed) + len(failed)} tasks."] if outcomes else []
        if mute := sum(outcome.no_answer for outcome in outcomes):
            lines.append(f"On {mute} more its reply was empty, refused or cut off, which counts against it.")
        if lost := sum(outcome.status is Status.ERRORED and not outcome.no_answer for outcome in outcomes):
            lines.append(f"{lost} more could not be scored, which says nothing about the draft.")
        passed = self.shown(passed)
        dearest = sorted(filter(takes_steps, passed), key=lambda outcome: -(outcome.rollout.tokens or 0))
        in_full = [*failed, *dearest[:2]][: RESULT_CHARS // SHORTEST_CHARS]
        lines += [clip(transcript(outcome, named=True), RESULT_CHARS // len(in_full)) for outcome in in_full]
        for outcome in (*failed, *passed):
            if outcome not in in_full:
                answer = one_line(outcome.rollout.answer, ANSWER_CHARS)
                lines.append(f"{outcome.item.id} {outcome.status}" + (f": {answer}" if answer else ""))
        return lines

    def shown(self, outcomes: Iterable[Outcome]) -> list[Outcome]:
        """Those that the optimizer may read."""
        hides_passes = self._training.settings.gradient.failure_only
        return [outcome for outcome in outcomes if outcome.scored and not (hides_passes and outcome.hard)]

    def outcomes(self, draft: Candidate) -> list[Outcome]:
        scores = self._training.table.scores(draft, self._order).values()
        return [outcome for outcome in map(Outcome.as_failure, scores) if outcome.scored]

    def quoted(self, draft: Candidate) -> set[str]:
        if draft.key not in self._quoted:
            self._quoted[draft.key] = quoted(draft.skill, self._order)
        return self._quoted[draft.key]

    def _fair(self, draft: Candidate) -> dict[str, float]:
        return {one.item.id: one.hard for one in self.outcomes(draft) if one.item.id not in self.quoted(draft)}

    def passed(self, draft: Candidate) -> str:
        outcomes = self.outcomes(draft)
        return f"it passed {sum(bool(one.hard) for one in outcomes)} of {count(len(outcomes), 'train item')}"

    def promise(self, draft: Candidate) -> float:
        """Its share of passes on items that it does not quote, drawn towards a half where they are few."""
        fair = self._fair(draft)
        return (sum(fair.values()) + 1) / (len(fair) + 2)

    def standings(self, latest: Candidate) -> str:
        """Drafts meet different items, so each is also set beside the latest on those that they share."""
        tried = [draft for draft in dict.fromkeys(self._offers.numbered) if self._is_listed(draft)]
        leaders = sorted(tried, key=lambda draft: (draft is latest, self.promise(draft)), reverse=True)[:DRAFTS_LISTED]
        its, number, lines = self._fair(latest), self._offers.number(latest), []
        for draft in sorted(leaders, key=self._offers.number):
            fair = self._fair(draft)
            line = f"{self._offers.number(draft)}. {draft.name}: {sum(fair.values()):g} of {len(fair)} unquoted tasks"
            if took := effort(self.outcomes(draft)):
                line += f" ({took})"
            if draft is not latest and (shared := fair.keys() & its.keys()):
                ahead, behind = (sum(a[key] > b[key] for key in shared) for a, b in ((its, fair), (fair, its)))
                line += f"; on {len(shared)} shared, draft {number} fixed {ahead} and broke {behind}"
            lines.append(line)
        return "\n".join(lines)

    def _is_listed(self, draft: Candidate) -> bool:
        return bool(self.outcomes(draft)) and (bool(draft.edits) or draft is self._training.first)
