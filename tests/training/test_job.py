"""The main job, as users run it."""

import json
import re
import subprocess
import threading
import xml.etree.ElementTree as ET

import pytest

from tests.support import hidden_rules
from tests.support.project import OPENAI, SCRIPTED

ANTHROPIC = ("--skillopt-target=anthropic:target", "--skillopt-optimizer=anthropic:optimizer")
RUN_FILES = [
    *("manifest.json", "config.yaml", "result.json", "history.json", "initial_skill.md", "best_skill.md"),
    *("diff.patch", "report.md", "phases", "predictions", "logs"),
    *(f"steps/step_0001/{name}.json" for name in ("patch", "patch_reports", "step_record", "trajectory_digest")),
    "steps/step_0001/candidate_skill.md",
]


@pytest.mark.parametrize("models", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_training_learns_every_rule_and_reports_only_held_out_checks(project, server, models):
    suite = project.suite()
    ran = project.train(*models, "--junitxml=junit.xml")

    assert ran.ret == 0
    ran.assert_outcomes(passed=32)
    ran.stdout.fnmatch_lines(["desk: improved: *0 of 16 (0%) to 16 of 16 (100%)*95% interval*", "* edits kept:"])
    ran.stdout.fnmatch_lines(["*next: pytest --skillopt-eval=outputs/desk/*/best_skill.md"])
    assert "\x1b" not in ran.stdout.str()
    cases = ET.parse(project.path / "junit.xml").findall(".//testcase")
    assert len(cases) == 32
    assert all(".test." in case.get("classname") for case in cases)

    result, (run,) = project.result(), project.runs()
    assert (result["format"], result["status"], result["run_type"]) == (2, "completed", "live")
    assert result["held_out"]["delta"]["p_value"] == 2 / 2**16
    for role in ("target", "optimizer"):
        assert result["usage"][role]["calls"] == len(server.calls_to(role))
    assert [name for name in RUN_FILES if not (run / name).exists()] == []
    headings = re.findall(r"^## (.*)", (run / "report.md").read_text(), re.MULTILINE)
    assert {"Target", "Run Type", "Results", "Selected Candidate", "Artifacts", "Caveats"} <= set(headings)

    assert (suite / "SKILL.md").read_text() == hidden_rules.SKILL
    subprocess.run(["git", "apply", run / "diff.patch"], cwd=suite, check=True)
    assert (suite / "SKILL.md").read_text() == project.best_skill()
    assert all(hidden_rules.rule(topic) in project.best_skill() for topic in hidden_rules.TOPICS)


def test_workers_give_the_same_result_with_many_calls_in_flight_under_one_limit(project, server):
    project.suite()
    task = hidden_rules.HiddenRules(clutter=True)
    found = []
    for workers in ("0", "2"):
        together, first_wave = threading.Barrier(4, timeout=60), iter(range(4))

        def respond(call, together=together, first_wave=first_wave):
            if next(first_wave, None) is not None:
                together.wait()
            return task(call)

        server.respond, server.most_in_flight = respond, 0
        ran = project.train(*OPENAI, "-n", workers, "--skillopt-no-cache", "--skillopt-concurrency=4")
        assert ran.ret == 0
        # The server may still be answering a call that a decided trial has dropped.
        assert 4 <= server.most_in_flight < 8
        found.append((project.best_skill(), project.result()["held_out"], ran.parseoutcomes()))
    assert found[0] == found[1]


def test_the_optimizer_sees_train_items_only_and_the_target_sees_no_checks(project, server):
    splits = hidden_rules.splits()
    for split, items in splits.items():
        for item in items:
            item.update(context=f"context-of-{split}", notes=f"notes-of-{split}")
            item["checks"].append({"type": "not_contains", "value": f"needle-of-{split}"})
    project.suite(splits=splits, optimizer={"learning_rate": 3})
    server.respond = hidden_rules.HiddenRules(clutter=True)
    assert project.train(*OPENAI).ret == 0

    to_optimizer = json.dumps([call.body for call in server.calls_to("optimizer")])
    for seen in ("Question train0", "context-of-train", "notes-of-train", "I am not sure.", "more_tasks"):
        assert seen in to_optimizer
    assert not re.search(r"Question (test|val)|-of-(test|val)|(test|val)-[a-z]+-\d", to_optimizer)
    target = server.calls_to("target")
    assert not any(re.search("notes-of|needle-of|name: desk", json.dumps(call.body)) for call in target)
    assert (target[0].system, target[0].user[:16]) == ("# Desk\n\nAnswer the customer.", "context-of-val\n\n")
    held_out = [call for call in target if "Question test" in call.user]
    assert len(held_out) == 32
    assert len({call.system for call in held_out}) == 2


def test_a_skill_that_is_worse_on_the_held_out_split_exits_1(project, server):
    project.suite()
    task = hidden_rules.HiddenRules()

    def respond(call):
        if call.model == "target" and "Question test" in call.user:
            return "Nothing." if "KB-" in call.system else " ".join(map(hidden_rules.code, hidden_rules.TOPICS))
        return task(call)

    server.respond = respond
    ran = project.train(*OPENAI)
    assert (ran.ret, project.result()["verdict"]) == (1, "worse")
    ran.assert_outcomes(passed=16, failed=16)


def test_a_gain_on_few_items_is_inconclusive_and_a_suite_without_a_test_split_has_no_verdict(project):
    project.suite("few", hidden_rules.splits(test=1, topics=hidden_rules.TOPICS[:3]))
    project.suite("none", {split: hidden_rules.items(split, 1) for split in ("train", "val")})
    ran = project.train(*SCRIPTED)
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["few: inconclusive: *could be noise; about 6 held-out items would settle it"])
    assert (project.result("none")["verdict"], project.result("none")["run_type"]) == ("no_held_out", "mechanics")
    assert "mechanics only" in (project.runs("few")[0] / "report.md").read_text()
    assert project.pytest("--skillopt-train", "suites/none", *SCRIPTED).ret == 0


def test_the_best_skill_is_evaluated_straight_after_training_with_the_same_models(project, server):
    project.suite(train={"num_epochs": 1, "search": "skillopt"}, optimizer={"use_slow_update": False})
    project.train(*OPENAI).assert_outcomes(passed=24, xfailed=8)
    paid = len(server.calls)

    ran = project.pytest("--skillopt-eval", "best_skill.md")
    assert ran.ret == 0
    ran.assert_outcomes(passed=24, xfailed=8)
    ran.stdout.fnmatch_lines(["*best_skill.md is the latest finished run's: outputs/desk/*"])
    assert len(server.calls) == paid


def test_runs_never_go_inside_the_skills_folder(project, monkeypatch):
    suite = project.suite()
    monkeypatch.chdir(suite)
    assert project.pytest("--skillopt-train", *SCRIPTED).ret == 0
    assert not (suite / "outputs").exists()
    assert project.pytest("--skillopt-eval", "best_skill.md").ret == 0
