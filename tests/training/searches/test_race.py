"""The default search, on simulated models."""

import json
import random
import re

import pytest

from tests.support import hidden_rules
from tests.support.hidden_rules import TOPICS, rule
from tests.support.in_process import train
from tests.support.optimizers import (
    KNOWS_TWO,
    TASK,
    appends,
    optimizer_says,
    rollouts,
)
from tests.support.project import write_suite


def test_a_target_that_answers_at_random_is_seldom_improved(tmp_path):
    results = []
    for seed in range(20):

        def reply(role, system, user, seed=seed):
            draw = random.Random(f"{seed}{system}{user}")
            if role == "optimizer":
                return appends(f"- Tip {draw.random()}.")
            return " ".join(map(hidden_rules.code, TOPICS)) if draw.random() < 0.5 else "No."

        suite = write_suite(tmp_path / str(seed) / "desk", hidden_rules.splits(1, 1, 3))
        results.append(train(suite, reply).result)
    assert sum(bool(result["edits"]) for result in results) > 10, "validation is fooled, so the verdict is tested"
    assert sum(result["verdict"] == "improved" for result in results) <= 1


def test_a_perfect_skill_costs_no_optimizer_call(tmp_path):
    trained = train(write_suite(tmp_path / "desk", skill="\n".join(map(rule, TOPICS))), TASK.reply)
    assert (trained.result["stop_reason"], trained.result["verdict"]) == ("validation_perfect", "unchanged")
    assert len(trained.calls) == 8 + 16


def test_train_items_are_rolled_out_until_a_few_have_failed(tmp_path):
    skill = hidden_rules.SKILL + "\n".join(map(rule, TOPICS[1:]))
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(train=25), skill)
    trained = train(suite, TASK.reply, "gradient.failure_only=true")
    first_look = [request for request in rollouts(trained, "train") if rule("refunds") not in request.system]
    assert 24 <= len(first_look) < 50
    assert trained.requests("draft")[0].messages[0]["content"].count("<failed_checks>") >= 4
    assert trained.result["stop_reason"] == "validation_perfect"
    assert not any("Question val" in str(request) for role, request in trained.calls if role == "optimizer")


def test_failures_are_found_where_no_word_points_to_them(tmp_path):
    splits = {
        name: [
            {"id": f"{name}{n}", "prompt": f"{name}{n}", "checks": [{"type": "contains", "value": "ok"}]}
            for n in range(30)
        ]
        for name in ("train", "val")
    }

    def reply(role, system, user):
        if role == "optimizer":
            return appends("- Mind the sevens.")
        return "ok" if "sevens" in system or not user.endswith("7") else "no"

    assert "sevens" in train(write_suite(tmp_path / "desk", splits), reply, "train.num_epochs=1").skill


def test_no_further_round_is_paid_for_when_no_train_item_fails(tmp_path):
    splits = hidden_rules.splits(train=4, val=3)
    splits["val"][0]["checks"][0]["value"] = "something that no train item wants"
    trained = train(write_suite(tmp_path / "desk", splits), optimizer_says(drafts(knowing(TOPICS))))
    assert (trained.result["stop_reason"], len(trained.requests("draft"))) == ("nothing_to_learn", 1)


def test_a_candidate_whose_rollouts_all_error_is_not_called_useless(suite):
    trained = train(suite, lambda *asked: "" if asked[0] == "target" and "KB-" in asked[1] else TASK.reply(*asked))
    assert (trained.exit_code, trained.result["verdict"]) == (2, "no_held_out")
    assert "8 of 8 rollouts errored" in trained.result["message"]
    assert not any("<rejected_edits" in str(request) for _, request in trained.calls)


def test_a_small_optimizer_is_asked_for_one_line_for_one_failure(suite):
    def sentence(system, user):
        return rule(next(topic for topic in TOPICS if topic in user)) + "\nAnd more rambling"

    trained = train(suite, optimizer_says(sentence), "optimizer.edit_format=line")
    assert trained.result["verdict"] == "improved"
    assert "rambling" not in trained.skill
    assert {request.purpose for role, request in trained.calls if role == "optimizer"} == {"lesson"}


def drafts(*texts):
    return {"diagnosis": "Codes are missing.", "candidates": [{"skill": text} for text in texts]}


def knowing(topics):
    return "\n".join(map(rule, topics))


