"""What can be simulated of macOS and Windows."""

import json
import ntpath
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from pytest_skillopt.core import paths
from tests.support import hidden_rules
from tests.support.acting import eventually
from tests.support.project import ROOT, SCRIPTED


def test_a_path_on_another_drive_stays_whole(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(path=ntpath))
    assert paths.relative(r"C:\skills\desk", r"C:\outputs") == r"..\skills\desk"
    assert paths.relative(r"D:\skills\desk", r"C:\outputs") == r"D:\skills\desk"


def test_no_other_module_asks_for_a_way_between_drives():
    sources = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("pytest_skillopt/**/*.py")}
    assert {name for name, text in sources.items() if "os.path.relpath(" in text} == {"paths.py"}


def test_a_windows_command_keeps_its_backslashes(monkeypatch):
    words = [r"C:\Program Files\app.exe", r"tools\run.py", "#1"]
    monkeypatch.setattr(paths, "WINDOWS", True)
    assert paths.join_words(words) == r'"C:\Program Files\app.exe" tools\run.py #1'
    assert paths.split_words(paths.join_words(words)) == words


def test_a_terminal_that_is_not_utf_8_gets_whole_lines(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    item = {"id": "Zoë→", "prompt": "Hi", "checks": [{"type": "contains", "value": "✓"}]}
    project.suite("Zoë", hidden_rules.splits() | {"test": [item]})
    checked, as_json = project.cli("check", "suites"), project.cli("check", "suites", "--json")
    assert (checked.ret, checked.errlines) == (0, [])
    assert r"Zo\xeb" in checked.stdout.str()
    assert json.loads(as_json.stdout.str())["suites"][0]["name"] == "Zoë"
    ran = project.pytest("--skillopt-eval=suites", *SCRIPTED)
    assert ran.ret == 1
    assert r'expected: contains "\u2713"' in ran.outlines


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such limit")
def test_many_programs_run_at_once_from_a_limit_of_256_open_files(project):
    count = 100
    project.suite(splits={"test": hidden_rules.items("test", count, ["refunds"])})
    # None answers until all have started.
    (project.path / "started").mkdir()
    script = f"touch {project.path}/started/$$; cat {project.path}/go; echo KB-11"
    (project.path / "desk.sh").write_text(script)
    os.mkfifo(project.path / "go")
    go = os.open(project.path / "go", os.O_RDWR)
    flags = f"--skillopt-eval=suites '--skillopt-target=command:sh desk.sh' --skillopt-concurrency={count}"
    with subprocess.Popen(["sh", "-c", f"ulimit -Sn 256; exec {sys.executable} -m pytest -q {flags}"]) as run:
        eventually(lambda: run.poll() is not None or len(list(project.path.glob("started/*"))) == count, 300)
        (project.path / "go").unlink()
        os.close(go)
    assert run.returncode == 0


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
def test_the_run_script_refuses_an_old_python_before_it_makes_anything(tmp_path):
    script = tmp_path / "run"
    script.write_bytes((ROOT / "run").read_bytes())
    old = tmp_path / "old"
    old.write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.6\n')
    old.chmod(0o755)
    ran = subprocess.run(
        ["bash", script, "pytest"], env=os.environ | {"PYTHON": str(old)}, capture_output=True, text=True
    )
    assert (ran.returncode, (tmp_path / ".venv").exists()) == (4, False)
    assert f"needs Python 3.11 or later, and {old} is Python 3.9.6" in ran.stderr
