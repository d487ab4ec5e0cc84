"""From a command's options to its plans, and the job that carries each one out."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.coverage.pruning import prune
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.gate.baseline_models import with_baseline_models
from pytest_skillopt.gate.baselines import with_baselines
from pytest_skillopt.gate.comparison import with_other_targets
from pytest_skillopt.gate.job import evaluate
from pytest_skillopt.gate.plan import EvalPlan, Subject, plan_evaluation
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.training.job import train
from pytest_skillopt.training.plan import with_search


def plan_with_baselines(subject: Subject, split: str | None, options: Options, registry: Registry) -> list[Plan]:
    """An evaluation's plans, each with the baseline that it is gated against."""
    plans = plan_evaluation(subject, split, options, registry)
    return list(with_baselines(plans, options.gate, registry))


def with_every_model(plans: Sequence[Plan], options: Options, registry: Registry) -> list[Plan]:
    """The plans with their own models and, for an evaluation, the targets to compare and the baseline's models."""
    ready = [with_models(plan, options, registry) for plan in plans]
    ready = [with_search(plan, registry) if plan.mode == "train" else plan for plan in ready]
    for add_models in (with_other_targets, with_baseline_models):
        for index, plan in enumerate(ready):
            if isinstance(plan, EvalPlan):
                ready[index] = add_models(plan, options, registry)
    return ready


async def planned_job(run: Run) -> None:
    if run.plan.mode == "eval":
        await evaluate(run)
    elif run.plan.suite.settings.train.prune:
        await prune(run)
    else:
        await train(run)
