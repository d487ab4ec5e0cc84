"""The part of training or pruning that a spent budget may cut short."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from pytest_skillopt.core.errors import Stopped
from pytest_skillopt.core.threads import gather
from pytest_skillopt.jobs.run import Run


async def within_budget(run: Run, work: Callable[[], Awaitable[None]]) -> Stopped | None:
    """Connect to the models and do the work, then release the calls that were kept back for the final report.

    A spent budget's stop is returned, for the job to raise once it has reported. Any other stop is raised.
    """
    budget = run.session.budget
    try:
        async with budget.clock():
            run.emit("phase", name="connect", items=[])
            await gather(run.session.providers[spec].prepare() for spec in run.plan.models.values())
            await work()
    except Stopped as stop:
        if not stop.reason.is_budget:
            raise
        return stop
    finally:
        budget.reserved = 0
    return None
