"""A program drives the tool by its JSON alone."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from pytest_skillopt.cli.main import main
from pytest_skillopt.runs.next_step import carried_flags
from tests.support.project import EXAMPLES, OPENAI, ROOT, SCRIPTED

BUNDLED = ROOT / "pytest_skillopt/cli/setup/agent_skill/SKILL.md"


def follow(project, command, *more):
    """Run a `next` command, and give its result."""
    program, *words = shlex.split(command)
    if program == "pytest":
        ran = project.pytest(*words, *more, "--skillopt-json=out/last.json")
        result = json.loads((project.path / "out/last.json").read_text())
    else:
        ran = project.cli(*words, *more, "--json")
        result = json.loads(ran.stdout.str())
    assert (result["format"], result["exit_code"]) == (1, ran.ret)
    return result


def test_next_leads_from_a_check_to_a_gate_that_holds_and_then_fails(project, server):
    suite = project.suite()
    first = (suite / "SKILL.md").read_text()
    estimate = follow(project, follow(project, "pytest-skillopt check suites")["next"], *OPENAI)
    assert not server.calls
    assert estimate["next"].endswith(f"--skillopt-max-calls={2 * estimate['suites'][0]['usually']['calls']}")
    stopped = follow(project, estimate["next"], "--skillopt-max-calls=1")
    assert (stopped["exit_code"], stopped["suites"]) == (4, [])
    assert "--skillopt-max-calls 1 is too small" in stopped["error"]

    trained = follow(project, estimate["next"])
    (run,) = trained["suites"]
    assert (run["ship"]["decision"], run["result"], run["failures"]) == ("yes", project.result(), [])
    assert len(server.calls) <= estimate["suites"][0]["at_most"]["calls"]
    assert follow(project, f"pytest-skillopt report {run['run']}")["next"] == trained["next"]

    preview = follow(project, trained["next"])
    assert (preview["promoted"], preview["objections"], (suite / "SKILL.md").read_text()) == (False, [], first)
    assert preview["diff"].startswith("--- ")
    promoted = follow(project, preview["next"])
    assert promoted["commit"] == ["suites/desk/SKILL.md", "suites/desk/baseline.json"]
    assert follow(project, promoted["next"])["exit_code"] == 0

    (suite / "SKILL.md").write_text(first)
    red = follow(project, promoted["next"])
    assert (red["exit_code"], red["suites"][0]["ship"]["decision"]) == (1, "no")
    assert all(failure["evidence"] for failure in red["suites"][0]["failures"]) and red["suites"][0]["failures"]


def test_a_scripted_run_is_never_followed_by_a_promotion(project):
    project.suite()
    trained = follow(project, "pytest --skillopt-train suites -n2", *SCRIPTED)
    assert trained["suites"][0]["ship"]["decision"] == "unsure"
    assert trained["next"] == "pytest-skillopt init suites/desk/SKILL.md"
    refused = follow(project, "pytest-skillopt promote --yes")
    assert (refused["exit_code"], refused["promoted"], refused["next"]) == (4, False, None)
    assert refused["objections"]


def test_a_file_that_cannot_be_written_is_refused_before_any_call(project, server):
    project.suite()
    ran = project.train(*OPENAI, "--skillopt-json=suites/desk/SKILL.md/out.json")
    assert (ran.ret, server.calls) == (4, [])
    ran.stderr.fnmatch_lines(["*--skillopt-json: cannot write*"])


@pytest.mark.parametrize(
    "command",
    ["check", "init", "grow", "promote", "report", "calibrate", "harvest no.jsonl", "ui --port=-1", "grow --nonsense"],
)
def test_every_command_gives_its_error_as_json(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = main([*command.split(), "--json"])
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert (code, result["format"], result["exit_code"], result["next"]) == (4, 1, 4, None)
    assert f"error: {result['error']}" in err


def test_no_question_waits_on_a_pipe_that_stays_open(tmp_path):
    reading, writing = os.pipe()
    script = "from pytest_skillopt.cli.asking import answer\nprint(answer('one? '))\nanswer('two? ')"
    os.write(writing, b"y\n")
    ran = subprocess.run([sys.executable, "-c", script], stdin=reading, capture_output=True, text=True, timeout=120)
    os.close(reading)
    os.close(writing)
    assert ran.stdout.splitlines() == ["one? y", "y"]
    assert ran.stderr.splitlines()[-1] == "EOFError"


def test_the_next_job_keeps_the_models_and_drops_the_budget():
    command = "pytest --skillopt-train a -n2 --skillopt-target x:y --skillopt-set=k=v --skillopt-max-cost 2"
    assert carried_flags(command.split()) == ["--skillopt-target=x:y", "--skillopt-set=k=v"]


def test_the_agent_skill_is_installed_and_an_edited_copy_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    installed = tmp_path / ".claude/skills/pytest-skillopt/SKILL.md"
    assert main(["init", "--agent-skill"]) == 0
    assert installed.read_bytes() == BUNDLED.read_bytes()
    installed.write_text("mine")
    assert (main(["init", "--agent-skill"]), installed.read_text()) == (4, "mine")
    assert main(["init", "--agent-skill", "--yes"]) == 0
    assert installed.read_bytes() == BUNDLED.read_bytes()


def test_the_agent_skill_passes_its_own_gate(project):
    """A scripted target recites the skill, so this shows that it holds each fact, not that a model follows it."""
    suite = EXAMPLES / "agent-skill"
    command = f"pytest --skillopt-eval={suite} --skillopt-output=out"
    assert "name the suite as a path argument" in follow(project, command, *SCRIPTED)["error"]
    gate = follow(project, command, suite, *SCRIPTED)
    score = gate["suites"][0]["result"]["score"]
    assert (gate["exit_code"], score["passed"]) == (0, score["items"])
