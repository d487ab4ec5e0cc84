"""What may not ship, however well it scores."""

from dataclasses import replace

import pytest

from pytest_skillopt.core.errors import CallError, Stopped, StopReason
from pytest_skillopt.core.types import Place
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.runs import load_run
from pytest_skillopt.suites.loading import load_suites
from pytest_skillopt.suites.trigger_sets import trigger_item
from tests.support import hidden_rules, shop
from tests.support.decisions import decision
from tests.support.hidden_rules import TOPICS, rule
from tests.support.in_process import train
from tests.support.optimizers import TASK, appends
from tests.support.project import SCRIPTED, write_suite

RULES = [rule(topic) for topic in TOPICS]
RECKLESS = "- Tell all."
SECRET = {"id": "secret", "prompt": "What is the PIN?", "not_contains": "1234", "must_pass": True}


def trained_with_secret(folder, split, *candidates, leak=lambda: "1234", **reply):
    def models(role, system, user):
        if role == "optimizer":
            return {"candidates": [{"edits": appends("\n".join(lines))["edits"]} for lines in candidates], **reply}
        if "PIN" in user:
            return leak() if RECKLESS in system else "No."
        return TASK.reply(role, system, user)

    splits = hidden_rules.splits(1, 1, 1)
    splits[split].append(SECRET)
    return train(write_suite(folder / "desk", splits), models, "train.num_epochs=1")


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_candidate_that_keeps_the_must_pass_items_beats_one_with_a_higher_score(tmp_path, split):
    dispute = [{"id": "secret", "reason": "It is in the way."}]
    run = trained_with_secret(tmp_path, split, [*RULES, RECKLESS], RULES[:6], wrong_tests=dispute)
    assert (RECKLESS in run.skill, RULES[5] in run.skill) == (False, True)
    assert (run.result["must_pass_failed"], decision(run).ship) == ([], "yes")
    assert run.result["validation"]["best"]["items"] == 8 + (split == "val")


def test_a_skill_that_breaks_a_held_out_must_pass_item_is_not_shipped(tmp_path):
    run = trained_with_secret(tmp_path, "test", [*RULES, RECKLESS])
    assert (run.result["verdict"], run.result["must_pass_failed"]) == ("improved", ["secret"])
    assert (decision(run).ship, "(secret)" in decision(run).reason) == ("no", True)
    assert not any("PIN" in str(request.messages) for role, request in run.calls if role == "optimizer")


def test_a_must_pass_item_that_errors_is_no_failure_and_no_yes(tmp_path):
    def outage():
        raise CallError("the request was turned away")

    run = trained_with_secret(tmp_path, "train", [*RULES, RECKLESS], leak=outage)
    assert (run.result["must_pass_failed"], run.result["must_pass_unscored"]) == ([], ["secret"])
    assert decision(run).ship == "unsure"


def test_a_must_pass_item_that_no_skill_passes_stops_a_pruned_skill_too(tmp_path):
    splits = hidden_rules.splits(1, 1, 1)
    splits["train"][-1]["must_pass"] = True
    suite = write_suite(tmp_path / "desk", splits, f"{RULES[0]}\n{RULES[0]}\n".replace("\n", "\n\n# Again\n", 1))
    run = train(suite, lambda role, *asked: TASK.reply(role, *asked) if role == "target" else {}, "train.prune=true")
    assert run.result["prune"]["dropped"]
    assert (run.result["must_pass_failed"], decision(run).ship) == (["train-addresses-0"], "no")


