"""The words for a small suite's evidence, and for the tests that the optimizer holds to be wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pytest_skillopt.core.text import count
from pytest_skillopt.evidence import Comparison, Finding
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import Prediction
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
    lines = []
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
        return f"{after.hard:.0%} of answers pass, and {after.soft:.0%} of checks"
    return (
        f"{FINDINGS[figure.finding]}. Answers passed went from {before.hard:.0%} to {after.hard:.0%}, "
        f"and checks from {before.soft:.0%} to {after.soft:.0%}, p = {figure.delta.p_value:.2g}"
    )


def dispute_lines(record: RunRecord) -> list[str]:
    lines = []
    for dispute in record.wrong_tests:
        check = f" ({dispute.check})" if dispute.check else ""
        lines.append(f"the optimizer doubts test {dispute.id}{check}: {dispute.reason}")
    return lines


def by_id(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    """Each item's repeats."""
    grouped = defaultdict(list)
    for prediction in predictions:
        grouped[prediction["id"]].append(prediction)
    return grouped


def scored(repeats: Sequence[Prediction]) -> list[Prediction]:
    return [prediction for prediction in repeats if prediction["hard"] is not None]


def passes(repeats: Sequence[Prediction]) -> str:
    return f"{sum(prediction['hard'] == 1 for prediction in repeats)} of {len(scored(repeats))}"


def worst(repeats: Sequence[Prediction]) -> Prediction:
    return min(scored(repeats) or repeats, key=lambda prediction: prediction["soft"] or 0)
