"""Starting our commands and their workers from fork servers, since most of a short run is imports.

Each is still a process of its own, with its own folder, variables, streams and exit code.
"""

import itertools
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent

# Or every fresh interpreter would compile the whole package, and each of pytest's plugins, again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def _read_at_start():
    """The variables that count only as Python starts or imports an SDK."""
    starts = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "OPENAI_LOG", "ANTHROPIC_LOG")
    return {name: value for name, value in os.environ.items() if name.startswith(starts)}


def _client(address):
    return [sys.executable, "-I", "-S", str(HERE / "fork_client.py"), address]


class Forks(ExitStack):
    def __init__(self):
        super().__init__()
        self._variables, self._turns = _read_at_start(), itertools.cycle((0, 1))

    def python(self, *, seeded=False):
        """The words that start Python, to be followed by `[-P] -m MODULE …`, or by `-u -c CODE` for a worker.

        A fork keeps its server's hash seed. Two take turns, so a result that hangs on a set's order still shows.
        The `seeded` one has the seed that a job gives the host of its Python tests.
        """
        changed = {name for name, _ in _read_at_start().items() ^ self._variables.items()}
        # On macOS a fork without exec is unsafe, and Windows has none.
        if sys.platform != "linux" or changed - {"PYTHONPATH"}:
            return [sys.executable]
        return _client(self._addresses[0 if seeded else next(self._turns)])

    def scripts(self, folder):
        """Write `pytest` and `pytest-skillopt` into a folder, for a shell to find."""
        for name, module in (("pytest", "pytest"), ("pytest-skillopt", "pytest_skillopt.cli.main")):
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(self.python())} -P -m {module} "$@"\n')
            (folder / name).chmod(0o755)

    @cached_property
    def _addresses(self):
        folder = self.enter_context(TemporaryDirectory(dir="/tmp"))  # A socket's path must be short.
        seeded, unseeded = addresses = [f"{folder}/{number}" for number in range(2)]
        for own, other, seed in ((seeded, unseeded, {"PYTHONHASHSEED": "0"}), (unseeded, seeded, {})):
            with socket.create_server(own, family=socket.AF_UNIX) as listener:
                clients = [shlex.join(_client(address)) for address in (other, seeded)]
                server = subprocess.Popen(
                    [sys.executable, "-P", HERE / "fork_server.py", str(listener.fileno()), *clients],
                    env=seed | self._variables,
                    cwd=HERE,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,  # Or Python would take a fork's pipe for a file that can seek.
                    pass_fds=[listener.fileno()],
                )
            self.enter_context(server)
        return addresses


#: The servers start on first use, and end with the session.
FORKS = Forks()
