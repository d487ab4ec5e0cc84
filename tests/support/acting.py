"""Rollouts in this process, and replies with tool calls for the loopback server."""

import asyncio
import json
import os
import time
from dataclasses import replace

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Skill
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.rollouts import RolloutRunner
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.plugin import builtin
from tests.support.server import completion

REGISTRY = Registry(
    builtin.pytest_skillopt_providers(),
    builtin.pytest_skillopt_agents(),
    builtin.pytest_skillopt_checks(),
    builtin.pytest_skillopt_readers(),
)
SKILL = Skill("Keep notes.\n", "---\nname: notes\ndescription: Keeps notes.\n---\n")


class MemoryBroker:
    """Lets every call through, and caches as JSON does."""

    def __init__(self):
        self.calls, self._keys, self._cache = 0, {}, {}

    async def admit(self, ticket):
        self._keys[ticket.id] = ticket.key
        self.calls += ticket.key not in self._cache
        return self._cache.get(ticket.key)

    def settle(self, ticket_id, receipt):
        if (reply := receipt.reply) and not receipt.unusable:
            self._cache[self._keys[ticket_id]] = type(reply)(**json.loads(json.dumps(vars(reply))))


def roll_out(item, target, *, skill=SKILL, agent="tools", allow_exec=False, broker=None, env=None, **agent_settings):
    settings = Settings.model_validate({"model": {"target": target}, "agent": agent_settings, "env": env or {}})
    spec, broker = model_spec("target", settings), broker or MemoryBroker()

    async def work():
        providers = Providers(REGISTRY)
        job = Job("suite", settings, providers[spec].agent or agent, spec, None, skill, item, allow_exec=allow_exec)
        if spec.provider == "openai":
            job = replace(job, **{role: replace(spec, role=role, name=role) for role in ("user", "grader")})
        try:
            return await RolloutRunner(REGISTRY, providers.__getitem__, lambda _: broker).attempt(job)
        finally:
            await providers.close()

    return asyncio.run(work())


def calling(call, *uses):
    """A reply, in the API that `call` speaks, that makes these (tool, arguments) calls."""
    raw, ids = completion(call, ""), [f"id{len(call.body['messages'])}_{n}" for n in range(len(uses))]
    if call.path.endswith("/messages"):
        blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, (n, a) in zip(ids, uses, strict=True)]
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
        raw.body.update(content=[thinking, *blocks], stop_reason="tool_use")
    else:
        functions = [{"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)} for name, a in uses]
        made = [{"id": i, "type": "function", "function": f} for i, f in zip(ids, functions, strict=True)]
        raw.body["choices"][0].update(
            message={"role": "assistant", "content": None, "tool_calls": made}, finish_reason="tool_calls"
        )
    return raw


def playing(*turns):
    """A model whose nth reply is the nth of these: a text, or a list of (tool, arguments)."""

    def respond(call):
        turn = turns[min(sum(m["role"] == "assistant" for m in call.body["messages"]), len(turns) - 1)]
        return turn if isinstance(turn, str) else calling(call, *turn)

    return respond


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(condition())


def is_alive(pid):
    if os.name == "nt":  # There, signal 0 is Ctrl-C.
        import _winapi

        try:
            handle = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, int(pid))
        except OSError:
            return False
        running = _winapi.WaitForSingleObject(handle, 0) == _winapi.WAIT_TIMEOUT
        _winapi.CloseHandle(handle)
        return running
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True
