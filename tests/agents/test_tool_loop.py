"""The chat agent and the tool loop through both SDKs, and the checks on what happened."""

import io
from base64 import b64encode
from dataclasses import replace
from types import SimpleNamespace

import openpyxl
import pytest

from pytest_skillopt import InputError
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Status
from tests.support.acting import REGISTRY, SKILL, MemoryBroker, playing, roll_out

BOTH = pytest.mark.parametrize("target", ["openai:target", "anthropic:target"])
PNG = b"\x89PNG\r\n\x1a\n\0pixels"
ANY = (Check("contains", "Done"),)
WORK = playing(
    [("read", {"path": "in.txt"}), ("read", {"path": "references/style.md"})],
    [("write", {"path": "out/report.md", "content": "Total: 42"})],
    "Done",
)


def check(kind, value=None, **options):
    return Check(kind, value, options)


@BOTH
def test_tool_results_go_back_in_each_apis_form_and_a_second_rollout_is_free(server, target):
    server.respond, broker = WORK, MemoryBroker()
    item = Item("a", "Add up.", (check("file_contains", "42", path="out/report.md"),), files={"in.txt": b"40 2"})
    skill = replace(SKILL, files={"references/style.md": b"Be brief."})
    outcome, again = (roll_out(item, target, skill=skill, broker=broker) for _ in range(2))

    assert (outcome.status, outcome.rollout.answer, outcome.rollout.turns) == (Status.PASSED, "Done", 3)
    assert [step["result"] for step in outcome.rollout.trajectory] == ["40 2", "Be brief.", "wrote out/report.md"]
    assert (again, len(server.calls)) == (outcome, 3)
    assert server.calls[0].system == "Keep notes."
    assert server.calls[0].user == "Add up.\n\nFiles in your workspace: in.txt"
    body = server.calls[1].body
    if target.startswith("openai"):
        assert [tool["function"]["name"] for tool in body["tools"]] == ["list", "glob", "grep", "read", "write"]
        asked, *results = body["messages"][2:]
        assert asked["tool_calls"][0]["function"] == {"name": "read", "arguments": '{"path": "in.txt"}'}
        assert [r["tool_call_id"] for r in results] == [call["id"] for call in asked["tool_calls"]]
    else:
        assert body["tools"][3]["input_schema"]["required"] == ["path"]
        (thinking, *asked), results = (turn["content"] for turn in body["messages"][1:])
        assert thinking == {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
        assert [r["tool_use_id"] for r in results] == [call["id"] for call in asked]


@BOTH
def test_images_text_files_and_further_turns_reach_a_chat_model(server, target):
    server.respond = playing("Which?", "Done")
    item = Item("a", "Look.", ANY, extra={"turns": ["The red one."]}, files={"a.png": PNG, "b.txt": b"text"})
    outcome = roll_out(item, target, agent="chat")

    assert outcome.status is Status.PASSED
    assert [step["content"] for step in outcome.rollout.trajectory] == ["Which?", "The red one."]
    image, text = next(turn for turn in server.calls[1].body["messages"] if turn["role"] == "user")["content"]
    data = b64encode(PNG).decode()
    assert image in (
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    )
    assert text["text"] == '<file name="b.txt">\ntext\n</file>\n\nLook.'
    assert "tools" not in server.calls[0].body


@BOTH
def test_saying_nothing_after_the_work_is_no_error(server, target):
    server.respond = playing([("write", {"path": "a", "content": "b"})], "")
    outcome = roll_out(Item("a", "Go.", (check("file_exists", "a"),)), target)
    assert (outcome.status, len(server.calls)) == (Status.PASSED, 2)


def test_the_turn_limit_ends_a_rollout_as_a_failure(server):
    server.respond = playing([("list", {})])
    outcome = roll_out(Item("a", "Go.", ANY), "openai:target", max_turns=3)
    assert (outcome.status, outcome.rollout.answer, len(server.calls)) == (Status.FAILED, "", 3)
    assert outcome.rollout.trajectory[-1]["content"] == "stopped with no answer after 3 turns"


def test_the_model_is_told_what_was_wrong_with_a_call(server):
    bad = [("run", {"command": "ls"}), ("read", "{oops"), ("read", {}), ("read", {"path": 1}), ("list", {"dir": "."})]
    server.respond = playing([*bad, ("grep", {"pattern": "("}), ("read", {"path": "no"})], "Done")
    results = [step["result"] for step in roll_out(Item("a", "Go.", ANY), "openai:target").rollout.trajectory]
    words = [
        "no tool 'run'",
        "JSON object",
        "needs the argument",
        "type string",
        "no argument 'dir'",
        "regex",
        "no file",
    ]
    assert all(r.startswith("error: ") and word in r for r, word in zip(results, words, strict=True)), results


def test_checks_on_what_happened(server):
    server.respond = WORK
    passing = [
        check("file_exists", "out/*.md"),
        check("file_absent", "*.md"),
        check("file_contains", "TOTAL", path="out/report.md", ignore_case=True),
        check("file_matches", r"Total: \d+$", path="**/report.md"),
        check("tool_called", "read", times=2),
        check("tool_called", "write", arguments={"path": "out/report.md", "content": {"regex": "^Total"}}),
        check("tool_not_called", "write", arguments={"path": "in.txt"}),
        check("tool_order", ["read", "write"]),
        check("max_turns", 3),
        check("max_tokens", 1000),
    ]
    failing = {
        "the workspace has: in.txt, out/report.md": check("file_exists", "report.md"),
        "the workspace has: in.txt": check("file_absent", path="in.txt"),
        "out/report.md holds: Total: 42": check("file_contains", "43", path="out/report.md"),
        "in.txt holds": check("file_matches", "^2", path="in.txt"),
        "the calls were: read(": check("tool_called", "read", times=1),
        "style.md": check("tool_called", "read", arguments={"path": "out/report.md"}),
        "write(": check("tool_not_called", "write"),
        "the calls were": check("tool_order", ["write", "read"]),
        "it took 3": check("max_turns", 2),
        "it took": check("max_tokens", 5),
    }
    checks = (*passing, *failing.values())
    for one in checks:
        REGISTRY.checks[one.type].validate(one)
    results = roll_out(Item("a", "Go.", checks, files={"in.txt": b"40 2"}), "openai:target").results
    assert [r.status for r in results] == [Status.PASSED] * len(passing) + [Status.FAILED] * len(failing)
    assert all(words in result.evidence for words, result in zip(failing, results[len(passing) :], strict=True))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (check("file_exists"), 'needs a "path"'),
        (check("file_contains", "x", path="../x"), "outside the workspace"),
        (check("file_matches", "(", path="x"), "invalid regex"),
        (check("tool_called", "read", argument={}), "Did you mean 'arguments'"),
        (check("tool_called", "read", times=0), "above 0"),
        (check("tool_order", "read"), r'\["read", "write"\]'),
        (check("max_turns", "3"), "whole number"),
    ],
)
def test_a_check_that_cannot_be_run_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        REGISTRY.checks[bad.type].validate(bad)


