"""The hooks and the Python API, run from the very code that the docs show."""

import ast
import asyncio
import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

import pytest_skillopt
from pytest_skillopt import InputError, evaluate, train
from tests.support import hidden_rules
from tests.support.acting import playing
from tests.support.project import ROOT


def copy_from_docs(page, folder):
    """Write each Python block that begins with a file's name to that file."""
    for name, code in re.findall(r"```python\n# ([\w/.]+\.py).*\n((?s:.*?))```", (ROOT / "docs" / page).read_text()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("a") as file:
            file.write(code)


@pytest.fixture
def letters(project):
    copy_from_docs("extending.md", project.path)
    (project.path / "letters").mkdir()
    (project.path / "letters/SKILL.md").write_text("Write letters.\n")
    (project.path / "letters/letters.txt").write_text("".join(f"Thank guest {number}\n" for number in range(20)))
    return project


def test_every_hook_works_on_workers(letters):
    models = ("--skillopt-target=parrot", "--skillopt-optimizer=scripted")
    ran = letters.pytest("--skillopt-train", "letters", *models, "--skillopt-set=agent.name=revise", "-n2")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["*letters is completed"])
    assert "Yours, Ada" in letters.best_skill("letters")
    assert "Improve this" in (letters.runs("letters")[0] / "predictions/test_best.jsonl").read_text()


def test_a_search_of_ones_own(letters):
    models = ("--skillopt-target=parrot", "--skillopt-optimizer=scripted")
    assert letters.pytest("--skillopt-train", "letters", *models, "--skillopt-set=train.search=sign-offs").ret == 0
    assert letters.best_skill("letters") == "Write letters.\n\nYours, Ada\n"


def test_the_script_trains_and_evaluates(letters):
    ran = letters.pytester.run(sys.executable, "script.py")
    assert ran.ret == 0
    ran.stdout.fnmatch_lines(["letters is completed", "improved 1.0 *best_skill.md", "letters is completed"])


def test_a_tool_of_ones_own(letters, server):
    server.respond = playing([("stock", {"part": "chain"})], "Yours, Ada")
    assert evaluate("letters", target="openai:target", settings={"agent.name": "shop"}).ok
    assert server.calls[-1].body["messages"][-1]["content"] == "3 in stock"


def test_the_python_tests_in_the_docs_train(project):
    copy_from_docs("python-tests.md", project.path)
    (project.path / "suites/replies/SKILL.md").write_text("Reply to the customer.\n")
    result = train("suites/replies", target="scripted")
    assert (result.score, result.data["held_out"]["items"]) == (1, 9)


def test_the_api_reports_events_stops_and_bad_input(project):
    suite, kinds = project.suite(splits=hidden_rules.splits(1, 1, 1)), []

    async def in_a_notebook():
        return evaluate(suite, target="scripted", min_score=0.5, on_event=lambda event: kinds.append(event.kind))

    failed = asyncio.run(in_a_notebook())
    assert (failed.exit_code, failed.score, failed.verdict, kinds[0], kinds[-1]) == (1, 0, None, "start", "finish")
    stopped = train(suite, target="scripted", max_calls=49)
    assert (stopped.exit_code, stopped.data["stop_reason"], stopped.best_skill.is_file()) == (2, "budget_calls", True)
    for choices, words in (({"settings": {"train.epochs": 1}}, "num_epochs"), ({"max_calls": 0}, "above 0")):
        with pytest.raises(InputError, match=words):
            train(suite, target="scripted", **choices)
    with pytest.raises(TypeError, match="'model'"):
        train(suite, model="scripted")


def test_every_public_name_loads_and_has_a_type():
    stub = ast.parse(Path(pytest_skillopt.__file__).with_suffix(".pyi").read_text())
    typed = {alias.name: node.module for node in stub.body if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert typed.keys() == {*pytest_skillopt.__all__, "skill_inputs"}
    assert all(getattr(pytest_skillopt, name) is getattr(import_module(module), name) for name, module in typed.items())
