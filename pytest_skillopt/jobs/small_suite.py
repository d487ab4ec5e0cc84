"""What training on a small suite takes beyond the search: repeats of its items, and variations of them."""

from __future__ import annotations

from collections import Counter

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.types import Item
from pytest_skillopt.execution.plan import Plan, graded_types
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.suites.splits import is_runnable

#: The key under which a variation names the item that it varies.
VARIES = "varies"
#: Screening tries a variation's rubrics on a good answer and on an evasive one.
SCREENING_CALLS = 2


def runnable_items(plan: Plan) -> list[Item]:
    return [item for item in plan.splits["train"] if is_runnable(item)]


def items_to_vary(plan: Plan, registry: Registry) -> list[Item]:
    """The items of a small suite that get variations: those whose every part a draft can have."""
    settings = plan.suite.settings
    if settings.train.prune:
        return []
    if not plan.suite.is_small or not settings.train.variations or writes_lines(plan, registry):
        return []
    return [
        item
        for item in runnable_items(plan)
        if not (item.agent or VARIES in item.extra or any(check.turn for check in item.checks))
    ]


def writes_lines(plan: Plan, registry: Registry) -> bool:
    embedded = Providers(registry)[plan.models["optimizer"]].embedded
    return plan.suite.settings.optimizer.writes_lines(embedded)


def repeat_calls(plan: Plan, registry: Registry) -> Counter[str]:
    """Both skills on every repeat of every item."""
    if not plan.suite.is_small:
        return Counter()
    return +Counter(plan.rollout_calls(runnable_items(plan) * 2 * plan.suite.settings.train.repeats, registry))


def variation_calls(plan: Plan, registry: Registry) -> Counter[str]:
    """Writing and screening the variations, and both skills on each."""
    items, each = items_to_vary(plan, registry), plan.suite.settings.train.variations
    calls = Counter(plan.rollout_calls(items * 2 * each, registry))
    calls["optimizer"] += len(items)
    calls["grader"] += SCREENING_CALLS * each * sum(bool(graded_types(item, registry)) for item in items)
    return +calls
