"""ALFWorld (Shridhar et al. 2021): household tasks in a text game, played on the real engine."""

from __future__ import annotations

import asyncio
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pytest_skillopt.agents.conversation import Conversation
from pytest_skillopt.agents.processes import require_posix, supervised, until_readable
from pytest_skillopt.core.errors import CallError, Fault, InputError
from pytest_skillopt.core.extensions import Agent, Attempt, CheckType, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Item, Rollout, Status
from pytest_skillopt.envs.answers import last_line
from pytest_skillopt.envs.environment import Data, Environment, with_starting_skill
from pytest_skillopt.envs.rows import Row

GAME = "game.tw-pddl"
ENGINE = Path(__file__).with_name("alfworld_engine.py")
ENGINE_SECONDS = 300
BRIEF = "You act in a text game, one command a turn. End each reply with a command between <action> and </action>."
_ACTION = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.DOTALL | re.IGNORECASE)
_TASK = re.compile(r'Your task is to: ([^"]+)')


class ALFWorld(Environment):
    name = "alfworld"
    defaults = with_starting_skill(name, {"agent.name": name})
    source = (
        "Run alfworld-download, and set ALFWORLD_DATA or env.data_root to the folder that holds json_2.1.1. "
        "List the games as rows with a gamefile in train/, val/ and test/ under env.split_dir."
    )
    fields = ("gamefile",)

    def roots(self, folder: Path, settings: Settings) -> list[Path]:
        downloaded = Path(os.environ.get("ALFWORLD_DATA") or "~/.cache/alfworld").expanduser()
        return [*super().roots(folder, settings), downloaded]

    def item(self, row: Row, data: Data) -> Item:
        name = row.text("gamefile")
        content = data.file(name, row)
        kind = row.text("task_type", required=False)
        notes = kind and f"Kind of task: {kind}"
        return Item("", _task(name, content), (Check("won"),), f"Game: {name}", notes, files={GAME: content})


def _task(name: str, content: bytes) -> str:
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        game = json.loads(content)
        if game["pddl_problem"].strip():
            return str(_TASK.findall(game["grammar"])[0] if "grammar" in game else game["task"].strip())
    raise ValueError(f"{name} is not an ALFWorld game. It needs JSON with pddl_problem, and grammar or task")


class Player(Agent):
    def require(self, setup: Setup) -> None:
        require_posix("ALFWorld")
        if not all(map(find_spec, ("alfworld", "textworld", "fast_downward"))):
            raise InputError('ALFWorld needs its extra. In a checkout, run: pip install ".[alfworld]"')

    def most_calls(self, item: Item, settings: Settings) -> int:
        return settings.env.max_steps

    async def run(self, attempt: Attempt) -> Rollout:
        conversation, steps = Conversation(attempt), []
        with _engine(attempt.item.files[GAME]) as engine:
            state = await engine.state()
            steps.append({"observation": state["observation"]})
            opening = f"{BRIEF}\n\n"
            while not state["won"] and len(steps) <= attempt.settings.env.max_steps:
                conversation.say(f"{opening}{state['observation']}\n\nCommands: {'; '.join(state['commands'])}")
                action, opening = _action((await conversation.reply()).text), ""
                state = await engine.step(action)
                steps.append({"action": action, "observation": state["observation"]})
        # The lists of commands would crowd the moves out of what the optimizer reads.
        return replace(conversation.rollout(), trajectory=tuple(steps), data={"won": state["won"]})


def _action(reply: str) -> str:
    return one_line([last_line(reply), *_ACTION.findall(reply)][-1].lower(), 200).strip("`.> ")


class Won(CheckType):
    """The ALFWorld game was won."""

    def require(self, setup: Setup) -> None:
        if setup.target.agent or setup.settings.agent.name != ALFWorld.name:
            raise InputError("ALFWorld needs its own agent. Choose a chat model as the target; leave agent.name unset.")

    def describe(self, check: Check) -> str:
        return "completes the task"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        if rollout.data["won"]:
            return CheckResult(Status.PASSED)
        return CheckResult(Status.FAILED, f"the task was not done after {rollout.turns} steps")


class _Engine:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        assert process.stdin and process.stdout
        self._commands, self._states, self._log = process.stdin, process.stdout, log

    async def step(self, action: str) -> dict[str, Any]:
        with suppress(BrokenPipeError):  # `state` says why it ended.
            self._commands.write(f"{json.dumps(action)}\n".encode())
        return await self.state()

    async def state(self) -> dict[str, Any]:
        try:
            await asyncio.wait_for(until_readable(self._states.fileno()), ENGINE_SECONDS)
        except TimeoutError:
            raise CallError(f"the ALFWorld engine gave no answer in {ENGINE_SECONDS} s", Fault.TIMEOUT) from None
        if line := self._states.readline():
            return dict(json.loads(line))
        raise CallError(f"the ALFWorld engine ended: {one_line(last_line(self._log.read_text(errors='replace')), 300)}")


@contextmanager
def _engine(game: bytes) -> Iterator[_Engine]:
    with TemporaryDirectory(prefix="skillopt-", ignore_cleanup_errors=True) as folder:
        Path(folder, GAME).write_bytes(game)
        log = Path(folder, "log")
        kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "HOME") if name in os.environ}
        env = {**kept, "ALFWORLD_DATA": folder, "TMPDIR": folder}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with (
            log.open("wb") as errors,
            supervised([sys.executable, "-P", str(ENGINE), GAME], cwd=folder, env=env, stderr=errors, **pipes) as child,
            child.stdin or nullcontext(),
            child.stdout or nullcontext(),
        ):
            yield _Engine(child, log)
