"""What the optimizer and the user are told as a search goes."""

import pytest

from pytest_skillopt.report.terminal import event_line
from tests.support import hidden_rules
from tests.support.hidden_rules import rule
from tests.support.in_process import train
from tests.support.optimizers import appends, optimizer_says
from tests.support.project import write_suite

QUICK = ("train.num_epochs=1",)


@pytest.mark.parametrize("turns", [[], ["More on refunds, please."]])
def test_the_optimizer_is_told_of_a_conversation(tmp_path, turns):
    splits = hidden_rules.splits(2, 1, 0, hidden_rules.TOPICS[:2])
    splits["train"] = [item | {"turns": turns} for item in splits["train"]]
    del splits["test"]
    trained = train(write_suite(tmp_path / "desk", splits), optimizer_says(appends()), *QUICK)
    asked = trained.requests("draft")[0].messages[0]["content"]
    assert ("are conversations" in asked, "More on refunds" in asked) == (bool(turns), bool(turns))
    assert ("gives one reply" in asked) is not bool(turns)


def test_a_steps_line_has_the_score_of_its_own_candidate(suite):
    events = []
    train(suite, optimizer_says(appends(rule("refunds"))), *QUICK, listeners=[events.append])
    lines = [event_line(event) for event in events if event.kind == "step"]
    assert any("1 of 8 (12%) on validation, accepted" in line for line in lines)
    assert not any("0 of 12" in line for line in lines)
