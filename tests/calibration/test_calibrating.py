"""`pytest-skillopt calibrate`."""

import io
import json
from pathlib import Path

import pytest

import pytest_skillopt
from pytest_skillopt.calibration.labels import Case, read_labels
from pytest_skillopt.calibration.picking import pick
from pytest_skillopt.calibration.stored import Graded
from pytest_skillopt.cli.main import main
from tests.support.project import write_suite
from tests.support.sources import RUBRIC, RULE, label, respond


def write_labels(*labels):
    Path("desk/labels.jsonl").write_text("".join(json.dumps(one) + "\n" for one in labels))


@pytest.fixture
def calibrate(project, server, capsys):
    items = [{"prompt": f"Question {number}", "grader": RUBRIC, "trap": "A vague source"} for number in range(4)]
    models = {"target": "openai:target", "optimizer": "openai:optimizer", "grader": "openai:lenient"}
    write_suite(project.path / "desk", {"test": items}, "Be brief.", model=models)
    server.respond = respond

    def run(*arguments, code=0):
        assert main(["calibrate", "desk", *arguments]) == code
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in arguments and printed.out else printed.out + printed.err

    return run


def report(**choices):
    return (pytest_skillopt.evaluate("desk", **choices).folder / "report.md").read_text()


def test_marks_from_the_terminal_measure_the_grader_and_reach_the_reports(calibrate, server, monkeypatch):
    assert "has not been measured" in report()
    in_the_run = {call.system + call.user for call in server.calls_to("lenient")}
    assert calibrate("--json")["unmarked"] == 4
    monkeypatch.setattr("sys.stdin", io.StringIO("what\np\nF\ns\nf\n"))
    asking, _, measured = calibrate("--mark=4").partition("Added 3 labels")
    assert RUBRIC in asking
    assert "I think so" not in asking
    assert [one.passed for one in read_labels(Path("desk").resolve())] == [True, False, False]
    assert "agrees with 33% of 3 labels" in measured
    assert {call.system + call.user for call in server.calls_to("lenient")} == in_the_run
    assert "The grader agreed with 33% of 3 labels" in report()
    assert "has not been measured" in report(grader="openai:strict")
    Path("desk/grader_instructions.md").write_text(RULE)
    assert "has not been measured" in report()


def test_errors_are_counted_for_each_rubric_and_a_missing_verdict_is_none(calibrate, server):
    write_labels(label(1), label(2), label(3, rubric="Other", passed="pass"), label(4, rubric="Other"), label(6))
    server.respond = lambda call: "Hm" if "page 6" in call.user else respond(call)
    result = calibrate("--json")
    totals = [result[key] for key in ("format", "labels", "agreement", "kappa", "false_passes", "false_fails")]
    assert (totals, result["ungraded"]) == ([1, 4, 0.5, 0, 2, 0], 1)
    assert [(one["rubric"], one["false_passes"]) for one in result["rubrics"]] == [(RUBRIC, 1), ("Other", 1)]
    assert [one["place"] for one in result["disagreements"]] == ["desk/labels.jsonl:2", "desk/labels.jsonl:4"]
    assert calibrate("--json")["usage"]["grader"]["cached"] == 4
    assert "gave no verdict on 1 more label" in report()


def test_a_grader_with_no_verdict_on_most_labels_gets_no_figure(calibrate, server):
    write_labels(*map(label, range(10)))

    def seldom(call):
        is_mute = call.model == "strict-mute" and "KB-1." not in call.user and "page 2." not in call.user
        return "Hm" if is_mute else respond(call)

    server.respond = seldom
    assert "no verdict on 8 of 10 labels" in calibrate("--grader=openai:strict-mute", code=2)
    assert not Path("desk/grader_agreement.json").exists()
    assert "no verdict on 8 of 10 labels" in calibrate("--grader=openai:strict-mute", "--grader=openai:strict")
    assert list(json.loads(Path("desk/grader_agreement.json").read_text())["graders"]) == ["openai:strict"]


