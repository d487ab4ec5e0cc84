"""The paper's loop, on simulated models."""

import re

import pytest

from pytest_skillopt.core.settings.training import OptimizerSettings
from pytest_skillopt.training.stages.paper import edit_budget
from tests.support import hidden_rules
from tests.support.hidden_rules import HARMFUL, TOPICS, rule
from tests.support.in_process import train
from tests.support.optimizers import (
    KNOWS_TWO,
    ONE_STEP,
    STEPS_ONLY,
    TASK,
    appends,
    optimizer_says,
    rollouts,
)
from tests.support.project import write_suite


def paper(suite, reply, *settings):
    return train(suite, reply, "train.search=skillopt", *settings)


def test_a_rejected_edit_is_shown_to_the_optimizer_and_never_scored_again(suite):
    trained = paper(suite, optimizer_says(appends("- Smile.")), *STEPS_ONLY, "train.patience=3")
    assert [step["action"] for step in trained.steps] == ["rejected", "skipped", "skipped"]
    assert (trained.result["stop_reason"], trained.result["verdict"]) == ("patience", "unchanged")
    assert re.search(
        "<rejected_edits.*Smile", trained.requests("reflect_failures")[-1].messages[0]["content"], re.DOTALL
    )


def test_a_candidate_that_cannot_win_is_not_scored_to_the_end(tmp_path):
    knows_most = hidden_rules.SKILL + "\n".join(map(rule, TOPICS[1:]))
    paid = {}
    for early in (True, False):
        suite = write_suite(tmp_path / str(early) / "desk", hidden_rules.splits(val=5), knows_most)
        trained = paper(suite, optimizer_says(appends("- Smile.")), *ONE_STEP, f"train.early_stop={early}")
        assert trained.steps[0]["action"] == "rejected"
        paid[early] = sum("Smile" in request.system for request in rollouts(trained, "val"))
    assert paid == {True: 5, False: 40}


def test_a_refused_edit_costs_no_rollout(suite):
    trained = paper(suite, optimizer_says(appends("- This fixes the validation set.")), *ONE_STEP)
    (report,) = trained.folder.json("steps/step_0001/patch_reports.json")["reports"]
    assert (report["applied"], len(rollouts(trained, "val"))) == (False, 8)


def test_epochs_batches_and_accumulation_set_the_steps(suite):
    sizes = ("train.num_epochs=2", "train.batch_size=3", "train.accumulation=2", "train.patience=0")
    trained = paper(suite, optimizer_says(appends()), *STEPS_ONLY, *sizes)
    assert [(step["epoch"], step["train"]["items"]) for step in trained.steps] == [
        (e, n) for e in (1, 2) for n in (6, 6, 4)
    ]


@pytest.mark.parametrize(
    ("scheduler", "budgets"), [("constant", [9] * 5), ("linear", [9, 7, 5, 3, 1]), ("cosine", [9, 8, 5, 2, 1])]
)
def test_schedulers(scheduler, budgets):
    settings = OptimizerSettings(learning_rate=9, min_learning_rate=1, lr_scheduler=scheduler)
    assert [edit_budget(settings, step, 5) for step in range(1, 6)] == budgets


@pytest.mark.parametrize(("scheduler", "chosen"), [("constant", [5, 0, 1, 2]), ("autonomous", [5])])
def test_ranking_picks_within_the_budget(suite, scheduler, chosen):
    reply = {**appends(*map(rule, TOPICS)), "ranking": [6, 99, 1], "count": 1}
    trained = paper(suite, optimizer_says(reply), *ONE_STEP, f"optimizer.lr_scheduler={scheduler}")
    assert [edit["content"] for edit in trained.steps[0]["edits"]] == [rule(TOPICS[index]) for index in chosen]
    assert trained.steps[0]["fallbacks"] == []


def test_one_list_from_failures_is_taken_in_the_order_that_it_was_asked_for(suite):
    trained = paper(suite, optimizer_says(appends(*map(rule, TOPICS))), *ONE_STEP, "gradient.minibatch_size=16")
    assert [edit["content"] for edit in trained.steps[0]["edits"]] == list(map(rule, TOPICS[:4]))
    assert [request.purpose for role, request in trained.calls if role == "optimizer"] == ["reflect_failures"]


