"""Running a suite's items in process, on a model that plays given turns."""

import asyncio

from pytest_skillopt import Provider, Reply
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.execution.rollouts import RolloutRunner
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY, MemoryBroker
from tests.support.suites import items_of


def run(path, *turns, allow_exec=False, settings=(), tools=True):
    """The outcomes, in the order written. A turn is a text, or a list of (tool, arguments). Graders are scripted."""

    class Playing(Provider):
        scripted, calls_tools = True, tools

        async def complete(self, request):
            turn = turns[min(sum(message["role"] == "assistant" for message in request.messages), len(turns) - 1)]
            if isinstance(turn, str):
                return Reply(turn, 1000, 100)
            calls = [{"id": str(n), "name": name, "arguments": given} for n, (name, given) in enumerate(turn)]
            return Reply("", 1000, 100, data={"tool_calls": calls})

    registry = Registry({**REGISTRY.providers, "playing": Playing}, REGISTRY.agents, REGISTRY.checks, REGISTRY.readers)
    overrides = ("model.target=playing", "model.grader=scripted", *settings)
    suite = load_suite(path, registry, overrides, allow_exec=allow_exec)
    plan = Plan("eval", suite, suite.skill, suite.skill_path, suite.splits, path / "outputs", overrides)
    plan = with_models(plan, Options(path, allow_exec=allow_exec), registry)

    async def work():
        runner = RolloutRunner(registry, Providers(registry).__getitem__, lambda name: MemoryBroker())
        return [await runner.attempt(plan.job(suite.skill, item, repeat=0, fresh=False)) for item in items_of(suite)]

    return asyncio.run(work())


def states(outcome):
    """A letter for each check: passed, failed, errored, skipped, or x for a failure that a threshold excuses."""
    return "".join("x" if result.excused else result.status.value[0] for result in outcome.results)


def write(path, content):
    return ("write", {"path": path, "content": content})