def test_the_cheapest_grader_that_agrees_is_named(calibrate):
    write_labels(*map(label, range(6)))
    prices = {"openai:strict-big": "10,30", "openai:lenient": "0.1,0.1", "openai:strict-small": "1,3"}
    flags = [flag for name, price in prices.items() for flag in (f"--grader={name}", f"--price={name}={price}")]
    assert "is openai:strict-small." in calibrate(*flags)
    assert calibrate(*flags, "--json")["next"].endswith("--skillopt-grader=openai:strict-small")


def test_instructions_are_trained_and_measured_only_on_labels_that_were_held_out(calibrate, server):
    write_labels(*map(label, range(40)))
    result = calibrate("--improve", "--json")
    before, after = (result["improvement"][key]["agreement"] for key in ("before", "after"))
    assert (before < 0.7, after, result["improvement"]["verdict"]) == (True, 1, "improved")
    assert RULE in Path("desk/grader_instructions.md").read_text()
    shown = "".join(call.user for call in server.calls_to("optimizer"))
    learned = json.loads(Path("desk/grader_agreement.json").read_text())["learned_from"]
    labels = read_labels(Path("desk").resolve())
    held_out = [one.case for one in labels if one.case.key not in learned]
    assert [one.case for one in labels[:4]] == held_out[:4], "the suite's own test items are always held out"
    assert any(one.case.answer in shown for one in labels)
    assert not any(case.answer in shown for case in held_out)
    again = calibrate("--json")
    assert (again["labels"], again["usage"]["grader"]["calls"]) == (len(held_out), 0)
    assert f"agreed with 100% of {len(held_out)} labels" in report()


def test_instructions_that_do_not_help_are_not_adopted(calibrate, server):
    write_labels(*map(label, range(24)))
    useless = json.dumps({"edits": [{"op": "append", "content": "Think hard."}]})
    server.respond = lambda call: useless if call.model == "optimizer" else respond(call)
    assert "nothing was changed" in calibrate("--improve")
    assert not Path("desk/grader_instructions.md").exists()


def test_a_spent_budget_changes_no_file_of_the_suite(calibrate, server):
    write_labels(*map(label, range(24)))
    before = sorted(Path("desk").iterdir())
    assert "budget" in calibrate("--improve", "--max-calls=3", code=2)
    assert (len(server.calls) <= 3, sorted(Path("desk").iterdir())) == (True, before)


@pytest.mark.parametrize(
    ("labels", "flags", "said"),
    [
        ([label(1), {"prompt": "Hi", "answer": "", "passed": True}], (), 'labels.jsonl:2: the label has no "rubric"'),
        ([label(1, passed="maybe")], (), "labels.jsonl:1: \"passed\" is 'maybe'"),
        ([label(1), label(1, passed=False)], (), "line 1 marks the same answer the other way"),
        ([{**label(1), "format": 2}], (), "has format 2, and this release reads 1"),
        ([label(1)], ("--improve",), "--improve needs 20 labels"),
        ([label(1, answer=f"A{n}") for n in range(20)], ("--improve",), "first evaluate with --skillopt-split all"),
    ],
)
def test_bad_labels_are_refused_before_any_call(calibrate, server, labels, flags, said):
    write_labels(*labels)
    assert said in calibrate(*flags, code=4)
    assert server.calls == []


def test_answers_graded_both_ways_come_first_and_rare_verdicts_are_not_drowned():
    def graded(name, *verdicts, doubtful=False):
        return Graded(Case("Question", name, RUBRIC), set(verdicts), doubtful)

    passes = [graded(f"pass {number}", True) for number in range(30)]
    telling = [graded("wavers", True, False), graded("fails", False), graded("unquoted", True, doubtful=True)]
    assert {case.answer for case in pick([*passes, *telling], [], 3)} == {"wavers", "fails", "unquoted"}
