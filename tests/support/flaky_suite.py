"""A simulated suite with flaky items, put through the gate's own rule."""

import asyncio
import random
from collections import Counter

from pytest_skillopt.evidence.regression import RERUNS_A_ROUND, judge
from pytest_skillopt.evidence.tally import Tally

ITEMS, FLAKY_SHARE = 50, 0.3


def chances(draw, items=ITEMS):
    """Each item's chance to pass: 30% lie between 0.2 and 0.8, 60% always pass and 10% never do."""
    flaky, hopeless = round(items * FLAKY_SHARE), items // 10
    return [draw.uniform(0.2, 0.8) for _ in range(flaky)] + [0.0] * hopeless + [1.0] * (items - flaky - hopeless)


def unchanged(before, draw):
    return before


def items_break(before, draw):
    """Items of any kind stop passing until the mean is 15 points lower."""
    after, left = list(before), 0.15 * len(before)
    for index in draw.sample(range(len(before)), len(before)):
        lost = min(after[index], left)
        after[index], left = after[index] - lost, left - lost
    return after


def _thinned(before, indexes):
    keep = 1 - 0.15 * len(before) / sum(before[index] for index in indexes)
    return [chance * keep if index in indexes else chance for index, chance in enumerate(before)]


def items_turn_flaky(before, draw):
    """The same 15 points, lost by half of the steady items, which now pass half the time."""
    steady = [index for index, chance in enumerate(before) if chance == 1]
    return _thinned(before, draw.sample(steady, len(steady) // 2))


def all_slip(before, draw):
    """The same 15 points, spread thinly over every item."""
    return _thinned(before, range(len(before)))


def one_breaks_as_the_mean_rises(before, draw):
    return [chance or 1.0 for chance in before[:-1]] + [0.0]


async def _trial(before, after, draw):
    runs, passes = Counter(), Counter()

    def tally(passed, of):
        return Tally(of, passed, (passed,))

    async def rerun(keys):
        for key in keys:
            runs[key] += RERUNS_A_ROUND
            for side, skill in enumerate((before, after)):
                passes[key, side] += sum(draw.random() < skill[int(key)] for _ in range(RERUNS_A_ROUND))
        return {key: (tally(passes[key, 0], runs[key]), tally(passes[key, 1], runs[key])) for key in keys}

    first = {
        str(index): tuple(tally(int(draw.random() < chance), 1) for chance in pair)
        for index, pair in enumerate(zip(before, after, strict=True))
    }
    judgement = await judge(first, rerun)
    return any(change.is_regression for change in judgement.changes.values()), 2 * runs.total()


def simulate(change, trials, items=ITEMS, seed=0):
    """How many of the trials were red, and the rollouts that the reruns of each took."""

    async def every_trial():
        draw = random.Random(seed)
        suites = [chances(draw, items) for _ in range(trials)]
        return [await _trial(before, change(before, draw), draw) for before in suites]

    found = asyncio.run(every_trial())
    return sum(red for red, _ in found), [rollouts for _, rollouts in found]
