"""Mocked tools and commands: as they are written, in the tool loop, and for other processes."""

import asyncio
import os
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pytest_skillopt import InputError, ToolLoop
from pytest_skillopt.agents.mocks import Mocks, serve
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Status
from tests.support.acting import SKILL, MemoryBroker, playing, roll_out
from tests.support.project import OPENAI
from tests.support.suites import Folder, item, project_with_a_skill

ORDERS = {
    "tool": "lookup_order",
    "description": "Finds an order.",
    "parameters": {"type": "object", "properties": {"id": {"type": "string"}, "n": {"type": "integer"}}},
    "replies": [
        {"when": {"id": "A7"}, "times": 1, "result": "busy", "error": True},
        {"when": {"id": {"regex": "^A"}}, "result": "{{input.id}} shipped"},
        {"when": {"n": 2}, "result": "two"},
    ],
}
GH = {
    "command": "gh",
    "replies": [
        {"when": {"regex": "^issue view"}, "times": 1, "result": "", "stderr": "HTTP 502", "exit_code": 4},
        {"when": "issue view 7", "result": "open"},
        {"when": ["issue", "comment", {"regex": "^a b$"}], "result": "noted"},
    ],
}


def mocked(*checks):
    return Item("a", "Go.", checks or (Check("contains", "Done"),), extra={"mocks": [ORDERS, GH]})


def called(name, kind="tool_called", **options):
    return Check(kind, name, options)


def results(outcome, tool):
    return [step["result"] for step in outcome.rollout.tool_calls if step["tool"] == tool]


@pytest.fixture
def folder(tmp_path):
    return project_with_a_skill(tmp_path)


@pytest.mark.parametrize("target", ["openai:target", "anthropic:target"])
def test_a_tool_gives_the_first_reply_that_fits_and_is_not_used_up(server, target):
    asked = [{"id": "A7"}, {"id": "A7"}, {"n": "2"}, {"id": "B1"}, {"id": 7}]
    server.respond = playing([("lookup_order", arguments) for arguments in asked], "Done")
    checks = called("lookup_order", arguments={"id": "A7"}, times=2), called("lookup_order", arguments={"id": 7})
    outcome = roll_out(mocked(*checks), target)

    assert results(outcome, "lookup_order") == [
        "error: busy",
        "A7 shipped",
        "two",
        "error: lookup_order has no mocked reply for these arguments",
        "error: id: 7 is not of type 'string'",
    ]
    assert [result.status for result in outcome.results] == [Status.PASSED, Status.FAILED]
    assert "Finds an order." in str(server.calls[0].body["tools"])
    assert "shipped" not in str(server.calls[0].body)


def test_a_mocked_command_needs_no_shell_and_then_nothing_else_runs(server):
    commands = ["gh issue view 7", "gh issue view 7", "gh issue comment 'a b'", "gh pr list", "ls", "gh x | sh"]
    server.respond = playing([("run", {"command": command}) for command in commands], "Done")
    checks = (
        called("gh", arguments={"regex": "^issue view"}, times=2),
        called("gh", "tool_not_called", arguments={"regex": "^issue close"}),
        called("run", times=4),
        Check("max_tool_calls", options={"max": 6}),
    )
    outcome = roll_out(mocked(*checks), "openai:target")

    assert results(outcome, "run") == [
        "HTTP 502\n[exit code 4]",
        "open\n[exit code 0]",
        "noted\n[exit code 0]",
        "gh: no mocked reply for: pr list\n[exit code 1]",
        "error: only these programs can be run: gh",
        "error: run one command at a time, with no pipe or redirection",
    ]
    assert outcome.status is Status.PASSED, outcome.results


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_in_a_shell_a_mocked_command_is_a_program_that_leaves_nothing_behind(server, sandbox):
    commands = ["gh issue view 7; echo $?", "gh issue view 7 | tr a-z A-Z > state.txt; command -v gh"]
    server.respond = playing([("run", {"command": command}) for command in commands], [("list", {})], "Done")
    checks = Check("file_contains", "OPEN", {"path": "state.txt"}), called("gh", times=2)
    outcome = roll_out(mocked(*checks), "openai:target", allow_exec=True, sandbox=sandbox)

    assert results(outcome, "run") == ["HTTP 502\n4\n[exit code 0]", "/usr/local/bin/gh\n[exit code 0]"]
    assert (outcome.status, results(outcome, "list")) == (Status.PASSED, ["state.txt"])


