import json

import yaml

from pytest_skillopt.cli.main import main
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.project import ROOT, write_suite
from tests.support.returns import SKILL


def test_init_at_the_root_sets_up_every_skill_with_one_config(project, capsys):
    project.suite("desk")
    bare = write_suite(project.path / "suites" / "bare", {}, SKILL)
    write_suite(bare / "assets" / "template", {})
    assert main(["init", "--target=scripted"]) == 0
    assert "No tests yet: bare." in capsys.readouterr().out  # Nobody has agreed to pay for drafts.

    assert main(["init", "--yes", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["suites"], result["untested"]) == (["suites/desk", "suites/bare"], [])
    assert result["next"] == "pytest --skillopt-eval . --skillopt-dry-run"
    assert list(project.path.rglob("grown.json")) == [bare / "grown.json"]
    assert load_suite(bare, REGISTRY).settings.model.target == "scripted"

    assert main(["init", str(bare / "SKILL.md"), "--items=0"]) == 0
    assert list(project.path.rglob("skillopt.yaml")) == [project.path / "skillopt.yaml"]


def test_the_workflow_gives_the_action_its_inputs_and_the_models_keys(project, server):
    project.suite("desk"), project.suite("kite")
    (project.path / ".git").mkdir()
    command = ["init", "suites", "--target=openai:small", "--no-connect", "--workflow=acme/pytest-skillopt@v1"]
    assert main(command) == 0
    path = project.path / ".github/workflows/skills.yml"
    step = yaml.safe_load(path.read_text())["jobs"]["gate"]["steps"][-1]
    assert step == {
        "uses": "acme/pytest-skillopt@v1",
        "with": {"suites": "suites"},
        "env": {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"},
    }
    assert step["with"].keys() <= yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].keys()
    path.write_text("mine")
    assert (main(command), path.read_text()) == (0, "mine")


def test_with_a_workflow_the_next_step_records_a_baseline(project, server):
    project.suite()
    command = ["init", "suites/desk", "--target=openai:small", "--no-connect", "--workflow=acme/pytest-skillopt@v1"]
    project.cli(*command).stdout.fnmatch_lines(["next: pytest --skillopt-eval suites/desk --skillopt-record"])
