"""What pytest is to report for each check, and for each suite."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import indent
from typing import Literal

from pytest_skillopt.core.text import clip, from_here, printable
from pytest_skillopt.core.types import Outcome, Status
from pytest_skillopt.runs import RunRecord

SHOWN_CHARS = 3000


@dataclass(frozen=True)
class Finding:
    outcome: Literal["passed", "failed", "xfailed", "errored", "skipped"]
    #: The failure in full, or the reason in a line.
    message: str = ""
    #: JUnit properties.
    properties: Mapping[str, object] = field(default_factory=dict)


#: By item id and the check's index.
Findings = dict[tuple[str, int], Finding]


@dataclass
class Conclusion:
    """How a suite's job ended."""

    suite: str
    exit_code: int
    #: None if it could not be stored.
    record: RunRecord | None
    findings: Findings = field(default_factory=dict)
    #: Why it stopped early, if it did.
    message: str = ""


def finding(outcome: Outcome, index: int, excuse: str = "") -> Finding:
    """What pytest is to report for one check of an outcome. An `excuse` turns a failure into an expected one."""
    result = outcome.results[index]
    properties = {"hard": outcome.hard, "soft": round(outcome.soft, 4)} if outcome.scored else {}
    if result.status is Status.FAILED and excuse:
        return Finding("xfailed", excuse, properties)
    if result.status is Status.FAILED:
        return Finding("failed", explain(outcome, index), properties)
    if result.excused:
        return Finding("xfailed", printable(result.evidence), properties)
    if result.status is Status.ERRORED:
        return Finding("errored", printable(f"not scored: {result.evidence}"))
    if result.status is Status.SKIPPED:
        return Finding("skipped", printable(result.evidence))
    return Finding("passed", properties=properties)


def explain(outcome: Outcome, index: int) -> str:
    result = outcome.results[index]
    rows = {
        "expected": result.expected,
        "evidence": result.evidence,
        "prompt": outcome.rollout.prompt or outcome.item.transcript,
        "answer": outcome.rollout.answer,
        "item": f"{outcome.item.id} at {from_here(outcome.item.place)}",
    }
    shown = {name: indent(printable(clip(text, SHOWN_CHARS)), " " * 10).lstrip() for name, text in rows.items() if text}
    return "\n".join(f"{name + ':':<10}{text}" for name, text in shown.items())
