"""From a command's options to its plans, and the job that carries each one out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.coverage import prune, require_parts
from pytest_skillopt.execution.options import Limits, Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.gate import EvalPlan, gate, plan_gates, with_gate_models
from pytest_skillopt.jobs.manifest import hashes
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.planning.estimate import require_enough
from pytest_skillopt.runs.opening import would_resume
from pytest_skillopt.suites.discovery import suite_folders
from pytest_skillopt.training import judge_picked, plan_training, train, with_search

#: Gives the registry, with what the conftest.py files of these suites add.
Plugins = Callable[[Sequence[Path]], Registry]


def read_plans(options: Options, plugins: Plugins) -> tuple[Sequence[Plan], Registry, Sequence[NotRun]]:
    """A plan for each suite that is to be run, as yet with no models. With some that are not, there may be none."""
    if options.gate.skill is None:
        folders = suite_folders(options.paths or [Path.cwd()], plugins(()))
        registry = plugins(folders)
        return plan_training(folders, options, registry), registry, ()
    return plan_gates(options, plugins)


def ready(plan: Plan, options: Options, registry: Registry) -> Plan:
    """The plan with every model that it needs. All bad input has been found by now, before any call."""
    require_parts(plan)
    plan = with_models(plan, options, registry)
    plan = with_gate_models(plan, options, registry) if isinstance(plan, EvalPlan) else with_search(plan, registry)
    plan = _within_budget(plan, options, registry)
    for path in (plan.output, *plan.output.parents):
        if path.is_file():
            raise InputError(f"{path} is a file, so runs cannot go in {plan.output}. Pass --skillopt-output DIR.")
    return plan


def _within_budget(plan: Plan, options: Options, registry: Registry) -> Plan:
    """A stopped run may have only a few calls left, so a budget too small for a new run all goes on those."""
    try:
        require_enough(plan, options.limits, registry)
    except InputError:
        if not would_resume(plan.output, plan.suite.name, plan.kind, hashes(plan, options, Providers(registry))):
            raise
        require_enough(plan, Limits(seconds=options.limits.seconds), registry)
        return replace(plan, keeps_back=False)
    return plan


async def planned_job(run: Run) -> None:
    if run.plan.mode == "eval":
        await gate(run)
    elif run.plan.picked:
        await judge_picked(run)
    elif run.plan.suite.settings.train.prune:
        await prune(run)
    else:
        await train(run)
