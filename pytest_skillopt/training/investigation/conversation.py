"""One round's conversation with an optimizer that has tools."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pytest_skillopt.agents.conversation import with_calls
from pytest_skillopt.agents.tools import TOOLS, Offered, Tool, carry_out
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.core.calls import Reply, Request
from pytest_skillopt.core.errors import CallError, Stopped, StopReason
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import clip, count, tagged
from pytest_skillopt.core.types import Outcome
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.history import refusal
from pytest_skillopt.training.investigation.folder import Folder
from pytest_skillopt.training.investigation.trials import DESCRIPTION, PARAMETERS, USUAL_ITEMS, Trials, require_edits
from pytest_skillopt.training.offers import DIAGNOSIS_CHARS, Drafts, Offers, offers_in
from pytest_skillopt.training.race import MOST_FINALISTS, finalists_within, race_rollouts
from pytest_skillopt.training.stages.arguments import encodable, tidied
from pytest_skillopt.training.stages.optimizer import Sections, instructions, laid_out, read_reply
from pytest_skillopt.training.stages.skill_files import files_shown

STAGE = "investigate"
MOST_TURNS = 30
#: The first request is paid for again in every turn, and tools reach the rest. This is the room for its train items,
#: and for the skill's files.
FIRST_ITEMS_CHARS, FIRST_FILES_CHARS = 16_000, 12_000
OUTPUT_CHARS = 20_000
#: The conversation ends once it is this many times `optimizer.max_items_chars`.
LONGEST = 3
HAND_IN = "Call no more tools: hand in your finalists now."
#: So many times in a round it is told what was wrong with a reply that neither calls a tool nor gives a finalist.
MENDS = 2
UNREADABLE = "That was neither a call of one of your tools nor your finalists as JSON."
_A_TRIAL = re.compile(r'"name"\s*:\s*"try_draft"')


class Investigation:
    def __init__(self, training: Training, offers: Offers, trials: Trials, parent: Candidate) -> None:
        self._training, self._offers, self._trials, self._parent = training, offers, trials, parent
        self._optimizer = training.optimizer
        self._messages: list[Mapping[str, Any]] = []
        #: The drafts that it tried in this round.
        self._tried: list[Candidate] = []
        #: What it has handed in, and those of them that were refused.
        self._drafts, self._refused = Drafts(), list[Candidate]()
        left = training.allowance.affordable()
        #: Kept back for the race, and what that leaves for trials.
        self._reserve = race_rollouts(training.sizes, left)
        self._room = max(left - self._reserve, 0)

    async def run(self, sections: Sections, seen: Sequence[Outcome]) -> Drafts | None:
        """The finalists. None if the conversation failed before there were any, so that plain requests must do."""
        optimizer, skill = self._optimizer, self._parent.skill
        files = files_shown(skill, optimizer.files_of(skill), seen, FIRST_FILES_CHARS)
        system = instructions(STAGE, "mature_drafts" if self._offers.mature else "whole_drafts", has_files=bool(files))
        opening = {"skill": skill.body or " ", "skill_files": files, **sections, "budget": self._terms()}
        text, _ = laid_out(opening, min(FIRST_ITEMS_CHARS, optimizer.settings.optimizer.max_items_chars))
        self._messages.append({"role": "user", "content": text})
        with fresh_workspace() as workspace:
            self._folder = Folder(workspace, self._training.train, self._training.withheld)
            try:
                has_ended = await self._converse(system, {"wanted": optimizer.missing_texts(*seen)})
                why = "it handed in nothing"
            except CallError as error:
                if error.fault.is_outage or self._best_tried():
                    optimizer.fail(STAGE, error)
                has_ended, why = False, str(error)
            except Stopped as stop:
                # A turn costs as much as many rollouts, so the race may still be paid for.
                if stop.reason is not StopReason.BUDGET_COST or not self._best_tried():
                    raise
                has_ended, self._drafts.stop = False, stop
        if not (has_ended or self._best_tried() or self._refused):
            optimizer.fell_back(STAGE, f"asked without tools ({why})")
            return None
        return self._finalists(has_ended=has_ended)

    def _terms(self) -> str:
        training = self._training
        finalists = finalists_within(training.sizes, self._reserve)
        return (
            f"The skill is draft {self._offers.number(self._parent)}. There are {count(len(training.train), 'task')}, "
            f"of which only some are shown here. Hand in up to {count(finalists, 'finalist')} within "
            f"{MOST_TURNS} turns. {self._room_left()}"
        )

    def _room_left(self) -> str:
        runs = self._room // self._training.sizes.repeats
        return f"Rollouts left for trials: {runs:,}. Each task that a draft has not yet run takes one."

    async def _converse(self, system: str, hints: Mapping[str, Any]) -> bool:
        """Whether it came to hand in its finalists, or to say that it has none."""
        tools = self._tools()
        data = {"tools": [tool.schema for tool in tools.values()]}
        longest = LONGEST * self._training.settings.optimizer.max_items_chars
        is_last, is_furnished, mends = False, False, 0
        for turn in range(1, MOST_TURNS + 1):
            request = Request(system, tuple(self._messages), STAGE, data=data, salt=self._optimizer.salt, hints=hints)
            reply, found = await self._optimizer.answer(request, partial(self._read, tools))
            calls = reply.data.get("tool_calls") or ()
            fault = "" if calls else await self._take(found)
            if not (calls or fault):
                return True
            mends += bool(fault)
            if is_last or mends > MENDS:
                break
            # APIs refuse an earlier turn that holds nothing.
            text = reply.text if calls or reply.text.strip() else "Done."
            self._messages.append({"role": "assistant", "content": text, **reply.data})
            is_short = self._measure_room()
            if fault:
                self._messages.append({"role": "user", "content": fault})
            elif not is_furnished:
                self._furnish()
                is_furnished = True
            for call in calls:
                self._messages.append({"role": "tool", "id": call["id"], "content": await _result(call, tools)})
            is_long = turn == MOST_TURNS - 1 or len(json.dumps(self._messages, default=str)) > longest
            if is_last := is_long or is_short:
                self._messages[-1] = {**self._messages[-1], "content": f"{self._messages[-1]['content']}\n\n{HAND_IN}"}
        return False

    def _measure_room(self) -> bool:
        """Whether a limit of the command's is so near that more turns would be paid for by the race."""
        allowance = self._training.allowance
        left = allowance.affordable()
        self._room = max(left - self._reserve, 0)
        return left < min(self._reserve, allowance.left)

    def _read(self, tools: Mapping[str, Offered], reply: Reply) -> tuple[Reply, Mapping[str, Any] | None]:
        reply = with_calls(reply, tools, len(self._messages))
        if reply.data.get("tool_calls"):
            return replace(reply, data=encodable(reply.data)), None
        if _A_TRIAL.search(reply.text):  # A garbled trial holds edits too, but hands nothing in.
            return reply, None
        try:
            return reply, read_reply(reply, "candidates")
        except ValueError:
            if len(self._messages) > 1:  # It can use tools, so it is told what was wrong.
                return reply, None
            raise

    def _tools(self) -> dict[str, Offered]:
        commands = self._training.commands
        reading = [TOOLS[name] for name in ("list", "glob", "grep", "read")]
        tools = [Tool("try_draft", DESCRIPTION, PARAMETERS, (), self._try_draft), *reading, *commands.tools()]
        return {tool.name: tool.offered(self._folder.workspace, commands.attempt) for tool in tools}

    def _furnish(self) -> None:
        self._folder.add_tasks(self._optimizer.checks)
        self._folder.add_skill("skill", self._parent.skill)
        self._offers.number(self._parent)
        for draft in self._offers.numbered:
            self._store(draft)

    def _store(self, draft: Candidate) -> None:
        number = self._offers.number(draft)
        self._folder.add_skill(f"drafts/{number}", draft.skill)
        scores = self._training.table.scores(draft, self._training.train)
        self._folder.add_rollouts(number, self._trials.shown(scores.values()))

    async def _try_draft(self, arguments: Mapping[str, Any], _: Workspace, __: Attempt) -> str:
        trials, allowance = self._trials, self._training.allowance
        items = trials.named(arguments)
        draft = await trials.draft(arguments, self._parent)
        wanted, why_none = max(arguments.get("count", 0), 0), "It has already run every task."
        if arguments.get("tasks") == [] and not wanted and self._is_worth_saving(draft):
            why_none = "It was only saved. To run it, give its number with `tasks` or `count`."
        elif not items:
            items = trials.unmet(draft)[: wanted or USUAL_ITEMS]
        before = allowance.used
        result = await trials.run(draft, items, self._room)
        self._room -= allowance.used - before
        self._store(draft)
        if draft.edits and draft.key != self._parent.key and draft not in self._tried:
            self._tried.append(draft)
        return "\n".join([result, *[why_none] * (not items), tagged("budget", self._room_left())])

    def _is_worth_saving(self, draft: Candidate) -> bool:
        """Only a draft with files of its own is. For any other, an empty list of tasks is an unused argument."""
        return draft.skill.files != self._parent.skill.files

    async def _take(self, reply: Mapping[str, Any] | None) -> str:
        """Take the reply's finalists. If none can be raced, gives what to tell the optimizer."""
        if reply is None:
            return UNREADABLE
        drafts, faults = self._drafts, []
        self._optimizer.disputes.note(reply)
        drafts.diagnosis = clip(str(reply.get("diagnosis") or drafts.diagnosis), DIAGNOSIS_CHARS)
        for offer in offers_in(reply)[:MOST_FINALISTS]:
            try:
                draft = await self._trials.draft(tidied(offer, PARAMETERS), self._parent)
                if draft.reports and not draft.edits:
                    self._refused.append(draft)
                require_edits(draft)
            except Refused as why:
                faults.append(f"- {why}")
            else:
                drafts.candidates += [draft] * (draft is not self._parent)
        if drafts.candidates or not faults:
            return ""
        return "\n".join(["No finalist can be used:", *faults, "Mend that, and hand in your finalists again."])

    def _best_tried(self) -> list[Candidate]:
        return sorted(filter(self._trials.outcomes, self._tried), key=self._trials.promise, reverse=True)[:2]

    def _finalists(self, *, has_ended: bool) -> Drafts:
        drafts = self._drafts
        if not has_ended and self._best_tried():
            self._optimizer.fell_back(STAGE, "took the drafts that did best in their trials")
            drafts.candidates = self._best_tried()
        drafts.candidates = list(dict.fromkeys(drafts.candidates))
        drafts.by_experiment = bool(self._tried)
        drafts.sees_no_gain = has_ended and drafts.by_experiment and not drafts.candidates
        left_out = (draft for draft in self._tried if draft not in drafts.candidates)
        drafts.dropped = [(draft, f"{self._trials.passed(draft)}, and was not handed in") for draft in left_out]
        # One that was refused again for the same reason is told once.
        refused = {refusal(draft): draft for draft in reversed(self._refused)}
        drafts.dropped += [(draft, why) for why, draft in reversed(refused.items())]
        return drafts


async def _result(call: Mapping[str, Any], tools: Mapping[str, Offered]) -> str:
    if tool := tools.get(call["name"]):
        call = {**call, "arguments": tidied(call["arguments"], tool.schema["parameters"]["properties"])}
    step, *_ = await carry_out(call, tools, OUTPUT_CHARS)
    return str(step["result"])
