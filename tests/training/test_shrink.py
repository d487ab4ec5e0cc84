"""The last pass, on simulated models."""

import json
import re

import pytest

from benchmarks.worlds import train_in_world
from tests.support import hidden_rules
from tests.support.hidden_rules import HARMFUL, TOPICS, USELESS, HiddenRules, rule
from tests.support.in_process import train
from tests.support.optimizers import (
    KNOWS_TWO,
    TASK,
    appends,
    optimizer_says,
    rollouts,
)
from tests.support.project import write_suite


def test_shrink_removes_an_edit_that_a_kept_one_was_placed_after(suite):
    reply = {
        "edits": [*appends("- Smile.")["edits"], {"op": "insert_after", "target": "Smile", "content": rule("repairs")}]
    }
    assert "Smile" in train(suite, optimizer_says(reply), "train.num_epochs=1", "optimizer.use_shrink=false").skill
    assert (
        train(suite, optimizer_says(reply), "train.num_epochs=1").skill == f"{hidden_rules.SKILL}\n{rule('repairs')}\n"
    )


@pytest.mark.parametrize("validated", [1, 3])
def test_a_rule_that_only_train_items_need_is_kept(tmp_path, validated):
    splits = hidden_rules.splits(2, 1, 1) | {"val": hidden_rules.items("val", 1, TOPICS[:validated])}
    reply = appends("- Smile.", *map(rule, TOPICS))
    trained = train(write_suite(tmp_path / "desk", splits), optimizer_says(reply), "train.num_epochs=1")
    assert [edit["content"] for edit in trained.result["removed"]] == ["- Smile."]
    assert trained.result["held_out"]["best"]["passed"] == 8
    assert trained.result["edits"][-1]["fixed"][0].startswith("train-addresses")


def test_shrink_keeps_one_of_two_edits_that_say_the_same(suite):
    reply = appends(rule("repairs"), f"{rule('repairs')} Always.", "- Smile.", rule("refunds"))
    trained = train(suite, optimizer_says(reply), "train.num_epochs=1")
    assert trained.skill == f"{hidden_rules.SKILL}\n{rule('repairs')}\n{rule('refunds')}\n"


def test_shrink_sorts_out_edits_that_share_no_word_with_their_items(tmp_path):
    needed = {f"- Rule {number}.": topic for number, topic in enumerate(TOPICS[:3])}

    def reply(role, system, user):
        if role == "optimizer":
            return appends("- Smile.", *needed)
        return TASK.reply(role, "\n".join(rule(topic) for line, topic in needed.items() if line in system), user)

    trained = train(write_suite(tmp_path / "desk", hidden_rules.splits(val=5)), reply, "train.num_epochs=1")
    assert [edit["content"] for edit in trained.result["edits"]] == list(needed)


def test_a_cut_that_makes_room_for_a_rule_is_allowed_and_shrink_keeps_it(tmp_path):
    filler = "- Old advice that nobody needs, but which takes up room."
    skill = f"Answer the customer.\n\n{filler}\n"
    reply = {"edits": [{"op": "delete", "target": filler}, *appends(rule("repairs"))["edits"]]}
    suite = write_suite(tmp_path / "desk", skill=skill)
    trained = train(suite, optimizer_says(reply), "train.num_epochs=1", f"optimizer.max_skill_chars={len(skill)}")
    assert trained.skill == f"Answer the customer.\n\n{rule('repairs')}\n"


@pytest.mark.parametrize("seed", range(3))
def test_the_exported_skill_has_every_rule_and_each_is_credited_with_an_item_that_needs_it(tmp_path, seed):
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(10, 2, 2))
    trained = train(suite, HiddenRules(clutter=True, seed=seed).reply, f"train.seed={seed}")
    assert USELESS in json.dumps(trained.steps)
    assert not re.search(f"{HARMFUL}|{USELESS}", trained.skill)
    assert trained.skill.partition("---\n\n")[2].strip() in {request.system for request in rollouts(trained, "val")}
    credited = {edit["content"]: edit["fixed"][0].split("-")[1] for edit in trained.result["edits"]}
    assert credited == {rule(topic): topic for topic in TOPICS}


@pytest.mark.parametrize("blame", [True, False])
def test_a_harmful_edit_does_not_sink_the_good_one_beside_it(tmp_path, blame):
    suite = write_suite(tmp_path / "desk", skill=KNOWS_TWO)
    harmful = f"- {HARMFUL} for refunds."
    trained = train(suite, optimizer_says(appends(harmful, rule("repairs"))), f"optimizer.use_blame={blame}")
    assert [edit["content"] for edit in trained.result["removed"]] == ([harmful] if blame else [])
    assert trained.skill == KNOWS_TWO + (f"{rule('repairs')}\n" if blame else "")


def test_a_loser_with_nothing_worth_keeping_is_not_reported_as_shortened(tmp_path):
    suite = write_suite(tmp_path / "desk", skill=KNOWS_TWO)
    good_and_bad = f"{rule('repairs')}\n- {HARMFUL} for refunds."
    trained = train(suite, optimizer_says(appends(good_and_bad, "- Smile.")), "train.num_epochs=1")
    assert trained.skill == KNOWS_TWO
    assert "accepted" not in [step["action"] for step in trained.steps]
    assert trained.result["removed"] == []


def test_a_good_edit_that_a_harmful_one_overrules_is_kept(suite):
    reply = appends(f"- {HARMFUL} for repairs.", rule("refunds"), rule("repairs"))
    trained = train(suite, optimizer_says(reply), "train.num_epochs=1")
    assert trained.skill == f"{hidden_rules.SKILL}\n{rule('refunds')}\n{rule('repairs')}\n"


def test_a_whole_draft_is_one_change_and_is_never_taken_apart(suite):
    text = f"# Desk\n\nSmile.\n\n{rule('refunds')}\n{rule('repairs')}"
    trained = train(suite, optimizer_says({"candidates": [{"skill": text}]}), "train.num_epochs=1")
    (edit,) = trained.result["edits"]
    assert (edit["fixed"][:2], trained.result["removed"]) == (["val-refunds-0", "val-repairs-0"], [])
    assert trained.skill.endswith(f"---\n\n{text}\n")


@pytest.mark.parametrize("noisy", [False, True], ids=["steady", "noisy"])
def test_planted_junk_is_not_exported_in_either_world(tmp_path, noisy):
    runs = [train_in_world(tmp_path / str(seed), seed, noisy=noisy) for seed in (1, 2)]
    assert [run["Junk lines"] for run in runs] == [0, 0]
    assert min(run["Score"] for run in runs) > 0.8
