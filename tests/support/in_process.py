"""Training and evaluation without pytest or HTTP, for tests that need many runs."""

import asyncio
import json
from dataclasses import dataclass, field, replace

from pytest_skillopt import Provider, Reply
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.options import Options
from pytest_skillopt.gate.planning import plans_for
from pytest_skillopt.gate.subject import Subject
from pytest_skillopt.jobs.dispatch import carry_out
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.planning.plans import planned_job, ready
from pytest_skillopt.plugin import builtin
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.training.plan import plan_training


@dataclass
class Trained:
    #: The role and request of each call that reached a model.
    calls: list = field(default_factory=list)
    folder: RunFolder = None
    exit_code: int = 0

    @property
    def result(self):
        return self.folder.json("result.json")

    @property
    def steps(self):
        return self.folder.json("history.json")["steps"]

    @property
    def skill(self):
        return self.folder.text("best_skill.md")

    def requests(self, purpose):
        return [request for _, request in self.calls if request.purpose == purpose]


def train(suite, reply, *settings, listeners=(), searches=None, **options):
    """`reply(role, system, user)` gives a model's text, a `Reply`, or JSON as a dict."""

    def plan(chosen, registry):
        return plan_training([suite], chosen, registry)

    return _carry_out(plan, suite, reply, settings, listeners, searches, options)


def evaluate(suite, reply, *settings, **options):
    def plan(chosen, registry):
        return plans_for(Subject(None, [suite]), chosen, registry)[0]

    return _carry_out(plan, suite, reply, settings, (), None, options)


def _carry_out(planner, suite, reply, settings, listeners, searches, options):
    trained = Trained()

    class Simulated(Provider):
        scripted = True

        async def complete(self, request):
            trained.calls.append((self.spec.role, request))
            await asyncio.sleep(0)
            given = reply(self.spec.role, request.system, request.messages[-1]["content"])
            text = json.dumps(given) if isinstance(given, dict) else given
            return given if isinstance(given, Reply) else Reply(text, 100, 10)

    registry = Registry(
        {"simulated": Simulated},
        builtin.pytest_skillopt_agents(),
        builtin.pytest_skillopt_checks(),
        builtin.pytest_skillopt_readers(),
        {**builtin.pytest_skillopt_searches(), **(searches or {})},
    )
    chosen = replace(Options(suite.parent, overrides=("model.target=simulated", *settings)), **options)
    plans = [ready(plan, chosen, registry) for plan in planner(chosen, registry)]
    session = Session(chosen, registry, listeners)
    asyncio.run(carry_out(plans, session, planned_job))
    (conclusion,) = session.conclusions
    trained.folder, trained.exit_code = conclusion.record.folder, conclusion.exit_code
    return trained
