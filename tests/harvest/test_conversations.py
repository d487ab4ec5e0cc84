"""Each agent's reader gives the conversation that the agent saw, and only what a person typed as theirs."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pytest_skillopt.harvest.seen_by_agent import Seen
from tests.harvest.reading import read, said
from tests.harvest.transcripts import event, exported, lines, message, tool


def claude(*records):
    """Each is (kind, content, other keys), and follows the one before it unless it names a parent."""
    chain = []
    for n, (kind, content, *more) in enumerate(records):
        body = {"attachment": content} if kind == "attachment" else {"message": {"content": content}}
        links = {"uuid": f"u{n}", "parentUuid": f"u{n - 1}" if n else None, "sessionId": "s", "cwd": "/shop"}
        chain.append({"type": kind, **links, **body, **dict(*more)})
    return chain


def using(name, tool="Read", **arguments):
    return "assistant", [{"type": "tool_use", "id": name, "name": tool, "input": arguments}]


def giving(name, text, **more):
    return "user", [{"type": "tool_result", "tool_use_id": name, "content": text, **more}]


def codex(*records, **about):
    def wrapped(record):
        if isinstance(record, tuple):
            record = {"type": "message", "role": record[0], "content": [{"type": "input_text", "text": record[1]}]}
        is_item = record["type"] in ("message", "function_call", "function_call_output")
        return {"type": "response_item" if is_item else "event_msg", "payload": record}

    return lines({"type": "session_meta", "payload": {"cwd": "/shop", **about}}, *map(wrapped, records))


def gemini(*records):
    return lines({"sessionId": "s", "projectHash": "p"}, *records)


def g(name, kind, content, **more):
    return {"id": name, "type": kind, "content": content, **more}


def copilot(*events):
    return lines(event("session.start"), *events)


ASK, ANSWER, NO = ("user", "Q"), ("assistant", "A"), ("user", "No")
G_ASK, G_ANSWER, G_NO = g("1", "user", "Q"), g("2", "gemini", "A"), g("9", "user", "No")
C_ASK, C_NO = event("user.message", content="Q"), event("user.message", content="No")
C_ANSWER = event("assistant.message", content="A")
O_ASK, O_ANSWER, O_NO = message("user", "Q"), message("assistant", "A"), message("user", "No")
SUMMARY = [g("3", "user", "<scratchpad>Hm</scratchpad>\n<state_snapshot>S</state_snapshot>"), g("4", "gemini", "Noted")]
COPIES = [g("5", "user", [{"text": "Q"}]), g("6", "gemini", [{"text": "A"}])]
HARNESS = {"content_item_metadata": [{"provenance": {"type": "harness"}}]}
EDITOR = "# Files mentioned by the user:\n\n## a.txt: /a.txt\n\n## My request for Codex:\n"

CLAUDE_NOISE = {
    "a built-in command": [("user", "<command-name>/model</command-name><command-args>big</command-args>")],
    "a new one": [
        ("user", "<command-name>/hue</command-name>"),
        ("user", "<local-command-stdout></local-command-stdout>"),
    ],
    "a shell line": [("user", "<bash-input>ls</bash-input>"), ("user", "<bash-stdout>a</bash-stdout>")],
    "a teammate": [("user", '<teammate-message teammate_id="a">Done</teammate-message>')],
    "a peer": [("user", "Done", {"origin": {"kind": "peer"}})],
    "a queued notice": [("attachment", {"type": "queued_command", "commandMode": "task-notification", "prompt": "x"})],
    "compaction": [
        ("system", "", {"subtype": "compact_boundary", "parentUuid": None, "logicalParentUuid": "u1"}),
        ("user", "Summary", {"isCompactSummary": True}),
    ],
    "an error": [("assistant", "API Error", {"isApiErrorMessage": True})],
}
CORRECTED = {
    **{f"claude, {name}": lines(*claude(ASK, ANSWER, *noise, NO)) for name, noise in CLAUDE_NOISE.items()},
    "claude, queued": lines(*claude(ASK, ANSWER, ("attachment", {"type": "queued_command", "prompt": "No"}))),
    "claude, backwards": lines(*reversed(claude(ASK, ANSWER, NO))),
    "claude, resumed": lines(*claude(ASK, ANSWER), *claude(ASK, ANSWER, (*NO, {"sessionId": "new"}))),
    "claude, cut off": lines(
        *claude(ASK, (*ANSWER, {"message": {"model": "<synthetic>", "content": "A"}, "isApiErrorMessage": False}), NO)
    ),
    "codex, a new notice": codex(ASK, ANSWER, ("user", '<goal_context id="1">Go on</goal_context>'), NO),
    "codex, a warning": codex(ASK, ("user", "Warning: apply_patch was requested via shell."), ANSWER, NO),
    "codex, by its author": codex(
        ASK,
        ANSWER,
        {"type": "message", "role": "user", "content": ["x"], "internal_chat_message_metadata_passthrough": HARNESS},
        NO,
    ),
    "codex, an editor": codex(("user", f"{EDITOR}Q"), ANSWER, ("user", f"{EDITOR}No")),
    "gemini, context": gemini(
        {"$set": {"messages": [g("0", "user", "<session_context>x</session_context>")]}}, G_ASK, G_ANSWER, G_NO
    ),
    "gemini, a hook": gemini(g("1", "user", ["Q", "<hook_context>x</hook_context>"]), G_ANSWER, G_NO),
    "gemini, a nudge": gemini(G_ASK, g("3", "user", "Please continue."), G_ANSWER, G_NO),
    "gemini, a hint": gemini(
        G_ASK, G_ANSWER, g("3", "user", "User steering update:\n<user_input>\nNo\n</user_input>\nx")
    ),
    "gemini, a late update": gemini(G_ASK, g("2", "gemini", ""), G_NO, G_ANSWER),
    "gemini, only restated": gemini({"$set": {"messages": [G_ASK, G_ANSWER]}}, G_NO),
    "gemini, compressed": gemini(G_ASK, G_ANSWER, {"$set": {"messages": SUMMARY + COPIES}}, G_NO),
    "gemini, patched": gemini(G_ASK, G_ANSWER, *SUMMARY, *COPIES, {"$patch": {"removeIds": ["1", "2"]}}, G_NO),
    "copilot, a subagent": copilot(C_ASK, {**C_NO, "agentId": "a"}, {**C_ANSWER, "agentId": "a"}, C_ANSWER, C_NO),
    "copilot, autopilot": copilot(
        C_ASK, C_ANSWER, event("user.message", content="x", isAutopilotContinuation=True), C_NO
    ),
    "copilot, a refusal": copilot(
        C_ASK,
        C_ANSWER,
        event(
            "permission.completed", toolCallId="c", result={"kind": "denied-interactively-by-user", "feedback": "No"}
        ),
        event("tool.execution_complete", toolCallId="c", error={"message": "The user rejected it. User feedback: No"}),
    ),
    "opencode, compaction": exported(
        O_ASK, O_ANSWER, message("user", {"type": "compaction"}), message("assistant", "S"), O_NO
    ),
    "opencode, keys reordered": json.dumps(dict(reversed(json.loads(exported(O_ASK, O_ANSWER, O_NO)).items()))),
    "opencode, a nudge": exported(
        O_ASK, O_ANSWER, message("user", {"type": "text", "text": "x", "synthetic": True}), O_NO
    ),
    "opencode, a refusal": exported(
        O_ASK,
        message(
            "assistant", "A", tool("bash", {}, error="The user rejected permission with the following feedback: No")
        ),
    ),
}


@pytest.mark.parametrize("name", CORRECTED)
def test_nothing_comes_between_an_answer_and_its_correction(tmp_path, name):
    found, file = read(tmp_path / "a.json", CORRECTED[name])
    assert (said(found), file.passed_over) == ([("Q", "A", "No")], {})


FIRST, GONE = [("user", "First"), ("assistant", "Yes")], [("user", "Gone"), ("assistant", "Oui")]
G_START = [g(f"s{n}", ("user", "gemini")[n % 2], text) for n, (_, text) in enumerate(FIRST + GONE)]
C_START = [event(f"{role}.message", f"s{n}", content=text) for n, (role, text) in enumerate(FIRST + GONE)]
CANCELLED = g("c", "info", "Request cancelled.")
REWOUND = {
    "claude": lines(*claude(*FIRST, *GONE, (*ASK, {"parentUuid": "u1"}), ANSWER, NO)),
    "claude, two terminals": lines(
        *claude(*FIRST, ASK, (*GONE[0], {"parentUuid": "u1"}), GONE[1], (*ANSWER, {"parentUuid": "u2"}), NO)
    ),
    "codex": codex(*FIRST, *GONE * 9, {"type": "thread_rolled_back", "num_turns": 9}, ASK, ANSWER, NO),
    "gemini": gemini(*G_START, {"$rewindTo": "s2"}, CANCELLED, G_ASK, G_ANSWER, G_NO),
    "gemini, patched": gemini(*G_START, {"$patch": {"removeIds": ["s2", "s3"]}}, G_ASK, G_ANSWER, G_NO),
    "copilot": copilot(*C_START, event("session.snapshot_rewind", upToEventId="s2"), C_ASK, C_ANSWER, C_NO),
    "copilot, by parent": copilot(*C_START, {**C_ASK, "parentId": "s1"}, C_ANSWER, C_NO),
    "opencode": exported(
        *(message(*one) for one in (*FIRST, ASK, ANSWER, NO, ANSWER, *GONE)), revert={"messageID": "msg_6"}
    ),
}


@pytest.mark.parametrize("name", REWOUND)
def test_what_the_user_took_back_is_not_in_the_conversation(tmp_path, name):
    found, _ = read(tmp_path / "a.json", REWOUND[name])
    (corrected,) = [one for one in found if one.follow_up and one.follow_up.text == "No"]
    assert [(one.request, one.answer, one.rejected) for one in (*corrected.earlier, corrected.exchange)] == [
        ("First", "Yes", False),
        ("Q", "A", False),
    ]


SKILL_CALLED = {
    "codex": codex(ASK, ("user", "<skill>\n<name>desk</name>\nOld</skill>"), ANSWER, NO),
    "gemini": gemini(g("1", "user", "Old, Q", displayContent="/desk Q"), G_ANSWER, G_NO),
    "copilot": copilot(
        event("user.message", content='<skill-context name="desk">\nOld\nARGUMENTS: Q\n</skill-context>'),
        C_ANSWER,
        C_NO,
    ),
    "opencode": exported(
        message("user", "Old\nBase directory for this skill: /a/desk\nRelative paths in this skill…\n\nQ"),
        O_ANSWER,
        O_NO,
    ),
}


@pytest.mark.parametrize("name", SKILL_CALLED)
def test_a_skill_that_is_called_by_name_is_no_part_of_the_request(tmp_path, name):
    (found,), _ = read(tmp_path / "a.json", SKILL_CALLED[name])
    assert (said([found]), found.exchange.commanded, found.exchange.skill_in_use) == ([("Q", "A", "No")], True, True)


def test_a_load_that_failed_is_no_load(tmp_path):
    text = lines(*claude(ASK, using("t", "Skill", skill="desk"), giving("t", "Unknown skill", is_error=True), ANSWER))
    assert [one.exchange.loaded_skill for one in read(tmp_path / "a.json", text)[0]] == [False]


def test_markup_that_a_person_typed_is_kept(tmp_path):
    asked, spoken_of = "<my_order>7</my_order>", "What is a <system-reminder> for?"
    text = codex(("user", asked), {"type": "user_message", "message": asked}, ANSWER, ("user", spoken_of))
    assert said(read(tmp_path / "a.json", text)[0]) == [(asked, "A", spoken_of)]


@pytest.mark.parametrize(
    "text",
    [
        codex(ASK, ANSWER, NO, source={"subagent": "review"}),
        codex(ASK, ANSWER, NO, thread_source="memory_consolidation"),
        exported(O_ASK, O_ANSWER, O_NO, parentID="ses_0"),
        json.dumps({"projectHash": "p", "kind": "subagent", "messages": [G_ASK, G_ANSWER, G_NO]}, indent=1),
        gemini(
            g("0", "user", "<session_context>Workspace Directories:**\n - /tmp/skillopt-a1b2c3_4\n"), G_ASK, G_ANSWER
        ),
        codex(ASK, ANSWER, cwd="/var/folders/x/T/skillopt-a1b2c3d4"),
    ],
    ids=["codex", "codex's memory", "opencode", "gemini", "our rollout on gemini", "our rollout on codex"],
)
def test_a_conversation_with_no_person_in_it_is_left_out(tmp_path, text):
    assert read(tmp_path / "a.json", text)[0] == []


def test_results_go_to_their_calls_in_any_order_and_once(tmp_path):
    calls = [{"id": name, "function": {"name": "look", "arguments": name}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "bab"]
    log = [{"role": "user", "content": "Q"}, {"role": "assistant", "tool_calls": calls}, *results]
    (found,), _ = read(tmp_path / "a.json", json.dumps(log))
    assert [(step.call, step.result) for step in found.exchange.steps] == [("look a", "A"), ("look b", "B")]


def shell(command, output, **more):
    call = {"type": "function_call", "call_id": "c", "name": "shell", "arguments": json.dumps({"cmd": command, **more})}
    return codex(ASK, call, {"type": "function_call_output", "call_id": "c", "output": output}, ANSWER)


def reading(*records):
    return lines(*claude(ASK, *records, ANSWER))


def viewing(text):
    start = event("tool.execution_start", toolCallId="c", toolName="view", arguments={"path": "a.txt"})
    return copilot(C_ASK, start, event("tool.execution_complete", toolCallId="c", result={"content": text}), C_ANSWER)


READ = [
    using("r", file_path="/shop/a.txt"),
    giving("r", "     1→one\n     2→\ttwo\n\n<system-reminder>\nx\n</system-reminder>"),
]
EDIT = [using("e", "Edit", file_path="/shop/a.txt"), giving("e", "Done")]
READ_AGAIN = [using("s", file_path="/shop/a.txt"), giving("s", "1\tnew")]
RAN, WHOLE = "Wall time: 1 seconds\nProcess exited with code 0\nOutput:\n", {"a.txt": "one\n\ttwo\n"}
NAMED = ["Q", "\n--- Content from referenced files ---", "\nContent from @a.txt:\n", "one\n\ttwo\n", "--- End ---"]
FILES = {
    "numbered": (reading(*READ), WHOLE),
    "as it was before the edit": (reading(*READ, *EDIT, *READ_AGAIN), WHOLE),
    "for an earlier request": (reading(*READ, ANSWER, ASK), WHOLE),
    "many calls ago": (reading(*READ, *[using(str(n), "Bash") for n in range(30)]), WHOLE),
    "changed since": (reading(*READ, *EDIT, ANSWER, ASK), {}),
    "changed by a command": (reading(*READ, using("b", "Bash", command="echo x >> a.txt"), ANSWER, ASK), {}),
    "the agent's own work": (reading(*EDIT, *READ_AGAIN), {}),
    "a part": (reading(using("r", file_path="a.txt", offset=5), giving("r", "5\tfive")), {}),
    "up to a limit": (reading(using("r", file_path="a.txt", limit=1), giving("r", "1\tone")), {}),
    "a failure": (reading(using("r", file_path="a.txt"), giving("r", "No such thing", is_error=True)), {}),
    "outside": (reading(using("r", file_path="/home/jo/../b/a.txt"), giving("r", "1\tx")), {"b/a.txt": "x\n"}),
    "cat": (shell(["bash", "-lc", "cat a.txt"], json.dumps({"output": "one\n\ttwo\n", "metadata": {}})), WHOLE),
    "sed": (shell("sed -n '1,9p' a.txt", f"{RAN}one\n\ttwo\n", workdir="/shop"), WHOLE),
    "sed, in part": (shell("sed -n '1,2p' a.txt", f"{RAN}one\ntwo\n"), {}),
    "piped": (shell("cat a.txt | sort", f"{RAN}one\n"), {}),
    "cut": (shell("cat a.txt", f"{RAN}one…90 tokens truncated…two\n"), {}),
    "cat failed": (shell("cat a.txt", RAN.replace("code 0", "code 1") + "Denied\n"), {}),
    "named with @": (gemini(g("1", "user", [{"text": text} for text in NAMED]), G_ANSWER), WHOLE),
    "view": (viewing("1. one\n2. \ttwo\n3."), WHOLE),
    "a numbered list": (viewing("1. one\n2. two\n"), {"a.txt": "1. one\n2. two\n"}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_recovered_whole_and_as_it_was_at_the_request(tmp_path, name):
    text, files = FILES[name]
    last = read(tmp_path / "a.json", text)[0][-1]
    assert last.exchange.request == "Q"
    assert {name: step.content for step, name in Seen.by([*last.earlier, last.exchange]).names.items()} == files


def test_opencodes_database_is_read_while_in_use_and_left_as_it_is(tmp_path):
    path = tmp_path / "my #1.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, time_created);
            CREATE TABLE message (id, session_id, time_created, data);
            CREATE TABLE part (id, message_id, data);
            INSERT INTO session VALUES ('main', NULL, 1), ('child', 'main', 2);
        """)
        for session in ("child", "main"):
            for time, one in reversed(list(enumerate([O_ASK, O_ANSWER, O_NO]))):
                name = f"{session}{time}"
                database.execute(
                    "INSERT INTO message VALUES (?, ?, ?, ?)", [name, session, time, json.dumps(one["info"])]
                )
                database.execute("INSERT INTO part VALUES (1, ?, ?)", [name, json.dumps(one["parts"][0])])
        assert said(read(path)[0]) == [("Q", "A", "No")]
    assert (said(read(path)[0]), list(tmp_path.iterdir())) == ([("Q", "A", "No")], [path])


@pytest.mark.parametrize(
    ("agent", "requests"), [("claudecode", 150), ("codex", 85), ("gemini-cli", 55), ("copilot", 50), ("opencode", 50)]
)
def test_recorded_sessions(agent, requests):
    """IRRLICHT names a checkout of github.com/ingo-eichhorst/Irrlicht, at 344d00e."""
    if "IRRLICHT" not in os.environ:
        pytest.skip("needs the recorded sessions")
    found = []
    for path in Path(os.environ["IRRLICHT"], "replaydata/agents", agent).rglob("transcript.jsonl"):
        excerpts, file = read(path)
        assert not file.passed_over, path
        found += excerpts
    assert len({one.exchange for one in found}) >= requests
    typed = [one.exchange.request for one in found] + [one.follow_up.text for one in found if one.follow_up]
    assert [text for text in typed if text.startswith(("<", "[", "# AGENTS", "/model", "/compact", "opus"))] == []
    assert [step.result for one in found for step in one.exchange.steps if step.call == "a tool"] == []
