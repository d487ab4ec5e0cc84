"""A forked command must behave as a fresh one, or every test that uses it would show the wrong thing."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.acting import eventually, is_alive

SHOW = """
import atexit, json, os, sys
atexit.register(print, "exit handler", file=sys.stderr)
print(json.dumps([sys.argv[1:], os.getcwd(), sys.path[0], os.environ["MARK"], sys.stdin.read(), __name__]))
print(hash("a set's order"))
sys.exit(3)
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_a_fork_sees_and_gives_what_a_fresh_interpreter_does(project, monkeypatch):
    project.pytester.makepyfile(show=SHOW)
    monkeypatch.setenv("MARK", "Zoë")
    first, second, fresh = (
        project.pytester.run(*python, "-m", "show", "a b", stdin=b"typed")
        for python in (project.python(), project.python(), [sys.executable])
    )
    assert json.loads(fresh.outlines[0])[3:] == ["Zoë", "typed", "__main__"]
    assert (first.ret, first.outlines[0], first.errlines) == (3, fresh.outlines[0], ["exit handler"])
    assert first.outlines[1] != second.outlines[1] or "PYTHONHASHSEED" in os.environ


def test_a_fork_gets_the_open_files_and_the_interrupts_of_its_client(project):
    reading, writing = os.pipe()
    waiting = f"import os, time; os.write({writing}, b'up'); time.sleep(600)"
    with subprocess.Popen([*project.python(), "-c", waiting], pass_fds=[writing], stderr=subprocess.PIPE) as client:
        os.close(writing)
        assert os.read(reading, 2) == b"up"
        client.send_signal(signal.SIGINT)
        assert client.communicate()[1].endswith(b"KeyboardInterrupt\n")
    os.close(reading)


def test_a_crash_and_a_signal_come_through_and_a_killed_client_leaves_nothing(project):
    crashed = project.pytester.run(*project.python(), "-c", "1 / 0")
    assert (crashed.ret, crashed.errlines[-1]) == (1, "ZeroDivisionError: division by zero")
    ended = project.pytester.run(*project.python(), "-c", "import os; os.kill(os.getpid(), 15)")
    assert ended.ret == -signal.SIGTERM
    waiting = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    with subprocess.Popen([*project.python(), "-c", waiting], stdout=subprocess.PIPE) as client:
        pid = int(client.stdout.readline())
        client.kill()
    assert eventually(lambda: not is_alive(pid))
