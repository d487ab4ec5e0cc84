"""The dashboard's guards and refusals, on an application in this process."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_skillopt.cli.main import main
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.dashboard import jobs
from pytest_skillopt.dashboard.advice import for_the_page
from pytest_skillopt.dashboard.app import create_app
from pytest_skillopt.dashboard.runs import Runs
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.models.specs import model_spec
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.runs.folder import stored_runs
from tests.support import shown_runs
from tests.support.project import write_suite
from tests.support.stored_run import training_run

URL, TOKEN = "http://127.0.0.1:8766", {"X-Token": "right"}
JOB = {"suite": "suites/desk", "mode": "train", "target": "scripted"}


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    started = []
    monkeypatch.setattr(jobs.Jobs, "start", lambda self, arguments: started.append(arguments) or 1)
    suite = write_suite(tmp_path / "suites" / "desk")
    with project_config() as config:
        app = create_app(Suites([tmp_path], load_registry(config)), Runs(tmp_path / "outputs"), "right")

    def ask(path, body=None, headers=TOKEN):
        return app.test_client().open(path, URL, method="GET" if body is None else "POST", json=body, headers=headers)

    def stopped_run(**manifest):
        run = training_run(tmp_path / "outputs" / "desk" / "1-train", **manifest)
        run.write_json("result.json", {**run.json("result.json"), "status": "stopped"})
        return run

    return SimpleNamespace(app=app, ask=ask, started=started, suite=suite, stopped_run=stopped_run)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"X-Token": "wröng"},
        {**TOKEN, "Host": "dashboard.example:8766"},
        {**TOKEN, "Origin": "http://127.0.0.1:9000"},
        {**TOKEN, "Origin": "null"},
    ],
)
def test_every_route_needs_the_token_and_our_own_host_and_origin(board, headers):
    board.stopped_run()
    for rule in board.app.url_map.iter_rules():
        path = rule.rule.replace("<path:name>", "desk/1-train").replace("<int:number>", "1")
        assert board.ask(path, JOB if "POST" in rule.methods else None, headers).status_code == 403
    assert board.started == []


def test_a_token_in_the_address_opens_pages_and_starts_nothing(board):
    assert board.ask("/?token=right", headers={}).status_code == 200
    assert board.ask("/api/jobs?token=right", JOB, headers={}).status_code == 403


def test_choices_become_flags(board):
    choices = {**JOB, "optimizer": "openai:big", "edit_budget": "1", "max_cost": "2.5", "arguments": "--pdb"}
    assert board.ask("/api/jobs", choices).status_code == 200
    assert board.started == [
        [
            "--skillopt-train",
            str(board.suite),
            "--skillopt-set=model.optimizer=openai:big",
            "--skillopt-set=model.target=scripted",
            "--skillopt-set=optimizer.learning_rate=1",
            "--skillopt-set=optimizer.min_learning_rate=1",
            "--skillopt-max-cost=2.5",
        ]
    ]


@pytest.mark.parametrize(
    "choice",
    [
        {"target": "command:echo hello"},
        {"target": "openai:small@http://127.0.0.1:1/v1"},
        {"grader": "scripted --pdb"},
        {"optimizer": "local:../elsewhere"},
        {"target": ["scripted"]},
        {"suite": "suites/desk/.."},
        {"mode": "--collect-only"},
        {"mode": "eval", "skill": "../suites"},
        {"max_calls": "1 --pdb"},
        {"max_cost": "nan"},
        {"epochs": 0},
    ],
)
def test_anything_but_a_listed_choice_a_model_or_a_number_is_refused(board, choice):
    assert board.ask("/api/jobs", {**JOB, **choice}).status_code == 400
    assert board.started == []


@pytest.mark.parametrize(
    "config", [{"model": {"target": "command:echo"}}, {"evaluation": {"compare": ["command:echo"]}}]
)
def test_a_program_that_skillopt_yaml_names_is_not_started(board, config):
    write_suite(board.suite, **config)
    board.stopped_run()
    for path in ("/api/jobs", "/api/resume/desk/1-train"):
        assert "does not start the command provider" in board.ask(path, {**JOB, "target": ""}).text
    assert board.started == []


def test_resuming_rebuilds_the_command_from_checked_parts(board):
    command = ["other-program", "--skillopt-train", "x", "--skillopt-max-calls", "90", "--skillopt-no-cache", "-n2"]
    command += ["-qq", "--color=no", "--skillopt-output=outputs", "--skillopt-set=train.seed=7"]
    board.stopped_run(command=command, overrides=["train.seed=7"])
    assert board.ask("/api/next/desk/1-train").json[0]["given"]["max_calls"] == "90"
    assert board.ask("/api/resume/desk/1-train", {"max_calls": "200"}).status_code == 200
    flags = ["--skillopt-set=train.seed=7", "--skillopt-max-calls=200", "--skillopt-no-cache"]
    assert board.started == [["--skillopt-train", str(board.suite), *flags]]


@pytest.mark.parametrize(
    "manifest",
    [
        {"command": ["pytest", "-p", "some_plugin"]},
        {"command": ["pytest", "--skillopt-allow-exec"]},
        {"overrides": ["model.target=command:echo hello"]},
        {"overrides": ["model.base_url=http://127.0.0.1:1"]},
        {"suite_path": "../../.."},
        {"mode": "eval", "skill_path": "../../../private.md"},
    ],
)
def test_a_run_that_needs_more_is_sent_to_the_terminal(board, manifest):
    board.stopped_run(**manifest)
    refusal = board.ask("/api/resume/desk/1-train", {})
    assert (refusal.status_code, board.started) == (400, [])
    assert "terminal" in refusal.text


@pytest.mark.parametrize(("target", "status"), [("scripted", 200), ("command:echo hello", 400)])
def test_a_trained_skill_is_scored_only_if_the_settings_that_it_brings_pass(board, target, status):
    run = board.stopped_run(overrides=[f"model.target={target}"])
    job = {"suite": "suites/desk", "mode": "eval", "skill": "desk/1-train"}
    assert board.ask("/api/jobs", job).status_code == status
    assert board.started == ([[f"--skillopt-eval={run.path}/best_skill.md", str(board.suite)]] if status == 200 else [])


def test_nothing_outside_a_run_folder_is_served(board, tmp_path):
    run, outside = board.stopped_run(), training_run(tmp_path / "elsewhere" / "2-train")
    (tmp_path / "private.txt").write_text("private")
    (run.path / "logs").mkdir()
    (run.path / "logs" / "run.log").symlink_to(tmp_path / "private.txt")
    (run.path.parent / "2-train").symlink_to(outside.path)
    run.write("report.html", "a stored page")
    (run.path / "phases" / "scored_files").symlink_to(tmp_path)
    assert "private" not in board.ask("/report/desk/1-train").text
    assert board.ask("/api/runs/desk/1-train").json["log"] == ""
    assert "a stored page" not in board.ask("/report/desk/1-train").text
    for path in ("desk/2-train", "../elsewhere/2-train", "desk/1-train/manifest.json"):
        assert board.ask(f"/report/{path}").status_code == 404


def test_the_lock_tells_a_live_run_from_a_killed_one_and_damage_hides_no_other(board, tmp_path):
    run = board.stopped_run()
    (run.path / "result.json").unlink()
    training_run(tmp_path / "outputs" / "desk" / "0-train").write("manifest.json", json.dumps({"mode": 1}))
    assert run.claim()
    assert [listed["status"] for listed in board.ask("/api/runs").json] == ["running", "damaged"]
    run.release()
    assert [listed["status"] for listed in board.ask("/api/runs").json] == ["killed", "damaged"]
    assert board.ask("/api/stop/desk/1-train", {}).status_code == 400


def test_a_port_that_is_taken_is_named(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["ui", f"--port={server.server_port}"]) == 4
    assert "Pass another --port" in capsys.readouterr().err


def stop_early(*arguments):
    """A real run of the board's suite, marked as stopped."""
    pytest.main([*arguments, "-qq", "--assert=plain", "--skillopt-output=outputs", "--skillopt-target=scripted"])
    run = stored_runs(Path("outputs"))[0]
    run.write_json("manifest.json", {**run.json("manifest.json"), "command": ["pytest", *arguments]})
    run.write_json("result.json", {**run.json("result.json"), "status": "stopped"})
    return f"/api/resume/desk/{run.path.name}"


