"""Other people's text stays text in a CI log."""

import json
import re

import pytest

from pytest_skillopt.core.text import printable
from pytest_skillopt.report.for_programs import document

COMMANDS = [
    "::error file=a::boom",
    " \t\u200b::stop-commands::token",
    ":::add-mask::x",
    "##[error]x",
    "see ##vso[task.setvariable variable=a]b",
    "###teamcity[buildStatus status='SUCCESS']",
]
OBEYED = re.compile(r"^[\s\u200b]*::.*::|##(vso|teamcity)?\[", re.MULTILINE)


@pytest.mark.parametrize("text", ["std::vector::size", "suite.json::item::check", "## [Unreleased]", "::before {"])
def test_text_that_is_no_command_is_left_alone(text):
    assert printable(text) == text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_no_answer_reaches_the_log_as_a_command(desk, monkeypatch, ending):
    monkeypatch.setenv("CI", "true")  # pytest then prints each failure whole in its summary too.
    desk.answers["refunds"] = lambda *_: ending.join(["Hello", *COMMANDS])
    ran = desk.gate("-rA")
    assert (ran.ret, "error file=a::boom" in ran.stdout.str()) == (1, True)
    assert OBEYED.findall(ran.stdout.str() + ran.stderr.str()) == []


def test_json_that_is_printed_holds_no_command_and_reads_back_the_same():
    printed = document({"answers": COMMANDS}, exit_code=0, following="")
    assert (OBEYED.findall(printed), json.loads(printed)["answers"]) == ([], COMMANDS)