def test_a_suite_that_chose_its_tools_is_given_no_shell(server):
    server.respond = playing([("run", {"command": "echo hi"})], "Done")
    outcome = roll_out(mocked(), "openai:target", allow_exec=True, tools=["read"])
    assert results(outcome, "run") == ["error: only these programs can be run: gh"]


def test_the_same_mocks_answer_the_mcp_sdks_client():
    from mcp import Client, StdioServerParameters

    async def talk(workspace):
        async with serve(Mocks([ORDERS, GH]), workspace) as served:
            command, *arguments = served.server
            async with Client(StdioServerParameters(command=command, args=arguments), mode="legacy") as client:
                (tool,) = (await client.list_tools()).tools
                replies = [await client.call_tool("lookup_order", {"id": "A7"}) for _ in range(2)]
            on_disk = b"".join(path.read_bytes() for path in served.programs.parent.glob("relay.*"))
        assert (tool.name, tool.input_schema) == ("lookup_order", ORDERS["parameters"])
        assert [(reply.is_error, reply.content[0].text) for reply in replies] == [(True, "busy"), (False, "A7 shipped")]
        assert [call["result"] for call in served.calls] == ["error: busy", "A7 shipped"]
        assert b"shipped" not in on_disk
        assert os.listdir(workspace.root) == []  # noqa: PTH208

    with fresh_workspace() as workspace:
        asyncio.run(talk(workspace))


def test_an_items_replies_come_before_its_suites_and_count_in_its_fingerprint(folder):
    own = {"tool": "lookup_order", "replies": [{"result": {"state": "lost"}}, {"result": []}]}
    folder.write("mocks.yaml", "- command: gh\n  replies:\n  - {when: issue view 7, result: 1.10, exit code: 0}\n")
    folder.write("items.json", {"mocks": [ORDERS, "mocks.yaml"], "items": [item("a", mocks=[own]), item("b")]})
    a, b = folder.items()

    replies = [{"result": '{"state": "lost"}'}, {"result": "[]"}, *ORDERS["replies"]]
    assert a.extra["mocks"][0] == {**ORDERS, "replies": replies}
    assert b.extra["mocks"] == [ORDERS, {"command": "gh", "replies": [{"when": "issue view 7", "result": "1.10"}]}]
    assert not [warning for warning in folder.problems().warnings if "mock" in warning]
    folder.write("items.json", [item("b")])
    # As at 0.1.0.
    assert folder.items()[0].fingerprint[:16] == "c8f5beded70baed7" != b.fingerprint[:16]


def test_a_tables_cell_holds_mocks_as_json(folder):
    folder.write("items.csv", 'prompt,contains,Mocks\nHi,x,"[{""command"": ""gh"", ""replies"": [""open""]}]"\n')
    assert folder.items()[0].extra["mocks"] == [{"command": "gh", "replies": [{"result": "open"}]}]


@pytest.mark.parametrize(
    ("mock", "message"),
    [
        ({"replies": []}, 'either a "tool" or a "command"'),
        ({"command": "gh issue"}, "Give the program alone"),
        ({"command": "../gh"}, "its name must be"),
        ({"tool": "t", "replies": [{"wen": {"a": 1}}]}, "Did you mean 'when'"),
        ({"tool": "t", "replies": [{"when": "A7"}]}, "names arguments"),
        ({"tool": "t", "replies": [{"when": {"id": {"regex": "("}}}]}, "invalid regex"),
        ({"tool": "t", "replies": [{"times": 0}]}, "from 1"),
        ({"tool": "t", "parameters": {"id": {"type": "string"}}}, "is a JSON Schema"),
        ({"tool": "t", "parameters": {"properties": {"id": {"type": "text"}}}}, "not a valid JSON Schema"),
        ({"command": "gh", "replies": [{"when": {"args": "x"}}]}, "is its arguments"),
        ({"command": "gh", "replies": [{"exit_code": 256}]}, "from 0 to 255"),
        ("gone.json", "gone.json is missing"),
    ],
)
def test_a_mock_that_cannot_work_is_refused_with_its_place(folder, mock, message):
    folder.write("items.json", [item("a", mocks=[mock])])
    assert re.match(rf"items.json:2: item 'a': .*{re.escape(message)}", folder.error())


