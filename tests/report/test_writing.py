import json
import re

import pytest

from pytest_skillopt.cli.main import main
from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.gate.plan import NO_SKILL
from pytest_skillopt.report import markdown
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.page import answers
from pytest_skillopt.report.page.diff import annotated_diff
from pytest_skillopt.report.page.rendering import run_page
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.loading import load_run
from pytest_skillopt.runs.of_training import FAILS_MUST_PASS, EditText
from tests.support import hidden_rules
from tests.support.desk_model import skill, without
from tests.support.project import SCRIPTED
from tests.support.stored_run import step, training_run

SAME = ("A\n", "A\n")
MOVED = {"fixed": ["val-0"], "broken": ["val-1"]}
GROWING = [step("accepted", "pp", skill_chars=size) for size in (900, 1500, 2400)]
SYMPTOMS = {
    "Already at the ceiling": ({"val": ("pp", "pp"), "skills": SAME}, "--skillopt-target"),
    "Every step was rejected": (
        {"val": ("fp", "fp"), "skills": SAME, "steps": [step("rejected", **MOVED)] * 2},
        "add validation items",
    ),
    "No usable edit": ({"val": ("fp", "fp"), "skills": SAME, "steps": [step("skipped")] * 2}, "--skillopt-optimizer"),
    "Train is up while validation is flat": (
        {"val": ("f" * 10, "p" + "f" * 9), "steps": [step("accepted", "ffff", "p"), step("skipped", "pppp", "p")]},
        "Add varied train items",
    ),
    "Some items never pass": (
        {"val": ("ffpp", "pfpf"), "steps": [step("accepted", val="pfpf"), step("rejected", val="ff")]},
        "1 item failed with each of 3 or more skills: ",
    ),
    "Noise is above the gain": ({"test": ("ffffpppp", "ppffpppp")}, "model.target_temperature=0"),
    "The skill keeps growing": ({"steps": GROWING, "skills": ("a" * 400, "a" * 2400)}, "max_skill_chars=1400"),
}


@pytest.mark.parametrize("title", SYMPTOMS)
def test_each_symptom_is_named_alone_with_its_remedy_everywhere(tmp_path, title):
    facts, remedy = SYMPTOMS[title]
    run = training_run(tmp_path / "desk" / "1-train", **facts)
    assert [found.title for found in diagnose(load_run(run))] == [title]
    for text in ("\n".join(summary(load_run(run))), markdown.report(load_run(run)), run_page(load_run(run))):
        assert title in text
        assert remedy in text


def test_a_candidate_that_broke_a_must_pass_item_is_not_blamed_on_validation(tmp_path):
    steps = [step("rejected", reason=f"{FAILS_MUST_PASS} than first skill", **MOVED)]
    run = training_run(tmp_path / "desk" / "1-train", val=("fp", "fp"), skills=SAME, steps=steps)
    assert "1 of 1 candidate broke a must_pass item" in str(diagnose(load_run(run))[0])


def test_a_good_run_has_no_diagnosis_though_its_last_edit_was_never_tried_on_train(tmp_path):
    run = training_run(tmp_path / "desk" / "1-train", steps=[step("accepted", "pf")] * 3)
    assert diagnose(load_run(run)) == []
    assert "Diagnosis" not in markdown.report(load_run(run)) + run_page(load_run(run))


def test_reports_say_when_held_out_items_are_model_written(tmp_path):
    run = training_run(tmp_path / "desk" / "1-train", model_written={"train": 2, "val": 0, "test": 5})
    for text in ("\n".join(summary(load_run(run))), markdown.report(load_run(run)), run_page(load_run(run))):
        assert "5 of 8 held-out items are model-written" in text
    assert "model-written" not in run_page(
        load_run(training_run(tmp_path / "desk" / "2-train", model_written={"train": 2}))
    )


def test_each_edit_stands_under_the_line_that_it_wrote():
    edits = [
        {"op": "append", "target": "", "content": "Be brief."},
        {"op": "append", "target": "", "content": "Be brief. Or silent.\n-- Sign off"},
        {"op": "delete", "target": "-- Ramble", "content": ""},
        {"op": "append", "target": "", "content": "Since rewritten"},
    ]
    edits = [EditText(**edit) for edit in edits]
    lines, unplaced = annotated_diff("Hi\n-- Ramble\n", "Hi\nBe brief. Or silent.\n-- Sign off\nBe brief.\n", edits)
    assert [(line.kind, line.text, line.edits) for line in lines] == [
        ("same", "Hi", []),
        ("removed", "-- Ramble", [edits[2]]),
        ("added", "Be brief. Or silent.", []),
        ("added", "-- Sign off", [edits[1]]),
        ("added", "Be brief.", [edits[0]]),
    ]
    assert unplaced == [edits[3]]


