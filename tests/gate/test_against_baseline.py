"""When the gate is red, green or stopped, and what that costs."""

import json
import shutil

import pytest

from pytest_skillopt.core.types import CheckResult, Status
from pytest_skillopt.plugin import builtin
from pytest_skillopt.report.comparison import compare_runs
from pytest_skillopt.runs import load_run
from tests.support import hidden_rules
from tests.support.desk_model import NO_ANSWERS, refuse, skill, without

REFUNDS = ["test-refunds-0", "test-refunds-1"]
REWORDED = skill(heading="# Help desk")


def test_with_no_baseline_any_failure_is_red_and_recording_accepts_it(desk):
    desk.write_skill(without("refunds"))
    plain = desk.gate()
    assert plain.ret == 1
    plain.assert_outcomes(passed=30, failed=2)
    desk.record()

    gated = desk.gate()
    assert (gated.ret, desk.calls, desk.result["verdict"]) == (0, [], "unchanged")
    gated.assert_outcomes(passed=30, xfailed=2)
    gated.stdout.fnmatch_lines(["desk: the gate holds: 14 of 16 (88%) items pass*"])
    assert desk.gate("--skillopt-baseline=none").ret == 1


def test_deleting_a_rule_is_red_after_four_fresh_reruns_on_each_skill(desk):
    desk.record()
    desk.write_skill(without("refunds"))
    for first_pass in (16, 0):
        ran = desk.gate()
        assert (ran.ret, len(desk.calls)) == (1, first_pass + 2 * 2 * 4)
    ran.assert_outcomes(passed=30, failed=2)
    ran.stdout.fnmatch_lines(["regression: passed 5 of 5 with the baseline, 0 of 5 now", "expected: *KB-11*"])
    ran.stdout.fnmatch_lines(["  regressed: test-refunds-0 (5 of 5, now 0 of 5), test-refunds-1 (*"])
    assert (desk.result["verdict"], desk.result["gate"]["regressions"]) == ("worse", REFUNDS)
    assert [desk.result["held_out"][side]["hard"] for side in ("baseline", "best")] == [1, 14 / 16]
    answers = (desk.project.runs()[-1] / "predictions/baseline.jsonl").read_text().splitlines()
    assert [json.loads(line)["predicted_answer"] for line in answers] == ["Please see KB-11."] * 2


def test_a_broken_item_is_red_even_when_the_mean_rose(desk):
    desk.write_skill(without("parcels", "invoices", "returns"))
    desk.record()
    desk.write_skill(without("refunds"))
    assert desk.gate().ret == 1
    assert desk.result["held_out"]["delta"]["hard"] == 4 / 16
    assert (desk.result["gate"]["regressions"], list(desk.changes.values()).count("fixed")) == (REFUNDS, 6)


def test_a_check_that_breaks_is_red_even_in_an_item_that_already_failed(desk):
    desk.answers["test0 about refunds"] = lambda text, _: "We guarantee KB-11." if "KB-11" in text else "A guarantee."
    desk.edit_items(lambda items: items.pop(1))
    desk.record()
    desk.write_skill(without("refunds"))
    ran = desk.gate()
    ran.assert_outcomes(passed=28, failed=1, xfailed=1)
    ran.stdout.fnmatch_lines(['  regressed: test-refunds-0 ?contains "KB-11"? (5 of 5, now 0 of 5)'])


def test_many_items_that_pass_less_often_are_red_together(desk):
    desk.record()
    desk.write_skill(REWORDED)
    desk.answers["test0"] = lambda text, asked: "Hmm." if "Help" in text and asked % 2 else None
    ran = desk.gate()
    ran.assert_outcomes(passed=24, failed=8)
    assert (ran.ret, set(desk.changes.values())) == (1, {"weaker"})


@pytest.mark.parametrize("weaker", [False, True])
def test_a_drop_that_stays_in_doubt_brings_in_the_items_that_passed(desk, weaker):
    desk.record()
    desk.write_skill(REWORDED)
    desk.answers["test0 about parcels"] = lambda text, asked: "Hmm." if "Help" in text and asked % 4 == 1 else None
    desk.answers["test1"] = lambda text, asked: "Hmm." if weaker and "Help" in text and asked == 3 else None
    ran = desk.gate()
    assert (ran.ret, len(desk.calls)) == (int(weaker), 16 + 3 * 8 + 16 * 8)
    assert list(desk.changes.values()) == (["weaker"] * 9 if weaker else ["flaky"])
    ran.assert_outcomes(**({"passed": 23, "failed": 9} if weaker else {"passed": 31, "xfailed": 1}))


