"""Which agent a suite gets, and which runs are refused before any call."""

from dataclasses import replace

import pytest

from pytest_skillopt import InputError
from pytest_skillopt.checks.needs import seems_to_need_tools
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.models.scripted import Scripted
from tests.support.acting import REGISTRY
from tests.support.suites import project_with_a_skill

JARGON = {"prompt": "Start a glossary.", "assertions": ["docs/JARGON.md exists and is created by this run"]}
MOCKED = {"prompt": "Hi", "contains": "x", "mocks": [{"command": "gh", "replies": ["open"]}]}
BINARY = {"prompt": "Sum it.", "contains": "x", "files": ["a.bin"]}


class Toolless(Scripted):
    calls_tools = False


@pytest.fixture
def planned(tmp_path):
    folder = project_with_a_skill(tmp_path)
    registry = replace(REGISTRY, providers={**REGISTRY.providers, "toolless": Toolless})

    def plan(entry, *overrides):
        folder.write("a.bin", b"\0\1\2\xff")
        folder.write("evals/evals.json", {"evals": [entry]})
        suite = folder.load("model.target=scripted", *overrides)
        made = Plan("eval", suite, suite.skill, folder.path, suite.splits, tmp_path, overrides)
        return with_models(made, Options(tmp_path), registry)

    return plan


@pytest.mark.parametrize(
    ("entry", "reason"), [(JARGON, "expects a file .*JARGON"), (MOCKED, "mocks gh"), (BINARY, "a.bin, which is not")]
)
def test_evals_that_need_tools_get_the_loop_or_a_refusal_with_the_reason(planned, entry, reason):
    assert planned(entry).agent == "tools"
    with pytest.raises(InputError, match=rf"evals.json:\d+: item .*{reason}.*the target toolless cannot call"):
        planned(entry, "model.target=toolless")


def test_a_chosen_chat_is_refused_what_it_cannot_do_and_warned_of_what_it_may_not(planned):
    with pytest.raises(InputError, match=r"mocks gh, and agent\.name 'chat' has no tools"):
        planned(MOCKED, "agent.name=chat")
    plan = planned(JARGON, "agent.name=chat")
    assert plan.agent == "chat"
    assert any("expects a file" in warning for warning in plan.suite.warnings)


@pytest.mark.parametrize(
    ("rubric", "on_files"),
    [
        ("The file `out/report.xlsx` was created", True),
        ("A file named notes.txt is written with three lines", True),
        ("Creates a new CHANGELOG.md", True),
        ("An output file is saved", True),
        ("Explains that config.yaml exists", False),
        ("Node.js exists on the recommended list", False),
        ("Creates a plan for updating README.md", False),
        ("No notes.md is created", False),
        ("The answer is written in French", False),
    ],
)
def test_only_a_rubric_that_claims_a_file_was_made_asks_for_tools(rubric, on_files):
    assert bool(seems_to_need_tools(Item("a", "Go.", (Check("grader", rubric),)), REGISTRY.checks)) is on_files
