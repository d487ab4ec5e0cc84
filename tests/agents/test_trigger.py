"""Trigger tests, and training a description."""

import json
import threading

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt import InputError, evaluate, train
from pytest_skillopt.agents.trigger import first_named
from pytest_skillopt.core.types import Check, Item, Status
from pytest_skillopt.skills.description import Description, description_of
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.suites.loading import load_suite
from tests.support.acting import REGISTRY, roll_out
from tests.support.agent_clis import EACH
from tests.support.project import SHARED

SKILL = "---\nname: desk\ndescription: >\n  Answers\n  customers.\n\nlicense:   MIT # as is\n---\n\nThe secret body.\n"
QUERIES = {"refund": True, "parcel": True, "late refund": True, "refund code": False, "poem": False}


def suite(project, rows, name="triggers.json", **config):
    folder = project.suite(splits={}, skill=SKILL, **config)
    (folder / name).write_text(yaml.safe_dump(rows) if name.endswith("yaml") else json.dumps(rows))
    return folder


def test_precision_and_recall_among_the_users_other_skills(project, server):
    project.suite("other", skill="---\nname: poet\ndescription: Writes verse.\n---\n")
    rows = [{"query": query, "should_trigger": wanted} for query, wanted in QUERIES.items()]
    folder = suite(project, rows, agent={"other_skills": [".."]})
    server.respond = lambda call: "**Desk**" if "refund" in call.user else "None. Not desk, anyway."
    ran = project.pytest(f"--skillopt-eval={folder}", "--skillopt-target=openai:target")

    ran.assert_outcomes(passed=3, failed=2)
    ran.stdout.fnmatch_lines(["*triggers: precision 0.67 (2 of 3), recall 0.67 (2 of 3)"])
    assert "precision 0.67" in (project.runs()[0] / "report.md").read_text()
    assert "\n\n- desk: Answers customers.\n- poet: Writes verse.\n\n" in server.calls[0].system
    assert "secret body" not in json.dumps(server.calls[0].body)


def test_a_timeout_is_an_error_and_not_a_skill_that_did_not_trigger(server):
    release = threading.Event()
    server.respond = lambda call: release.wait(60) and "none"
    item = Item("a", "poem", (Check("triggers", False),), agent="trigger")
    outcome = roll_out(item, "openai:target", env={"exec_timeout": 0.2})
    release.set()
    assert (outcome.status, outcome.error_kind) == (Status.ERRORED, "timeout")


@EACH
def test_a_cli_is_watched_for_loading_the_skill(runs, provider):
    for query, status, picked in (("my notes", Status.PASSED, "notes"), ("a translator", Status.FAILED, "translator")):
        (result,) = roll_out(Item("a", query, (Check("triggers", True),), agent="trigger"), provider).results
        assert (result.status, result.evidence, runs()[-1]["prompt"]) == (status, f"it picked {picked}", query)


def test_training_changes_the_description_alone_and_keeps_it_within_the_limit(project, server):
    rows = [
        {"query": f"{q} {s}", "should_trigger": q == "refund", "split": s}
        for s in ("train", "val", "test")
        for q in ("refund", "poem")
    ]
    folder, models = suite(project, rows), {"target": "openai:target", "optimizer": "openai:optimizer"}
    edits = [{"op": "append", "content": text} for text in ("refund " * 150, 'Use for: "refund" questions.')]

    def respond(call):
        if call.model == "optimizer":
            return json.dumps({"edits": edits})
        return "desk" if "refund" in call.system and "refund" in call.user else "none"

    server.respond = respond
    with pytest.raises(InputError, match=r"agent\.train_description=true"):
        train(folder, **models)
    result = train(folder, **models, settings={"agent.train_description": True})

    trained = 'description: "Answers customers. Use for: \\"refund\\" questions."'
    assert result.best_skill.read_text() == SKILL.replace("description: >\n  Answers\n  customers.", trained)
    assert (result.score, (result.folder / "initial_skill.md").read_text()) == (1, SKILL)
    assert "secret body" not in server.calls_to("optimizer")[0].user
    assert evaluate(result.best_skill).score == 1


@given(st.text(min_size=1).filter(lambda text: text.strip() and "\n" not in text), st.sampled_from(["\n", "\r\n"]))
def test_any_description_is_written_as_valid_yaml(text, newline):
    written = Description.of(parse_skill(SKILL.replace("\n", newline))).with_body(text).text
    skill = parse_skill(written)
    assert (description_of(skill), skill.body) == (text.strip(), "\nThe secret body.\n")
    assert yaml.safe_load(skill.frontmatter.removesuffix(f"---{newline}"))["license"] == "MIT"


@pytest.mark.parametrize(
    ("answer", "picked"),
    [("pdf-tools", "pdf-tools"), ("I'd use PDF tools.", "pdf-tools"), ("`pdf`", "pdf"), ("none", ""), ("pdfs", "")],
)
def test_reading_the_choice(answer, picked):
    assert first_named(answer, ["pdf", "pdf-tools"]) == picked


def test_wazas_lists_are_read_and_a_bad_entry_is_placed(project):
    lists = {"should_trigger_prompts": [{"prompt": "a", "reason": "why"}], "should_not_trigger_prompts": ["b"]}
    folder = suite(project, lists, "trigger_tests.yaml")
    (folder / "baseline.triggers.json").write_text('{"format": 1}')
    items = [item for split in load_suite(folder, REGISTRY).splits.values() for item in split]
    assert {item.prompt: item.checks[0].value for item in items} == {"a": True, "b": False}
    (folder / "triggers.json").write_text('[\n{"query": "c"}]')
    with pytest.raises(InputError, match=r"triggers.json:2: .*should_trigger"):
        load_suite(folder, REGISTRY)


@pytest.mark.parametrize("name", ["triggers/product-playbook", "waza/code-explainer"])
def test_real_trigger_sets_are_read(name):
    if not (folder := SHARED / "samples" / name).is_dir():
        pytest.skip("needs the shared samples")
    splits = load_suite(folder, REGISTRY, ["env.name=triggers"]).splits
    assert {item.checks[0].value for items in splits.values() for item in items} == {True, False}