def test_a_page_that_is_too_long_leaves_out_passing_items_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "MOST_ITEMS", 4)
    page = run_page(load_run(training_run(tmp_path / "desk" / "1-train", test=("pppfpp", "pppfef"), val=("pf", "pp"))))
    assert re.findall(r'data-change="(\w+)"', page) == ["broke", "errored", "failing", "fixed"]
    assert "leaves out 4 items" in page
    page = run_page(load_run(training_run(tmp_path / "desk" / "2-train", test=("p" * 9, "f" * 9))))
    assert ("9 items broke" in page, "test-8" in page, "The rest are in the run's" in page) == (True, False, True)


def test_two_runs_are_compared_on_the_items_that_both_scored(tmp_path, capsys):
    first = training_run(tmp_path / "desk" / "1-train", test=("f" * 10, "ffffffffpe"))
    second = training_run(
        tmp_path / "desk" / "2-train", test=("f" * 10, "ppppppppfp"), skills=("A\n", "A\nC\n"), models={"target": "x"}
    )
    assert main(["report", str(first.path), str(second.path)]) == 0
    printed = capsys.readouterr().out
    assert "improved: shared items passed went from 1 of 9 (11%) to 8 of 9 (89%): +78 points" in printed
    assert "p = 0.039" in printed
    assert "broke: test-8" in printed
    assert "The target went from openai:small to x" in printed
    assert '<div class="added"><code>C</code>' in second.text("compared-with-1-train.html")


def test_report_takes_the_latest_finished_run_of_a_folder(tmp_path):
    runs = [training_run(tmp_path / "desk" / f"{number}-train") for number in (1, 2, 3)]
    (runs[2].path / "result.json").unlink()
    for folder in (tmp_path, tmp_path / "desk"):
        assert main(["report", str(folder)]) == 0
        assert [page.parent for page in tmp_path.glob("*/*/report.html")] == [runs[1].path]
        (runs[1].path / "report.html").unlink()


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "is damaged"), ('{"mode": "train"}', "is damaged"), ('{"format": 9}', "Upgrade"), (None, "no results yet")],
)
def test_a_run_that_cannot_be_read_is_named(tmp_path, capsys, content, message):
    run = training_run(tmp_path / "desk" / "1-train")
    (run.path / "result.json").unlink()
    if content:
        run.write("result.json", content)
    assert main(["report", str(run.path)]) == 4
    error = capsys.readouterr().err
    assert message in error
    assert "1-train" in error


def test_both_jobs_write_a_page_that_renders_the_same_again(project):
    project.suite()
    assert project.train(*SCRIPTED).ret == 0
    assert project.pytest("--skillopt-eval=best_skill.md").ret == 0
    for run in project.runs():
        page = (run / "report.html").read_text()
        assert "Scripted: mechanics only." in page
        assert "test-refunds-0" in page
        (run / "report.html").unlink()
        assert main(["report", str(run)]) == 0
        assert (run / "report.html").read_text() == page


def test_an_evaluation_page_shows_the_gate_the_diff_and_what_regressed(desk):
    desk.record()
    desk.write_skill(without("refunds"))
    assert desk.gate().ret == 1
    page = (desk.project.runs()[-1] / "report.html").read_text(encoding="utf-8")
    assert "2 items broke" in page
    assert '<h2 class="verdict failed">The gate fails</h2>' in page
    assert f'<div class="removed"><code>{hidden_rules.rule("refunds")}</code>' in page
    assert re.findall(r'data-change="(\w+)"', page) == ["regressed"] * 2 + ["passing"] * 14


def test_a_run_that_stops_at_once_has_a_page_that_says_why(project):
    project.suite()
    (project.path / "conftest.py").write_text(
        "from pytest_skillopt.models.scripted import Scripted\n"
        "class Broken(Scripted):\n"
        "    async def prepare(self): raise RuntimeError('<b>no model</b>')\n"
        "def pytest_skillopt_providers(): return {'broken': Broken}\n"
    )
    assert project.train("--skillopt-target=broken").ret == 2
    (run,) = project.runs()
    assert json.loads((run / "result.json").read_text())["status"] == "failed"
    page = (run / "report.html").read_text()
    assert "This run failed early" in page
    assert "&lt;b&gt;no model" in page


def stop_at(desk, word):
    def stop(*_):
        raise Stopped(StopReason.BACKEND, "the key was revoked")

    desk.answers[word] = stop