@pytest.mark.parametrize("job", ["--skillopt-train", "--skillopt-eval=suites/desk"])
def test_resume_asks_first_if_it_would_start_a_new_run(board, job):
    resume = stop_early(job, "suites/desk")
    assert board.ask(resume, {}).status_code == 200
    write_suite(board.suite, skill="Be brief.", train={"seed": 7})
    refusal = board.ask(resume, {})
    assert (refusal.status_code, len(board.started)) == (409, 1)
    assert refusal.text.startswith("The skill and config changed since this run stopped. Going on starts a new run")
    assert (board.ask(resume, {"new_run": True}).status_code, len(board.started)) == (200, 2)


def test_resume_asks_first_if_a_later_run_did_the_job(board):
    resume = stop_early("--skillopt-eval=suites/desk")
    (run,) = stored_runs(Path("outputs"))
    shutil.copytree(run.path, run.path.with_name("99991231-000000-000-eval"))
    assert "A later run has done the same job" in board.ask(resume, {}).text


def test_a_run_that_its_budget_stopped_says_which_skill_its_figures_are_of(board, tmp_path):
    run = shown_runs.out_of_budget(tmp_path)
    shown = board.ask(f"/api/runs/desk/{run.path.name}").json
    assert shown["best"].endswith("%), the first skill")
    assert shown["items_of"] == "first skill on test"