def test_a_path_is_one_however_it_is_spelt_and_globs_pass_over_the_skills_own_files(server):
    server.respond = playing([("read", {"path": "./a.txt"}), ("write", {"path": "b.csv", "content": "new"})], "Done")
    expected = [
        (check("tool_not_called", "read", arguments={"path": "a.txt"}), Status.FAILED),
        (check("tool_called", "read", arguments={"path": {"regex": "^a"}}), Status.PASSED),
        (check("tool_called", "read", arguments={"path": "b/a.txt"}), Status.FAILED),
        (check("file_exists", "**/*.md"), Status.FAILED),
        (check("file_contains", "brief", path="**/*.md"), Status.FAILED),
        (check("file_absent", "**/*.md"), Status.PASSED),
        (check("file_exists", "references/r.md"), Status.PASSED),
        (check("file_exists", "*.csv"), Status.PASSED),
    ]
    item = Item("a", "Go.", tuple(one for one, _ in expected), files={"a.txt": b"x"})
    skill = replace(SKILL, files={"references/r.md": b"Be brief.", "b.csv": b"old"})
    outcome = roll_out(item, "openai:target", skill=skill)
    assert [result.status for result in outcome.results] == [status for _, status in expected]


def test_a_files_text_compares_as_an_answer_does_and_true_is_not_1(server):
    written = ("write", {"path": "b.txt", "content": "We’re open\r\nat the Cafe\u0301"})
    server.respond = playing([written, ("read", {"path": "b.txt", "start": 1})], "Done")
    expected = [
        (check("file_contains", "We're open\nat the Café", path="b.txt"), Status.PASSED),
        (check("file_contains", "we're open", path="b.txt"), Status.FAILED),
        (check("file_contains", "Größe", path="wide.txt"), Status.PASSED),
        (check("tool_called", "read", arguments={"start": 1}), Status.PASSED),
        (check("tool_called", "read", arguments={"start": True}), Status.FAILED),
    ]
    item = Item("a", "Go.", tuple(one for one, _ in expected), files={"wide.txt": "Größe".encode("utf-16")})
    assert [result.status for result in roll_out(item, "openai:target").results] == [status for _, status in expected]


