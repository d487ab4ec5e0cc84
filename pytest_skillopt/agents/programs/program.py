"""A program as a provider, and the agent that drives one.

A whole run of the program is one call. Its reply holds the files that it changed, so a cached
rollout gives checks the same workspace as a new one.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from pytest_skillopt.agents.conversation import turns_as_text, user_turns, with_file_names
from pytest_skillopt.agents.mocks import MOCKS, Mock, Mocks, Served, mocks_of, serve
from pytest_skillopt.agents.processes import Finished, run_process
from pytest_skillopt.agents.programs.changes import apply_changes, changes_since, state_of
from pytest_skillopt.agents.programs.mocked_steps import with_mocked_calls
from pytest_skillopt.agents.user import TURN_CHECKS, USER, User, most_turns, user_of
from pytest_skillopt.agents.workspace import Workspace, fresh_workspace
from pytest_skillopt.core.calls import ModelSpec, Provider, Reply, Request
from pytest_skillopt.core.errors import CallError, InputError
from pytest_skillopt.core.extensions import Attempt, SessionAgent, Setup
from pytest_skillopt.core.paths import WINDOWS
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import clip, digest, redact
from pytest_skillopt.core.types import Item, Rollout, Skill, SkillKind, conversation_text

MOST_OUTPUT = 32 << 20
STEP_CHARS, ERROR_CHARS = 16_000, 400


@dataclass(frozen=True)
class Task:
    """What a program works with as the target. In any other role it only answers."""

    skill: Skill
    files: Mapping[str, bytes] = field(default_factory=dict)
    allow_exec: bool = False
    arguments: Sequence[str] = ()
    #: In a trigger test, the skills to choose among besides this one. The prompt then names none.
    rivals: Sequence[Skill] | None = None
    #: For a program with a sandbox of its own: what else its commands may read, and whether they reach the network.
    readable: Sequence[str] = ()
    network: bool = False
    mocks: Sequence[Mock] = ()
    #: In a conversation that goes turn by turn: what each earlier run changed, and the steps so far.
    changes: Sequence[Mapping[str, Any]] = ()
    steps: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(cls, attempt: Attempt, files: Mapping[str, bytes], rivals: Sequence[Skill] | None = None) -> Task:
        agent = attempt.settings.agent
        readable = [str(Path(path).expanduser().resolve()) for path in agent.sandbox_readable]
        sandbox = readable, agent.sandbox_network
        return cls(attempt.skill, files, attempt.allow_exec, agent.cli_args, rivals, *sandbox, mocks_of(attempt.item))

    def request(self, turns: Sequence[str], attempt: Attempt) -> Request:
        rivals = None if self.rivals is None else [rival.text for rival in self.rivals]
        more = [*self.readable, self.network, *self.mocks] if self.readable or self.network or self.mocks else []
        more += [self.skill.kind] if self.skill.kind is SkillKind.INSTRUCTIONS else []
        key = digest(self.skill.fingerprint, dict(self.files), self.allow_exec, list(self.arguments), rivals, *more)
        if self.changes:
            key = digest(key, self.changes, self.steps)
        messages = tuple({"role": "user", "content": text} for text in turns)
        return Request("", messages, data={"task": key}, salt=attempt.salt, fresh=attempt.fresh, hints={"task": self})


@dataclass(frozen=True)
class Turn:
    """One run of a program."""

    prompt: str
    workspace: Workspace
    task: Task | None
    #: When the whole call's time is up, by `time.monotonic`.
    deadline: float | None
    #: The system prompt of a role other than the target.
    instructions: str = ""
    mocks: Served = field(default_factory=Served)


@dataclass
class Transcript:
    answer: str = ""
    steps: list[dict[str, Any]] = field(default_factory=list)
    turns: int = 0
    #: Its tokens and cost, as far as it says.
    spent: Reply = field(default_factory=lambda: Reply(""))
    #: The names of the skills that it was seen to load.
    loaded: Sequence[str] = ()


class Program(Provider):
    agent = "program"
    keeps_time = True
    #: The prompt lists the item's files. `command:` promises the bare message.
    names_files: ClassVar[bool] = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        refuse_cost_budget(spec)

    def require(self, setup: Setup) -> None:
        """As `Agent.require`."""

    def installed(self, task: Task) -> Mapping[str, bytes]:
        """Files to put in the workspace besides the item's. Checks never see them."""
        return {}

    def workspace(self, *seeds: Mapping[str, bytes]) -> AbstractContextManager[Workspace]:
        return fresh_workspace(*seeds)

    @abstractmethod
    async def turn(self, turn: Turn) -> Transcript: ...

    async def complete(self, request: Request) -> Reply:
        task: Task | None = request.hints.get("task")
        deadline = time.monotonic() + self.spec.timeout if self.spec.timeout else None
        if task is None:
            with self.workspace() as workspace:
                prompt = "\n\n".join(filter(None, (request.system, _flattened(request.messages))))
                done = await self.turn(Turn(prompt, workspace, None, deadline, request.system))
            return replace(done.spent, text=done.answer)
        said: list[Mapping[str, Any]] = []
        runs: list[Transcript] = []
        steps: list[Mapping[str, Any]] = []
        with self.workspace(task.files, self.installed(task)) as workspace:
            for earlier_changes in task.changes:
                apply_changes(earlier_changes, workspace)
            before, mocks = state_of(workspace), Mocks(task.mocks, task.steps)
            try:
                for message in request.messages:
                    steps += [said[-1], message] if said else []
                    async with serve(mocks, workspace) as served:
                        runs.append(
                            await self.turn(Turn(_flattened([*said, message]), workspace, task, deadline, mocks=served))
                        )
                    said += [message, {"role": "assistant", "content": runs[-1].answer}]
                    steps += with_mocked_calls(runs[-1].steps, served.calls)
                changes = changes_since(before, workspace)
            except CallError as error:
                if earlier := [run.spent for run in runs if run.spent.input_tokens]:
                    error.spent = total([*earlier, error.spent] if error.spent else earlier)
                raise
        loaded = list(dict.fromkeys(name for run in runs for name in run.loaded))
        data = {"steps": cleaned(steps), "turns": sum(run.turns for run in runs), "changes": changes, "loaded": loaded}
        return replace(total([run.spent for run in runs]), text=runs[-1].answer, data=data)

    def environment(self) -> dict[str, str]:
        """The user's own, since the program needs its keys."""
        return dict(os.environ)

    async def execute(self, argv: Sequence[str], turn: Turn, **variables: str) -> Finished:
        """A run that is out of time comes back too, with what it had printed."""
        workspace = turn.workspace
        environment = {**self.environment(), "PWD": str(workspace.root), **variables}
        if turn.mocks.programs:
            environment["PATH"] = turn.mocks.search_path(environment.get("PATH", os.defpath))
        if WINDOWS:
            # We send and read UTF-8, and Python there would use the code page on a pipe.
            environment.setdefault("PYTHONIOENCODING", "utf-8")
        seconds = None if turn.deadline is None else turn.deadline - time.monotonic()
        finished = await run_process(
            argv, cwd=workspace.root, env=environment, stdin=turn.prompt, most_bytes=MOST_OUTPUT, seconds=seconds
        )
        if finished.code is None and not finished.timed_out:
            raise CallError(f"it printed more than {MOST_OUTPUT >> 20} MB")
        output, errors = (without_path(text, workspace) for text in (finished.output, finished.errors))
        return replace(finished, output=output, errors=errors)


