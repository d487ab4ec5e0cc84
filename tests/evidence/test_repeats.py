import random

import pytest

from pytest_skillopt.evidence import Kinship, compare, designs
from pytest_skillopt.evidence.designs import Answer

PASS, FAIL = Answer(1, 1), Answer(0, 0)


def over_repeats(items):
    return compare({str(n): list(zip(*sides, strict=True)) for n, sides in enumerate(items)}, designs.by_repeat)


def by_family(families):
    pairs = {f"{n}-{k}": [pair] for n, one in enumerate(families) for k, pair in enumerate(zip(*one, strict=True))}
    return compare(pairs, designs.by_family, kinship=Kinship(families={key: key.split("-")[0] for key in pairs}))


def noise(seed, answers, *, by_text=False):
    """Six items whose checks pass by chance. With `by_text`, a family's answers to one skill share their luck."""
    chance = random.Random(seed)

    def side(rate, checks):
        drawn = []
        for _ in range(1 if by_text else answers):
            passes = [chance.random() < rate for _ in range(checks)]
            drawn.append(Answer(all(passes), sum(passes) / checks))
        return drawn * (answers if by_text else 1)

    items = [(chance.uniform(0.2, 0.9), chance.choice([1, 1, 3])) for _ in range(6)]
    return [(side(*item), side(*item)) for item in items]


@pytest.mark.parametrize(("test", "by_text"), [(over_repeats, False), (by_family, False), (by_family, True)])
def test_noise_is_rarely_called_a_gain(test, by_text):
    findings = [test(noise(seed, 5, by_text=by_text)).finding for seed in range(200)]
    assert findings.count("gain") <= 10


def test_one_item_is_fishers_test():
    figure = over_repeats([([PASS, FAIL, FAIL, FAIL, FAIL], [PASS] * 5)])
    assert figure.delta.p_value == pytest.approx(2 * 6 / 252)  # 6 of the 252 ways to choose five answers.
    assert (figure.finding, figure.delta.hard) == ("gain", 0.8)


def test_many_variations_of_a_few_items_settle_nothing():
    figure = by_family([([FAIL] * 10, [PASS] * 10)] * 3)
    assert (figure.items, figure.families, figure.finding) == (30, 3, "unclear")


def test_more_checks_passed_is_no_gain_if_fewer_answers_pass():
    items = [([FAIL] * 5, [Answer(0, 0.9)] * 5)] * 5 + [([PASS] * 5, [Answer(0, 0.9)] * 5)]
    assert over_repeats(items).finding == "unclear"
