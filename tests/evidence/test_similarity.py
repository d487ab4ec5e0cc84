"""Ordering texts by the rare words that they share."""

import pytest

from pytest_skillopt.evidence.similarity import Similarity


@pytest.mark.parametrize(
    ("texts", "asked"),
    [
        (["Where is my parcel?", "Where is my REFUND?", "Where is my bill?"], "My refund is late, where is it?"),
        (["荷物はどこですか", "返金はどこですか", "請求書はどこですか"], "返金について"),
        (["refund " + " ".join(f"word{n}" for n in range(50)), "a refund", "a parcel"], "refund"),
    ],
    ids=["rare-word", "no-spaces", "long-text"],
)
def test_the_likest_comes_first(texts, asked):
    assert Similarity(texts).ranked(asked)[0] == 1


def test_without_a_hint_the_order_is_kept():
    assert Similarity(["same words", "", "same words"]).ranked("other") == [0, 1, 2]
    assert Similarity([]).ranked("other") == []
