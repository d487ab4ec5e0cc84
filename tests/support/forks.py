"""Starting our commands and their workers from fork servers, since most of a short run is imports.

Each is still a process of its own, with its own folder, variables, streams and exit code.
"""

import itertools
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent


def _read_at_start():
    """The variables that count only as Python starts or imports an SDK."""
    starts = ("PYTHON", "LD_", "LANG", "LC_", "TZ", "OPENAI_LOG", "ANTHROPIC_LOG")
    return {name: value for name, value in os.environ.items() if name.startswith(starts)}


def _client(address):
    return [sys.executable, "-I", "-S", str(HERE / "fork_client.py"), address]


class Forks(ExitStack):
    def __init__(self):
        super().__init__()
        self._variables = _read_at_start()

    def python(self):
        """The words that start Python, to be followed by `-m MODULE …`, or by `-u -c CODE` for a worker."""
        changed = {name for name, _ in _read_at_start().items() ^ self._variables.items()}
        # On macOS a fork without exec is unsafe, and Windows has none.
        if sys.platform != "linux" or changed - {"PYTHONPATH"}:
            return [sys.executable]
        return _client(next(self._addresses))

    @cached_property
    def _addresses(self):
        """A fork keeps its server's hash seed. Two take turns, so a result that hangs on a set's order still shows."""
        folder = self.enter_context(TemporaryDirectory(dir="/tmp"))  # A socket's path must be short.
        addresses = [f"{folder}/{number}" for number in range(2)]
        for own, other in itertools.permutations(addresses):
            with socket.create_server(own, family=socket.AF_UNIX) as listener:
                server = subprocess.Popen(
                    [sys.executable, "-P", HERE / "fork_server.py", str(listener.fileno()), *_client(other)],
                    env=self._variables,
                    cwd=HERE,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
            self.enter_context(server)
        return itertools.cycle(addresses)
