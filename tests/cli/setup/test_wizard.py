import json
import os
import subprocess

import pytest
import yaml

from pytest_skillopt.cli.main import main
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.forks import FORKS
from tests.support.project import write_suite
from tests.support.returns import SKILL
from tests.support.server import Raw


@pytest.fixture
def folder(project, monkeypatch):
    folder = project.path / "desk"
    folder.mkdir()
    (folder / "SKILL.md").write_text(SKILL)
    monkeypatch.chdir(folder)
    return folder


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_from_a_bare_skill_to_a_report(folder, project, capsys):
    assert main(["init", "--target=scripted"]) == 0
    printed = capsys.readouterr().out
    assert "2 train, 1 val, 1 test" in printed
    assert printed.endswith("next: pytest --skillopt-train .\n")
    assert main(["grow"]) == 0
    assert len(json.loads((folder / "grown.json").read_text())) == 4
    assert project.pytest("--skillopt-train", ".").ret == 0
    capsys.readouterr()
    assert main(["report"]) == 0
    assert "1 of 1 held-out items are model-written" in capsys.readouterr().out


def test_git_is_told_once_to_ignore_the_runs(folder):
    subprocess.run(["git", "init", "--quiet"], cwd=folder.parent, check=True)
    (folder.parent / ".gitignore").write_bytes(b"*.log\r\n*.tmp")
    for _ in range(2):
        assert main(["init", "--target=scripted", "--items=0"]) == 0
    assert (folder.parent / ".gitignore").read_bytes() == b"*.log\r\n*.tmp\r\n/outputs/\r\n"


def test_a_handful_of_drafts_all_go_to_train_and_can_be_trained_on(folder, capsys):
    assert main(["init", "--target=scripted", "--items=3"]) == 0
    assert main(["grow", "--items=1"]) == 0
    assert [item["split"] for item in json.loads((folder / "grown.json").read_text())] == ["train"] * 4
    assert load_suite(folder, REGISTRY).is_small


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_on_a_terminal_it_asks_recommends_and_asks_again(folder, server):
    import pty

    write_suite(folder / "other", {})
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"7\n1\nsuites/desk\nopnai:x\n\nopenai:large\n\nmany\n0\n")
    server.respond = lambda call: "OK"
    command = [*FORKS.python(), "-m", "pytest_skillopt.cli.main", "init"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=400)
    os.close(keyboard)
    os.close(terminal)
    assert done.returncode == 0, done.stderr
    for said in ("from 1 to 2", "OPENAI_API_KEY is set", "Did you mean 'openai'?", "openai:large answers", "0 to 1000"):
        assert said in done.stdout
    config = (folder / "suites" / "desk" / "skillopt.yaml").read_text()
    assert yaml.safe_load(config) == {
        "model": {"target": "anthropic:claude-haiku-5-5", "optimizer": "openai:large"},
        "env": {"skill_init": "../../SKILL.md"},
    }
    assert [call.model for call in server.calls] == ["claude-haiku-5-5", "large"]
    assert "key-for-tests" not in done.stdout + done.stderr + config


def test_a_new_suite_keeps_the_embedded_models_answers_short(folder, capsys):
    assert main(["init", "--no-connect", "--items=0"]) == 0
    models = yaml.safe_load((folder / "skillopt.yaml").read_text())["model"]
    assert models == {"target": "local", "optimizer": "local"}
    assert capsys.readouterr().out.endswith("next: pytest-skillopt grow .\n")


def test_nothing_is_overwritten_and_other_models_become_flags(folder, capsys):
    before = files(write_suite(folder, model={"target": "local"}))
    assert main(["init", "--target=scripted"]) == 0
    assert files(folder) == before
    last = capsys.readouterr().out.splitlines()[-1]
    assert last == "next: pytest --skillopt-train . --skillopt-target=scripted --skillopt-optimizer=scripted"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no paid model is chosen for you"),
        (["missing"], "no skill in missing"),
        (["--target=compatible:x@http://me:hunter22@127.0.0.1:1/v1"], "holds a key or password"),
        (["--target=scripted", "--items=-1"], "from 0 to 1000"),
        (["--target=scripted", "--suite=SKILL.md/suite"], "is a file"),
        (["--target=scripted", "--suite=../apart"], "could not read the skill"),
    ],
)
def test_bad_answers_write_nothing_and_call_no_model(folder, server, capsys, arguments, message):
    assert main(["init", *arguments]) == 4
    printed = capsys.readouterr()
    assert message in printed.err
    assert "hunter22" not in printed.out + printed.err
    assert (list(files(folder)), server.calls) == (["SKILL.md"], [])


def test_a_refused_key_stops_it_before_anything_is_written(folder, server, capsys):
    server.respond = lambda call: Raw(401, {"error": {"message": "bad key openai-key-for-tests"}})
    assert main(["init", "--target=openai:small"]) == 2
    error = capsys.readouterr().err
    assert "401" in error
    assert "key-for-tests" not in error
    assert list(files(folder)) == ["SKILL.md"]
