"""Scoring a skill several times on the same items."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import count
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import CheckResult, Item, Outcome, Skill, Status
from pytest_skillopt.execution.evaluator import Cutoff, Evaluator
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.rollouts import Runner
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import SO_FAR

#: By item id, one outcome for each time that the item was run.
Draws = dict[str, list[Outcome]]


class _NoAnswerFails:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def attempt(self, job: Job) -> Outcome:
        return (await self._runner.attempt(job)).as_failure()


def evaluator(run: Run, plan: Plan, *, no_answer_fails: bool = False) -> Evaluator:
    """Pass `no_answer_fails` only where another skill's answers will show that the back end is not to blame."""
    runner = _NoAnswerFails(run.session.runner) if no_answer_fails else run.session.runner
    return Evaluator(plan, runner, run.session.options.concurrency, run.emit)


async def draw(
    run: Run,
    evaluate: Evaluator,
    skill: Skill,
    items: Sequence[Item],
    phase: str,
    repeats: range,
    *,
    cutoff: Cutoff | None = None,
    arrived: Callable[[Outcome], None] | None = None,
) -> Draws:
    """The skill's outcomes on each item, one for each repeat."""
    if not items:
        return {}
    one_pass = partial(evaluate, skill, items, phase, cutoff=cutoff, arrived=arrived)
    passes = await gather(one_pass(repeat=n, quiet=n != repeats[-1]) for n in repeats)
    draws = {}
    for key in passes[0]:
        draws[key] = [as_selected(run, scores[key]) for scores in passes]
    return draws


def every(draws: Draws) -> list[Outcome]:
    return [outcome for outcomes in draws.values() for outcome in outcomes]


def worst(outcomes: Sequence[Outcome], index: int | None = None) -> Outcome:
    """The first outcome in which the item, or its check at `index`, did worst."""
    order = [Status.ERRORED, Status.FAILED, Status.PASSED, Status.SKIPPED]
    return min(outcomes, key=lambda one: order.index(one.status if index is None else one.results[index].status))


def store_so_far(run: Run, name: str, items: Sequence[Item], arrived: Iterable[Outcome]) -> list[Outcome]:
    """Store what a pass had when the run stopped, apart from the whole passes that a gate or a baseline reads."""
    draws: Draws = {item.id: [] for item in items}
    for outcome in arrived:
        draws[outcome.item.id].append(as_selected(run, outcome))
    outcomes = [worst(drawn) for drawn in draws.values() if drawn]
    if outcomes:
        with suppress(OSError):  # A full disk must not hide why the run stopped.
            run.folder.write_predictions(name + SO_FAR, outcomes)
    return outcomes


def require_scored(outcomes: Iterable[Outcome], phase: str = "") -> None:
    """The gate decides on whole evidence or not at all."""
    errors = {outcome.item.id: outcome.error for outcome in outcomes if outcome.status is Status.ERRORED}
    if errors:
        key, error = next(iter(errors.items()))
        where = f" ({phase})" if phase else ""
        raise Stopped(StopReason.BACKEND, f"{count(len(errors), 'item')} could not be scored{where}. {key}: {error}")


def require_an_answer(before: Draws, after: Draws, phase: str) -> None:
    """Stop the run if neither skill drew an answer on some item.

    An item that neither skill draws an answer on says nothing of either.
    """
    unanswered = []
    for key in before.keys() & after.keys():
        if all(outcome.no_answer for outcome in before[key]):
            unanswered += [outcome for outcome in after[key] if outcome.no_answer]
    if unanswered:
        items = count(len({outcome.item.id for outcome in unanswered}), "item")
        first = min(unanswered, key=lambda outcome: outcome.item.id)
        cause = next(result.evidence for result in first.results if result.status is not Status.PASSED)
        message = f"{items} could not be scored with either skill ({phase}). {first.item.id}: {cause}"
        raise Stopped(StopReason.BACKEND, message)


def as_selected(run: Run, outcome: Outcome) -> Outcome:
    """Checks that pytest's selection left out count for nothing."""
    results = tuple(
        CheckResult(Status.SKIPPED, "deselected", expected=result.expected)
        if (outcome.item.id, index) in run.plan.deselected
        else result
        for index, result in enumerate(outcome.results)
    )
    return replace(outcome, results=results)
