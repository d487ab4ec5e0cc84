"""Which failed checks of an evaluation are red, which are expected, and why."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pytest_skillopt.core.types import Outcome, Status
from pytest_skillopt.evidence.regression import Change
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.gate.against_baseline import AgainstBaseline
from pytest_skillopt.jobs.draws import Draws, worst
from pytest_skillopt.jobs.findings import Finding, Findings, finding


@dataclass(frozen=True)
class Reasons:
    #: Why any failed check is expected. With neither this nor a baseline, it is plain pytest.
    excuse: str = ""
    #: Why every failed check is red.
    shortfall: str = ""
    against: AgainstBaseline | None = None


def gate_findings(draws: Draws, reasons: Reasons) -> Findings:
    found = {}
    for key, outcomes in draws.items():
        properties = _properties(outcomes, reasons.against)
        for index in range(len(outcomes[0].results)):
            found[key, index] = replace(_finding(outcomes, index, reasons), properties=properties)
    return found


def _finding(outcomes: list[Outcome], index: int, reasons: Reasons) -> Finding:
    outcome, against = worst(outcomes, index), reasons.against
    key, status = outcome.item.id, outcome.results[index].status
    if against and key in against.changes and against.changes[key].is_regression and against.fell(key, index):
        failure = finding(worst([outcome, *against.reruns.after[key]], index), index)
        return _headed(f"regression: {_counts(against, key, index)}", failure)
    if outcome.item.must_pass and outcome.status is Status.SKIPPED:
        return Finding("failed", f"a must_pass item could not be run: {outcome.results[index].evidence}")
    if status is not Status.FAILED:
        return finding(outcome, index)
    if outcome.item.must_pass:
        return _headed("a must_pass item failed", finding(outcome, index))
    if reasons.shortfall:
        return _headed(reasons.shortfall, finding(outcome, index))
    if against and key in against.lost_to_the_model:
        return _headed("the model has changed: the baseline's own skill fails this too", finding(outcome, index))
    if against:
        return finding(outcome, index, _excuse(against, key, index))
    passes = Tally.of(outcomes).check(index)
    found = finding(outcome, index, reasons.excuse)
    return _headed(f"flaky: passed {passes.passed} of {passes.runs}", found) if passes.passed else found


def _headed(headline: str, found: Finding) -> Finding:
    return replace(found, message=f"{headline}\n{found.message}") if found.outcome == "failed" else found


def _counts(against: AgainstBaseline, key: str, index: int) -> str:
    before, after = (tally.check(index) for tally in against.totals(key))
    return f"passed {before.passed} of {before.runs} with the baseline, {after.passed} of {after.runs} now"


def _excuse(against: AgainstBaseline, key: str, index: int) -> str:
    if not any(tally.check(index).passed for tally in against.totals(key)):
        return "failed in the baseline too"
    if against.changes.get(key) is Change.DRIFTED:
        return "drifted: passed before, but now fails with the baseline's skill too"
    return f"flaky: {_counts(against, key, index)}"


def _properties(outcomes: list[Outcome], against: AgainstBaseline | None) -> dict[str, object]:
    tally, key = Tally.of(outcomes), outcomes[0].item.id
    if not tally.runs:
        return {}
    properties: dict[str, object] = {"hard": round(tally.rate.share, 4), "soft": round(tally.soft, 4)}
    if against:
        properties["baseline_hard"] = round(against.first[key][0].rate.share, 4)
        if key in against.changes:
            properties["change"] = against.changes[key].value
    return properties
