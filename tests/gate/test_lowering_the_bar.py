"""A change cannot excuse itself, and a baseline that has gone stale is no yes."""

import json
import shutil

import pytest

from tests.support.desk_model import commit, skill, without

HEAD, KEY = "--skillopt-baseline=git:HEAD", "test-refunds-0"
WEAKENINGS = {
    "its contains check changed or is gone": lambda items: items[0]["checks"].pop(0),
    "deleted": lambda items: items.pop(0),
    "no longer must_pass": lambda items: items[0].pop("must_pass"),
    "its task changed": lambda items: items[0].update(prompt="About refunds: say KB-11."),
}


@pytest.fixture
def guarded(desk):
    desk.edit_items(lambda items: (items[0].update(must_pass=True), items.pop(1)))
    commit(desk.project.path)
    return desk


@pytest.mark.parametrize("how", WEAKENINGS)
def test_a_weakened_must_pass_item_is_red_until_it_is_accepted(guarded, how):
    guarded.edit_items(WEAKENINGS[how])
    if how in ("deleted", "its contains check changed or is gone"):
        guarded.write_skill(without("refunds"))
    ran = guarded.gate(HEAD, "--skillopt-record", "--skillopt-accept=another")
    assert (ran.ret, guarded.result["decision"]["ship"], guarded.result["gate"]["weakened"]) == (1, "no", {KEY: how})
    ran.stdout.fnmatch_lines(["desk: the gate fails: 1 must_pass item weakened*", f"*--skillopt-accept={KEY}"])
    assert not (guarded.folder / "baseline.json").exists()
    assert (guarded.gate(HEAD, f"--skillopt-accept={KEY}").ret, guarded.result["gate"]["accepted"]) == (0, [KEY])


def test_a_must_pass_item_may_be_renamed_and_gain_checks(guarded):
    guarded.edit_items(lambda items: items[0].update(id="new", notes="Why."))
    guarded.edit_items(lambda items: items[0]["checks"].insert(0, {"type": "contains", "value": "see"}))
    assert guarded.gate(HEAD).ret == 0


def test_a_suite_cannot_take_its_must_pass_items_with_it(guarded):
    guarded.project.suite("other", skill=skill())
    commit(guarded.project.path)
    for split in ("train", "val", "test"):
        shutil.rmtree(guarded.folder / split)
    ran = guarded.gate(HEAD)
    assert (ran.ret, guarded.calls) == (4, [])
    ran.stderr.fnmatch_lines([f"*lost all of its items*--skillopt-accept={KEY}."])
    assert guarded.gate(HEAD, f"--skillopt-accept={KEY}").ret == 0


def test_items_with_files_outside_the_suite_are_not_taken_for_edited(desk):
    (desk.project.path / "data").mkdir()
    (desk.project.path / "data/order.txt").write_text("A7")
    desk.edit_items(lambda items: items[0].update(must_pass=True, files=["../../data/order.txt"]))
    commit(desk.project.path)
    assert (desk.gate(HEAD).ret, desk.result["gate"]["edited"]) == (0, [])
    (desk.project.path / "data/order.txt").write_text("B8")
    assert (desk.gate(HEAD).ret, desk.result["gate"]["weakened"]) == (1, {KEY: "its task changed"})


def test_a_far_lower_score_is_recorded_only_when_that_is_asked_for(desk):
    desk.record()
    path = desk.folder / "baseline.json"
    earlier = path.read_bytes()
    ran = desk.gate("--skillopt-record", "--skillopt-target=sim:weak")
    assert (ran.ret, path.read_bytes(), desk.result["decision"]["ship"]) == (1, earlier, "no")
    ran.stdout.fnmatch_lines(["  0 of 16 items pass, where the recorded baseline has 16; *=lower-score"])

    desk.write_skill(without("refunds"))
    desk.record()
    desk.record("--skillopt-target=sim:weak", "--skillopt-accept=lower-score")
    assert json.loads(path.read_text())["models"] == {"target": "sim:weak"}


@pytest.mark.parametrize("passes_one_in", [1000, 3], ids=["always", "mostly"])
def test_a_model_that_went_bad_under_its_name_is_red(desk, passes_one_in):
    desk.record()
    desk.write_skill(skill(heading="# Help desk"))
    desk.answers["about"] = lambda *_: "Hmm." if len(desk.calls) % passes_one_in else None
    ran = desk.gate()
    assert (ran.ret, desk.result["decision"]["ship"], desk.result["gate"]["model_changed"]) == (1, "no", True)
    ran.stdout.fnmatch_lines(["the model has changed: the baseline's own skill fails this too"])
    assert "once a comment is added" not in ran.stdout.str()


def test_a_record_shows_a_model_that_went_bad_to_a_gate_against_a_commit(desk):
    desk.record()
    commit(desk.project.path)
    desk.write_skill(skill(heading="# Help desk"))
    desk.answers["about"] = lambda *_: "Hmm."
    ran = desk.gate(HEAD, "--skillopt-no-cache")
    assert (ran.ret, desk.result["decision"]["ship"], desk.result["gate"]["model_changed"]) == (1, "no", True)
    ran.stdout.fnmatch_lines(["*The commit's own skill now passes 0 of 16 items, where baseline.json has 16*"])

    desk.write_skill(skill())
    desk.record("--skillopt-no-cache", "--skillopt-accept=lower-score")
    assert desk.gate(HEAD, "--skillopt-no-cache").ret == 0
