"""Making a drafted task's files, and playing its reference solution through the agent that real rollouts use."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, TypeVar

from pytest_skillopt.agents.sandbox import ending, run_command
from pytest_skillopt.agents.user import USER
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.agents.written import artifacts
from pytest_skillopt.checks.grader_files import WRITTEN_CHARS, as_text
from pytest_skillopt.core.calls import Asker, Provider, Reply, Request
from pytest_skillopt.core.extensions import Attempt, Registry
from pytest_skillopt.core.limits import MEGABYTE
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.types import Check, CheckResult, Item, Outcome, Status
from pytest_skillopt.drafting.drafts import FILE_CHECKS, Draft
from pytest_skillopt.drafting.files import inline_text
from pytest_skillopt.drafting.target import LOOP, Target
from pytest_skillopt.formats.documents import READERS
from pytest_skillopt.formats.private import looks_like_a_key
from pytest_skillopt.skills.invoking import in_one_folder

T = TypeVar("T")
Steps = Sequence[Mapping[str, Any]]
#: What a script makes is committed with the suite.
MOST_FILES, MOST_BYTES = 50, MEGABYTE
EVIDENCE_CHARS = 600
NO_FILES, UNSOLVED = "whose files could not be made", "whose reference solution fails"
NO_TOOLS, NO_CONSENT = "that need tools which the target lacks", "that would run code, which was not allowed"
IDLE_PASSES, IDLE_ERRS = "that doing nothing passes", "whose checks cannot run when nothing is done"


class Unsound(Exception):
    """A draft is dropped. The reason is counted, and the drafter is told the detail."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


class _Player:
    """Stands in for the target, with its replies written beforehand."""

    def __init__(self, provider: Provider, steps: Steps, answer: str, turns: int) -> None:
        self.provider, self._answer = provider, Reply(answer)
        replies = [self._answer] * (turns - sum("assistant" in step for step in steps))
        for is_call, run in groupby(steps, lambda step: "tool" in step):
            if is_call:
                calls = [{"id": "", "name": str(step["tool"]), "arguments": step.get("arguments", {})} for step in run]
                replies.append(Reply("", data={"tool_calls": calls}))
            else:
                replies += [Reply(str(step["assistant"] or "Go on.")) for step in run if "assistant" in step]
        self._replies = iter(replies)

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        return read(next(self._replies, self._answer))


