"""The held-out statistics, and splits that stay apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from pytest_skillopt import Item
from pytest_skillopt.evidence.statistics import items_to_settle, paired_interval, sign_test
from pytest_skillopt.suites.splits import split_by_ratio


@given(st.integers(0, 2000), st.integers(1, 2000))
def test_the_sign_test_agrees_with_scipy(wins, losses):
    assert sign_test(wins, losses) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, rel=1e-6, abs=1e-200)


@pytest.mark.parametrize(("wins", "losses", "items"), [(12, 3, 40), (2, 9, 25), (5, 5, 100)])
def test_each_end_of_the_interval_is_where_the_score_test_rejects(wins, losses, items):
    for change in paired_interval(wins, losses, items):

        def misfit(lose, change=change):
            cells = [lose + change, lose, 1 - 2 * lose - change]
            return -np.dot([wins, losses, items - wins - losses], np.log(cells))

        bounds = (max(0, -change) + 1e-9, (1 - change) / 2 - 1e-9)
        lose = optimize.minimize_scalar(misfit, bounds=bounds, method="bounded", options={"xatol": 1e-10}).x
        score = (wins - losses - items * change) / np.sqrt(items * (2 * lose + change - change**2))
        assert abs(score) == pytest.approx(stats.norm.ppf(0.975), abs=1e-3)


@pytest.mark.parametrize(("wins", "losses", "items"), [(5, 1, 20), (4, 0, 40), (9, 5, 30)])
def test_the_items_said_to_settle_a_gain_do_so_about_four_times_in_five(wins, losses, items):
    shares = np.array([wins, losses, items - wins - losses]) / items
    draws = np.random.default_rng(0).multinomial(items_to_settle(wins, losses, items), shares, 1000)
    assert 0.7 < np.mean([sign_test(int(won), int(lost)) < 0.05 for won, lost, _ in draws]) < 0.9


ids = st.lists(st.text(min_size=1, max_size=6), min_size=3, max_size=40, unique=True)


@given(ids, st.sampled_from(["2:1:7", "1:1:1", "0.6:0.2:0.2"]), st.integers(0, 99), st.randoms())
def test_splits_are_disjoint_whole_and_stable_for_a_seed(names, ratio, seed, random):
    def split(order):
        made = split_by_ratio([Item(name, "?") for name in order], ratio, seed)
        return {name: {item.id for item in items} for name, items in made.items()}

    parts = split(names)
    assert sorted(name for part in parts.values() for name in part) == sorted(names)
    assert all(parts.values())
    assert split(random.sample(names, len(names))) == parts


def test_another_seed_gives_another_split():
    items = [Item(str(number), "?") for number in range(30)]
    assert split_by_ratio(items, "1:1:1", 1) != split_by_ratio(items, "1:1:1", 2)
