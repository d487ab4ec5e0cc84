"""The optimizer model as the stages use it: prompts in, JSON out, and a record of fallbacks."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any, TypeVar

from pytest_skillopt.core.calls import Asker, Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, Stopped, StopReason
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.replies import json_object
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import clip, tagged
from pytest_skillopt.core.types import Edit, Outcome, Skill, Status
from pytest_skillopt.runs.of_training import EditText
from pytest_skillopt.skills.edits import file_named
from pytest_skillopt.skills.references import MOST_SHOWN, reference_texts
from pytest_skillopt.training.disputes import WRONG_TESTS, Disputes
from pytest_skillopt.training.stages.arguments import as_list, encodable
from pytest_skillopt.training.stages.memory import Rejections
from pytest_skillopt.training.stages.skill_files import files_shown

T = TypeVar("T")

#: The parts of a request, by tag. A list is in order of importance, and its end is left out where room is short.
Sections = Mapping[str, str | Sequence[str]]

#: The stages that read failed tasks, and so may find that a test is wrong.
JUDGES_TESTS = ("investigate", "draft", "repair", "reflect_failures")
#: The forms of reply that may hold any edit.
_WITH_EDITS = ("edit_format", "mature_candidates", "mature_drafts", "whole_drafts")
#: So many failed requests end the run, if they are the majority.
HOPELESS_AFTER = 3
#: A request whose lists are this short is not shortened again.
SHORTEST_CHARS = 400


@cache
def prompt(name: str) -> str:
    return (files("pytest_skillopt.training.stages") / "prompts" / f"{name}.md").read_text(encoding="utf-8").strip()


def edits_as_json(edits: Iterable[Edit]) -> str:
    return json.dumps({"edits": [EditText.of(edit).as_json() for edit in edits]}, ensure_ascii=False)


def edits_in(reply: Mapping[str, Any] | None) -> list[Edit]:
    edits = []
    for raw in as_list(reply.get("edits") if reply else None):
        if isinstance(raw, dict):
            op, target, content, file = (str(raw.get(key) or "") for key in ("op", "target", "content", "file"))
            edits.append(Edit(op.strip().lower(), target, content, file_named(file)))
    return edits


class Optimizer:
    """The optimizer model, with what it is told and what it remembers between steps."""

    def __init__(self, model: Asker, settings: Settings, checks: Mapping[str, CheckType], target: str = "") -> None:
        self.settings, self.checks = settings, checks
        #: What the target is and can do, in words.
        self.target = target
        self.rejections = Rejections()
        self.disputes = Disputes()
        #: Gives the texts of a skill's files that the target sees, by name.
        self.files_of: Callable[[Skill], Mapping[str, str]] = reference_texts
        #: The meta skill. It goes into the optimizer's prompts and nowhere else.
        self.notes = ""
        #: Makes each step's requests separate draws.
        self.step = 0
        self._fallbacks: list[str] = []
        self.writes_lines = settings.optimizer.writes_lines(model.provider.embedded)
        self.calls_tools = not self.writes_lines and model.provider.calls_tools
        #: The train outcomes that the next requests are about. The files that they touched are shown first.
        self.seen: Sequence[Outcome] = ()
        self._model = model
        self._answered = 0
        self.failures: list[str] = []

    def missing_texts(self, *outcomes: Outcome) -> list[str]:
        """What the failed checks wanted to find in the answers, where that is known."""
        return [
            needle
            for outcome in outcomes
            for check, result in zip(outcome.item.checks, outcome.results, strict=True)
            if result.status is Status.FAILED
            for needle in result.needles or self.checks[check.type].needles(check)
        ]

    def fell_back(self, stage: str, rule: str) -> None:
        self._fallbacks.append(f"{stage}: {rule}")

    def take_fallbacks(self) -> list[str]:
        taken, self._fallbacks = sorted(self._fallbacks), []
        return taken

    async def consult(
        self, stage: str, skill: Skill, sections: Sections, *, wants: str = "edits", form: str = "", **hints: Any
    ) -> dict[str, Any] | None:
        """The reply's JSON, which has the wanted field or `edits`. None if there is no such reply.

        `form` names the prompt that describes the reply. A request that is too long is halved and sent again.
        """
        form = form or ("edit_format" if wants == "edits" else "")
        skill_files = files_shown(skill, self.files_of(skill), self.seen, MOST_SHOWN)
        system = instructions(stage, form, has_files=bool(skill_files))
        shown: Sections = {"skill": skill.body or " ", "skill_files": skill_files, "your_notes": self.notes, **sections}
        if wants != "candidates":
            shown = {**shown, "rejected_edits_not_to_repeat": self.rejections.describe()}

        read = partial(read_reply, wants=wants)
        room = self.settings.optimizer.max_items_chars
        while True:
            user, used = laid_out(shown, room)
            request = Request.of(system, user, purpose=stage, salt=self.salt, hints=hints)
            try:
                found = await self.answer(request, read)
            except CallError as error:
                if error.fault is not Fault.TOO_LONG or (used <= SHORTEST_CHARS and not shown["skill_files"]):
                    self.fail(stage, error)
                    return None
            else:
                self.disputes.note(found)
                return found
            if used <= SHORTEST_CHARS:
                self.fell_back(stage, "left out the skill's files, since the request was too long")
                shown, room = {**shown, "skill_files": ""}, self.settings.optimizer.max_items_chars
                continue
            self.fell_back(stage, "showed fewer items, since the request was too long")
            room = used // 2

    @property
    def salt(self) -> str:
        return f"seed {self.settings.train.seed} step {self.step}"

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T | None:
        """What `read` makes of the reply. None if there is no reply that it can read."""
        try:
            return await self.answer(request, read)
        except CallError as error:
            self.fail(request.purpose, error)
            return None

    async def answer(self, request: Request, read: Callable[[Reply], T]) -> T:
        """As `ask`, but a failed call is the caller's to handle."""
        value = await self._model.ask(request, read)
        self._answered += 1
        return value

    def fail(self, stage: str, error: CallError) -> None:
        if error.fault.is_outage:
            raise Stopped(StopReason.BACKEND, str(error)) from None
        self.failures.append(str(error))
        self.fell_back(stage, f"no usable reply ({error})")
        if len(self.failures) >= HOPELESS_AFTER:
            self.require_answers()

    def require_answers(self) -> None:
        """An optimizer whose requests mostly fail is broken. It has not found that the skill cannot be improved."""
        if len(self.failures) > self._answered:
            asked = len(self.failures) + self._answered
            raise Stopped(
                StopReason.OPTIMIZER_UNREADABLE,
                f"{len(self.failures)} of {asked} requests to the optimizer gave no usable reply; the last time, "
                f"{self.failures[-1]}. Choose a stronger optimizer, or set optimizer.edit_format=line.",
            )


