"""Recording a baseline, and reading one from a file or a commit."""

import json
import xml.etree.ElementTree as ET
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.suites.baseline import Baseline, read_baseline, write_baseline
from tests.support.desk_model import commit, git, refuse, skill, without
from tests.support.project import OPENAI

HEAD = "--skillopt-baseline=git:HEAD"


def test_in_a_git_repository_a_deleted_rule_is_red_and_a_reworded_heading_is_green(desk, server, monkeypatch):
    project = desk.project
    commit(project.path)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.path / "step.md"))

    desk.write_skill(skill(heading="# Help desk"))
    assert project.pytest("--skillopt-eval=suites", HEAD, OPENAI[0]).ret == 0
    assert len(server.calls) == 32

    desk.write_skill(without("refunds"))
    outputs = ("--junitxml=junit.xml", "--skillopt-summary=out/summary.md")
    ran = project.pytest("--skillopt-eval=suites", HEAD, OPENAI[0], "-n2", *outputs)
    assert (ran.ret, len(server.calls)) == (1, 32 + 16 + 16)
    ran.stdout.fnmatch_lines(["desk: the gate fails: a regression in 2 items*", "*test-refunds-0*test-refunds-1*"])
    assert git(project.path, "diff", "--cached") == ""
    assert not (desk.folder / "baseline.json").exists()

    def properties(element):
        return {found.get("name"): found.get("value") for found in element.findall("properties/property")}

    suite = ET.parse(project.path / "junit.xml").find("testsuite")
    assert properties(suite).items() >= {"desk.hard": "0.875", "desk.baseline_hard": "1.0"}.items()
    failed = [properties(case) for case in suite.findall("testcase[failure]")]
    assert failed == [{"hard": "0.0", "soft": "0.5", "baseline_hard": "1.0", "change": "regressed"}] * 2
    summary, step = (project.path / "out/summary.md").read_text(), (project.path / "step.md").read_text()
    assert "| test-refunds-0 | regressed | 5 of 5 | 0 of 5 |" in summary
    assert step.startswith("\n| Skill |")
    assert "### desk: passed" in step
    assert step.endswith(summary)


def test_a_commit_gives_the_lists_of_items_and_a_new_suite_does_not_stop_the_others(desk):
    (desk.project.path / "base.yaml").write_text("train: {seed: 1}\n")
    (desk.folder / "skillopt.yaml").write_text("_base_: ../../base.yaml\n")
    commit(desk.project.path)
    desk.edit_items(lambda items: (items[0].update(id="new"), items[1].update(notes="n", context="c")))
    desk.project.suite("fresh", skill=skill())
    ran = desk.gate(HEAD)
    lists = [desk.result["gate"][kind] for kind in ("added", "removed", "edited")]
    assert (ran.ret, lists) == (0, [["new"], ["test-refunds-0"], ["test-refunds-1"]])
    ran.stdout.fnmatch_lines(["  caveat: The skill is new since HEAD*"])

    alone = desk.pytest("--skillopt-eval=suites/fresh", HEAD)
    assert (alone.ret, desk.calls) == (4, [])
    alone.stderr.fnmatch_lines(["*suites/fresh/SKILL.md is not in git at HEAD*"])
    desk.record()
    assert desk.pytest("--skillopt-eval=suites/fresh", HEAD).ret == 0


def test_a_commit_whose_items_were_broken_still_gives_its_skill(desk):
    items = desk.folder / "test/items.json"
    good = items.read_text()
    items.write_text("[{")
    commit(desk.project.path)
    items.write_text(good)
    desk.write_skill(without("refunds"))
    ran = desk.gate(HEAD)
    assert ran.ret == 1
    ran.stdout.fnmatch_lines(["*Changed items are not listed*: suites/desk/test/items.json*"])


def test_another_skill_file_is_a_baseline_and_a_regression_is_not_recorded_over_it(desk):
    (desk.project.path / "old.md").write_text(skill())
    desk.write_skill(without("refunds"))
    assert desk.gate("--skillopt-baseline=old.md", "--skillopt-record").ret == 1
    assert not (desk.folder / "baseline.json").exists()


