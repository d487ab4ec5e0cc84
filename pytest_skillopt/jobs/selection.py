"""Applying pytest's selection of checks to an outcome."""

from __future__ import annotations

from dataclasses import replace

from pytest_skillopt.core.types import CheckResult, Outcome, Status
from pytest_skillopt.jobs.run import Run


def as_selected(run: Run, outcome: Outcome) -> Outcome:
    """Checks that pytest's selection left out count for nothing."""
    results = tuple(
        CheckResult(Status.SKIPPED, "deselected", expected=result.expected)
        if (outcome.item.id, index) in run.plan.deselected
        else result
        for index, result in enumerate(outcome.results)
    )
    return replace(outcome, results=results)
