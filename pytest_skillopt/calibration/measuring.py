"""Having a grader judge the labelled answers, and counting where it agrees."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from pytest_skillopt.calibration.kappa import Table
from pytest_skillopt.calibration.labels import Case, Label
from pytest_skillopt.checks.grader import grade
from pytest_skillopt.core.calls import Asker, Provider, Reply, Request
from pytest_skillopt.core.errors import CallError, Stopped, StopReason
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.core.types import Item, Status
from pytest_skillopt.models import prices
from pytest_skillopt.runs.manifest import TRUSTED_KAPPA

T = TypeVar("T")

#: A cheaper grader may fall so far short of the best one's agreement.
TOLERANCE = 0.05


@dataclass(frozen=True)
class Judged:
    label: Label
    passed: bool
    #: The grader's reason and quote.
    evidence: str


@dataclass(frozen=True)
class Measurement:
    #: As `Grading.name` gives it.
    grader: str
    judged: Sequence[Judged]
    #: Labels on which the grader gave no verdict. They count neither for nor against it.
    ungraded: int = 0
    scripted: bool = False
    #: Dollars for a thousand verdicts, if the price is known.
    cost: float | None = None

    def record(self) -> dict[str, Any]:
        by_rubric: dict[str, list[Judged]] = {}
        for judged in self.judged:
            by_rubric.setdefault(judged.label.case.rubric, []).append(judged)
        return {
            "grader": self.grader,
            **figures(self.judged),
            "ungraded": self.ungraded,
            "scripted": self.scripted,
            "cost_per_1000": self.cost,
            "rubrics": [{"rubric": rubric, **figures(judged)} for rubric, judged in by_rubric.items()],
            "disagreements": [_disagreement(judged) for judged in self.judged if judged.passed != judged.label.passed],
        }


def figures(judged: Sequence[Judged]) -> dict[str, Any]:
    table = Table.of((one.label.passed, one.passed) for one in judged)
    return {
        "labels": len(judged),
        "agreement": table.agreement if judged else None,
        "kappa": table.kappa if judged else None,
        "kappa_ci95": table.kappa_interval() if judged else None,
        "false_passes": table.false_passes,
        "false_fails": table.false_fails,
    }


def _disagreement(judged: Judged) -> dict[str, Any]:
    label = judged.label
    return {
        "kind": "false pass" if judged.passed else "false fail",
        "place": from_here(label.place),
        "prompt": label.case.prompt,
        "answer": label.case.answer,
        "rubric": label.case.rubric,
        "passed": label.passed,
        "evidence": judged.evidence,
    }


class CaseGrader:
    """Asks about a case just as a run would, with the notes and files of the suite's item that has its prompt."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._items = {item.transcript: item for item in suite.items}

    def item_of(self, case: Case) -> Item:
        return replace(self._items.get(case.prompt) or Item("", case.prompt), id=case.key)

    async def judge(self, label: Label, grader: Asker, instructions: str, repeat: int = 0) -> Judged:
        suite, case = self._suite, label.case
        grading = replace(suite.grading, instructions=instructions)
        attempt = Attempt(suite.skill, self.item_of(case), suite.settings, grader, grader, repeat, grading=grading)
        (result,) = await grade([case.rubric], case.rollout, attempt, grader)
        if result.status is Status.ERRORED:
            raise CallError(result.evidence)
        return Judged(label, result.status is Status.PASSED, result.evidence)


class _Metered:
    """Prices cached replies too, since a grader is chosen by what it will cost."""

    def __init__(self, model: Asker) -> None:
        self._model = model
        self.costs: list[float | None] = []

    @property
    def provider(self) -> Provider:
        return self._model.provider

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> T:
        def priced(reply: Reply) -> T:
            self.costs.append(prices.cost(self.provider, reply))
            return read(reply)

        return await self._model.ask(request, priced)


async def measure(suite: Suite, labels: Sequence[Label], model: Asker) -> Measurement:
    """Raises `Stopped` if the grader gives no verdict at all."""
    await model.provider.prepare()
    cases, grader = CaseGrader(suite), _Metered(model)
    work = [cases.judge(label, grader, suite.grading.instructions) for label in labels]
    # A spent budget must not cancel the calls that it has paid for.
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not isinstance(outcome, CallError):
            raise outcome
    judged = [outcome for outcome in outcomes if isinstance(outcome, Judged)]
    if not judged:
        raise Stopped(StopReason.BACKEND, f"no label got a verdict: {outcomes[-1]}")
    cost = None if None in grader.costs else 1000 * sum(filter(None, grader.costs)) / len(judged)
    name = suite.grading.name(redact(str(model.provider.spec)))
    return Measurement(name, judged, len(labels) - len(judged), model.provider.scripted, cost)


def agreeing(records: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The graders that can be relied on and are about as good as the best. A missing verdict is no agreement here."""

    def share(record: Mapping[str, Any]) -> float:
        return float(record["agreement"] * record["labels"] / (record["labels"] + record["ungraded"]))

    best = max(map(share, records))
    trusted = [record for record in records if (record["kappa"] or 0) >= TRUSTED_KAPPA]
    return [record for record in trusted if round(best - share(record), 9) <= TOLERANCE]
