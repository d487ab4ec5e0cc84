"""Suites that their authors did not split."""

import pytest

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.suites.baseline import Baseline, write_baseline
from pytest_skillopt.suites.splits import DEFAULT_RATIO, split_by_ratio
from pytest_skillopt.suites.unsplit import divide_unsplit


def items(number, prefix=""):
    return [Item(f"{prefix}{n}", f"Question {n}") for n in range(number)]


def divided(folder, listed):
    splits, _ = divide_unsplit(folder, {"all": listed}, Settings())
    return {split: {item.id for item in members} for split, members in splits.items()}


def promote(folder, ids, **fields):
    write_baseline(folder / "baseline.json", Baseline("", Skill("x"), ("test",), dict.fromkeys(ids, "hash"), **fields))


def test_nineteen_items_stay_whole(tmp_path):
    assert [len(ids) for ids in divided(tmp_path, items(19)).values()] == [19, 0, 0]


@pytest.mark.parametrize(("number", "fewest"), [(20, 8), (29, 12), (60, 12)])
def test_a_larger_suite_can_reach_a_verdict_and_keeps_what_the_ratio_held_out(tmp_path, number, fewest):
    for prefix in "abcdefghijklmnopqrst":
        listed = items(number, prefix)
        splits = divided(tmp_path, listed)
        assert len(splits["test"]) >= fewest
        assert splits["train"]
        assert splits["val"]
        assert splits["test"] >= {item.id for item in split_by_ratio(listed, DEFAULT_RATIO, 42)["test"]}


def test_trained_items_are_never_held_out_as_the_suite_grows(tmp_path):
    trained = [item.id for item in items(19)]
    promote(tmp_path, trained, trained=True, trained_on=tuple(trained))
    assert not divided(tmp_path, items(22))["test"]
    grown = divided(tmp_path, items(40))
    assert len(grown["test"]) >= 12
    assert grown["test"].isdisjoint(trained)


@pytest.mark.parametrize("number", [6, 18, 29])
def test_a_suite_promoted_by_the_first_release_keeps_its_test_split(tmp_path, number):
    for prefix in "abcdefghij":
        listed = items(number, prefix)
        held_out = {item.id for item in split_by_ratio(listed, DEFAULT_RATIO, 42)["test"]}
        promote(tmp_path, held_out)
        assert divided(tmp_path, listed)["test"] == held_out
