"""Starting the pytest process that hosts a suite's Python tests, and talking to it.

A test may patch the clock, the network or the environment. In this process that would reach the model calls.
"""

from __future__ import annotations

import asyncio
import os
import re
import subprocess
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from pytest_skillopt.agents.processes import supervised
from pytest_skillopt.agents.python_tests.messages import (
    CONNECTION_VARIABLE,
    SEARCH_VARIABLE,
    Answer,
    Collected,
    Connection,
    Done,
    Start,
    Wants,
)
from pytest_skillopt.core.desktop import PYTEST
from pytest_skillopt.core.errors import CallError, Fault, InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import redact
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.formats.paths import children

_SIGNS = re.compile(rb"\b(?:skillopt_(?:train|val|test)|skill_inputs|run_skill)\b")


def files_of_tests(folder: Path) -> list[Path]:
    """They are read and not imported, so that looking for suites runs nobody's code."""
    found = []
    for path in (*children(folder), *children(folder / "tests")):
        with suppress(OSError):
            if (
                (path.match("test_*.py") or path.match("*_test.py"))
                and path.is_file()
                and _SIGNS.search(path.read_bytes())
            ):
                found.append(path)
    return found


START_SECONDS, LAST_TEST_SECONDS, TEARDOWN_SECONDS = 300, 2, 30
LOG_CHARS = 1500


@contextmanager
def _started(files: Sequence[Path], settings: Settings) -> Iterator[tuple[Connection, IO[bytes]]]:
    ours, theirs = Pipe()
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_XDIST", "PYTEST_CUR"))
    }
    environment |= {
        CONNECTION_VARIABLE: str(theirs.fileno()),
        SEARCH_VARIABLE: str(settings.agent.search_calls),
        "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        "PYTHONIOENCODING": "utf-8",
    }
    command = [*PYTEST, "-q", "-p", f"{__package__}.host", *settings.agent.pytest_args, *map(str, files)]
    with TemporaryFile() as log, ExitStack() as running:
        with theirs:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = running.enter_context(
                supervised(command, inherited=[theirs.fileno()], env=environment, **streams)
            )
        with ours:
            yield ours, log
        with suppress(subprocess.TimeoutExpired):  # It tears its fixtures down once the connection has closed.
            process.wait(TEARDOWN_SECONDS)


def _last_words(log: IO[bytes]) -> str:
    log.seek(max(os.fstat(log.fileno()).st_size - LOG_CHARS, 0))
    return redact(log.read().decode(errors="replace").strip())


def collect(files: Sequence[Path], settings: Settings) -> Collected:
    with _started(files, settings) as (connection, log):
        if not connection.poll(START_SECONDS):
            raise InputError(f"{files[0]}: collecting the tests took over {START_SECONDS} s. Do less on import.")
        try:
            collected: Collected = connection.recv()
        except (EOFError, OSError):
            raise InputError(f"{files[0]}: pytest cannot collect the tests:\n{_last_words(log)}") from None
    return collected


class _Lost(Exception):
    pass


class Hosting:
    """Runs one test at a time, and starts the process again if a test kills or hangs it."""

    def __init__(self, files: Sequence[Path], settings: Settings) -> None:
        self._files, self._settings = files, settings
        self._turn, self._running = asyncio.Lock(), ExitStack()
        self._line: tuple[Connection, IO[bytes]] | None = None
        #: What a cancelled caller left unfinished: a message on its way, or a test that waits for one.
        self._owed_to_us = self._owed_by_us = self._starting = False

    async def run(self, start: Start, answer: Callable[[Wants], Awaitable[Answer]]) -> Wants | Done:
        async with self._turn:
            with suppress(CallError):  # That fault was another test's.
                await self._finish_abandoned()
            if not self._line:
                self._line = self._running.enter_context(_started(self._files, self._settings))
                self._owed_to_us = self._starting = True
                await self._receive()
            self._send(start)
            while isinstance(message := await self._receive(), Wants) and message.waiting:
                self._send(await answer(message))
            assert not isinstance(message, Collected)
            return message

    async def _finish_abandoned(self) -> None:
        while self._owed_to_us or self._owed_by_us:
            if self._owed_by_us:
                self._send(None)
            await self._receive()

    def _send(self, message: object) -> None:
        assert self._line
        self._owed_to_us, self._owed_by_us = True, False
        with suppress(OSError):  # The next read reports it.
            self._line[0].send(message)

    async def _receive(self) -> Collected | Wants | Done:
        assert self._line
        (connection, log), seconds = self._line, START_SECONDS if self._starting else self._settings.env.exec_timeout
        try:
            if not await in_daemon_thread(lambda: connection.poll(seconds)):
                raise TimeoutError
            message: Collected | Wants | Done = connection.recv()
        except TimeoutError:
            self.close(at_once=True)
            raise CallError(f"timeout: the test ran for over {seconds:g} s (env.exec_timeout)", Fault.TIMEOUT) from None
        except (EOFError, OSError):
            said = _last_words(log)
            self.close(at_once=True)
            raise CallError(f"the process that ran the test ended. {said}") from None
        self._owed_to_us = self._starting = False
        self._owed_by_us = isinstance(message, Wants) and message.waiting
        return message

    def close(self, *, at_once: bool = False) -> None:
        # A test that is still running would hold up Ctrl-C.
        at_once = at_once or bool(self._line and self._owed_to_us and not self._line[0].poll(LAST_TEST_SECONDS))
        with suppress(_Lost), self._running:
            self._line, self._owed_to_us, self._owed_by_us = None, False, False
            if at_once:
                raise _Lost
