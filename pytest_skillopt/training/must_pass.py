"""Whether a new skill passes every must_pass item, as the gate will ask once it is promoted."""

from __future__ import annotations

from collections.abc import Iterable

from pytest_skillopt.core.types import Item, Outcome, Skill, Status
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.skills.description import Description


def must_pass_items(plan: Plan) -> list[Item]:
    """Less those of the test split, which the verdict scores."""
    return [item for item in (*plan.splits["train"], *plan.splits["val"], *plan.aside) if item.must_pass]


async def run_must_pass(run: Run, best: Skill) -> None:
    if best != run.plan.skill and (items := must_pass_items(run.plan)):
        skill = best.whole if isinstance(best, Description) else best
        scores = await run.evaluate(skill, items, "best skill on must_pass items", tolerant=True)
        run.folder.write_predictions("must_pass_best", scores.values())
        note_must_pass(run, scores.values())


def note_must_pass(run: Run, outcomes: Iterable[Outcome]) -> None:
    """Add these outcomes of the best skill to the record. As in the gate, one failure is enough."""
    record = run.record
    for outcome in outcomes:
        status = outcome.as_failure().status
        if outcome.item.must_pass and status is not Status.PASSED:
            keys = record.must_pass_failed if status is Status.FAILED else record.must_pass_unscored
            if outcome.item.id not in keys:
                keys.append(outcome.item.id)