def test_stale_results_earn_no_further_round(desk):
    desk.record()
    desk.write_skill(REWORDED)
    desk.answers["test0"] = lambda *_: "Hmm."
    assert (desk.gate().ret, len(desk.calls), set(desk.changes.values())) == (1, 16 + 8 * 8 + 4 + 8, {"drifted"})


def test_a_flaky_skill_is_run_again_once_against_itself(desk):
    desk.record()
    shutil.rmtree(desk.project.path / "outputs")
    desk.answers["test0 about re"] = lambda _, asked: "Hmm." if asked % 2 == 0 else None
    assert (desk.gate().ret, len(desk.calls), set(desk.changes.values())) == (0, 16 + 3 * 4, {"flaky"})


def test_flaky_items_are_named_and_never_blamed(desk):
    desk.record()
    desk.write_skill(REWORDED)
    desk.answers["test0 about parcels"] = lambda text, asked: "Hmm." if asked % 2 == ("Help" in text) else None
    ran = desk.gate()
    assert (ran.ret, desk.changes) == (0, {"test-parcels-0": "flaky"})
    ran.stdout.fnmatch_lines(["XFAIL*test-parcels-0*flaky: passed 3 of 5 with the baseline, 2 of 5 now"])

    desk.write_skill(without("refunds").replace("# Desk", "# Help"))
    desk.gate().assert_outcomes(passed=29, failed=2, xfailed=1)


def test_a_model_that_changed_under_the_same_skill_is_called_drift_and_is_free_the_second_time(desk):
    desk.record()
    shutil.rmtree(desk.project.path / "outputs")
    desk.answers["refunds"] = lambda *_: "Hmm."
    for calls in (16 + 2 * 4, 0):
        ran = desk.gate()
        assert (ran.ret, len(desk.calls), desk.changes) == (0, calls, dict.fromkeys(REFUNDS, "drifted"))
    ran.stdout.fnmatch_lines(["*caveat: The baseline's own skill now fails 2 items*", "  ship: unsure*"])


def test_added_removed_and_edited_items_are_listed_and_meet_the_baselines_skill_afresh(desk):
    def edit(items):
        items[2]["checks"][0]["value"] = "impossible"
        items[-1] = {**items[2], "id": "new"}
        items[0]["prompt"] += "?"

    desk.record()
    desk.edit_items(edit)
    ran = desk.gate()
    assert (ran.ret, desk.changes) == (0, {})
    lists = [desk.result["gate"][kind] for kind in ("added", "removed", "edited")]
    assert lists == [["new"], ["test-addresses-1"], ["test-refunds-0", "test-parcels-0"]]
    ran.stdout.fnmatch_lines(["  added since the baseline: new"])

    desk.write_skill(without("refunds"))
    assert (desk.gate().ret, desk.result["gate"]["regressions"]) == (1, REFUNDS)


def test_a_baseline_from_another_model_is_called_out_and_scored_again(desk):
    desk.record("--skillopt-target=sim:weak")
    desk.write_skill(without("refunds"))
    ran = desk.gate()
    assert (ran.ret, desk.result["gate"]["regressions"]) == (1, REFUNDS)
    ran.stdout.fnmatch_lines(["*another model (target sim:weak, not sim:target), where 0 of 16 passed*"])


def test_a_must_pass_item_is_red_even_if_it_failed_in_the_baseline(desk):
    desk.write_skill(without("refunds"))
    desk.record()
    desk.edit_items(lambda items: items[0].update(must_pass=True))
    ran = desk.gate()
    ran.assert_outcomes(passed=30, failed=1, xfailed=1)
    assert (ran.ret, desk.result["gate"]["must_pass_failed"]) == (1, REFUNDS[:1])


@pytest.mark.parametrize("recorded", [False, True])
def test_a_minimum_score_decides_with_or_without_a_baseline(desk, recorded):
    desk.write_skill(without("refunds"))
    if recorded:
        desk.record()
    met, missed = (desk.gate(f"--skillopt-min-score={minimum}") for minimum in (0.875, 0.88))
    assert (met.ret, missed.ret) == (0, 1)
    met.assert_outcomes(passed=30, xfailed=2)
    missed.assert_outcomes(passed=30, failed=2)
    missed.stdout.fnmatch_lines(["desk: the gate fails: the score is under the minimum of 0.88; 14 of 16*"])


