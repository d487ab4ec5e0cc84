"""The gate's rule: telling a regression from noise by running changed items again on both skills."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from pytest_skillopt.evidence.statistics import ALPHA, drop_test, sign_test
from pytest_skillopt.evidence.tally import Tally

RERUNS_A_ROUND = 4
#: The chance of a false alarm allowed to each look at the overall drop, and to all single items together.
DROP_ALPHA, ITEM_ALPHA = 0.015, 0.02
#: After each round, an overall drop with a p-value under this, the first pass included, earns another.
WORTH_A_ROUND = (0.3, 0.25, 0.2, 0)
MOST_ROUNDS = len(WORTH_A_ROUND)
#: The most unchanged items that join the last round. A thin drop hides among those that happened to pass.
MOST_ADDED = 50
#: The least fall in an item's pass rate that earns it another round, and the least that is a collapse after the last.
#: Before that only a complete fall is one: an item that the baseline's skill sometimes fails may go with any edit.
SUSPECT, COLLAPSE = 0.75, 0.875
#: Even a harmless edit moves the odds of a few borderline items. So an overall drop must also be this large, as a share
#: of the suite and in items, or else be spread over many.
LARGE_SHARE, LARGE_ITEMS = 0.1, 2
#: As a share of the items that passed.
FAR_WORSE = 0.2

#: The baseline's skill, then the skill under test.
Pair = tuple[Tally, Tally]
#: Runs these items `RERUNS_A_ROUND` more times on both skills, and gives the tallies of all their reruns so far.
Rerun = Callable[[Sequence[str]], Awaitable[Mapping[str, Pair]]]


class Change(StrEnum):
    #: It reliably passed and now reliably fails, or one of its checks does.
    REGRESSED = "regressed"
    #: It passes less often, as part of a confirmed overall drop.
    WEAKER = "weaker"
    FIXED = "fixed"
    #: Its stored result no longer holds for the baseline's own skill.
    DRIFTED = "drifted"
    FLAKY = "flaky"

    @property
    def is_regression(self) -> bool:
        return self in (Change.REGRESSED, Change.WEAKER)


@dataclass(frozen=True)
class Judgement:
    changes: Mapping[str, Change] = field(default_factory=dict)
    reruns: Mapping[str, Pair] = field(default_factory=dict)
    #: For the overall drop. None if nothing was run again.
    p_value: float | None = None


def changed(pair: Pair) -> bool:
    return any(_falls(pair))


def fell(pair: Pair) -> bool:
    return max(_falls(pair), default=0) > 0


def is_far_worse(passed: float, lost: float) -> bool:
    """Whether a loss of so many items is more than a suite may shed unasked."""
    return lost > 0 and lost >= max(FAR_WORSE * passed, min(2, passed))


def _falls(pair: Pair) -> list[float]:
    """How far the pass rate fell: the item's, then each check's. It is 0 where either skill has no run."""
    falls = []
    for before, after in zip(pair[0].rates, pair[1].rates, strict=False):
        falls.append(before.share - after.share if before.runs and after.runs else 0)
    return falls


async def judge(first: Mapping[str, Pair], rerun: Rerun, rounds: int = MOST_ROUNDS) -> Judgement:
    """Run the items that changed again on both skills, and say what became of each.

    The first pass only steers. It was picked for looking bad, or stored long ago, so it is no evidence.
    """
    picked = [key for key, pair in first.items() if changed(pair)]
    still_passing = [key for key, pair in first.items() if pair[0].passed and not changed(pair)]
    item_alpha = _item_alpha(first.values())
    reruns: dict[str, Pair] = {}
    p_value, dropped, testing_the_drop = 1.0, False, True
    due, regressed = picked, set[str]()
    for number, worth_more in enumerate(WORTH_A_ROUND[:rounds], 1):
        if not due:
            break
        if testing_the_drop and number == MOST_ROUNDS:
            due = picked + still_passing[:MOST_ADDED]
        reruns.update(await rerun(due))
        suspects = _collapses(picked, first, reruns, SUSPECT)
        fallen = _collapses(suspects, first, reruns, COLLAPSE if number == MOST_ROUNDS else 1)
        regressed = {key for key, p in fallen.items() if p <= item_alpha}
        if testing_the_drop:
            p_value = _drop(reruns.values())
            if dropped := p_value <= DROP_ALPHA and _is_material(reruns.values(), len(first)):
                regressed |= fallen.keys()
                break
            testing_the_drop = not regressed and _suspicion(first, reruns) < worth_more
        due = picked if testing_the_drop else [key for key in suspects if key not in regressed]
    return Judgement(_changes(first, reruns, regressed, dropped), reruns, p_value if picked else None)


def _is_material(pairs: Iterable[Pair], items: int) -> bool:
    falls = [_falls(pair)[0] for pair in pairs]
    rose, fell = sum(fall < 0 for fall in falls), sum(fall > 0 for fall in falls)
    is_broad = fell > rose and sign_test(rose, fell) < ALPHA
    return is_broad or sum(falls) >= max(LARGE_ITEMS, LARGE_SHARE * items)


def _item_alpha(first: Iterable[Pair]) -> float:
    """The chance of a false alarm allowed to one collapse: `ITEM_ALPHA`, shared among the checks that fell."""
    fallen_checks = 0
    for pair in first:
        fallen_checks += sum(fall > 0 for fall in _falls(pair)[1:])
    return ITEM_ALPHA / max(1, fallen_checks)


def _collapses(
    keys: Iterable[str], first: Mapping[str, Pair], reruns: Mapping[str, Pair], least: float
) -> dict[str, float]:
    """The items that fell by so much, with their p-values."""
    p_values = {key: _collapse(first[key], reruns[key], least) for key in keys}
    return {key: p for key, p in p_values.items() if p is not None}


def _changes(
    first: Mapping[str, Pair], reruns: Mapping[str, Pair], regressed: set[str], dropped: bool
) -> dict[str, Change]:
    """What became of each item that did not hold steady, in the order of the first pass."""
    rest = [pair for key, pair in reruns.items() if key not in regressed]
    # Where collapsed items explain the drop, the others are not blamed for it.
    spread = dropped and (not regressed or _drop(rest) <= DROP_ALPHA)
    changes = {}
    for key, pair in first.items():
        if key in regressed:
            changes[key] = Change.REGRESSED
        elif key in reruns and (changed(pair) or changed(reruns[key])):
            changes[key] = _lesser_change(pair, reruns[key], spread)
        elif pair[0].wavers or pair[1].wavers:
            changes[key] = Change.FLAKY
    return changes


def _drop(pairs: Iterable[Pair]) -> float:
    return drop_test([(before.rate, after.rate) for before, after in pairs])


def _suspicion(first: Mapping[str, Pair], reruns: Mapping[str, Pair]) -> float:
    """The drop's p-value with the first pass, less results that the baseline's skill never repeats: they are stale."""
    hints = [first[key] for key, again in reruns.items() if abs(first[key][0].rate.share - again[0].rate.share) < 1]
    return _drop([*hints, *reruns.values()])


def _collapse(first: Pair, again: Pair, least: float) -> float | None:
    """The p-value of the clearest collapse, of the item or one of its checks, that the first pass pointed to."""
    measures = zip(_falls(first), _falls(again), again[0].rates, again[1].rates, strict=False)
    found = [drop_test([(old, new)]) for hint, fall, old, new in measures if hint > 0 and fall >= least]
    return min(found, default=None)


def _lesser_change(first: Pair, again: Pair, spread: bool) -> Change:
    if spread and again[1].rate.share < again[0].rate.share:
        return Change.WEAKER
    if any(tally.wavers for tally in (*first, *again)):
        return Change.FLAKY
    if _falls(again) == _falls(first) and max(_falls(again)) <= 0:
        return Change.FIXED
    steady_now = again[0].checks == again[1].checks and not changed((first[1], again[1]))
    return Change.DRIFTED if steady_now and fell(first) else Change.FLAKY