def test_recording_is_stable_and_a_change_touches_only_its_own_lines(desk):
    path = desk.folder / "baseline.json"
    desk.record()
    first = path.read_text()
    desk.record("--skillopt-no-cache", "--skillopt-baseline=elsewhere/b.json")
    assert (desk.project.path / "elsewhere/b.json").read_text() == first
    desk.write_skill(without("refunds"))
    desk.record()
    gone = [line for line in first.splitlines() if line not in path.read_text().splitlines()]
    assert (len(gone), all("refunds" in line for line in gone)) == (3, True)


def test_a_selection_or_an_outage_is_never_recorded(desk):
    for selection in (("-k", "refunds"), ("-k", "guarantee"), ("suites/desk/test/items.json::test-refunds-0",)):
        assert (desk.gate("--skillopt-record", *selection).ret, desk.calls) == (4, [])
    desk.answers["test0 about refunds"] = refuse
    assert desk.gate("--skillopt-record").ret == 2
    assert not (desk.folder / "baseline.json").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--skillopt-baseline=gone.json"], "*gone.json: no such file*"),
        (["--skillopt-baseline="], "*is empty*"),
        (["--skillopt-baseline=git:"], "*names no commit*"),
        (["--skillopt-baseline=git:nowhere"], "*git has no commit 'nowhere'*fetch-depth*"),
        (["--skillopt-baseline=git:--all"], "*git has no commit '--all'*"),
        (["--skillopt-baseline=suites/desk/val/items.json"], "*this is not a baseline*"),
        (["--skillopt-baseline=suites/desk/val/items.json", "--skillopt-record"], "*this is not a baseline*"),
        (["--skillopt-min-score=80"], "*from 0 to 1*"),
        (["--skillopt-compare=noskill"], "*--skillopt-compare*noskill*no-skill*"),
    ],
)
def test_bad_input_is_refused_before_any_call(desk, arguments, message):
    commit(desk.project.path)
    ran = desk.gate(*arguments)
    assert (ran.ret, desk.calls) == (4, [])
    ran.stderr.fnmatch_lines([message])


def test_one_suites_damaged_baseline_stops_every_suite_before_any_call_and_recording_mends_it(desk):
    (desk.project.suite("zoo") / "baseline.json").write_text("<<<<<<< HEAD\n{")
    ran = desk.gate()
    assert (ran.ret, desk.calls) == (4, [])
    ran.stderr.fnmatch_lines(["*suites/zoo/baseline.json: it holds a merge conflict*"])
    desk.record()
    assert desk.gate().ret == 0


@pytest.mark.parametrize("flag", ["baseline=x", "record", "min-score=0", "repeats=2", "compare=no-skill"])
@pytest.mark.parametrize("job", [(), ("--skillopt-train",)])
def test_the_gates_flags_need_an_evaluation(desk, flag, job):
    ran = desk.pytest(f"--skillopt-{flag}", *job)
    assert ran.ret == 4
    ran.stderr.fnmatch_lines(["*goes with --skillopt-eval*"])


@given(st.text(), st.binary(), st.text(min_size=1))
def test_a_baseline_comes_back_as_it_was_written(tmp_path_factory, text, data, key):
    path = tmp_path_factory.getbasetemp() / "baseline.json"
    written = replace(parse_skill(text), files={"references/a.bin": data})
    baseline = Baseline(str(path), written, ("test",), {key: "ab"}, {key: Tally(3, 1, (2, None), 0.5)}, {"target": "a"})
    write_baseline(path, baseline)
    assert read_baseline(path) == baseline


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"format": 4}, "Upgrade"),
        ({"file_ids": {"a/../../x": []}}, "outside"),
        ({"file_ids": {"x": ["HEAD:.env"]}}, "file_ids.x"),
        ({"skill": None}, "skill: "),
        ({"files": {"a/../../x": []}}, "outside"),
        ({"files": {"x": "?"}}, "damaged"),
        ({"items": {"a": {"hash": "", "passed": 2, "runs": 1, "soft": 1, "checks": []}}}, "items.a: .*do not add up"),
    ],
)
def test_a_damaged_baseline_names_its_fault(tmp_path, damage, message):
    path = tmp_path / "baseline.json"
    path.write_text(json.dumps({"format": 1, "models": {}, "splits": [], "skill": [], "items": {}, **damage}))
    with pytest.raises(InputError, match=message):
        read_baseline(path)