@pytest.mark.parametrize(
    ("kind", "value"), [("tool_not_called", "Write"), ("tool_called", "wrte"), ("tool_order", ["read", "wrte"])]
)
def test_a_check_on_a_tool_that_the_loop_lacks_is_refused(kind, value):
    target = SimpleNamespace(calls_tools=True, sees_images=True)
    setup = Setup("eval", SKILL, [Item("a", "Go.", (check(kind, value),))], Settings(), target, False)
    with pytest.raises(InputError, match=r"which the tool loop does not have\. Did you mean 'write'"):
        REGISTRY.agents["tools"].require(setup)


WRITES = '{"name": "write", "arguments": {"path": "a.md", "content": "```5 days```"}}'


@BOTH
@pytest.mark.parametrize("text", [WRITES, f"```json\n[{WRITES}]\n```", f"<tool_call>\n{WRITES}\n</tool_call>"])
def test_a_call_that_the_server_left_in_the_text_is_carried_out(server, target, text):
    server.respond = playing(text, "Done")
    outcome = roll_out(Item("a", "Go.", (*ANY, check("file_contains", "```5 days```", path="a.md"))), target)
    assert (outcome.status, len(outcome.rollout.trajectory)) == (Status.PASSED, 1)


@pytest.mark.parametrize("text", [f"Call it so: {WRITES}", WRITES.replace("write", "send"), '{"name": "read"}', "7"])
def test_an_answer_that_only_resembles_a_call_is_the_answer(server, text):
    server.respond = playing(text)
    assert roll_out(Item("a", "Go.", ANY), "openai:target").rollout.answer == text


def test_an_empty_last_reply_is_an_error_where_a_check_reads_the_answer(server):
    server.respond = playing([("list", {})], "")
    outcome = roll_out(Item("a", "Go.", ANY), "openai:target")
    assert (outcome.status, outcome.no_answer, len(server.calls)) == (Status.ERRORED, True, 4)


def test_a_quoted_number_is_read_and_a_refused_call_was_only_tried(server):
    calls = [("read", {"path": "a.txt", "start": "2"}), ("write", {"path": "b.txt"})]
    server.respond = playing(calls, "Done")
    expected = [
        (check("tool_called", "read", arguments={"start": 2}), Status.PASSED),
        (check("tool_called", "write"), Status.FAILED),
        (check("tool_order", ["read", "write"]), Status.FAILED),
        (check("tool_count", calls=[{"name": "Write"}], min=1), Status.FAILED),
        (check("tool_not_called", "write"), Status.FAILED),
    ]
    outcome = roll_out(Item("a", "Go.", tuple(one for one, _ in expected), files={"a.txt": b"1\n2"}), "openai:target")
    assert outcome.rollout.trajectory[0]["result"] == "2"
    assert [result.status for result in outcome.results] == [status for _, status in expected]


def test_read_shows_what_is_in_a_workbook(server):
    workbook, saved = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Bells", 42])
    workbook.save(saved)
    server.respond = playing([("read", {"path": "a.xlsx"})], "Done")
    (step,) = roll_out(Item("a", "Go.", ANY, files={"a.xlsx": saved.getvalue()}), "openai:target").rollout.trajectory
    assert "Bells" in step["result"]
    assert "42" in step["result"]
