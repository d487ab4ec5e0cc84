"""What became of an item, from all the answers that two skills gave to it, and the two that show it best."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from pytest_skillopt.runs.folder import Prediction

#: One skill's answers to one item, the first pass first.
Tries = Sequence[Prediction]
BROKEN = ("regressed", "broke", "weaker")


def by_id(predictions: Iterable[Prediction]) -> dict[str, list[Prediction]]:
    """Each item's answers."""
    grouped = defaultdict(list)
    for prediction in predictions:
        grouped[prediction["id"]].append(prediction)
    return dict(grouped)


def scored(tries: Tries) -> list[Prediction]:
    return [prediction for prediction in tries if prediction["hard"] is not None]


def passes(tries: Tries) -> str:
    return f"{sum(prediction['hard'] == 1 for prediction in tries)} of {len(scored(tries))}"


def share(tries: Tries) -> float:
    return fmean(prediction["hard"] or 0 for prediction in scored(tries))


def credit(tries: Tries) -> float:
    return round(fmean(prediction["soft"] or 0 for prediction in scored(tries)), 12)


def wavers(tries: Tries) -> bool:
    return len({prediction["hard"] for prediction in scored(tries)}) > 1


def change_of(before: Tries, after: Tries) -> str:
    """`before` is empty if only one skill was run."""
    if any(not scored(tries) and any(one["status"] == "errored" for one in tries) for tries in (before, after)):
        return "errored"
    if not scored(after):
        return "skipped"
    now = share(after)
    if scored(before):
        then = share(before)
        if now == 0 and then > 0.5:
            return "broke"
        if now == 1 and then <= 0.5:
            return "fixed"
        # As the verdict on repeats does, this goes by the checks that pass.
        if min(len(before), len(after)) > 1 and now < 1 and credit(after) < credit(before):
            return "weaker"
    return "flaky" if 0 < now < 1 else "passing" if now else "failing"


def _rank(prediction: Prediction, check: str | None = None) -> tuple[bool, float, float]:
    meets = any(one["expected"] == check and one["status"] == "passed" for one in prediction["evidence"])
    return meets, prediction["hard"] or 0, prediction["soft"] or 0


def worst(tries: Tries) -> Prediction:
    return min(scored(tries) or tries, key=_rank)


def contrast(before: Tries, after: Tries, change: str, check: str | None = None) -> tuple[Prediction, Prediction]:
    """An answer of each skill that shows the change, which may be in one `check`."""

    def rank(prediction: Prediction) -> tuple[bool, float, float]:
        return _rank(prediction, check)

    before, after = scored(before) or before, scored(after) or after
    fall, rise = (max(before, key=rank), min(after, key=rank)), (min(before, key=rank), max(after, key=rank))
    if change in ("fixed", "passing"):
        return rise
    return rise if change == "flaky" and rank(fall[0]) <= rank(fall[1]) else fall