def instructions(stage: str, form: str, *, has_files: bool) -> str:
    names = ["ground_rules", stage, form]
    if form in _WITH_EDITS:
        names.append("edit_ops")
    if form and has_files:
        names.append("skill_files")
    if stage in JUDGES_TESTS:
        names.append(WRONG_TESTS)
    return "\n\n".join(prompt(name) for name in names if name)


def read_reply(reply: Reply, wants: str) -> dict[str, Any]:
    found: dict[str, Any] = encodable(json_object(reply, wants, "edits", WRONG_TESTS))
    if wants in found and wants != "edits":
        return found
    if found.setdefault("edits", []) != [] and not any(edit.op for edit in edits_in(found)):
        raise ValueError('"edits" is not a list of edits')
    return found


def laid_out(sections: Sections, room: int) -> tuple[str, int]:
    """The user's message, and how many of its characters the lists took. Earlier lists are served first."""
    parts, left = [], room
    for tag, content in sections.items():
        text = content if isinstance(content, str) else _fitted(content, left)
        if not isinstance(content, str):
            left -= len(text)
        if text:
            parts.append(tagged(tag, text))
    return "\n\n".join(parts), room - left


def _fitted(blocks: Sequence[str], room: int) -> str:
    taken = []
    for block in blocks:
        if len(block) > room:
            break
        taken.append(block)
        room -= len(block) + 1
    if blocks and not taken and room >= SHORTEST_CHARS // 2:
        return clip(blocks[0], room)
    return "\n".join(taken)
