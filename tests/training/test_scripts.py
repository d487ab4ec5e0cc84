"""Training that creates and removes files, from the first run of a script to `promote`."""

import asyncio
import hashlib
import json
import os

import pytest

from pytest_skillopt.agents import confinement
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.training.scripts import ScriptRuns

pytestmark = pytest.mark.skipif(all(map(confinement.flaw, confinement.OFFERED)), reason="needs a sandbox")
FIRST = Skill("Work.\n", files={"scripts/shapes.py": b"SIDES = 4\n"})
TRAIN = [Item("a", "Go."), Item("b", "Go.", files={"data.csv": b"1\n"})]


def fault(folder, name, source, runs=None):
    first = Attempt(FIRST, Item("", ""), Settings(), None, None, allow_exec=True)
    skill = Skill(FIRST.body, files={**FIRST.files, f"scripts/{name}": source.encode()})
    return asyncio.run(ScriptRuns(first, TRAIN, RunFolder(folder)).fault(skill))


@pytest.mark.parametrize(
    ("name", "source", "error"),
    [
        ("a.py", "import shapes\nprint(open('data.csv').read(), shapes.SIDES)", ""),
        ("a.py", "from . import shapes", ""),
        ("a.py", "import sys\nopen(sys.argv[1])", ""),
        ("a.py", "import argparse\np = argparse.ArgumentParser()\np.add_argument('x')\np.parse_args()", ""),
        ("a.sh", 'cat "${1:?usage}"', ""),
        ("a.sql", "select (", ""),
        ("a.py", "def f(:", "SyntaxError"),
        ("a.py", "import sys, no_such_package\nsys.argv[1]", "no_such_package"),
        ("a.py", "print([][0])", "IndexError"),
        ("a.sh", "no_such_program\necho done", "no_such_program"),
        ("a.sh", "[ $# = 0 ] && exit 2\nif then", "yntax error"),
        ("a", "#!/usr/bin/env no_such_language\n", "no_such_language"),
    ],
)
def test_a_script_may_want_arguments_but_not_crash(tmp_path, name, source, error):
    found = fault(tmp_path, name, source)
    assert error in found if error else not found


def test_a_resumed_run_gives_the_same_reason(tmp_path):
    source = "import os\nraise ValueError(os.urandom(9).hex())"
    assert fault(tmp_path, "a.py", source) == fault(tmp_path, "a.py", source) != fault(tmp_path / "new", "a.py", source)


SEARCH = """
from pytest_skillopt import Edit, Search

class AddsFiles(Search):
    async def run(self, training):
        def candidate(script):
            edits = [
                Edit("replace", "See references/old.md.", "Say ahoy. Run scripts/look.py."),
                Edit("create", content=script, file="scripts/look.py"),
                Edit("remove", file="references/old.md"),
            ]
            return training.propose(training.first, edits)

        await training.race([candidate("import no_such_package"), candidate("#!/usr/bin/env python\\nprint(1)")])

def pytest_skillopt_searches():
    return {"mine": AddsFiles()}
"""


def test_what_was_measured_is_what_ships(project):
    def items(split, size):
        checks = [{"type": "contains", "value": "ahoy"}]
        ids = [f"{split}-{n}" for n in range(size)]
        return [{"id": key, "prompt": hashlib.sha1(key.encode()).hexdigest(), "checks": checks} for key in ids]

    splits = {"train": items("train", 4), "val": items("val", 4), "test": items("test", 8)}
    config = {"agent": {"name": "tools"}, "train": {"search": "mine"}}
    folder = project.suite(splits=splits, skill="Work.\n\nSee references/old.md.\n", **config)
    old, script, notes = folder / "references/old.md", folder / "scripts/look.py", folder / "notes.txt"
    old.parent.mkdir()
    old.write_text("Old.\n")
    (project.path / "conftest.py").write_text(SEARCH)
    assert project.train("--skillopt-target=scripted", "--skillopt-allow-exec").ret == 0
    (run,) = project.runs()
    assert "No module named 'no_such_package'" in json.loads((run / "history.json").read_text())["steps"][0]["reason"]
    best = read_skill(run / "best_skill/SKILL.md")
    assert list(best.files) == ["scripts/look.py"]
    assert project.pytest(f"--skillopt-eval={run / 'best_skill.md'}").ret == 0
    assert project.result()["gate"]["baseline"]["same_skill"]

    script.parent.mkdir()
    script.write_text("mine")
    ran = project.cli("promote", run, "--yes")
    assert (ran.ret, script.read_text(), "scripts/look.py is already there" in ran.stderr.str()) == (4, "mine", True)
    script.unlink()
    ran = project.cli("promote", run, "--pick", stdin=b"y\ny\nn\n")
    assert (ran.ret, "Take both changes or neither" in ran.stderr.str()) == (4, True)

    notes.write_text("Made since.")
    ran = project.cli("promote", run, "--pick", "--yes", "--force", stdin=b"y\nn\ny\n")
    assert ran.stdout.str().count("forced:") == 1  # Only since the models are scripted.
    assert (ran.ret, "new script, written by a model: scripts/look.py" in ran.stdout.str()) == (0, True)
    assert (old.exists(), notes.exists(), os.access(script, os.X_OK)) == (True, True, True)
    notes.unlink()
    assert project.cli("promote", run, "--yes", "--force").stdout.str().count("forced:") == 1
    assert read_skill(folder / "SKILL.md") == best
    assert [path.read_text() for path in run.glob("backups/*/references/old.md")] == ["Old.\n"]
    again = json.loads(project.cli("promote", run, "--json").stdout.str())
    assert (again["diff"], len(again["objections"])) == ("", 1)
    assert project.pytest("--skillopt-eval=suites", "--skillopt-target=scripted").ret == 0
    assert project.result()["gate"]["baseline"]["same_skill"]
