"""The held-out verdict: the first skill against the best one, item by item."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_skillopt.core.types import Scores, Status, Verdict
from pytest_skillopt.evidence.regression import Pair
from pytest_skillopt.evidence.statistics import ALPHA, items_to_settle, paired_interval, sign_test
from pytest_skillopt.evidence.tally import Tally, score

#: The verdict, and result.json's `held_out`.
Comparison = tuple[Verdict, dict[str, Any] | None]


@dataclass(frozen=True)
class Kinship:
    """Which items are no evidence of their own."""

    #: By the id of each copy, the id of the item that it copies.
    originals: Mapping[str, str] = field(default_factory=dict)
    #: The items that training may have seen.
    seen: Collection[str] = ()

    def is_leaked(self, key: str) -> bool:
        return self.originals.get(key) in self.seen

    def as_distinct(self, pairs: Mapping[str, Pair]) -> list[Pair]:
        """Copies count as repeats of one item, and copies of a seen item not at all."""
        merged: dict[str, Pair] = {}
        for key, (before, after) in pairs.items():
            if before.runs and after.runs and not self.is_leaked(key):
                original = self.originals.get(key, key)
                if original in merged:
                    before, after = before + merged[original][0], after + merged[original][1]
                merged[original] = before, after
        return list(merged.values())


_NO_COPIES = Kinship()


def with_blame(first: Scores, best: Scores) -> tuple[Scores, Scores]:
    """No answer to one skill, where the other drew one, is that skill's failure and no outage."""

    def blamed(ours: Scores, theirs: Scores) -> Scores:
        return {key: outcome.as_failure() if theirs[key].scored else outcome for key, outcome in ours.items()}

    return blamed(first, best), blamed(best, first)


def compare(first: Scores, best: Scores, *, same_skill: bool, kinship: Kinship = _NO_COPIES) -> Comparison:
    """The verdict on the best skill beside the first, with its figures.

    Only items scored under both skills count, but `improved` must hold with the best skill's errors as losses.
    """
    first, best = with_blame(first, best)
    pairs = {key: (Tally.of([first[key]]), Tally.of([best[key]])) for key in first}
    verdict, held_out = compare_items(pairs, same_skill=same_skill, kinship=kinship)
    lost = [key for key in first if first[key].hard and best[key].status is Status.ERRORED]
    if verdict is not Verdict.IMPROVED or not held_out or not lost:
        return verdict, held_out
    as_losses = {key: (pairs[key][0], Tally(1, 0, ())) for key in lost}
    at_worst, counted = compare_items(pairs | as_losses, same_skill=same_skill, kinship=kinship)
    if at_worst is Verdict.IMPROVED or not counted:
        return verdict, held_out
    held_out["errors_as_losses"] = {"items": len(lost), "p_value": counted["delta"]["p_value"]}
    held_out["items_to_settle"] = counted["items_to_settle"]
    return Verdict.INCONCLUSIVE, held_out


def compare_items(pairs: Mapping[str, Pair], *, same_skill: bool, kinship: Kinship) -> Comparison:
    distinct = kinship.as_distinct(pairs)
    verdict, held_out = compare_tallies(distinct, same_skill=same_skill)
    if held_out:
        scored = [key for key, (before, after) in pairs.items() if before.runs and after.runs]
        leaked = sum(map(kinship.is_leaked, scored))
        held_out.update(unscored=len(pairs) - len(scored), leaked=leaked, copies=len(scored) - leaked - len(distinct))
    return verdict, held_out


def compare_tallies(tallies: Sequence[Pair], *, same_skill: bool) -> Comparison:
    """The verdict and its figures, from each item's tallies under the two skills.

    An item that was run several times counts as passed if it passed more often than not.
    """
    pairs = [(_as_one(before), _as_one(after)) for before, after in tallies if before.runs and after.runs]
    if not pairs:
        return Verdict.NO_HELD_OUT, None
    wins = sum(after.passed > before.passed for before, after in pairs)
    losses = sum(after.passed < before.passed for before, after in pairs)
    p_value = sign_test(wins, losses)
    if same_skill:
        verdict = Verdict.UNCHANGED
    elif p_value < ALPHA:
        verdict = Verdict.IMPROVED if wins > losses else Verdict.WORSE
    else:
        verdict = Verdict.INCONCLUSIVE
    before, after = (score(side) for side in zip(*pairs, strict=True))
    interval = (0.0, 0.0) if same_skill and not wins + losses else paired_interval(wins, losses, len(pairs))
    return verdict, {
        "items": len(pairs),
        "unscored": len(tallies) - len(pairs),
        "baseline": before,
        "best": after,
        "delta": {
            "hard": (wins - losses) / len(pairs),
            "soft": after["soft"] - before["soft"],
            "ci95": [round(end, 4) for end in interval],
            "p_value": p_value,
            "fixed": wins,
            "broken": losses,
        },
        "items_to_settle": items_to_settle(wins, losses, len(pairs)) if verdict is Verdict.INCONCLUSIVE else None,
    }


def _as_one(tally: Tally) -> Tally:
    return Tally(1, int(tally.rate.share > 0.5), (), tally.soft)