def test_the_optimizer_sees_the_target_every_answer_and_how_its_drafts_did_on_withheld_items(tmp_path):
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(train=5), KNOWS_TWO)
    reply = optimizer_says(drafts(knowing(TOPICS[:1]), "Be vague."))
    trained = train(suite, reply, "train.num_epochs=1", "model.target_max_tokens=30")
    draft, repair = (trained.requests(stage)[0].messages[0]["content"] for stage in ("draft", "repair"))
    assert all(part in draft for part in ("no tools", "30 tokens", "<passed_checks>", "<failed_checks>", "<expected>"))
    shown = set(re.findall(r"Question \w+ about \w+", draft))
    answered = set(re.findall(r"(Question \w+ about \w+)\n</prompt>\n<(?:id|answer)>", repair))
    assert len(shown) == 40 - 8
    assert len(answered - shown) == 8
    assert "Be vague." in repair
    assert not re.search("Question (val|test)", draft + repair)


def test_losers_leave_the_race_early_and_each_has_its_reason(tmp_path):
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(val=5))
    trained = train(suite, optimizer_says(drafts("Be vague.", knowing(TOPICS), knowing(TOPICS[:1]))))
    raced = {step["name"]: (step["action"], step["raced"]["items"]) for step in trained.steps}
    lost = ("rejected", 8)
    assert raced == {"draft 1": lost, "draft 2": ("accepted", 40), "draft 3": lost, "few-shot": lost}
    assert all(bool(step["reason"]) == (step["action"] == "rejected") for step in trained.steps)
    assert len(rollouts(trained, "val")) == 8 + 40 + 3 * 8 + 12  # The last are for the winner's credit.


def test_few_shot_wins_when_the_drafts_are_no_good(suite):
    def reply(role, system, user):
        if role == "optimizer":
            return drafts("Be vague.")
        example = re.search(rf"Question: .* {user.split()[-1]}\nAnswer: (.*)", system)
        return example[1] if example else "No idea."

    trained = train(suite, reply)
    assert [step["name"] for step in trained.steps if step["action"] == "accepted"] == ["few-shot"]
    assert trained.result["verdict"] == "improved"


def test_between_equal_scores_the_smaller_diff_wins(suite):
    short = f"# Desk\n\nAnswer the customer.\n\n{knowing(TOPICS)}"
    trained = train(suite, optimizer_says(drafts(f"{short}\n\n{'Be kind. ' * 40}", short)))
    assert trained.skill == f"{hidden_rules.SKILL}\n{knowing(TOPICS)}\n"


def test_a_long_skill_is_edited_and_never_written_anew(tmp_path):
    long = hidden_rules.SKILL + "".join(f"\n## Part {n}\n\nThe author's own  words, number {n}.\n" for n in range(90))
    edit = {"op": "insert_after", "target": "number 7.", "content": rule("repairs")}
    reply = optimizer_says({"candidates": [{"skill": knowing(TOPICS)}, {"edits": [edit]}]})
    trained = train(write_suite(tmp_path / "desk", skill=long), reply, "train.num_epochs=1")
    assert trained.skill.replace(f"\n{rule('repairs')}\n", "") == long != trained.skill
    assert "rewrites over a third" in json.dumps(trained.steps)


@pytest.mark.parametrize(
    "kept", ["$ARGUMENTS", "{{ customer }}", "references/a.md", "<!-- FROZEN_START -->Mine.<!-- FROZEN_END -->"]
)
def test_a_draft_that_loses_a_placeholder_a_link_or_a_frozen_region_is_refused(tmp_path, kept):
    suite = write_suite(tmp_path / "desk", skill=f"Answer. {kept}\n")
    reply = optimizer_says(drafts(knowing(TOPICS), f"{kept}\n{knowing(TOPICS[:2])}"))
    assert train(suite, reply, "train.num_epochs=1").skill == f"{kept}\n{knowing(TOPICS[:2])}\n"


def test_a_flake_on_validation_costs_one_request(tmp_path):
    def reply(role, system, user):
        flakes = role == "target" and "val0 about parcels" in user and "<!-- -->" not in system
        return "No." if flakes else TASK.reply(role, system, user)

    trained = train(write_suite(tmp_path / "desk", skill=knowing(TOPICS)), reply)
    assert (trained.result["stop_reason"], len(trained.requests("draft"))) == ("nothing_to_learn", 1)
    assert trained.result["validation"]["best"]["passed"] == 7


def test_keys_of_the_papers_loop_still_load_and_are_named_as_unused(suite):
    keys = ("optimizer.learning_rate=2", "gradient.minibatch_size=4")
    (note,) = [
        line for line in train(suite, TASK.reply, *keys).folder.text("logs/run.log").split("\n") if "not use" in line
    ]
    assert all(key.partition("=")[0] in note for key in keys)
