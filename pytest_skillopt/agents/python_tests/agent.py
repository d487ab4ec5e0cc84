"""The agent that runs a Python test, handing each of its calls to the suite's own agent."""

from __future__ import annotations

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.conversation import require_sight
from pytest_skillopt.agents.python_tests.hosting import Hosting, files_of_tests
from pytest_skillopt.agents.python_tests.messages import NEEDS_ASYNC_PLUGIN, Answer, Call, Done, Start, Wants
from pytest_skillopt.agents.python_tests.overlap import QUESTIONS, question_of
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Agent, Attempt, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import redact
from pytest_skillopt.core.types import Item, Rollout


class PythonTests(Agent):
    def __init__(self) -> None:
        self._hosts: dict[tuple[asyncio.AbstractEventLoop, Path], tuple[Hosting, asyncio.Task[None]]] = {}
        self._tried: set[str] = set()

    def require(self, setup: Setup) -> None:
        if setup.mode == "train" and setup.settings.agent.search_calls:
            raise InputError(
                "agent.search_calls adds train items, so it goes with --skillopt-eval and not with training."
            )

    def most_calls(self, item: Item, settings: Settings) -> int:
        agent = settings.agent
        calls: int = agent.search_calls if item.extra.get("search") else item.extra.get("calls", 1)
        return calls * (agent.max_turns if agent.name == "tools" or "tools" in agent.model_fields_set else 1)

    async def run(self, attempt: Attempt) -> Rollout:
        """A test ends at a call that has no answer yet and starts again once it has, so calls overlap."""
        item, host = attempt.item, self._host(attempt)
        async with AsyncExitStack() as sessions:
            calls = _Calls(attempt, sessions)
            start = Start(item.place.path, item.extra["test"], calls.answered, waits=not item.extra.get("rerun", True))
            while isinstance(ended := await host.run(start, calls.answer), Wants):
                if item.fingerprint not in self._tried:
                    # Before paying for an answer, see that the test will ask the same thing again.
                    again = await host.run(start, calls.answer)
                    if again != ended:
                        start = replace(start, waits=True)
                        continue
                    self._tried.add(item.fingerprint)
                await calls.answer(ended)
        if ended.result.evidence == NEEDS_ASYNC_PLUGIN:
            raise InputError(f"{item.place}: {item.extra['test']}: {NEEDS_ASYNC_PLUGIN}.")
        return calls.rollout(ended)

    def _host(self, attempt: Attempt) -> Hosting:
        folder = Path(attempt.item.place.path).parents[attempt.item.extra["file"].count("/")]
        key = (asyncio.get_running_loop(), folder)
        if key not in self._hosts:
            if not (files := files_of_tests(folder)):
                raise InputError(
                    f"{attempt.item.place.path} is not here. Python tests need the same paths on each worker."
                )
            # The loop cancels what is left when the job ends, which is the time to close the host.
            keeper = asyncio.ensure_future(asyncio.sleep(float("inf")))
            keeper.add_done_callback(lambda _: self._hosts.pop(key)[0].close())
            self._hosts[key] = Hosting(files, attempt.settings), keeper
        return self._hosts[key][0]


class _Calls:
    """One test's calls. Their workspaces last until the test is done."""

    def __init__(self, attempt: Attempt, sessions: AsyncExitStack) -> None:
        self.answered: list[tuple[Call, Answer]] = []
        self._rollouts: list[Rollout] = []
        self._questions: list[str] = []
        self._attempt, self._sessions = attempt, sessions

    async def answer(self, wants: Wants) -> Answer:
        attempt, call = self._attempt, wants.call
        assert attempt.agent
        extra = {"turns": list(call.turns)}
        item = Item(f"{attempt.item.id}/{wants.number}", call.prompt, (), call.context, extra=extra, files=call.files)
        if not attempt.target.provider.agent:
            require_sight(replace(item, place=attempt.item.place), attempt.target.provider)
        rollout = await self._sessions.enter_async_context(attempt.agent.session(replace(attempt, item=item)))
        answer = Answer(rollout.answer)
        for name in Answer.__annotations__:
            setattr(answer, name, getattr(rollout, name))
        self.answered[wants.number :] = [(call, answer)]
        self._rollouts[wants.number :] = [replace(rollout, prompt=item.message)]
        self._questions[wants.number :] = [question_of(item)]
        return answer

    def rollout(self, done: Done) -> Rollout:
        """The first call's prompt, the last one's answer, and all between them as steps."""
        rollouts = self._rollouts[done.calls] or [Rollout("")]
        steps: list[Any] = []
        for one in rollouts:
            steps += [
                {"role": "user", "content": one.prompt},
                *one.trajectory,
                {"role": "assistant", "content": one.answer},
            ]
        result = replace(done.result, evidence=redact(done.result.evidence, lookalikes=False))
        images = {name: image for one in rollouts for name, image in one.images.items()}
        data = {"asserts": result, QUESTIONS: self._questions}
        whole = Rollout(rollouts[-1].answer, tuple(steps[1:-1]), data, prompt=rollouts[0].prompt, images=images)
        turns, tokens = sum(one.turns or 0 for one in rollouts), sum(one.tokens or 0 for one in rollouts)
        return replace(whole, turns=turns or None, tokens=tokens or None)