def test_repeats_give_both_pass_rates_and_are_cached(desk):
    desk.write_skill(without("refunds"))
    desk.answers["test0 about parcels"] = lambda _, asked: "Hmm." if asked == 2 else None
    for calls in (48, 0):
        ran = desk.gate("--skillopt-repeats=3")
        assert (ran.ret, len(desk.calls)) == (1, calls)
    ran.stdout.fnmatch_lines(
        [
            "desk: 41 of 48 (85%) rollouts pass*",
            "  pass@3 14 of 16 * pass^3 13 of 16 *",
            "  flaky: test-parcels-0 (2 of 3)",
        ]
    )
    desk.record("--skillopt-repeats=3")
    assert (desk.gate("--skillopt-repeats=3").ret, desk.calls, desk.changes) == (0, [], {"test-parcels-0": "flaky"})


@pytest.mark.parametrize("healthy_calls", [0, 1], ids=["first pass", "reruns"])
def test_an_outage_is_exit_2_and_the_same_command_then_decides(desk, healthy_calls):
    desk.record()
    desk.write_skill(without("refunds"))
    desk.answers["test0 about refunds"] = lambda _, asked: refuse() if asked > healthy_calls else None
    ran = desk.gate()
    outcomes = ran.parseoutcomes()
    assert (ran.ret, "failed" in outcomes, "errors" in outcomes, desk.result["gate"]) == (2, False, True, None)
    desk.answers.clear()
    assert desk.gate().ret == 1


def test_a_budget_that_ends_in_the_reruns_decides_nothing(desk):
    desk.record()
    desk.write_skill(without("refunds"))
    assert (desk.gate("--skillopt-max-calls=20").ret, len(desk.calls)) == (2, 20)


def test_a_run_that_tests_nothing_is_never_green(desk):
    desk.record()
    assert (desk.gate("-k", "nothing").ret, desk.calls) == (4, [])
    desk.project.pytester.makeconftest("""
        from pytest_skillopt.core.extensions import CheckType
        from pytest_skillopt.core.types import CheckResult, Status

        class Absent(CheckType):
            def test(self, check, rollout):
                return CheckResult(Status.SKIPPED, "no browser")

        def pytest_skillopt_checks():
            return {"absent": Absent()}
    """)
    desk.edit_items(lambda items: items[0].update(checks=[{"type": "absent"}], must_pass=True))
    assert desk.gate().ret == 1
    desk.edit_items(lambda items: [item.update(checks=[{"type": "absent"}], must_pass=False) for item in items])
    ran = desk.gate()
    assert ran.ret == 4
    ran.stdout.fnmatch_lines(["*every check was skipped*no browser"])


def test_checks_that_no_longer_run_are_called_out(desk, monkeypatch):
    desk.record()
    monkeypatch.setattr(
        builtin.pytest_skillopt_checks()["not_contains"], "test", lambda *_: CheckResult(Status.SKIPPED, "no browser")
    )
    desk.gate().stdout.fnmatch_lines(["  caveat: 16 checks ran for the baseline but not now*"])


def test_only_selected_checks_count(desk):
    desk.record()
    desk.write_skill(without("refunds"))
    assert desk.gate("-k", "guarantee").ret == 0
    assert desk.gate("-k", "guarantee", "--skillopt-baseline=none").ret == 0
    assert (desk.gate("-k", "refunds").ret, desk.result["gate"]["removed"]) == (1, [])


def test_a_trained_skill_that_is_damaged_in_place_is_not_its_own_baseline(desk):
    desk.write_skill(hidden_rules.SKILL)
    assert desk.pytest("--skillopt-train", "suites").ret == 0
    best = desk.project.runs()[-1] / "best_skill.md"
    best.write_text(best.read_text().replace(hidden_rules.rule("refunds"), ""))
    assert (desk.pytest("--skillopt-eval=best_skill.md").ret, desk.result["gate"]["regressions"]) == (1, REFUNDS)
    assert len((desk.project.runs()[-1] / "predictions/baseline.jsonl").read_text().splitlines()) == 16


