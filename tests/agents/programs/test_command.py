"""`command:` as the target."""

import signal
import subprocess
import sys

import pytest

from pytest_skillopt.agents.programs.mocked_steps import with_mocked_calls
from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Check, Item, Status
from tests.agents.test_mocks import mocked
from tests.support.acting import REGISTRY, MemoryBroker, eventually, is_alive, roll_out
from tests.support.strays import STRAY, on_linux

SCRIPT = """
cat "$SKILLOPT_SKILL" - > seen.txt; rm old/gone.txt; echo $OPENAI_API_KEY > key.txt; ln -s /etc/hosts out
echo '{"tool": "save", "arguments": {"path": "'$PWD'/seen.txt"}}' >> "$SKILLOPT_TRAJECTORY"
echo ignored >&2; echo Saved
"""


def test_a_cached_rollout_has_the_same_workspace_until_the_script_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pytest_skillopt.core.text._secrets", {"a-key-of-a-real-length"})
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-of-a-real-length")
    (tmp_path / "agent.sh").write_text(SCRIPT)
    checks = (
        Check("file_contains", "Keep notes.\nSome context.\n\nGo.", {"path": "seen.txt"}),
        Check("file_contains", "[redacted]", {"path": "key.txt"}),
        Check("file_exists", "kept.txt"),
        Check("file_absent", "old/*"),
        Check("file_absent", "out"),
        Check("tool_called", "save", {"arguments": {"path": "seen.txt"}}),
    )
    item = Item("a", "Go.", checks, "Some context.", files={"kept.txt": b"", "old/gone.txt": b""})
    broker = MemoryBroker()
    for edit, calls in (("", 1), ("", 1), ("agent.sh", 2), ("helper.sh", 3)):
        if edit:
            (tmp_path / edit).write_text(SCRIPT + "\n")
        outcome = roll_out(item, "command:sh agent.sh", broker=broker)
        assert (outcome.status, outcome.rollout.answer, broker.calls) == (Status.PASSED, "Saved", calls), (
            outcome.results
        )


def test_a_program_gets_the_mocks_and_a_changed_mock_is_not_answered_from_the_cache():
    item, broker = mocked(Check("tool_called", "gh", {"times": 2})), MemoryBroker()
    command = "command:sh -c 'gh issue view 7; gh issue view 7; echo $SKILLOPT_MCP_SERVER'"
    outcome = roll_out(item, command, broker=broker)
    said, server = outcome.rollout.answer.splitlines()
    assert (outcome.status, said, server.endswith('relay.py"]')) == (Status.PASSED, "open", True)
    item.extra["mocks"][1] = {"command": "gh", "replies": [{"result": "closed"}]}
    assert roll_out(item, command, broker=broker).rollout.answer.startswith("closed")


def test_mocked_calls_take_their_places_among_a_programs_own_steps():
    def shell(command):
        return {"tool": "bash", "arguments": {"command": command}}

    gh, order = {"tool": "gh", "command": True}, {"tool": "order"}
    first, read, second = shell("gh a; gh b"), {"tool": "read", "arguments": {"path": "gh.md"}}, shell("gh c")
    steps = [read, first, read, second, {"tool": "mcp__mocks__order"}, shell("./script")]
    assert with_mocked_calls(steps, [gh, gh, gh, order, gh]) == [
        read,
        first,
        gh,
        gh,
        read,
        second,
        gh,
        order,
        steps[-1],
        gh,
    ]


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [("sh -c 'echo no model >&2; exit 3'", "error", "exit code 3: no model"), ("sleep 600", "timeout", "0.3 s")],
)
def test_a_failed_command_is_no_wrong_answer(command, kind, words):
    env = {"exec_timeout": 0.3 if kind == "timeout" else 60}
    outcome = roll_out(Item("a", "Go.", (Check("contains", "x"),)), f"command:{command}", env=env)
    assert (outcome.status, outcome.error_kind) == (Status.ERRORED, kind)
    assert words in outcome.error


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("", {}, "Write command:PROGRAM"),
        ("sh -c 'oops", {}, "closing any quotes"),
        ("no-such-program", {}, "Install it"),
        (__file__, {}, "Make it executable"),
        ("cat", {"token_cap": 10}, "cannot bound"),
    ],
)
def test_a_command_that_cannot_work_is_refused(name, fields, words):
    with pytest.raises(InputError, match=words):
        REGISTRY.providers["command"](ModelSpec("target", "command", name, **fields))


@on_linux
@pytest.mark.parametrize(("blow", "workers"), [(signal.SIGINT, "2"), (signal.SIGKILL, "0")], ids=["ctrl-c", "killed"])
def test_no_child_outlives_the_run(project, blow, workers):
    project.fresh_interpreters = blow == signal.SIGKILL
    pids = project.path / "pids"
    pids.touch()
    suite = project.suite(splits={"test": [{"id": "a", "prompt": "Go.", "checks": [{"type": "regex", "value": "x"}]}]})
    (suite / "stray.py").write_text(STRAY)
    target = f"--skillopt-target=command:{sys.executable} stray.py {pids} 600"
    command = [*project.python(), "-m", "pytest", "--skillopt-eval=suites", target, "-n", workers]
    with project.pytester.popen(command, stdin=subprocess.DEVNULL) as process:
        assert eventually(pids.read_text)
        process.send_signal(blow)
        process.communicate(timeout=60)
    assert process.returncode == (2 if blow == signal.SIGINT else -blow)
    assert eventually(lambda: not any(map(is_alive, pids.read_text().split())))
