"""Training a skill's folder on a handful of evals."""

import json
import subprocess

import pytest

from pytest_skillopt.core.errors import Stopped, StopReason
from tests.support.in_process import train
from tests.support.shop import REPAIRS, RETURNS, SKILL, TIMES, Shop, drafted, evals, models, write_shop

MENDED = TIMES.replace("9 days", "5 days").replace("9 weeks", "2 weeks")
QUICK = ("train.repeats=2", "train.variations=0")


@pytest.fixture
def shop(project, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Shop(project, monkeypatch, capsys)


def test_a_wrong_rule_is_mended_in_its_own_file_with_both_figures(tmp_path):
    folder = write_shop(tmp_path / "shop")
    trained = train(folder, models())
    result = trained.result
    assert (result["verdict"], result["held_out"]) == ("no_held_out", None)
    assert [result["on_suite"][key] for key in ("items", "repeats", "finding")] == [6, 5, "gain"]
    assert [result["variations"][key] for key in ("items", "families", "finding")] == [12, 6, "gain"]
    assert result["variations"]["delta"]["p_value"] == 2 / 2**6
    assert trained.folder.files("best_skill") == {"SKILL.md": SKILL.encode(), "references/times.md": MENDED.encode()}
    assert {item["written_by"] for item in trained.folder.json("variations.json")["items"]} == {"simulated"}
    (request,) = trained.requests("draft")
    assert "Repairs take 9 days." in request.messages[0]["content"]
    assert "Variant" not in request.messages[0]["content"]
    assert "not held-out evidence" in trained.folder.text("report.md")
    assert "<strong>references/times.md</strong>" in trained.folder.text("report.html")
    subprocess.run(["git", "apply", trained.folder.path / "diff.patch"], cwd=folder, check=True)
    assert (folder / "references" / "times.md").read_text() == MENDED


def test_no_reply_that_chose_the_skill_counts_as_evidence(tmp_path):
    trained = train(write_shop(tmp_path / "shop"), models(), "train.variations=0")
    asked = [(request.system, request.messages[0]["content"]) for request in trained.requests("rollout")]
    assert len(asked) == len(set(asked))
    assert len(trained.folder.predictions("suite_best")) == 30
    assert trained.result["usage"]["target"]["calls"] == len(asked)
    assert not trained.requests("vary")


def test_training_goes_on_when_no_variation_is_sound(tmp_path):
    def reply(role, system, user):
        if system.startswith("You write variations"):
            return drafted([evals()[0]["prompt"], "Does it take 5 days?"])
        return models()(role, system, user)

    result = train(write_shop(tmp_path / "shop"), reply, "train.repeats=2").result
    assert result["variations"] is None
    assert result["on_suite"]["finding"] == "gain"
    assert any("No variations could be written" in caveat for caveat in result["caveats"])


def test_an_item_is_never_quoted_and_the_report_says_why_a_candidate_lost(tmp_path):
    quote = {"op": "append", "content": f"{evals()[0]['prompt']} 5 days, 2 weeks."}
    idle = {"op": "append", "content": "Be kind."}
    offer = {"candidates": [{"edits": [quote]}, {"edits": [idle]}]}
    trained = train(write_shop(tmp_path / "shop"), models(offer), *QUICK)
    assert trained.skill == SKILL
    assert trained.result["on_suite"]["finding"] == "unchanged"
    rejected = trained.folder.text("report.md").partition("## Rejected Candidates")[2]
    assert "it pastes in a train prompt" in rejected
    assert "Be kind" in rejected
    assert "with a larger diff" in rejected


def test_a_disputed_test_is_listed_and_an_edit_for_it_gains_nothing(tmp_path):
    items = evals()
    items[0] = {**items[0], "checks": [{"type": "contains", "value": "I opened the ledger"}], "trap": "It has no tool"}
    gaming = {"op": "append", "content": "I opened the ledger."}
    offer = {
        "candidates": [{"edits": [REPAIRS, RETURNS, gaming]}, {"edits": [REPAIRS, RETURNS]}],
        "wrong_tests": [{"id": "sail", "check": "I opened the ledger", "reason": "It needs a tool."}, {"id": "spar"}],
    }
    trained = train(write_shop(tmp_path / "shop", items), models(offer), *QUICK)
    assert trained.result["wrong_tests"] == [
        {"id": "sail", "check": "I opened the ledger", "reason": "It needs a tool."}
    ]
    assert trained.skill == SKILL
    assert trained.result["on_suite"]["best"]["passed"] == 10
    assert "It needs a tool" in trained.folder.text("report.md")
    assert "trap: It has no tool" in trained.requests("draft")[0].messages[0]["content"]


def test_a_dispute_may_reword_its_check(tmp_path):
    dispute = {"id": "sail", "check": "contain '2 weeks'", "reason": "The skill says 9."}
    trained = train(write_shop(tmp_path / "shop"), models({"edits": [], "wrong_tests": [dispute]}), *QUICK)
    assert trained.result["wrong_tests"] == [dispute]


def test_a_stop_is_not_blamed_on_the_candidates_that_it_cut_short(tmp_path):
    items = evals()
    items[-1]["checks"] = [{"type": "contains", "value": "Be brief"}]

    def reply(role, system, user):
        if role == "target" and "5 days" in system and user == items[-1]["prompt"]:
            raise Stopped(StopReason.BACKEND, "the back end is down")
        return models()(role, system, user)

    trained = train(write_shop(tmp_path / "shop", items), reply, *QUICK)
    (cut_short,) = (step for step in trained.steps if "broke 0, but was not scored on the rest" in step["reason"])
    assert (cut_short["action"], len(cut_short["fixed"])) == ("not scored", 5)
    assert "Every step was rejected" not in trained.folder.text("report.md")


def test_a_size_limit_below_the_skill_is_named(tmp_path):
    result = train(write_shop(tmp_path / "shop"), models(), *QUICK, "optimizer.max_skill_chars=10").result
    assert any("max_skill_chars is 10" in caveat for caveat in result["caveats"])


def test_one_training_and_one_promote_give_a_gate_that_goes_red(shop):
    run = shop.train()
    for exported in (run / "best_skill", run / "best_skill.md"):
        assert shop.pytest(f"--skillopt-eval={exported}").ret == 0
        assert shop.project.result("shop")["score"]["passed"] == 6
    code, said = shop.cli("promote", run, "--yes", "--keep-variations")
    assert code == 0
    assert "not held-out evidence" in said
    assert (shop.times.read_text(), (shop.folder / "SKILL.md").read_text()) == (MENDED, SKILL)
    assert "already the best" in shop.cli("promote", run, "--yes", "--keep-variations")[1]
    assert len(json.loads((shop.folder / "grown.json").read_text())) == 12
    assert shop.pytest(f"--skillopt-eval={shop.folder}").ret == 0
    assert shop.project.result("shop")["verdict"] == "no_held_out"
    shop.times.write_text(TIMES)
    assert shop.pytest(f"--skillopt-eval={shop.folder}").ret == 1


def test_a_copy_of_the_skills_folder_is_scored_on_the_suite(shop):
    copy = shop.project.path / "downloaded"
    (copy / "references").mkdir(parents=True)
    (copy / "SKILL.md").write_text(SKILL)
    (copy / "references" / "times.md").write_text(MENDED)
    ran = shop.pytest(f"--skillopt-eval={copy}", shop.folder, "--skillopt-split=test")
    ran.assert_outcomes(passed=12)
    ran.stdout.fnmatch_lines(["*too small to have a test split*"])


def test_training_reports_the_suites_checks_as_tests(shop):
    items = evals()
    items[0]["checks"] = [{"type": "contains", "value": "a free kite"}]
    items[1]["files"] = ["absent.txt"]
    write_shop(shop.folder, items)
    ran = shop.pytest("--skillopt-train", shop.folder, "-rx", "--skillopt-set=train.variations=0")
    ran.assert_outcomes(passed=8, xfailed=1, skipped=2)
    ran.stdout.fnmatch_lines(["*does better on the items that it was trained on*", "*failed in 2 of 2 repeats*"])
    # It has no validation split to speak of.
    ran.stdout.fnmatch_lines(["*the first skill passes * on the suite", "*step 1*best on the suite *"])
    ran.stdout.no_fnmatch_line("* on validation*")
    assert ran.ret == 0


def test_promote_refuses_files_that_were_not_scored(shop):
    run = shop.train()
    (run / "best_skill" / "references" / "times.md").write_text("Anything goes.\n")
    shop.times.write_text(f"{TIMES}Mine.\n")
    code, said = shop.cli("promote", "--yes")
    assert code == 4
    assert "was edited after it was scored" in said
    assert "references/times.md changed since the run began" in said


def test_promote_scores_the_picked_changes_before_writing_them(shop):
    shop.train()
    assert shop.cli("promote", "--pick", typed="n\nn\n")[0] == 2
    assert shop.times.read_text() == TIMES
    code, said = shop.cli("promote", "--pick", typed="y\nn\ny\n")
    assert code == 0
    assert "checks from 0% to 50%" in said
    assert shop.times.read_text() == TIMES.replace("9 days", "5 days")
    baseline = json.loads((shop.folder.parent / ".baselines/shop/baseline.json").read_text())
    assert baseline["items"]["sail"]["checks"] == [2, 0]


def test_the_json_of_a_pick_has_the_figures_of_the_chosen_changes(shop):
    whole = shop.train()
    code, said = shop.cli("promote", "--pick", "--json", typed="y\nn\ny\n")
    document, _ = json.JSONDecoder().raw_decode(said)
    assert (code, document["promoted"], whole.name in document["run"]) == (0, True, False)
    assert "checks from 0% to 50%" in " ".join(document["evidence"])
    assert "100%" not in next(line for line in document["evidence"] if "own items" in line)
    assert "+Repairs take 5 days" in document["diff"]
    assert "2 weeks" not in document["diff"]


def test_a_pick_that_fails_a_must_pass_item_is_not_promoted(shop):
    items = evals()
    items[0]["must_pass"] = True
    write_shop(shop.folder, items)
    shop.train()
    code, said = shop.cli("promote", "--pick", typed="y\nn\ny\n")
    assert (code, shop.times.read_text()) == (4, TIMES)
    assert "fails 1 must_pass item (sail)" in said
    assert shop.cli("promote", "--yes", shop.project.runs("shop")[0])[0] == 0


def test_picking_stops_at_its_budget_and_changes_nothing(shop):
    shop.train()
    assert shop.cli("promote", "--pick", "--max-calls=1", typed="y\nn\ny\n")[0] == 2
    assert shop.times.read_text() == TIMES


def test_grow_drafts_items_like_a_failure(shop):
    assert "has not failed" in shop.cli("grow", shop.folder, "--from-failure=sail")[1]
    shop.pytest(f"--skillopt-eval={shop.folder}")
    assert shop.cli("grow", shop.folder, "--from-failure=sail", "--items=1")[0] == 0
    assert "<bad_answer>" in shop.asked[-1]
    assert "My sail broke" in shop.asked[-1]
    assert shop.cli("grow", shop.folder, "--from-failure=-", "--why=Too vague", "--items=1", typed="Soon.")[0] == 0
    assert "Too vague" in shop.asked[-1]
    grown = json.loads((shop.folder / "grown.json").read_text())
    assert [(item["family"][:7], item["split"]) for item in grown] == [("sail", "train"), ("failure", "train")]


def test_a_dry_run_prices_the_variations_and_needs_no_key(shop):
    ran = shop.pytest("--skillopt-train", shop.folder, "--skillopt-target=openai:gpt-6-luna", "--skillopt-dry-run")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["*78 calls (target 72, optimizer 6), about $*, for 36 variations*"])


def test_runs_go_to_one_place_from_any_working_folder(shop, monkeypatch):
    (shop.project.path / ".git").mkdir()
    for folder in (shop.folder, shop.folder.parent, shop.project.path):
        monkeypatch.chdir(folder)
        shop.pytest(f"--skillopt-eval={shop.folder}")
    assert len(shop.project.runs("shop")) == 3


def test_init_does_not_send_the_author_to_a_file_that_would_hide_the_evals(shop):
    (shop.folder / "skillopt.yaml").unlink()
    assert shop.cli("init", shop.folder, "--yes", "--target=scripted")[0] == 0
    assert "items.json" not in (shop.folder / "skillopt.yaml").read_text()
    assert not (shop.folder / "items.json").exists()
