"""A user's project in a temporary folder, and the commands that they would run in it."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.support import hidden_rules
from tests.support.forks import FORKS

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "example_suites"
#: Other people's samples and data, which are not part of the repository.
SHARED = ROOT.parent / "shared"
OPENAI = ("--skillopt-target=openai:target", "--skillopt-optimizer=openai:optimizer")
SCRIPTED = ("--skillopt-target=scripted",)


def by_folder(paths):
    """Named parameters. An `ids` function would fail in pytest 8 where there are none."""
    return [pytest.param(path, id=path.parent.name) for path in sorted(paths)]


def write_suite(folder, splits=None, skill=hidden_rules.SKILL, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(skill.encode())
    for split, items in (hidden_rules.splits() if splits is None else splits).items():
        (folder / split).mkdir(exist_ok=True)
        (folder / split / "items.json").write_text("[\n" + ",\n".join(map(json.dumps, items)) + "\n]\n")
    if config:
        (folder / "skillopt.yaml").write_text(yaml.safe_dump(config))
    return folder


class PytestCommand:
    """Stands for `desktop.PYTEST`, the words with which the product itself starts pytest."""

    def __init__(self, project):
        self._project = project

    def __iter__(self):
        return iter((*self._project.python(seeded=True), "-m", "pytest"))


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        #: Set it in a test of start-up, of what is imported, or of what a new process inherits.
        self.fresh_interpreters = False

    def suite(self, name="desk", splits=None, skill=hidden_rules.SKILL, **config):
        return write_suite(self.path / "suites" / name, splits, skill, **config)

    def pytest(self, *arguments):
        basetemp = tempfile.mkdtemp(prefix="runpytest-", dir=self.path)
        return self._run("pytest", f"--basetemp={basetemp}", *arguments)

    def train(self, *arguments):
        return self.pytest("--skillopt-train", "suites", *arguments)

    def cli(self, *arguments, stdin=b""):
        return self._run("pytest_skillopt.cli.main", *arguments, stdin=stdin)

    def _run(self, module, *arguments, stdin=b""):
        return self.pytester.run(*self.python(), "-m", module, *arguments, stdin=stdin, timeout=400)

    def python(self, *, seeded=False):
        return [sys.executable] if self.fresh_interpreters else FORKS.python(seeded=seeded)

    def runs(self, suite="desk"):
        """Oldest first."""
        return sorted(path.parent for path in self.path.glob(f"outputs/{suite}/*/manifest.json"))

    def result(self, suite="desk"):
        return json.loads((self.runs(suite)[-1] / "result.json").read_text())

    def best_skill(self, suite="desk"):
        return (self.runs(suite)[-1] / "best_skill.md").read_bytes().decode()
