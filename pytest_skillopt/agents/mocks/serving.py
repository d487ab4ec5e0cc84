"""Mocks for other processes: tools through an MCP server, and commands as programs on PATH."""

from __future__ import annotations

import asyncio
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.confinement import MOUNT
from pytest_skillopt.agents.mocks.answering import Answer, Mocks, schema_of
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.paths import WINDOWS

#: The MCP server's name, for an agent's configuration.
SERVER_NAME = "mocks"
#: In the workspace, for as long as the mocks are served.
INBOX = ".skillopt-mocks"
POLL_SECONDS = 0.01
MOST_CALLS = 1000
_CALL = re.compile(r"\d+-[0-9a-f]+\.call")


@dataclass(frozen=True)
class Served:
    #: The command that starts the MCP server on stdio. It needs no variables. Empty with no mocked tool.
    server: tuple[str, ...] = ()
    #: The folder to put first on PATH. A sandbox must let its parent be read. None with no mocked command.
    programs: Path | None = None
    #: The calls so far, in order, as steps of a trajectory. A command's has "command": True.
    calls: list[dict[str, Any]] = field(default_factory=list)

    def search_path(self, path: str) -> str:
        """A value of PATH with the mocked commands first."""
        return f"{self.programs}{os.pathsep}{path}" if self.programs else path


@asynccontextmanager
async def serve(mocks: Mocks, workspace: Workspace) -> AsyncIterator[Served]:
    """Answer calls from programs that work in `workspace`, until the block ends. With no mocks it does nothing."""
    if not (mocks.tools or mocks.commands):
        yield Served()
        return
    with fresh_workspace() as outside:
        served = _install(mocks, outside, workspace)
        workspace.seed({".gitignore": b"*\n"}, INBOX)
        faults: list[CallError] = []
        answering = asyncio.create_task(_answer_calls(mocks, served, workspace, outside, faults))
        try:
            yield served
        finally:
            answering.cancel()
            shutil.rmtree(workspace.root / INBOX, ignore_errors=True)
    if faults:
        raise faults[0]


def _install(mocks: Mocks, outside: Workspace, workspace: Workspace) -> Served:
    """The replies themselves stay in this process, so that an agent cannot read them."""
    relay = str(outside.write("relay.py", Path(__file__).with_name("relay.py").read_bytes()))
    settings = {
        "inboxes": [str(workspace.root / INBOX), f"{MOUNT}/{INBOX}"],
        "server": SERVER_NAME,
        "tools": list(map(schema_of, mocks.tools.values())),
    }
    outside.write("relay.json", json.dumps(settings).encode())
    for name in mocks.commands:
        script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", relay, name])} "$@"\n'
        outside.seed({name: os.fsencode(script)}, "bin")
        if WINDOWS:
            outside.seed({f"{name}.cmd": f'@"{sys.executable}" -I -S "{relay}" {name} %*\r\n'.encode()}, "bin")
    return Served((sys.executable, relay) if mocks.tools else (), outside.root / "bin" if mocks.commands else None)


async def _answer_calls(
    mocks: Mocks, served: Served, workspace: Workspace, outside: Workspace, faults: list[CallError]
) -> None:
    seen: set[str] = set()
    while True:
        await asyncio.sleep(POLL_SECONDS)
        with suppress(OSError, Refused):  # The agent may remove the inbox.
            for path in sorted(workspace.resolve(INBOX).iterdir()):
                if path.name in seen or not _CALL.fullmatch(path.name):
                    continue
                seen.add(path.name)
                try:
                    answer = _answer(mocks, served, workspace.read(f"{INBOX}/{path.name}"))
                except CallError as fault:
                    faults.append(fault)
                    answer = Answer(errors=f"{fault}\n", code=1)
                outside.write("answer", json.dumps(asdict(answer)).encode()).replace(outside.root / path.name)


def _answer(mocks: Mocks, served: Served, call: bytes) -> Answer:
    if len(served.calls) >= MOST_CALLS:
        return Answer(errors=f"over the limit of {MOST_CALLS:,} mocked calls\n", code=1)
    with suppress(ValueError, TypeError, RecursionError):
        name, arguments = json.loads(call)
        if name in (mocks.commands if isinstance(arguments, list) else mocks.tools):
            answer, step = mocks.call(name, arguments)
            served.calls.append(step)
            return answer
    return Answer(errors="there is no such mock\n", code=1)
