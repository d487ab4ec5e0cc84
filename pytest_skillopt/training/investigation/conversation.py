"""One round's conversation with an optimizer that has tools."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pytest_skillopt.agents.conversation import with_calls
from pytest_skillopt.agents.tools import TOOLS, Offered, Tool, carry_out
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.core.calls import Reply, Request
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import clip, count, tagged
from pytest_skillopt.core.types import Outcome
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.context import Training
from pytest_skillopt.training.investigation.folder import Folder
from pytest_skillopt.training.investigation.trials import DESCRIPTION, PARAMETERS, USUAL_ITEMS, Trials
from pytest_skillopt.training.offers import DIAGNOSIS_CHARS, Drafts, Offers, offers_in
from pytest_skillopt.training.race import MOST_FINALISTS, finalists_within, race_rollouts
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


class Investigation:
    def __init__(self, training: Training, offers: Offers, trials: Trials, parent: Candidate) -> None:
        self._training, self._offers, self._trials, self._parent = training, offers, trials, parent
        self._optimizer = training.optimizer
        self._messages: list[Mapping[str, Any]] = []
        #: The drafts that it tried in this round.
        self._tried: list[Candidate] = []
        left = training.allowance.affordable()
        #: Kept back for the race, and what that leaves for trials.
        self._reserve = race_rollouts(training.sizes, left)
        self._room = max(left - self._reserve, 0)

    async def run(self, sections: Sections, seen: Sequence[Outcome]) -> Drafts | None:
        """The finalists. None if the model cannot work with tools."""
        optimizer, skill = self._optimizer, self._parent.skill
        files = files_shown(skill, optimizer.files_of(skill), seen, FIRST_FILES_CHARS)
        system = instructions(STAGE, "mature_drafts" if self._offers.mature else "whole_drafts", has_files=bool(files))
        opening = {"skill": skill.body or " ", "skill_files": files, **sections, "budget": self._terms()}
        text, _ = laid_out(opening, min(FIRST_ITEMS_CHARS, optimizer.settings.optimizer.max_items_chars))
        self._messages.append({"role": "user", "content": text})
        with fresh_workspace() as workspace:
            self._folder = Folder(workspace, self._training.train)
            try:
                reply = await self._converse(system, {"wanted": optimizer.missing_texts(*seen)})
            except CallError as error:
                if len(self._messages) == 1 and not error.fault.is_outage:
                    optimizer.fell_back(STAGE, f"asked without tools ({error})")
                    return None
                optimizer.fail(STAGE, error)
                reply = None
        return await self._finalists(reply)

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

    async def _converse(self, system: str, hints: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """The JSON of its last reply, if it has any."""
        training, tools = self._training, self._tools()
        data = {"tools": [tool.schema for tool in tools.values()]}
        longest = LONGEST * training.settings.optimizer.max_items_chars
        is_last = False
        for turn in range(1, MOST_TURNS + 1):
            request = Request(system, tuple(self._messages), STAGE, data=data, salt=self._optimizer.salt, hints=hints)
            reply, found = await self._optimizer.answer(request, partial(self._read, tools))
            if not (calls := reply.data.get("tool_calls")) or is_last:
                return found
            if turn == 1:
                self._furnish()
            self._messages.append({"role": "assistant", "content": reply.text, **reply.data})
            self._room = max(training.allowance.affordable() - self._reserve, 0)
            for call in calls:
                step, *_ = await carry_out(call, tools, OUTPUT_CHARS)
                self._messages.append({"role": "tool", "id": call["id"], "content": step["result"]})
            if is_last := turn == MOST_TURNS - 1 or len(json.dumps(self._messages, default=str)) > longest:
                self._messages[-1] = {**self._messages[-1], "content": f"{self._messages[-1]['content']}\n\n{HAND_IN}"}
        return None

    def _read(self, tools: Mapping[str, Offered], reply: Reply) -> tuple[Reply, Mapping[str, Any] | None]:
        reply = with_calls(reply, tools, len(self._messages))
        if reply.data.get("tool_calls"):
            return reply, None
        try:
            return reply, read_reply(reply, "candidates")
        except ValueError:
            if self._tried:  # The trials say which drafts to take.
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
        if items is None:
            items = trials.unmet(draft)[: max(arguments.get("count", USUAL_ITEMS), 0)]
        before = allowance.used
        result = await trials.run(draft, items, self._room)
        self._room -= allowance.used - before
        self._store(draft)
        if draft.edits and draft.key != self._parent.key and draft not in self._tried:
            self._tried.append(draft)
        return f"{result}\n{tagged('budget', self._room_left())}"

    async def _finalists(self, reply: Mapping[str, Any] | None) -> Drafts:
        trials, drafts = self._trials, Drafts(by_experiment=bool(self._tried))
        if reply is None:
            self._optimizer.fell_back(STAGE, "took the drafts that did best in their trials")
            drafts.candidates = sorted(filter(trials.outcomes, self._tried), key=trials.promise, reverse=True)[:2]
        else:
            self._optimizer.disputes.note(reply)
            drafts.diagnosis = clip(str(reply.get("diagnosis") or ""), DIAGNOSIS_CHARS)
            for offer in offers_in(reply)[:MOST_FINALISTS]:
                with suppress(Refused):
                    drafts.candidates.append(await trials.draft(offer, self._parent))
        drafts.candidates = [draft for draft in dict.fromkeys(drafts.candidates) if draft is not self._parent]
        left_out = (draft for draft in self._tried if draft not in drafts.candidates)
        drafts.dropped = [(draft, f"{trials.passed(draft)}, and was not handed in") for draft in left_out]
        return drafts
