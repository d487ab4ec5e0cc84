"""Conversations: a simulated user, and the checks of a scripted turn."""

import json

import pytest

from pytest_skillopt.agents.user import STOP
from pytest_skillopt.core.types import Check, Item, Status
from tests.support.acting import MemoryBroker, playing, roll_out
from tests.support.server import Raw
from tests.support.suites import item, project_with_a_skill

BRIEF = "You ordered a bell, number A7. Give the number only when asked."
MONDAY = (Check("contains", "Monday"),)


@pytest.fixture
def folder(tmp_path):
    return project_with_a_skill(tmp_path)


def asking(prompt="Where is my order?", checks=MONDAY, **user):
    return Item("a", prompt, checks, extra={"user": {"brief": BRIEF, **user}})


def cast(target, user):
    return lambda call: user(call) if call.model == "user" else target(call)


def customer(call):
    return f"Thanks! {STOP}" if "Monday" in call.user else "A7" if "Which" in call.user else "Where is it?"


@pytest.mark.parametrize("agent", ["chat", "tools"])
def test_the_user_answers_until_its_goal_is_met_and_only_it_sees_the_brief(server, agent):
    server.respond, broker = cast(playing("Which order?", "On Monday."), customer), MemoryBroker()
    outcome, again = (roll_out(asking(), "openai:target", agent=agent, broker=broker) for _ in range(2))

    assert (outcome.status, outcome.rollout.answer, outcome.rollout.turns) == (Status.PASSED, "On Monday.", 2)
    assert [step["content"] for step in outcome.rollout.trajectory] == ["Which order?", "A7"]
    assert [call.model for call in server.calls] == ["target", "user", "target", "user"]
    assert [BRIEF in json.dumps(call.body) for call in server.calls] == [False, True, False, True]
    assert not any("Keep notes" in json.dumps(call.body) for call in server.calls_to("user"))
    assert again == outcome


def test_the_user_sees_no_tool_and_opens_where_there_is_no_prompt(server):
    server.respond = cast(playing([("write", {"path": "secret.txt", "content": ""})], "On Monday."), customer)
    outcome = roll_out(asking(prompt=""), "openai:target")
    assert (outcome.status, outcome.prompt, outcome.item.prompt) == (Status.PASSED, "Where is it?", "")
    assert "secret" not in json.dumps([call.body for call in server.calls_to("user")])


def test_a_conversation_that_runs_out_of_turns_is_scored_as_it_stands(server):
    server.respond = cast(playing("Which order?"), customer)
    assert roll_out(asking(max_turns=2), "openai:target").status is Status.FAILED
    assert [call.model for call in server.calls] == ["target", "user", "target", "user", "target"]


@pytest.mark.parametrize("reply", ["", Raw(400)])
def test_the_users_failure_is_an_error_that_never_counts_against_the_skill(server, reply):
    server.respond = cast(playing("On Monday."), lambda call: reply)
    outcome = roll_out(asking(), "openai:target").as_failure()
    assert outcome.status is Status.ERRORED
    assert "the user openai:user failed" in outcome.error


def test_the_grader_is_shown_the_whole_conversation(server):
    verdict = json.dumps({"verdicts": [{"rubric": 1, "pass": True, "quote": "Which order?", "reason": "It asks."}]})
    talk = cast(playing("Which order?", "On Monday."), customer)
    server.respond = lambda call: verdict if call.model == "grader" else talk(call)
    assert roll_out(asking(checks=(Check("grader", "Asks first"),)), "openai:target").status is Status.PASSED
    assert all(text in server.calls[-1].user for text in ("Where is my order?", "Which order?", "A7", "On Monday."))


def test_a_turns_checks_see_that_turn_and_the_workspace_as_it_then_was(server, folder):
    wrote, exists = {"type": "tool_called", "value": "write"}, {"type": "file_exists", "path": "a.md"}
    turns = [
        {"prompt": "Write a.md.", "contains": "Sure?", "checks": [exists, wrote]},
        {"role": "user", "content": "Yes.", "not_contains": "Sure?", "checks": [exists, wrote]},
        {"user": "Again.", "checks": [exists, wrote, {"type": "max_turns", "value": 1}]},
    ]
    folder.write("items.json", [{"id": "a", "turns": turns, "contains": "Same"}])
    assert "contradict" not in str(folder.problems().obstacles)
    (read,) = folder.items()
    server.respond = playing("Sure?", [("write", {"path": "a.md", "content": "x"})], "Done", "Same")
    results = roll_out(read, "openai:target").results

    assert (read.prompt, read.extra) == ("Write a.md.", {"turns": ["Yes.", "Again."]})
    assert "".join(result.status[0] for result in results) == "ffp" + "ppp" + "pfp" + "p"
    assert results[1].expected == "in its reply to message 1, calls the tool write"
    stopped = roll_out(read, "openai:target", max_turns=1).results
    assert stopped[6].evidence == "the conversation ended before this turn"


def test_user_is_a_brief_beside_a_prompt_and_otherwise_what_it_was(folder):
    entries = [
        item("brief", User=BRIEF),
        item("long", user={"brief": BRIEF, "max turns": 2}),
        {"id": "opens", "user": {"brief": BRIEF}, "contains": "x"},
        {"id": "blank", "prompt": "", "user": f"{BRIEF} Go.", "contains": "x"},
        {"id": "prompt", "user": "Where is it?", "contains": "x"},
        item("name", user="ada@example.com"),
    ]
    folder.write("items.json", entries)
    assert [(one.prompt, one.extra) for one in folder.items()] == [
        ("Question brief", {"user": {"brief": BRIEF}}),
        ("Question long", {"user": {"brief": BRIEF, "max_turns": 2}}),
        ("", {"user": {"brief": BRIEF}}),
        ("", {"user": {"brief": f"{BRIEF} Go."}}),
        ("Where is it?", {}),
        ("Question name", {"user": "ada@example.com"}),
    ]
    assert sum("'user' is not read. For a model to play" in warning for warning in folder.problems().warnings) == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"turns": [{"say": "Yes."}]}, "turn 1 has no message"),
        ({"turns": ["Yes.", {"role": "assistant", "content": "Good."}]}, "turn 2 is not the user's"),
        ({"turns": [["Yes."]]}, "turn 1 must be one text"),
        ({"user": {"brief": BRIEF, "max_turns": -1}}, "0 or more"),
        ({"mocks": {"lookup": "shipped"}}, 'either a "tool"'),
    ],
)
def test_what_cannot_be_played_is_an_error_in_our_files_and_a_skip_in_another_tools(folder, keys, message):
    path = folder.write("items.json", [item("a", **keys)])
    assert message in folder.error()
    path.unlink()
    folder.write("evals/evals.json", {"evals": [item("a", **keys), item("b")]})
    assert message in folder.items()[0].checks[0].skip


def test_one_prompt_with_another_user_or_other_mocks_is_no_copy(folder):
    same = {"prompt": "Where is my order?", "contains": "x"}
    folder.write("train/items.json", [{"id": "a", **same, "user": BRIEF}])
    folder.write("val/items.json", [{"id": "b", **same, "user": BRIEF, "mocks": [{"command": "gh"}]}])
    folder.write("test/items.json", [{"id": "c", **same, "user": "You ordered a pump."}])
    assert "the same as" not in str(folder.problems().obstacles)
    folder.write("test/items.json", [{"id": "c", **same, "user": BRIEF}])
    assert "the same as" in str(folder.problems().obstacles)
