"""A training run's items, each with the skill that was really run on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pytest_skillopt.report.page.answers import EARLIER, Answer, Row, change_of, paired
from pytest_skillopt.runs.folder import Prediction, RunFolder
from pytest_skillopt.runs.of_training import Step

FIRST, BEST = "First skill", "Best skill"


def training_rows(run: RunFolder, steps: Sequence[Step], *, changed: bool) -> list[Row]:
    """If the skill has not `changed`, the first one is the best, and an item has one answer."""

    def rows(split: str, name: str, between: Mapping[str, Sequence[Prediction]] | None = None) -> list[Row]:
        first, best = run.predictions_so_far(f"{name}_initial"), run.predictions_so_far(f"{name}_best")
        if not changed:
            return paired(split, (), best or first, (FIRST, FIRST))
        return _with_earlier(split, first, best, between or {})

    if repeats := run.predictions("suite_best"):
        own = _repeated(run.predictions("suite_initial"), repeats, changed=changed)
        return [*own, *rows("variation", "variations")]
    between = {}
    for step in steps:
        if step.action == "accepted":
            between[f"Skill of step {step.step}"] = run.predictions(f"train_{step.key}")
    return [*rows("held-out", "test"), *rows("validation", "val"), *rows("train", "train", between)]


def _with_earlier(
    split: str, first: Sequence[Prediction], best: Sequence[Prediction], between: Mapping[str, Sequence[Prediction]]
) -> list[Row]:
    """An item that the best skill never met has the answer of the latest skill that did."""
    rows = paired(split, first, best, (FIRST, BEST))
    for row in rows:
        row.note = "" if row.before else "The first skill was not run on this item."
    latest = {}
    for skill, predictions in {FIRST: first, **between}.items():
        for prediction in predictions:
            latest[prediction["id"]] = Answer(skill, prediction)
    for row in rows:
        latest.pop(row.id, None)
    for answer in latest.values():
        change = EARLIER.get(answer.prediction["status"]) or change_of(None, answer.prediction)
        rows.append(Row(split, None, answer, change, "The best skill was not run on this item."))
    return rows


def _repeated(first: Sequence[Prediction], best: Sequence[Prediction], *, changed: bool) -> list[Row]:
    """A small suite's items: a usual answer of the first skill beside the worst of the best skill."""
    before, rows = _by_id(first), []
    for key, repeats in _by_id(best).items():
        worst = min(repeats, key=lambda prediction: 2 if prediction["soft"] is None else prediction["soft"])
        after = Answer(BEST if changed else FIRST, worst, f"{_passes(repeats)}; this is the worst")
        was = _usual(before[key]) if changed else None
        change = change_of(was, _usual(repeats))
        if change in ("fixed", "passing") and worst["status"] == "failed":
            change = "flaky"
        rows.append(Row("suite", Answer(FIRST, was, _passes(before[key])) if was else None, after, change))
    return rows


def _by_id(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    grouped = defaultdict(list)
    for prediction in predictions:
        grouped[prediction["id"]].append(prediction)
    return grouped


def _scored(repeats: Sequence[Prediction]) -> list[Prediction]:
    return [prediction for prediction in repeats if prediction["hard"] is not None]


def _usual(repeats: Sequence[Prediction]) -> Prediction:
    """One that passed only if most of them did."""
    ranked = sorted(_scored(repeats), key=lambda prediction: prediction["soft"] or 0)
    return ranked[(len(ranked) - 1) // 2] if ranked else repeats[0]


def _passes(repeats: Sequence[Prediction]) -> str:
    scored = _scored(repeats)
    return f"{sum(prediction['hard'] == 1 for prediction in scored)} of {len(scored)} repeats pass"
