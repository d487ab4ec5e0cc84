"""What a search is. Plugins add theirs through `pytest_skillopt_searches`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from pytest_skillopt.core.errors import InputError, StopReason, nearest
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.small_suite import runnable_items, writes_lines
from pytest_skillopt.training.work import Estimate, Sizes, Work

if TYPE_CHECKING:
    from pytest_skillopt.training.context import Training


class Search(ABC):
    """Proposes candidates and asks for their scores. Which one is exported is read from the scores, not chosen here.

    It must depend only on its settings and on the models' replies: a stopped run resumes by running it again.
    """

    #: Its candidates may quote train items as worked examples.
    quotes_examples = True
    #: Config keys that it does not read. A user who sets one is told.
    ignores: tuple[str, ...] = ()

    @abstractmethod
    async def run(self, training: Training) -> StopReason | None:
        """Search until it no longer pays. None means that it ran to its end."""

    def estimate(self, sizes: Sizes) -> Estimate:
        """The work for a dry run. By default, each step takes a batch, one request and one validation pass."""
        step = Work(sizes.batch, sizes.validation, 1)
        start = Work(validation=sizes.validation)
        whole = start + step * sizes.steps
        return Estimate(start + step, whole, whole)


def search_of(suite: Suite, registry: Registry) -> Search:
    name = suite.settings.train.search
    search = registry.searches.get(name)
    if not isinstance(search, Search):
        raise InputError(f"{suite.root}: unknown train.search {name!r}. {nearest(name, registry.searches)}")
    return search


def sizes_of(plan: Plan, registry: Registry) -> Sizes:
    small = plan.suite.is_small
    train, validation = len(plan.splits["train"]), len(plan.splits["val"])
    validation += sum(item.must_pass for item in plan.splits["train"])  # They choose among candidates too.
    if small:
        train = validation = len(runnable_items(plan))
    lines = writes_lines(plan, registry)
    tools = not lines and getattr(registry.providers[plan.models["optimizer"].provider], "calls_tools", False)
    return Sizes(train, validation, plan.suite.settings, lines, small, tools)


def estimate_of(plan: Plan, registry: Registry) -> Estimate:
    return search_of(plan.suite, registry).estimate(sizes_of(plan, registry))