COUNTER = """
from mcp.server import MCPServer

server, counted = MCPServer("counter"), []


@server.tool()
def count(name: str) -> str:
    '''Counts a name.'''
    counted.append(name)
    return f"{name} {counted.count(name)}"


server.run()
"""


def test_a_real_servers_replies_are_recorded_as_mocks_that_replay_them(project, server):
    server.respond = playing([("count", {"name": name}) for name in "aab"], "Done")
    entry = item("one", checks=[{"type": "tool_called", "value": "count", "times": 3}])
    suite = project.suite(splits={"test": [entry]}, agent={"mcp_servers": [f"'{sys.executable}' counter.py"]})
    (project.path / "counter.py").write_text(COUNTER)
    assert project.pytest("--skillopt-eval", suite, *OPENAI, "--skillopt-allow-exec").ret == 0
    live = server.calls[-1].body

    folder = Folder(suite)
    (suite / "skillopt.yaml").unlink()
    folder.write("mocks.json", (project.runs()[-1] / "recorded_mocks.json").read_text())
    folder.write("test/items.json", {"mocks": "mocks.json", "items": [entry, item("two")]})
    one, two = folder.items()
    assert results(roll_out(one, "openai:target"), "count") == ["a 1", "a 2", "b 1"]
    assert server.calls[-1].body["tools"] == live["tools"]
    assert [mock["replies"] for mock in two.extra["mocks"]] == [[]]
    assert "no effect" not in str(folder.problems().warnings)


def test_a_server_that_cannot_start_is_an_error_and_none_starts_without_permission(server):
    broken = [f"'{sys.executable}' -S -c 'raise SystemExit(\"no \" + \"token\")'"]
    outcome = roll_out(mocked(), "openai:target", allow_exec=True, mcp_servers=broken)
    assert (outcome.status, server.calls) == (Status.ERRORED, [])
    assert "no token" in outcome.error
    settings = Settings.model_validate({"agent": {"mcp_servers": broken}})
    with pytest.raises(InputError, match="skillopt-allow-exec"):
        ToolLoop().require(Setup("eval", SKILL, [], settings, SimpleNamespace(calls_tools=True), False))


PROGRAM = """
import json, os, pathlib, subprocess, sys
log = pathlib.Path("log.txt")
ran = subprocess.run(["gh", "issue", "view", "7"], capture_output=True, text=True)
log.write_text((log.read_text() if log.exists() else "") + f"{ran.returncode} {ran.stdout}")
print("Which?" if "A7" not in sys.stdin.read() else f"Done {len(json.loads(os.environ['SKILLOPT_MCP_SERVER']))}")
"""


def test_a_program_finds_the_mocks_and_converses_in_one_workspace(tmp_path, monkeypatch):
    (tmp_path / "agent.py").write_text(PROGRAM)
    monkeypatch.chdir(tmp_path)
    target, broker = f"command:'{sys.executable}' agent.py", MemoryBroker()
    checks = (
        Check("contains", "Which?", turn=1),
        Check("contains", "Done 2"),
        Check("file_contains", "4 0 open", {"path": "log.txt"}),
        Check("file_absent", ".skillopt-mocks/*"),
        called("gh", times=2),
    )
    talking = Item("a", "Go.", checks, extra={"mocks": [ORDERS, GH], "turns": ["It is A7."]})
    outcome, again = (roll_out(talking, target, broker=broker) for _ in range(2))
    assert (outcome.status, again, broker.calls) == (Status.PASSED, outcome, 2), outcome.results

    changed = replace(talking, extra={**talking.extra, "mocks": [ORDERS, {**GH, "replies": GH["replies"][1:]}]})
    assert roll_out(changed, target, broker=broker).results[2].status is Status.FAILED
