"""Commands that a model or a check runs: their environment, caps and sandbox, and that none is left running."""

import asyncio
import os
import sys

import pytest

from pytest_skillopt import evaluate
from pytest_skillopt.agents.processes import run_process
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Check, Item, Status
from tests.support.acting import is_alive, playing, roll_out
from tests.support.strays import STRAY, on_linux


def results_of(server, *commands, **settings):
    server.respond = playing([("run", {"command": command}) for command in commands], "Done")
    item = Item("a", "Go.", (Check("contains", "Done"),))
    outcome = roll_out(item, "openai:target", allow_exec=True, tools=["run"], **settings)
    return [step["result"] for step in outcome.rollout.trajectory]


@pytest.mark.parametrize("mode", ["off", "auto"])
def test_commands_get_no_keys_and_have_caps(server, monkeypatch, mode):
    monkeypatch.setenv("DATABASE_URL", "private")
    hog = "python -c 'bytearray(500 << 20)'"
    env, where, memory, flood = results_of(
        server, "env", "pwd; exit 3", hog, "yes", sandbox=mode, command_memory_mb=200
    )
    assert "PATH=" in env
    assert not any(word in env for word in ("API_KEY", "private"))
    assert where in (".\n[exit code 3]", "/workspace\n[exit code 3]")
    assert "MemoryError" in memory or sys.platform != "linux"
    assert flood.endswith("[stopped after 1 MB of output]")
    assert len(flood) < 16_100
    assert results_of(server, "sleep 600", sandbox=mode, command_timeout=0.2) == ["[stopped after 0.2 s]"]


def test_a_check_runs_its_command_on_the_models_files(server):
    server.respond = playing([("write", {"path": "a.py", "content": "raise SystemExit('no good')"})], "Done")
    checks = tuple(Check("command_succeeds", command) for command in ("test -f a.py", "python a.py"))
    passed, failed = roll_out(Item("a", "Go.", checks), "openai:target", allow_exec=True).results
    assert (passed.status, failed.status, failed.evidence) == (Status.PASSED, Status.FAILED, "exit code 1: no good")
    absent = Item("a", "Go.", (Check("command_succeeds", "no-such-runner a.py"), Check("command_succeeds", "./a.sh")))
    statuses = [result.status for result in roll_out(absent, "openai:target", allow_exec=True).results]
    assert statuses == [Status.ERRORED, Status.FAILED]
    slow = Item("a", "Go.", (Check("command_succeeds", "sleep 600"),))
    assert roll_out(slow, "openai:target", allow_exec=True, command_timeout=0.2).status is Status.ERRORED


@pytest.mark.parametrize(
    ("check", "config"),
    [({"type": "command_succeeds", "value": "true"}, {}), ({"type": "max_turns", "value": 2}, {"tools": ["run"]})],
)
def test_nothing_runs_without_the_flag(project, check, config):
    project.suite(splits={"test": [{"id": "a", "prompt": "Go.", "checks": [check]}]}, agent=config)
    with pytest.raises(InputError, match="Pass --skillopt-allow-exec"):
        evaluate("suites", target="scripted")
    assert project.runs() == []


@on_linux
@pytest.mark.parametrize("wait", ["0", "600"], ids=["it ends", "it is cancelled"])
def test_no_descendant_outlives_a_command(tmp_path, wait):
    pids = tmp_path / "pids"
    pids.touch()

    async def work():
        argv = [sys.executable, "-c", STRAY, str(pids), wait]
        running = asyncio.ensure_future(run_process(argv, cwd=tmp_path, env=os.environ, most_bytes=1000))
        while not pids.read_text():
            await asyncio.sleep(0.01)
        if wait != "0":
            running.cancel()
        await asyncio.wait([running])

    asyncio.run(work())
    assert [is_alive(pid) for pid in pids.read_text().split()] == [False, False]
