import json

import pytest

from pytest_skillopt.cli.main import main
from tests.support import planted
from tests.support.in_process import evaluate

SKILL = "## Refunds\nFor refunds say REF-1.\n\n## Warranty\nFor warranty say WAR-3.\n\n## Tone\nBe kind.\n"
PLUGIN = """
import json
from pytest_skillopt import Provider, Reply
from tests.support import planted

def draft(family, prompt, value):
    return {"family": family, "prompt": prompt, "good_answer": value, "checks": [{"type": "contains", "value": value}]}

class Planted(Provider):
    async def complete(self, request):
        user = request.messages[-1]["content"]
        if request.purpose != "draft":
            return Reply(planted.answer(request.system, user))
        assert "HELD" not in user
        items = [
            draft("too-hard", "What about billing?", "BILL-4"),
            draft("other-part", "Do you give refunds to anybody?", "REF-1"),
            draft("refunds-a", "My lid broke: is there a warranty on lids?", "WAR-3"),
            draft("good", "How long does the warranty last?", "WAR-3"),
        ]
        return Reply(json.dumps({"items": items}))

def pytest_skillopt_providers():
    return {"planted": Planted}
"""


def coverage(suite):
    return evaluate(suite, planted.target, "evaluation.coverage=true").result["coverage"]


def test_only_items_that_need_an_untested_part_are_kept_and_coverage_rises(project, capsys):
    project.pytester.makeconftest(PLUGIN)
    splits = {"train": [planted.item("refunds", "a")], "test": [planted.item("refunds", "t", "HELD refunds")]}
    suite = project.suite(splits=splits, skill=SKILL)
    before = coverage(suite)
    assert main(["grow", "--uncovered", "--target", "planted"]) == 0
    grown = json.loads((suite / "grown.json").read_text())
    assert [(item["id"], item["split"], item["written_by"]) for item in grown] == [("good-1", "test", "planted")]
    after = coverage(suite)
    assert (before["percent"], after["percent"]) == (42.9, 85.7)
    said = capsys.readouterr().out
    for text in (
        "fail with the whole skill",
        "pass without their part",
        "another split",
        "Still untested: Tone",
        "--split all",
        "86%",
    ):
        assert text in said


def test_unclear_parts_get_items_too(project, monkeypatch):
    monkeypatch.setattr("pytest_skillopt.coverage.measuring.most_rollouts", lambda parts, items: 0)
    project.pytester.makeconftest(PLUGIN)
    suite = project.suite(splits={"test": [planted.item("refunds", "t")]}, skill=SKILL)
    assert {part["state"] for part in coverage(suite)["sections"]} == {"unclear"}
    assert main(["grow", "--uncovered", "--target", "planted"]) == 0
    assert "How long does the warranty last?" in (suite / "grown.json").read_text()


def test_a_small_suite_stays_whole(project):
    project.pytester.makeconftest(PLUGIN)
    suite = project.suite(splits={}, skill=SKILL)
    (suite / "items.json").write_text(json.dumps([planted.item("refunds", "a")]))
    assert main(["grow", "--uncovered", "--target", "planted"]) == 0
    assert {item["split"] for item in json.loads((suite / "grown.json").read_text())} == {"train"}


@pytest.mark.parametrize(
    ("splits", "flags", "code", "message"),
    [
        (None, ["--uncovered"], 4, "Pass --target"),
        (None, ["--split=val"], 4, "go with --uncovered"),
        (None, ["--uncovered", "--from-failure=a"], 4, "Pass one of them"),
        ({}, ["--uncovered", "--target=scripted"], 4, "has no items yet"),
        (None, ["--uncovered", "--target=scripted", "--max-calls=3"], 2, "the budget of 3 calls is spent"),
    ],
)
def test_what_stops_it_is_named(project, capsys, splits, flags, code, message):
    project.suite(splits=splits)
    assert main(["grow", *flags]) == code
    assert message in capsys.readouterr().err