class Prover:
    def __init__(self, registry: Registry, suite: Suite, target: Target, grader: Asker) -> None:
        self._registry = registry
        self._agent = registry.agents[LOOP if target.has_workspace else "chat"]
        changes: dict[str, Any] = {"mcp_servers": ()}  # A proof never reaches a real server.
        if target.solution_tools != suite.settings.agent.tools:
            changes["tools"] = target.solution_tools
        settings = suite.settings.model_copy(update={"agent": suite.settings.agent.model_copy(update=changes)})
        attempt = Attempt(in_one_folder(suite.skill), Item("", ""), settings, grader, grader, grading=suite.grading)
        self._attempt = replace(attempt, allow_exec=target.allow_exec)

    async def with_files(self, draft: Draft) -> Item:
        """The item, with what its script made."""
        with fresh_workspace(draft.item.files) as workspace:
            finished = await run_command(
                ["python", "-c", draft.script.replace("\0", "")], workspace.root, self._attempt
            )
            if finished.code != 0:
                how = ending(finished, self._attempt.settings.agent)
                raise Unsound(NO_FILES, f"{how}: {finished.output[-EVIDENCE_CHARS:]}")
            try:
                names = workspace.files()
                if len(names) > len(draft.item.files) + MOST_FILES:
                    raise Refused(f"it made over {MOST_FILES} files")
                files = {name: workspace.read(name) for name in names}
            except Refused as refusal:
                raise Unsound(NO_FILES, str(refusal)) from None
        made = {name: data for name, data in files.items() if data != draft.item.files.get(name)}
        if sum(map(len, made.values())) > MOST_BYTES:
            raise Unsound(NO_FILES, f"they come to over {MOST_BYTES // MEGABYTE} MB")
        if any(inline_text(data) is None and looks_like_a_key(name, data) for name, data in made.items()):
            raise Unsound(NO_FILES, "one looks like a key, which no suite may attach")
        return replace(draft.item, files=files)

    async def prove(self, draft: Draft, idle_answer: str) -> None:
        """Raises `Unsound` unless the solution passes every check, and doing nothing fails one.

        No check is dropped to save the item: the one that fails is often the only one that tests the work.
        """
        item, steps = _scripted(draft), draft.solution or _writing_the_answer(draft)
        solved = await self._play(item, item.checks, steps, draft.good_answer)
        if refused := next((step for step in solved.rollout.tool_calls if step.get("refused")), None):
            raise Unsound(NO_TOOLS, str(refused["result"]))
        if solved.status is not Status.PASSED:
            raise Unsound(UNSOLVED, _evidence(solved))
        graded = [check for check in item.checks if self._registry.checks[check.type].uses_grader]
        # The grader is paid only if nothing else fails.
        for checks in filter(None, ([check for check in item.checks if check not in graded], graded)):
            idle = await self._play(item, checks, (), idle_answer)
            if idle.status is Status.ERRORED:
                raise Unsound(IDLE_ERRS, _evidence(idle))
            if idle.status is Status.FAILED:
                return
        raise Unsound(IDLE_PASSES)

    async def _play(self, item: Item, checks: Sequence[Check], steps: Steps, answer: str) -> Outcome:
        player = _Player(self._attempt.target.provider, steps, answer, len(item.extra.get("turns", ())))
        attempt = replace(self._attempt, item=replace(item, checks=tuple(checks)), target=player)
        results: dict[int, CheckResult] = {}
        async with self._agent.session(attempt) as rollout:
            made = artifacts(rollout.workspace, attempt) if rollout.workspace else {}
            rollout = replace(rollout, artifacts=made, files_written=as_text(made, WRITTEN_CHARS))
            for name in dict.fromkeys(check.type for check in checks):
                kind, of_type = self._registry.checks[name], {n: c for n, c in enumerate(checks) if c.type == name}
                judged = await kind.judge(list(of_type.values()), rollout, attempt)
                for number, result in zip(of_type, judged, strict=True):
                    results[number] = replace(result, expected=kind.describe(of_type[number]))
        return Outcome(attempt.item, rollout, tuple(results[number] for number in range(len(checks))))


def _scripted(draft: Draft) -> Item:
    """The item with the solution's messages in place of a simulated user's."""
    extra = dict(draft.item.extra)
    said = [text for step in draft.solution if (text := str(step.get("user", "")).strip())]
    if extra.pop(USER, None) and said:
        extra["turns"] = said
    return replace(draft.item, extra=extra)


def _writing_the_answer(draft: Draft) -> Steps:
    """A draft that checks a text file and has no solution gives that file's text as its good answer."""
    paths = (str(check.options.get("path", check.value)) for check in draft.item.checks if check.type in FILE_CHECKS)
    texts = [path for path in dict.fromkeys(paths) if not path.lower().endswith((".xlsx", *READERS))]
    new = [path for path in texts if path not in draft.item.files]
    return [{"tool": "write", "arguments": {"path": path, "content": draft.good_answer}} for path in new]


def _evidence(outcome: Outcome) -> str:
    if any(check.files for check in outcome.item.checks):
        return ""  # The suite's own files may hold what is held out.
    unmet = next(result for result in outcome.results if result.status is not Status.PASSED)
    last = [f"The last step gave: {step['result']}" for step in outcome.rollout.tool_calls[-1:]]
    return " ".join(clip(text, EVIDENCE_CHARS) for text in (f"Not met: {unmet.expected}.", unmet.evidence, *last))
