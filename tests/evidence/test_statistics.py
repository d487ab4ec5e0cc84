"""The statistics against SciPy, and the gate's rule on simulated suites."""

import asyncio
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from pytest_skillopt.evidence.regression import judge
from pytest_skillopt.evidence.statistics import Rate, drop_test, paired_interval, sign_test
from pytest_skillopt.evidence.tally import Tally
from tests.support import flaky_suite

rates = st.integers(1, 16).flatmap(lambda runs: st.builds(Rate, st.integers(0, runs), st.just(runs)))


def convolved(strata):
    total = np.ones(1)
    for first, second in strata:
        chances = stats.hypergeom(first.runs + second.runs, first.passed + second.passed, second.runs)
        total = np.convolve(total, chances.pmf(range(second.runs + 1)))
    return total[: sum(second.passed for _, second in strata) + 1].sum()


@given(st.integers(0, 300), st.integers(1, 300))
def test_the_sign_test_agrees_with_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)


@given(rates, rates)
def test_the_drop_test_on_one_item_is_fishers(first, second):
    table = [[rate.passed, rate.runs - rate.passed] for rate in (second, first)]
    assert drop_test([(first, second)]) == pytest.approx(stats.fisher_exact(table, alternative="less").pvalue)


@given(st.lists(st.tuples(rates, rates), max_size=5))
def test_the_drop_test_sums_scipys_hypergeometric_distributions(strata):
    assert drop_test(strata) == pytest.approx(convolved(strata))


def test_the_drop_test_stays_close_on_many_items():
    strata = [(Rate(3, 4), Rate(1, 4))] * 115 + [(Rate(1, 4), Rate(3, 4))] * 95
    assert drop_test(strata) == pytest.approx(convolved(strata), rel=0.01)


@pytest.mark.parametrize(("wins", "losses", "items"), [(8, 2, 40), (1, 5, 12), (3, 3, 100)])
def test_the_intervals_ends_are_where_the_score_test_turns(wins, losses, items):
    for change in paired_interval(wins, losses, items):

        def unlikeliness(lost, change=change):
            chances = [lost + change, lost, 1 - 2 * lost - change]
            return -stats.multinomial.logpmf([wins, losses, items - wins - losses], items, chances)

        bounds = (max(0, -change), (1 - change) / 2)
        lost = optimize.minimize_scalar(unlikeliness, bounds=bounds, options={"xatol": 1e-9}).x
        z = (wins - losses - items * change) / np.sqrt(items * (2 * lost + change * (1 - change)))
        assert abs(z) == pytest.approx(stats.norm.ppf(0.975), abs=1e-4)


def test_false_alarms_are_at_most_5_percent():
    assert flaky_suite.simulate(flaky_suite.unchanged, 1000)[0] <= 50


@pytest.mark.parametrize(
    "change", [flaky_suite.items_break, flaky_suite.items_turn_flaky, flaky_suite.one_breaks_as_the_mean_rises]
)
def test_damage_is_caught_at_least_95_percent_of_the_time(change):
    assert flaky_suite.simulate(change, 400)[0] >= 380


def test_a_drop_spread_over_every_item_is_caught_about_as_often():
    """The rate is about 96%. With 400 trials, 93% is three standard errors below that."""
    assert flaky_suite.simulate(flaky_suite.all_slip, 400)[0] >= 372


@pytest.mark.parametrize(
    ("passes", "red"),
    [
        # Two borderline items whose odds moved, and one that the baseline's skill also fails at times.
        ({"a": ("1111" * 4, "0000" + "0101" * 3), "b": ("1111" * 4, "0101" * 4)}, False),
        ({"a": ("1011" * 4, "0" * 16)}, False),
        ({"a": ("1" * 16, "0" * 16)}, True),
        ({"a": ("0" + "1" * 15, "0" * 16)}, True),
        (dict.fromkeys("abcdef", ("1" * 16, "0101" * 4)), True),
    ],
)
def test_what_a_harmless_edit_does_to_a_greedy_model_is_no_regression(passes, red):
    runs = Counter()

    def tally(marks):
        return Tally(len(marks), marks.count("1"), (marks.count("1"),))

    async def rerun(keys):
        runs.update(dict.fromkeys(keys, 4))
        return {key: tuple(tally(side[: runs[key]]) for side in passes.get(key, ("1" * 16,) * 2)) for key in keys}

    first = {str(number): (tally("1"), tally("1")) for number in range(30)}
    judgement = asyncio.run(judge(first | dict.fromkeys(passes, (tally("1"), tally("0"))), rerun))
    assert any(change.is_regression for change in judgement.changes.values()) == red