def test_patches_merge_in_a_tree(suite):
    numbers = iter(range(1000))
    reply = optimizer_says(lambda system, user: appends(f"- Tip {next(numbers)}."))
    trained = paper(suite, reply, *ONE_STEP, "gradient.minibatch_size=2", "gradient.merge_batch_size=2")
    assert (len(trained.requests("reflect_failures")), len(trained.requests("merge"))) == (8, 4 + 2 + 1)


@pytest.mark.parametrize("failure_only", [True, False])
def test_successes_are_read_unless_failure_only(tmp_path, failure_only):
    suite = write_suite(tmp_path / "desk", skill=KNOWS_TWO)
    trained = paper(suite, TASK.reply, *ONE_STEP, f"gradient.failure_only={failure_only}")
    assert len(trained.requests("reflect_successes")) == (not failure_only)


def test_the_slow_update_passes_the_gate_and_the_meta_skill_reaches_only_the_optimizer(suite):
    guidance = iter([rule("repairs"), "- Smile."])

    def reply(system, user):
        return {
            **appends(),
            "meta_skill": "Private note.",
            "guidance": next(guidance) if '"guidance"' in system else "",
        }

    trained = paper(suite, optimizer_says(reply), "train.num_epochs=2")
    assert [step["action"] for step in trained.steps if step["kind"] == "slow_update"] == ["accepted", "rejected"]
    assert trained.skill.endswith(f"<!-- SLOW_UPDATE_START -->\n{rule('repairs')}\n<!-- SLOW_UPDATE_END -->\n")
    assert {role for role, request in trained.calls if "Private note." in str(request)} == {"optimizer"}


def test_a_stage_without_its_own_field_falls_back_and_says_so(suite):
    trained = paper(suite, optimizer_says(appends(*map(rule, TOPICS[:5]))), "train.num_epochs=2")
    assert trained.steps[0]["fallbacks"] == ["rank: took the edits in the order given"]
    assert trained.folder.json("phases/epoch_01.json")["fallbacks"] == [
        "meta_skill: kept the earlier notes",
        "slow_update: kept the current guidance",
    ]


@pytest.mark.parametrize("mode", ["rewrite_from_suggestions", "full_rewrite_minibatch"])
@pytest.mark.parametrize("rewrites", [True, False], ids=["rewrite", "edits-only"])
def test_rewrite_modes_keep_the_frontmatter_and_only_what_helps(suite, mode, rewrites):
    body = f"---\nname: other\n---\n# Help desk\n\nAnswer the customer.\n\n{rule('repairs')}"
    reply = {**appends(rule("repairs")), **({"skill": body} if rewrites else {})}
    trained = paper(suite, optimizer_says(reply), *ONE_STEP, f"optimizer.skill_update_mode={mode}")
    assert trained.skill == f"{hidden_rules.SKILL}\n{rule('repairs')}\n"
    assert len(trained.result["removed"]) == rewrites
    assert bool(trained.steps[0]["fallbacks"]) != rewrites


@pytest.mark.parametrize(
    ("metric", "some_pass", "action"),
    [("hard", False, "accepted"), ("hard", True, "rejected"), ("soft", True, "accepted"), ("mixed", True, "accepted")],
)
def test_soft_counts_when_asked_for_or_when_hard_is_stuck_at_zero(tmp_path, metric, some_pass, action):
    splits = hidden_rules.splits()
    for item in splits["val"][some_pass:]:
        item["checks"].append({"type": "contains", "value": "never said"})
    suite = write_suite(tmp_path / "desk", splits, KNOWS_TWO)
    trained = paper(suite, optimizer_says(appends(rule("repairs"))), *ONE_STEP, f"evaluation.gate_metric={metric}")
    assert trained.steps[0]["action"] == action
    assert (rule("repairs") in trained.skill) == (action == "accepted")


def test_without_the_gate_training_goes_on_from_a_worse_skill_but_never_exports_it(tmp_path):
    suite = write_suite(tmp_path / "desk", skill=KNOWS_TWO)
    trained = paper(suite, optimizer_says(appends(f"- {HARMFUL} for refunds.")), *ONE_STEP, "evaluation.use_gate=false")
    assert (trained.steps[0]["action"], trained.skill) == ("accepted", KNOWS_TWO)
