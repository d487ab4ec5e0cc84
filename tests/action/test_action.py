"""The GitHub Action's steps, run from action.yml as the runner would, against a loopback stand-in for the API."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from pytest_skillopt.action.comment import AUTHOR, comment
from pytest_skillopt.action.gate import FROM_A_FORK, FROM_DEPENDABOT, gate
from pytest_skillopt.action.workflow import Workflow
from tests.support.desk_model import commit, git, skill, without
from tests.support.project import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["name"]: step for step in ACTION["runs"]["steps"] if "run" in step}
TOKEN = "token-of-the-stand-in"
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the steps run in bash")


class Comments(BaseHTTPRequestHandler):
    """The three calls on the comments of pull request 7."""

    def do_GET(self):
        query = {name: int(value) for name, [value] in parse_qs(urlsplit(self.path).query).items()}
        assert urlsplit(self.path).path == "/repos/team/skills/issues/7/comments"
        self._send(self.server.comments[(query["page"] - 1) * query["per_page"] :][: query["per_page"]])

    def do_POST(self):
        assert self.path == "/repos/team/skills/issues/7/comments"
        self._write(len(self.server.comments))

    def do_PATCH(self):
        self._write(int(self.path.removeprefix("/repos/team/skills/issues/comments/")) - 1)

    def _write(self, index):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if self.server.read_only or self.headers["Authorization"] != f"Bearer {TOKEN}" or len(body) > 65536:
            return self._send({}, 403)
        self.server.comments[index : index + 1] = [{"id": index + 1, "user": {"login": AUTHOR}, "body": body}]
        return self._send({})

    def _send(self, value, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


class Runner:
    def __init__(self, folder, api, monkeypatch):
        self.folder, self.api, self.set = folder, api, monkeypatch.setenv
        self.page = folder / "step.md"
        fixed = {"REPOSITORY": "team/skills", "RUN_ID": 1, "SHA": "f" * 40, "STEP_SUMMARY": self.page}
        address = f"http://127.0.0.1:{api.server_port}"
        for name, value in {**fixed, "API_URL": address, "SERVER_URL": address}.items():
            self.set(f"GITHUB_{name}", str(value))
        self.set("GITHUB_EVENT_PATH", str(folder / "event.json"))
        self.set("RUNNER_TEMP", str(folder))
        self.set("no_proxy", "127.0.0.1")
        self.set("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
        self.pull_request()

    def event(self, name, payload, actor="someone"):
        self.set("GITHUB_EVENT_NAME", name)
        self.set("GITHUB_ACTOR", actor)
        (self.folder / "event.json").write_text(json.dumps(payload))
        return Workflow.from_environment()

    def pull_request(self, source="team/skills", actor="someone"):
        head = {"sha": "abcdef0123", "repo": {"full_name": source}}
        return self.event("pull_request", {"pull_request": {"number": 7, "head": head}}, actor)

    def give(self, step, **inputs):
        values = {f"inputs.{name}": inputs.get(name, one["default"]) for name, one in ACTION["inputs"].items()}
        for name, expression in STEPS[step]["env"].items():
            self.set(name, {**values, "github.token": TOKEN}[expression.strip("${ }")])

    def run(self, step, **inputs):
        self.give(step, **inputs)
        return subprocess.run(["bash", "-eo", "pipefail", "-c", STEPS[step]["run"]], capture_output=True, text=True)

    def merge(self, folder):
        commit(folder)
        self.set("GITHUB_SHA", git(folder, "rev-parse", "HEAD").strip())


@pytest.fixture
def runner(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Comments) as api:
        api.comments, api.read_only = [], False
        threading.Thread(target=api.serve_forever, args=(0.02,), daemon=True).start()
        yield Runner(tmp_path, api, monkeypatch)
        api.shutdown()


@pytest.fixture
def repository(project):
    project.suite(skill=skill(), model={"target": "openai:target"})
    commit(project.path)
    return project.path


def test_a_regression_is_red_and_is_commented_on(repository, runner, server):
    (repository / "suites/desk/SKILL.md").write_text(without("refunds"))
    runner.merge(repository)
    ran = runner.run("Gate", args="--junitxml '$(touch ran) x.xml'")
    assert ran.returncode == 1, ran.stdout + ran.stderr
    assert ((repository / "$(touch ran) x.xml").exists(), (repository / "ran").exists()) == (True, False)
    assert runner.run("Comment").returncode == 0
    [posted] = runner.api.comments
    assert "| test-refunds-0 | regressed |" in posted["body"]
    assert "| test-refunds-0 | regressed |" in runner.page.read_text()
    kept = next(step["with"]["path"] for step in ACTION["runs"]["steps"] if "cache/save" in step.get("uses", ""))
    assert list(Path(kept.replace("${{ runner.temp }}", str(runner.folder))).iterdir())


def test_a_forks_change_to_a_skill_is_not_tested_and_never_green(repository, runner):
    (repository / "suites/desk/SKILL.md").write_text(without("refunds"))
    runner.merge(repository)
    workflow = runner.pull_request(source="stranger/skills")
    runner.give("Gate")
    assert gate(workflow) == 4
    assert all(words in runner.page.read_text() for words in ("### Not tested", "OPENAI_API_KEY", FROM_A_FORK))
    assert (comment(workflow), runner.api.comments) == (0, [])


def test_dependabot_needs_no_key_for_a_change_that_reaches_no_skill(repository, runner):
    (repository / "package.json").write_text("{}")
    runner.merge(repository)
    runner.give("Gate")
    assert gate(runner.pull_request(actor="dependabot[bot]")) == 0
    assert re.search(r"\| desk \| not run \|.*the change cannot affect it", runner.page.read_text())


@pytest.mark.parametrize(
    ("event", "inputs", "words"),
    [
        ("pull_request_target", {}, "Use pull_request."),
        ("schedule", {"baseline": "\n::add-mask::x"}, "Write base or recorded."),
        ("schedule", {"args": "'open"}, "cannot be split"),
    ],
)
def test_bad_input_is_explained(runner, capsys, event, inputs, words):
    runner.give("Gate", **inputs)
    assert gate(runner.event(event, {}, actor="dependabot[bot]")) == 4
    assert all(text in runner.page.read_text() for text in (words, FROM_DEPENDABOT))
    assert re.findall(r"(?m)^::\w+", capsys.readouterr().out) == ["::error"]


def test_each_event_has_its_base(runner):
    push = {"before": "b", "created": False, "forced": False}
    events = [("push", push), ("push", push | {"created": True}), ("merge_group", {"merge_group": {"base_sha": "m"}})]
    assert [runner.event(*event).base for event in (*events, ("schedule", {}))] == ["b", "f" * 40 + "^", "m", None]


def test_one_comment_is_kept_up_to_date_and_gives_no_orders(runner, capsys):
    workflow, comments = runner.pull_request(), runner.api.comments
    runner.give("Comment")
    comment(workflow)
    copied = comments.pop()["body"]
    assert "Not tested" in copied
    comments += [{"id": number + 1, "user": {"login": "stranger"}, "body": copied} for number in range(120)]
    workflow.output.mkdir()
    for text in ("first", "```\n@dependabot merge\n/approve\n```\n" + "long " * 20_000):
        workflow.summary.write_text(text)
        comment(workflow)
    assert [one["body"] == copied for one in comments] == [True] * 120 + [False]
    assert re.search(r"(?s)dependabot merge.*approve.*cut short", comments[-1]["body"])
    assert not re.search(r"@\w|\n/\w", comments[-1]["body"])

    runner.give("Comment", name="prompts")
    assert (comment(workflow), len(comments)) == (0, 122)
    runner.api.read_only = True
    assert comment(workflow) == 0
    assert re.fullmatch(r"::warning::.*403.*pull-requests: write.\n", capsys.readouterr().out)


def test_no_input_becomes_a_command(runner, tmp_path):
    assert [name for name, step in STEPS.items() if "${{" in step["run"]] == []
    assert "token" not in str(STEPS["Gate"]).lower()
    (tmp_path / "python").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (tmp_path / "python").chmod(0o755)
    runner.set("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    runner.set("GITHUB_ACTION_PATH", "/an action")
    assert runner.run("Install").stdout.splitlines()[5:] == ["/an action"]
    words = runner.run("Install", extras="ui,azure", requirements="a b; $(echo c)").stdout.splitlines()
    assert words[5:] == ["/an action[ui,azure]", "--requirement=a b; $(echo c)"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_action_its_steps_and_the_manuals_workflow(tmp_path):
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    git(tmp_path, "init", "--quiet")
    shutil.copy(ROOT / "action.yml", tmp_path)
    manual = re.search(r"(?s)```yaml\n(name: skills.*?)```", (ROOT / "docs/ci.md").read_text())[1]
    (workflows / "manual.yml").write_text(re.sub(r"\S+/pytest-skillopt@\S+", "./", manual))
    # It reads the steps of a workflow, but not those of an action.
    inputs = {name: {"type": "string", "default": one["default"]} for name, one in ACTION["inputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    ran = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
