"""The words for a small suite's evidence, and for the tests that the optimizer holds to be wrong."""

from __future__ import annotations

from pytest_skillopt.core.text import count
from pytest_skillopt.evidence import Comparison, Finding
from pytest_skillopt.report.changes import BROKEN, by_id, change_of, passes, worst
from pytest_skillopt.report.wording import percent, why_it_failed
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.suites.advice import FEWEST_WINS

NOT_HELD_OUT = (
    "The suite is too small to hold items out, so the skill was trained on the items that it is scored on. That is not "
    "held-out evidence: a gain on them may not carry over to other requests."
)
FINDINGS = {
    Finding.GAIN: "a gain",
    Finding.LOSS: "a loss",
    Finding.UNCLEAR: "no clear gain",
    Finding.UNCHANGED: "no change",
}


def figure_lines(record: RunRecord) -> list[str]:
    lines = broken_lines(record)
    if figure := record.on_suite:
        scope = f"{count(figure.items, 'item')}, {count(figure.repeats, 'new repeat')} of each"
        line = f"on the suite's own items ({scope}): {_figure(figure)}"
        if figure.finding == Finding.UNCLEAR and figure.delta.soft > 0:
            line += ". More train.repeats may settle it"
        lines.append(line)
    if figure := record.variations:
        scope = f"{figure.items:,} written from {count(figure.families, 'item')}, never shown to the optimizer"
        line = f"on model-written variations ({scope}): {_figure(figure)}"
        if figure.finding == Finding.UNCLEAR and figure.families < FEWEST_WINS:
            line += f". An item's variations count as one, and a gain takes {FEWEST_WINS}"
        lines.append(line)
    return lines


def _figure(figure: Comparison) -> str:
    before, after = figure.baseline, figure.best
    if figure.finding == Finding.UNCHANGED:
        return f"{percent(after.share)} of answers pass, and {percent(after.credit)} of checks"
    return (
        f"{FINDINGS[figure.finding]}. Answers passed went from {percent(before.share)} to {percent(after.share)}, "
        f"and checks from {percent(before.credit)} to {percent(after.credit)}, p = {figure.delta.p_value:.2g}"
    )


def dispute_lines(record: RunRecord) -> list[str]:
    lines = []
    for dispute in record.wrong_tests:
        check = f" ({dispute.check})" if dispute.check else ""
        lines.append(f"the optimizer doubts test {dispute.id}{check}: {dispute.reason}")
    return lines


def broken_lines(record: RunRecord) -> list[str]:
    """The suite's items that pass less often than before, or meet fewer checks."""
    first, best = (by_id(record.folder.predictions(name)) for name in ("suite_initial", "suite_best"))
    return [
        f"{change}: {key} ({passes(first[key])}, now {passes(tries)}), {why_it_failed(worst(tries))}"
        for key, tries in best.items()
        if (change := change_of(first[key], tries)) in BROKEN
    ]
