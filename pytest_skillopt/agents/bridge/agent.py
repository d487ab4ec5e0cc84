"""Giving each task a bridge of its own, and taking the bridge's verdict."""

from __future__ import annotations

import asyncio
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from pytest_skillopt.agents.bridge.provider import Bridge
from pytest_skillopt.agents.conversation import turns_as_text, user_turns
from pytest_skillopt.core.calls import Request
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Agent, Attempt, Setup
from pytest_skillopt.core.types import Rollout


class _Devices:
    """Lends each bridge to one task at a time, over all suites."""

    def __init__(self) -> None:
        self._busy: set[str] = set()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def borrow(self, urls: Sequence[str]) -> AsyncIterator[str]:
        while not (url := next((url for url in urls if url not in self._busy), "")):
            await self._freed.wait()
        self._busy.add(url)
        try:
            yield url
        finally:
            self._busy.remove(url)
            self._freed.set()
            self._freed.clear()


class BridgeAgent(Agent):
    def __init__(self) -> None:
        self._devices: WeakKeyDictionary[asyncio.AbstractEventLoop, _Devices] = WeakKeyDictionary()

    def require(self, setup: Setup) -> None:
        if not isinstance(setup.target, Bridge):
            raise InputError("agent.name 'bridge' is for the target bridge:URL. Remove the key.")
        for item in setup.items:
            user_turns(item)

    async def run(self, attempt: Attempt) -> Rollout:
        bridge = attempt.target.provider
        assert isinstance(bridge, Bridge)
        data = {"body": _body(attempt), "versions": await bridge.versions()}
        # The wait for a device comes before the call, so that it counts against no timeout or budget.
        async with self._devices.setdefault(asyncio.get_running_loop(), _Devices()).borrow(bridge.urls) as url:
            request = Request("", (), data=data, salt=attempt.salt, fresh=attempt.fresh, hints={"url": url})
            reply = await attempt.target.ask(request, lambda reply: reply)
        return Rollout(
            reply.text,
            tuple(reply.data["steps"]),
            {"judge": reply.data["judge"]},
            turns=reply.data["turns"],
            tokens=reply.input_tokens + reply.output_tokens or None,
            images={name: b64decode(content) for name, content in reply.data["images"].items()},
        )


def _body(attempt: Attempt) -> dict[str, Any]:
    def encoded(files: Mapping[str, bytes]) -> dict[str, str]:
        return {name: b64encode(content).decode() for name, content in files.items()}

    item, skill = attempt.item, attempt.skill
    turns = turns_as_text(item)
    task = {"id": item.id, "turns": turns, "files": encoded(item.files), "setup": item.extra.get("setup")}
    judges = [check.value for check in item.checks if check.type == "bridge" and not check.skip]
    return {
        "skill": {"text": skill.text, "body": skill.body, "files": encoded(skill.files)},
        "task": task,
        "judge": judges[0] if judges else None,
    }
