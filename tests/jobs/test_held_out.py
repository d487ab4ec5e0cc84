"""What may and may not make a training run's verdict."""

import json

import pytest

from pytest_skillopt import CallError
from pytest_skillopt.cli.main import main
from tests.support import hidden_rules
from tests.support.desk_model import NO_ANSWERS, without
from tests.support.hidden_rules import HiddenRules, code, rule
from tests.support.in_process import train
from tests.support.project import write_suite

TASK = HiddenRules()
#: 48 held-out items, of which the first skill fails the six about refunds.
SPLITS = hidden_rules.splits(test=6)
NINE = [item["prompt"] for item in SPLITS["test"][6:15]]


def caveats(trained):
    return " ".join(trained.result["caveats"])


def disturbed(prompts, reply, *, trained=True):
    """The usual task, but for these prompts with the trained skill, or else with the first."""

    def answer(role, system, user):
        if role == "target" and user in prompts and (rule("refunds") in system) == trained:
            return reply()
        return TASK.reply(role, system, user)

    return answer


def reject():
    raise CallError("the back end said no")


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path / "desk", SPLITS, without("refunds"))


@pytest.mark.parametrize("reply", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_an_edit_that_fixes_six_items_and_draws_no_answer_on_nine_is_not_improved(suite, reply):
    trained = train(suite, disturbed(NINE, lambda: reply))
    held_out = trained.result["held_out"]
    assert (trained.exit_code, trained.result["verdict"], held_out["items"]) == (0, "inconclusive", 48)
    assert (held_out["delta"]["fixed"], held_out["delta"]["broken"], held_out["best"]["passed"]) == (6, 9, 39)
    assert "With the best skill alone" in caveats(trained)
    assert main(["promote", "--yes", str(trained.folder.path)]) == 4


def test_a_skill_that_draws_no_answer_at_all_is_worse_and_no_outage(suite):
    trained = train(suite, disturbed([item["prompt"] for item in SPLITS["test"]], lambda: NO_ANSWERS["refused"]))
    assert (trained.exit_code, trained.result["verdict"]) == (1, "worse")


def test_no_answer_with_either_skill_is_an_outage(suite):
    trained = train(suite, lambda *asked: "" if "Question test" in asked[2] else TASK.reply(*asked))
    assert (trained.exit_code, trained.result["stop_reason"], trained.result["held_out"]) == (2, "backend", None)


def test_improved_must_survive_any_other_error_as_a_loss(suite):
    trained = train(suite, disturbed(NINE[:2], reject))
    held_out = trained.result["held_out"]
    assert (trained.result["verdict"], held_out["unscored"], held_out["errors_as_losses"]["items"]) == (
        "inconclusive",
        2,
        2,
    )
    assert "Counted as losses they give p = 0.29" in caveats(trained)
    assert train(suite, TASK.reply).result["verdict"] == "improved"


@pytest.mark.parametrize(("attempts", "fixed"), [(3, 6), (1000, 15)], ids=["an outage", "the skill's doing"])
def test_no_answer_to_the_first_skill_is_a_gain_only_if_it_lasts(suite, attempts, fixed):
    left = dict.fromkeys(NINE, attempts)

    def reply(role, system, user):
        if role == "target" and rule("refunds") not in system and left.get(user):
            left[user] -= 1
            return ""
        return TASK.reply(role, system, user)

    assert train(suite, reply).result["held_out"]["delta"]["fixed"] == fixed


def test_one_prompt_under_six_ids_is_one_changed_item(suite):
    copies = [{**SPLITS["test"][0], "id": f"copy-{number}"} for number in range(6)]
    trained = train(write_suite(suite, {"test": copies + SPLITS["test"][6:]}, without("refunds")), TASK.reply)
    held_out = trained.result["held_out"]
    assert trained.result["verdict"] == "inconclusive"
    assert (held_out["items"], held_out["copies"], held_out["delta"]["fixed"]) == (43, 5, 1)
    assert "5 of 48 held-out items are copies or near copies of another" in caveats(trained)


@pytest.mark.parametrize("split", ["train", "val"])
def test_seen_items_with_a_full_stop_added_give_no_verdict(tmp_path, split):
    splits = hidden_rules.splits()
    splits["test"] = [{**item, "id": f"t-{item['id']}", "prompt": item["prompt"] + "."} for item in splits[split]]
    trained = train(write_suite(tmp_path / "desk", splits), TASK.reply)
    assert (trained.exit_code, trained.result["verdict"], trained.result["held_out"]) == (0, "no_held_out", None)
    assert "There is no verdict" in caveats(trained)


def test_one_leaked_item_is_left_out_and_the_rest_decide(suite):
    leak = {**SPLITS["train"][0], "id": "leak", "prompt": SPLITS["train"][0]["prompt"] + " please"}
    result = train(write_suite(suite, {"test": [*SPLITS["test"], leak]}, without("refunds")), TASK.reply).result
    assert (result["verdict"], result["held_out"]["items"], result["held_out"]["leaked"]) == ("improved", 48, 1)


def test_the_sixth_look_at_a_test_split_says_so_and_a_replay_is_no_new_chance(suite):
    def wording(number):
        def reply(role, system, user):
            if role == "target":
                return TASK.reply(role, system, user)
            return {"edits": [{"op": "append", "content": f"{rule('refunds')} Say {code('refunds')} ({number})."}]}

        return reply

    assert train(suite, wording(0)).result["looks"] == {"earlier": 0, "comparisons": 1, "p_value": 1 / 32}
    assert "1 earlier run looked at these held-out items, but none tried" in caveats(train(suite, wording(0)))
    for number in range(1, 4):
        train(suite, wording(number), use_cache=False)
    # One more item does not make the split new.
    path = suite / "test/items.json"
    path.write_text(json.dumps([*SPLITS["test"], {**SPLITS["test"][-1], "id": "new", "prompt": "And addresses?"}]))
    sixth = train(suite, wording(4), use_cache=False)
    assert sixth.result["looks"] == {"earlier": 5, "comparisons": 5, "p_value": 5 / 32}
    assert "p = 0.031 becomes 0.16, so this gain could be noise" in caveats(sixth)

    path.write_text(json.dumps(hidden_rules.items("fresh", 6)))
    assert train(suite, wording(0)).result["looks"]["earlier"] == 0
