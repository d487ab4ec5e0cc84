"""A suite's own checker script: beside its items, hidden from the agent, and at hand in the sandbox."""

import json

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY
from tests.support.playing import run, states, write
from tests.support.suites import items_of

CHECKER = """\
from pathlib import Path
from rules import same
wanted = (Path(__file__).parent / "expected" / "total.txt").read_text()
assert same(open("total.txt").read(), wanted), "the total is wrong"
"""


def suite(folder, *commands, files, items="items.json", skill="Add up."):
    checks = [{"type": "command_succeeds", "value": command} for command in commands]
    item = {"id": "a", "prompt": "Write the sum to total.txt, and your code to solution.py.", "checks": checks}
    item["checks"].append({"type": "file_absent", "path": "**/rules.py"})
    listed = {"evals": [item]} if "evals" in items else [item]
    for name, text in {"SKILL.md": skill, items: json.dumps(listed), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def beside(home):
    files = {"check.py": CHECKER, "rules.py": "same = str.__eq__", "expected/total.txt": "42"}
    return {home + name: text for name, text in files.items()}


def test_a_checker_beside_the_items_runs_and_the_agent_can_neither_read_nor_replace_it(each_sandbox, tmp_path):
    folder = suite(tmp_path, "python evals/check.py", "grep -q pass evals/check.py", files=beside("evals/"))
    looks = [("glob", {"pattern": "**"}), ("run", {"command": f"cat {folder}/evals/check.py"})]
    tools = ["agent.tools=[glob, write, run]"]
    (right,) = run(folder, [*looks, write("total.txt", "42")], "Done", allow_exec=True, settings=tools)
    assert states(right) == "pfp"
    assert not any(word in json.dumps(right.rollout.trajectory) for word in ("rules", "expected"))
    (wrong,) = run(folder, [write("total.txt", "41"), write("evals/check.py", "pass")], "Done", allow_exec=True)
    assert (states(wrong), "the total is wrong" in wrong.results[0].evidence) == ("ffp", True)
    assert list(wrong.rollout.artifacts) == ["evals/check.py", "total.txt"]


@pytest.mark.parametrize(
    ("items", "home", "command"),
    [
        ("items.json", "", "python check.py"),
        ("evals/evals.json", "evals/", "python ./evals/check.py"),
        ("test/items.json", "test/", "python check.py"),
        ("test/items.json", "", "python ../check.py"),
    ],
)
def test_it_is_found_from_the_items_file_or_the_suite_and_is_no_part_of_the_skill(tmp_path, items, home, command):
    folder = suite(tmp_path, command, files=beside(home), items=items)
    loaded = load_suite(folder, REGISTRY, allow_exec=True)
    assert (dict(loaded.skill.files), loaded.warnings) == ({}, ())
    assert states(*run(folder, [write("total.txt", "42")], "Done", allow_exec=True)) == "pp"


@pytest.mark.parametrize(
    "line",
    [
        "import json, rules",
        "import os.path as p,rules, sys",
        "from . import (\n    other,\n    rules,\n)",
        "from .rules import same",
        "from evals.rules import same",
    ],
)
def test_a_neighbour_comes_along_however_it_is_imported(tmp_path, line):
    files = {"evals/check.py": line, "evals/rules.py": "", "evals/path.py": ""}
    (item,) = items_of(load_suite(suite(tmp_path, "python -m evals.check", files=files), REGISTRY, allow_exec=True))
    assert list(item.checks[0].files) == ["evals/check.py", "evals/rules.py"]


def test_a_sample_never_stands_in_for_the_targets_work_nor_a_checker_for_the_skills_script(tmp_path):
    files = {"solution.py": "pass", "total.txt": "42", "check.py": "import solution", "scripts/add.py": "pass"}
    commands = ("python solution.py", "grep 42 total.txt", "python check.py", "python scripts/add.py")
    folder = suite(tmp_path, *commands, files=files, skill="Run scripts/add.py.")
    (item,) = items_of(load_suite(folder, REGISTRY, allow_exec=True))
    assert [list(check.files) for check in item.checks] == [[], [], ["check.py"], [], []]


def test_a_broken_or_missing_checker_is_no_wrong_answer_and_an_edited_one_is_an_edited_item(tmp_path):
    folder = suite(tmp_path, "python evals/check.py", files={"evals/check.py": "assert (1"})
    (before,) = run(folder, "Done", allow_exec=True)
    (folder / "evals/check.py").write_text("assert totl")
    (after,) = run(folder, "Done", allow_exec=True)
    assert (states(before), states(after)) == ("ep", "ep")
    assert "check.py, line 1: NameError" in after.error
    assert before.item.fingerprint != after.item.fingerprint
    (folder / "evals/check.py").unlink()
    with pytest.raises(InputError, match=r"items.json:1.*evals/check.py is missing"):
        load_suite(folder, REGISTRY, allow_exec=True)
