"""A suite that a command cannot add to just now, or at all."""

import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.forks import FORKS


def at_once(server, respond, *arguments):
    """Run a command twice. The first gets no reply until the second has had its say."""
    asked, may_answer = threading.Event(), threading.Event()

    def held_back(call):
        asked.set()
        may_answer.wait(60)
        return respond(call)

    server.respond = held_back
    command = [*FORKS.python(), "-m", "pytest_skillopt.cli.main", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        assert asked.wait(60)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as second:
            said = second.stdout.readline()
            may_answer.set()
            first.communicate()
            second.communicate()
    assert "Waiting for another command" in said
    assert (first.returncode, second.returncode) == (0, 0)


@contextmanager
def read_only(path, monkeypatch):
    mode, access = path.stat().st_mode, os.access
    path.chmod(0o555)
    if access(path, os.W_OK):  # Root may write anywhere, so it is told what another user would be.
        monkeypatch.setattr(os, "access", lambda other, how: Path(other) != path.resolve() and access(other, how))
    try:
        yield
    finally:
        path.chmod(mode)
