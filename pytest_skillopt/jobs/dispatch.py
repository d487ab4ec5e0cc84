"""Carrying out plans. One suite's trouble never loses another's results."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack

from pytest_skillopt.core.errors import SkilloptError, Stopped, StopReason
from pytest_skillopt.core.text import remember_secrets
from pytest_skillopt.core.threads import gather
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.jobs.manifest import hashes
from pytest_skillopt.jobs.run import Run, storage_message
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.opening import unfinished_batch

SUITES_AT_ONCE = 8


async def carry_out(plans: Sequence[Plan], session: Session, job: Callable[[Run], Awaitable[None]]) -> None:
    """Do the job for each plan. Their records are in `session.conclusions`, where an interrupt leaves them too."""
    remember_secrets()
    for plan in plans:
        for spec in plan.models.values():
            session.limiter.cap(spec, *plan.suite.settings.model.rate_caps(spec.role))
    if len(plans) > 1:
        session.batch = _batch_to_resume(plans, session) or session.batch
    # A budget keeps calls back for one suite's report at a time.
    turns = asyncio.Semaphore(1 if session.options.limits else SUITES_AT_ONCE)

    async def one(plan: Plan) -> None:
        async with turns:
            with ExitStack() as cleanup:
                try:
                    run = Run(plan, session, cleanup)
                except (OSError, SkilloptError) as error:
                    message = storage_message(error) if isinstance(error, OSError) else str(error)
                    session.conclusions.append(Conclusion(plan.suite.name, 2, None, message=message))
                else:
                    await run.perform(job)

    try:
        await gather(map(one, plans))
    finally:
        await session.providers.close()


def _batch_to_resume(plans: Sequence[Plan], session: Session) -> str | None:
    for plan in plans:
        hashed = hashes(plan, session.options, session.providers)
        if batch := unfinished_batch(plan.output, plan.suite.name, plan.kind, hashed):
            return batch
    return None


def exit_code(conclusions: Sequence[Conclusion]) -> int:
    return max((conclusion.exit_code for conclusion in conclusions), default=2)


async def carry_out_one(plan: Plan, session: Session, job: Callable[[Run], Awaitable[None]]) -> RunRecord:
    """Raises `Stopped` if no record could be stored."""
    await carry_out([plan], session, job)
    conclusion = session.conclusions[-1]
    if not conclusion.record:
        raise Stopped(StopReason.STORAGE, conclusion.message)
    return conclusion.record
