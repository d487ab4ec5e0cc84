"""Starting our commands from a fork server, since most of a short run is imports.

Each is still a process of its own, with its own folder, variables, streams and exit code.
"""

import os
import signal
import socket
import subprocess
import sys
from collections import deque
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path


def _read_at_start():
    """The variables that count only as Python starts or imports an SDK."""
    starts = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "OPENAI_LOG", "ANTHROPIC_LOG")
    return {name: value for name, value in os.environ.items() if name.startswith(starts)}


class Forks:
    def __init__(self):
        self._variables = _read_at_start()
        # A fork keeps its server's hash seed. Two take turns, so a result that hangs on a set's order still shows.
        # On macOS a fork without exec is unsafe, and Windows has none.
        self._idle = deque([_Server(), _Server()] if sys.platform == "linux" else [])

    def popen(self, fresh, command, **streams):
        """Starts `python -m MODULE …` in place of `fresh`, pytester's `popen`, or with it where no fork will do."""
        if not self._idle or _read_at_start() != self._variables or not isinstance(streams["stdin"], bytes):
            return fresh(command, **streams)
        _, _, module, *arguments = command
        return _Process(self._idle.popleft(), self._idle.append, module, arguments, **streams)

    def close(self):
        for server in self._idle:
            server.close()


class _Server:
    def __init__(self):
        self._process = None

    def fork(self, streams, request):
        if not self._process:
            self._start()
        socket.send_fds(self._channel, [b"."], streams)
        self.connection.send(request)
        return self.connection.recv()

    def _start(self):
        self._channel, theirs = socket.socketpair()
        self.connection = Connection(os.dup(self._channel.fileno()))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py"), str(theirs.fileno())],
                env=_read_at_start(),
                cwd=Path(__file__).parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )

    def close(self):
        if self._process:
            self.connection.close()
            self._channel.close()
            self._process.communicate()


class _Process:
    """As much of `Popen` as `pytester.run` uses."""

    stdin = None

    def __init__(self, server, release, module, arguments, stdin, stdout, stderr):
        self._server, self._release = server, release
        folder = str(Path.cwd())
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        request = module, arguments, folder, {**os.environ, "PYTHONPATH": path}
        reading, writing = os.pipe()
        with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
            with os.fdopen(reading, "rb"):
                self.pid = server.fork([reading, stdout.fileno(), stderr.fileno()], request)
            pipe.write(stdin)

    def wait(self, timeout=None):
        if not self._server.connection.poll(timeout):
            raise subprocess.TimeoutExpired(str(self.pid), timeout)
        code = self._server.connection.recv()
        self._release(self._server)
        return code

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