class ProgramAgent(SessionAgent):
    supports = (MOCKS, USER, TURN_CHECKS)

    def require(self, setup: Setup) -> None:
        if not isinstance(setup.target, Program):
            raise InputError("agent.name 'program' is for a command or an agent CLI. Remove the key.")
        for item in setup.items:
            user_turns(item)
        setup.target.require(setup)

    def most_calls(self, item: Item, settings: Settings) -> int:
        return most_turns(item, settings) if _goes_by_turns(item) else 1

    @asynccontextmanager
    async def session(self, attempt: Attempt) -> AsyncIterator[Rollout]:
        program, item = attempt.target.provider, attempt.item
        assert isinstance(program, Program)
        task = Task.of(attempt, item.files)
        first, *rest = turns_as_text(item)
        opening = with_file_names(first, item) if program.names_files else first
        user = User(attempt) if _goes_by_turns(item) else None
        said: list[Mapping[str, Any]] = []
        texts = [opening] if user else [opening, *rest]
        with fresh_workspace(item.files) as workspace:
            rollout = Rollout("", workspace=workspace.root)
            while texts:
                request = task.request([conversation_text(said, texts[0]), *texts[1:]], attempt)
                reply = await attempt.target.ask(request, lambda reply: reply)
                apply_changes(reply.data["changes"], workspace)
                message = {"role": "user", "content": texts[0]}
                rollout = replace(
                    rollout,
                    answer=reply.text,
                    trajectory=(*rollout.trajectory, *([said[-1], message] if said else []), *reply.data["steps"]),
                    turns=(rollout.turns or 0) + reply.data["turns"] or None,
                    tokens=(rollout.tokens or 0) + reply.input_tokens + reply.output_tokens or None,
                )
                said += [message, {"role": "assistant", "content": reply.text}]
                task = replace(task, changes=(*task.changes, reply.data["changes"]), steps=rollout.trajectory)
                texts = [text] if user and (text := await user.answer(rollout)) else []
            yield rollout


def _goes_by_turns(item: Item) -> bool:
    """Something happens between the program's runs, so each is a call of its own."""
    return bool(user_of(item)) or any(check.turn for check in item.checks)


def total(spent: Sequence[Reply]) -> Reply:
    """The cost is unknown if any part's is."""
    costs = [part.cost for part in spent if part.cost is not None]
    return Reply(
        "",
        sum(part.input_tokens for part in spent),
        sum(part.output_tokens for part in spent),
        sum(part.cache_read_tokens for part in spent),
        sum(part.cache_write_tokens for part in spent),
        cost=sum(costs) if spent and len(costs) == len(spent) else None,
    )


def refuse_cost_budget(spec: ModelSpec) -> None:
    if spec.token_cap:
        raise InputError(
            f"a cost budget cannot bound what the {spec.role} {spec} spends. Budget calls or time instead."
        )


def without_path(text: str, workspace: Workspace) -> str:
    """The temporary folder's name would make each optimizer prompt new to the cache."""
    root = str(workspace.root)
    # Within JSON, a Windows path has each backslash twice.
    for spelling, separator in ((root, os.sep), (json.dumps(root)[1:-1], json.dumps(os.sep)[1:-1])):
        pattern = rf"{re.escape(spelling)}({re.escape(separator)}(?=[\w.]))?"
        text = re.sub(pattern, lambda match: "" if match[1] else ".", text)
    return text


def cleaned(value: Any) -> Any:
    """Steps from outside, with no secrets, stray surrogates or endless texts."""
    if isinstance(value, str):
        return clip(redact(value, lookalikes=False), STEP_CHARS).encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {cleaned(key): cleaned(inner) for key, inner in value.items()}
    return [cleaned(inner) for inner in value] if isinstance(value, list) else value


def file_identity(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:  # A program may be executable but not readable.
        return f"{path.stat().st_size} {path.stat().st_mtime_ns}"


def _flattened(messages: Sequence[Mapping[str, Any]]) -> str:
    *earlier, last = messages
    return conversation_text(earlier, str(last["content"]))