def test_comparing_with_no_skill_and_other_models_gives_a_table_and_never_fails_the_run(desk):
    ran = desk.gate("--skillopt-compare=no-skill", "--skillopt-compare=sim:weak", "--skillopt-compare=sim:target")
    assert (ran.ret, len(desk.calls), sum(not system for _, system, _ in desk.calls)) == (0, 64, 32)
    ran.stdout.fnmatch_lines(
        [
            "  Model *With the skill*With no skill*The skill adds",
            "  sim:target *16 of 16 (100%)*0 of 16 (0%)*+100 points*",
            "  sim:weak *0 of 16 (0%)*0 of 16 (0%)*+0 points*",
            '  16 of 32 checks pass with no skill: test-refunds-0 ?does not contain "guarantee"?*',
        ]
    )
    assert "| sim:weak | 0 of 16 (0%) |" in (desk.project.runs()[-1] / "report.md").read_text()


def test_the_dry_runs_ceiling_counts_the_reruns(desk):
    desk.record()
    desk.write_skill(REWORDED)
    ran = desk.gate("--skillopt-dry-run")
    ran.stdout.fnmatch_lines(["  usually   16 calls*", f"  at most   {16 * (2 * 21 + 1)} calls*"])
    assert desk.calls == []


@pytest.mark.parametrize("split", ["train", "val"])
def test_must_pass_holds_in_every_split_and_adds_nothing_to_the_score(desk, split):
    path = desk.folder / split / "items.json"
    items = json.loads(path.read_text())
    path.write_text(json.dumps([{**items[0], "must_pass": True}, *items[1:]]))
    desk.record()
    assert (desk.gate().ret, desk.result["score"]["items"], desk.result["gate"]["removed"]) == (0, 16, [])
    assert desk.result["held_out"]["items"] == desk.result["gate"]["baseline"]["score"]["items"] == 16

    desk.write_skill(REWORDED)
    desk.answers[items[0]["prompt"]] = lambda *_: "Hmm."
    assert (desk.gate().ret, desk.result["gate"]["must_pass_failed"]) == (1, [items[0]["id"]])


def test_a_gate_that_is_green_with_nothing_passing_says_so_first(desk):
    desk.write_skill(hidden_rules.SKILL)
    desk.record()
    ran = desk.gate("--skillopt-summary=summary.md")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["*= skillopt =*", "desk: nothing passes: 0 of 16 *"], consecutive=True)
    assert "| holds, nothing passes |\n\n### desk: nothing passes" in (desk.project.path / "summary.md").read_text()


@pytest.mark.parametrize("reply", NO_ANSWERS.values(), ids=NO_ANSWERS)
def test_no_answer_that_only_the_new_skill_draws_is_a_regression(desk, reply):
    desk.record()
    desk.write_skill(REWORDED)
    desk.answers["test0"] = lambda text, _: reply if "Help" in text else None
    ran = desk.gate()
    assert (ran.ret, len(desk.result["gate"]["regressions"])) == (1, 8)
    ran.stdout.fnmatch_lines(["evidence: no answer: the target*", "  caveat: On 8 items the target refused*"])


@pytest.mark.parametrize("baseline", ["recorded", "another skill", "none"])
def test_no_answer_that_either_skill_draws_decides_nothing(desk, baseline):
    desk.record()
    (desk.project.path / "old.md").write_text(skill(heading="# Old desk"))
    desk.write_skill(REWORDED)
    desk.answers["test0 about refunds"] = lambda *_: NO_ANSWERS["refused"]
    flags = {"recorded": (), "another skill": ("--skillopt-baseline=old.md",), "none": ("--skillopt-baseline=none",)}
    assert (desk.gate(*flags[baseline]).ret, desk.result["gate"]) == (2, None)


def test_copies_of_one_fixed_item_are_no_verdict_and_a_second_gain_counts_the_first(desk):
    desk.edit_items(lambda items: items.extend({**items[0], "id": f"again-{n}"} for n in range(6)))
    desk.write_skill(without("refunds", "parcels", "invoices", "returns"))
    desk.record()
    desk.write_skill(without("parcels", "invoices", "returns"))
    ran = desk.gate()
    assert (ran.ret, desk.result["verdict"], desk.result["held_out"]["delta"]["fixed"]) == (0, "inconclusive", 2)
    ran.stdout.fnmatch_lines(["  caveat: 6 of 22 held-out items are copies or near copies of another (again-0, *"])
    assert compare_runs(*map(load_run, desk.project.runs())).shared.verdict == "inconclusive"

    desk.write_skill(skill())
    desk.gate().stdout.fnmatch_lines(
        ["  caveat: 1 earlier run looked*2 different comparisons, p = 0.0078 becomes 0.016."]
    )