def test_a_stopped_evaluation_shows_the_items_scored_so_far_and_a_comparison_says_that_it_stopped(desk, capsys):
    desk.write_skill(without("refunds"))
    assert desk.gate().ret == 1
    stop_at(desk, "vouchers")
    assert desk.gate("--skillopt-no-cache", "--skillopt-concurrency=1").ret == 2
    finished, stopped = map(RunFolder, desk.project.runs())
    assert (desk.result["usage"]["target"]["failed"], "score" in desk.result) == (1, False)
    for text in ("\n".join(summary(load_run(stopped))), stopped.text("report.md")):
        assert "scored so far: 8 of 16 items, and 6 of 8 (75%) pass" in text
    assert "| test-refunds-0 | failed" in stopped.text("report.md")
    capsys.readouterr()
    assert main(["report", str(finished.path), str(stopped.path)]) == 0
    printed = capsys.readouterr().out
    assert f"The second run, {stopped.path.name}, stopped early with 8 items scored: the key was revoked." in printed
    assert "edited" not in printed
    (stopped.path / "predictions" / "eval_so_far.jsonl").unlink()
    assert main(["report", str(finished.path), str(stopped.path)]) == 4
    assert "stopped early with 0 items scored" in capsys.readouterr().err


@pytest.mark.parametrize(("test", "side"), [(("f" * 5 + "p" * 5, "p" * 10), "above"), (("p" * 5, "f" * 5), "below")])
def test_an_inconclusive_run_says_why_its_interval_is_not_enough(tmp_path, test, side):
    run = training_run(tmp_path / "desk" / "1-train", test=test)
    assert run.json("result.json")["verdict"] == "inconclusive"
    for text in ("\n".join(summary(load_run(run))), markdown.report(load_run(run)), run_page(load_run(run))):
        assert f"The interval lies {side} zero, but with only 5 changed items" in text
    assert "The interval lies" not in run_page(
        load_run(training_run(tmp_path / "desk" / "2-train", test=("ffpp", "ppfp")))
    )


def test_an_item_is_not_suspected_for_answers_that_candidates_share(tmp_path):
    steps = [step("accepted", val="pf", text="A\nB\n"), step("rejected", val="pf", text="A\nB\n")]
    assert diagnose(load_run(training_run(tmp_path / "desk" / "1-train", val=("ff", "pf"), steps=steps))) == []


def test_a_released_run_links_no_failing_item_as_fixed(tmp_path):
    run = training_run(tmp_path / "desk" / "1-train", val=("ff", "pf"))
    edit = {"op": "append", "target": "", "content": "B", "step": 1, "broke": [], "proven": True, "likely": ["val-1"]}
    result = {**run.json("result.json"), "format": 1, "edits": [{**edit, "fixed": ["val-0", "val-1"]}]}
    run.write("result.json", json.dumps(result))
    (effect,) = re.findall(r'<div class="effect">(.*?)</div>', run_page(load_run(run)), re.DOTALL)
    assert re.findall(r"val-\d", effect) == ["val-0"]


def test_a_gate_shows_the_files_that_changed_since_its_baseline_and_every_list_has_its_end(desk):
    references = desk.folder / "references"
    references.mkdir()
    for name in ("kept", "edited", "removed"):
        (references / f"{name}.md").write_text(f"The {name} rule.\n")
    desk.record()
    (references / "edited.md").write_text("Another rule.\n")
    (references / "removed.md").unlink()
    desk.edit_items(lambda items: [item.update(prompt=f"{item['prompt']}, please") for item in items])
    assert desk.gate(f"--skillopt-compare={NO_SKILL}").ret == 0
    page = (desk.project.runs()[-1] / "report.html").read_text(encoding="utf-8")
    assert re.findall(r"<summary><strong>(.*?)</strong>", page) == ["references/edited.md", "references/removed.md"]
    assert re.findall(r"(.{9})and \d+ more", page) == ["<summary>"] * 2
    assert "16 of 32 checks pass with no skill" in page


def test_a_gate_that_holds_says_why_it_sets_aside_an_interval_below_zero(desk):
    desk.record()
    desk.write_skill(skill(heading="# The desk"))
    desk.answers["test0"] = lambda text, times: "The desk" in text and times == 1 and "Come again?"
    assert (desk.gate().ret, desk.result["verdict"]) == (0, "inconclusive")
    page = (desk.project.runs()[-1] / "report.html").read_text(encoding="utf-8")
    assert "The interval lies below zero, but it is of one pass" in page
    assert "No item is confirmed to have broken" in page
