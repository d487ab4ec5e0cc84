"""How much a search may ask for."""

from __future__ import annotations

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.small_suite import runnable_items, writes_lines
from pytest_skillopt.training.search import search_of
from pytest_skillopt.training.work import Estimate, Sizes


def sizes_of(plan: Plan, registry: Registry) -> Sizes:
    small = plan.suite.is_small
    train, validation = len(plan.splits["train"]), len(plan.splits["val"])
    validation += sum(item.must_pass for item in plan.splits["train"])  # They choose among candidates too.
    if small:
        train = validation = len(runnable_items(plan))
    return Sizes(train, validation, plan.suite.settings, writes_lines(plan, registry), small)


def estimate_of(plan: Plan, registry: Registry) -> Estimate:
    return search_of(plan.suite, registry).estimate(sizes_of(plan, registry))