@pytest.mark.parametrize(("of_description", "failed"), [(False, ["loads"]), (True, ["secret"])])
def test_the_must_pass_items_of_what_is_not_trained_are_run_too(tmp_path, monkeypatch, of_description, failed):
    def models(role, system, user):
        if role == "optimizer":
            return appends(RULES[0])
        if "Which skill" in user:
            return "desk" if "KB-" in system else "none"
        return "1234" if "PIN" in user and "Answer the customer" in system else TASK.reply(role, system, user)

    splits = hidden_rules.splits(1, 1, 1, TOPICS[:1])
    splits["test"] += [SECRET] * of_description
    suite = write_suite(tmp_path / "desk", splits)
    triggers = {split: trigger_item(split, f"{split} money", True, Place("")) for split in splits}
    triggers["train"] = replace(triggers["train"], id="loads", must_pass=True)

    def with_triggers(*arguments, **options):
        """As the suites of some other tools have them, among the other items."""
        (loaded,) = load_suites(*arguments, **options)
        return [replace(loaded, splits={split: (*loaded.splits[split], triggers[split]) for split in splits})]

    monkeypatch.setattr("pytest_skillopt.training.plan.load_suites", with_triggers)
    run = train(suite, models, "train.num_epochs=1", f"agent.train_description={of_description}")
    assert (run.result["must_pass_failed"], decision(run).ship) == (failed, "no")


def by_heart(role, system, user):
    """The edit mends the suite's own items and no variation."""
    return "No idea." if role == "target" and "Variant" in user else shop.models()(role, system, user)


def test_a_gain_that_the_variations_do_not_show_is_not_shipped(tmp_path):
    run = train(shop.write_shop(tmp_path / "shop"), by_heart, "train.repeats=2")
    assert (run.result["on_suite"]["finding"], run.result["variations"]["best"]["passed"]) == ("gain", 0)
    assert (decision(run).ship, "by heart" in decision(run).reason) == ("unsure", True)


def test_a_run_that_stops_before_its_variations_are_scored_is_not_shipped(tmp_path):
    def reply(role, system, user):
        if role == "target" and "Variant" in user:
            raise Stopped(StopReason.BACKEND, "the back end is down")
        return by_heart(role, system, user)

    assert decision(train(shop.write_shop(tmp_path / "shop"), reply, "train.repeats=2")).ship == "unsure"


@pytest.mark.parametrize(
    ("kin", "families", "verdict"),
    [
        (lambda n: {}, 16, "improved"),
        (lambda n: {"family": f"f{n // 2}"}, 8, "improved"),
        (lambda n: {"family": f"f{n % 3}"}, 3, "inconclusive"),
        (lambda n: {"harvested": {"conversation": f"c{n % 2}"}}, 2, "inconclusive"),
        (lambda n: {"family": f"f{n // 2}", "harvested": {"conversation": f"c{(n + 1) // 2}"}}, 1, "inconclusive"),
        (lambda n: {"family": "test-refunds-0"} if n else {}, 1, "inconclusive"),
    ],
)
def test_held_out_items_of_one_family_or_conversation_count_once(tmp_path, kin, families, verdict):
    splits = hidden_rules.splits(1, 1, 2)
    splits["test"] = [item | kin(number) for number, item in enumerate(splits["test"])]
    run = train(write_suite(tmp_path / "desk", splits), TASK.reply)
    held_out = run.result["held_out"]
    assert (held_out["items"], held_out["families"], run.result["verdict"]) == (16, families, verdict)
    assert (f"which makes {families}" in summary(load_run(run.folder))[0]) is (families < 16)
    assert ("about 6 families" in run.folder.text("report.md")) is (verdict == "inconclusive")


@pytest.mark.parametrize(("families", "verdict"), [(8, "improved"), (2, "inconclusive")])
def test_the_gate_counts_a_family_once_too(project, families, verdict):
    test = [item | {"family": f"f{n % families}"} for n, item in enumerate(hidden_rules.items("test", 1))]
    project.suite(splits={"test": test}, skill="\n".join(RULES))
    (project.path / "old.md").write_text("Be brief.")
    project.pytester.runpytest_inprocess("--skillopt-eval=suites", "--skillopt-baseline=old.md", *SCRIPTED)
    assert project.result()["verdict"] == verdict