def test_advice_names_the_fields_of_the_page():
    with pytest.raises(InputError) as refusal:
        model_spec("target", Settings())
    assert "--skillopt" not in for_the_page(str(refusal.value))
    assert for_the_page("--skillopt-max-calls 3 is too small.") == '"Most calls" 3 is too small.'


def test_a_run_on_the_suite_from_a_terminal_makes_start_ask_but_not_estimate(board):
    run = board.stopped_run()
    (run.path / "result.json").unlink()
    assert run.claim()
    asked = [board.ask("/api/jobs", {**JOB, **more}) for more in ({}, {"dry_run": "yes"}, {"new_run": True})]
    run.release()
    assert ([one.status_code for one in asked], len(board.started)) == ([409, 200, 200], 2)


def test_what_the_dashboard_cannot_start_is_given_as_a_command(board):
    command = ["pytest", "--skillopt-train", "--skillopt-allow-exec"]
    run = board.stopped_run(command=command)
    resuming = board.ask("/api/next/desk/1-train").json[0]
    assert (resuming["action"], resuming["command"]) == ("", " ".join(command))
    run.write_json("result.json", {**run.json("result.json"), "status": "completed"})
    assert board.ask("/api/next/desk/1-train").json[-1]["command"] == (
        "pytest --skillopt-eval=outputs/desk/1-train/best_skill.md suites/desk --skillopt-cov --skillopt-allow-exec"
    )


@pytest.mark.parametrize("trouble", ["", "unproven", "unseen", "other file", "link"])
def test_only_a_shown_and_proven_skill_replaces_only_a_listed_suites_own(board, tmp_path, trouble):
    skill, other = board.suite / "SKILL.md", tmp_path / "notes.md"
    first = skill.read_text()
    other.write_text(first)
    facts = {"unproven": {"test": ("pf", "fp")}, "other file": {"skill_path": "../../../notes.md"}}.get(trouble, {})
    run = board.stopped_run(skills=(first, f"{first}Be brief.\n"), **facts)
    run.write("best_skill.md", f"{first}Be brief.\n")
    if trouble == "link":
        (run.path / "backups").symlink_to(tmp_path)
    shown = (board.ask("/api/promote/desk/1-train").json or {}) if trouble != "unseen" else {}
    answer = board.ask("/api/promote/desk/1-train", {"shown": shown.get("shown"), "force": True})
    assert (answer.status_code, skill.read_text() == first) == ((400, True) if trouble else (200, False))
    assert other.read_text() == first


def test_a_search_is_chosen_from_the_registered_ones(board):
    assert board.ask("/api/jobs", {**JOB, "search": "mine --pdb"}).status_code == 400
    assert board.ask("/api/jobs", {**JOB, "search": "skillopt"}).status_code == 200
    assert "--skillopt-set=train.search=skillopt" in board.started[0]
