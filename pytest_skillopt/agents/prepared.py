"""The agent of an item whose workspace is filled by commands. It runs them, then hands over to the suite's agent."""

from __future__ import annotations

import os
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.agents.sandbox import ending, require_commands, run_command, with_readable
from pytest_skillopt.agents.user import most_turns
from pytest_skillopt.agents.workspace import Refused, fresh_workspace
from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.extensions import Attempt, SessionAgent, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item, Rollout
from pytest_skillopt.formats.paths import NEVER_SEARCHED
from pytest_skillopt.formats.private import Privacy

#: The agent that runs an item's `setup` commands and then hands it to the suite's agent.
PREPARED = "prepared"
#: The shell variable that gives a set-up command the folder of the item's file.
SUITE_FOLDER = "SKILLOPT_FOLDER"
#: The key in `Item.extra` of the folder that set-up commands may read, if it is not that one.
SETUP_READS = "setup_reads"
#: The key of `Rollout.data` that lists the files that were there once the commands had run.
SET_UP = "set_up_files"


class Prepared(SessionAgent):
    def require(self, setup: Setup) -> None:
        require_commands(setup, "an item's set-up")

    def most_calls(self, item: Item, settings: Settings) -> int:
        return settings.agent.max_turns * most_turns(item, settings)

    @asynccontextmanager
    async def session(self, attempt: Attempt) -> AsyncIterator[Rollout]:
        assert attempt.agent, "a job names its suite's agent"
        files = await _files_after_setup(attempt)
        async with attempt.agent.session(replace(attempt, item=replace(attempt.item, files=files))) as rollout:
            yield replace(rollout, data={**rollout.data, SET_UP: list(files)})


async def _files_after_setup(attempt: Attempt) -> dict[str, bytes]:
    """The commands may read the folder of the item's file. The target, later, may not."""
    folder = Path(attempt.item.place.path).parent.resolve()
    readable = (folder / attempt.item.extra.get(SETUP_READS, ".")).resolve()
    with fresh_workspace(attempt.item.files) as workspace:
        for command in attempt.item.extra["setup"]:
            located = f"{SUITE_FOLDER}={shlex.quote(folder.as_posix())}; {command}"
            finished = await run_command(located, workspace.root, with_readable(attempt, [readable]))
            if finished.code != 0:
                how = f"{ending(finished, attempt.settings.agent)}: {one_line(finished.output, 300)}"
                raise CallError(f"the set-up command {one_line(command)} failed ({how})")
        names = workspace.files()
        if len(names) > limits.FILES_PER_ITEM:
            raise CallError(f"the set-up made over the limit of {limits.FILES_PER_ITEM:,} files")
        try:
            return _without_private({name: workspace.read(name) for name in names}, readable, attempt.item)
        except Refused as refusal:
            raise CallError(f"the set-up's files cannot be handed to the target: {refusal}") from None


def _without_private(files: dict[str, bytes], source: Path, item: Item) -> dict[str, bytes]:
    """Less the copies of private files, which `cp -r` takes with the rest. A key that the commands made up stays."""
    privacy, sizes, private = Privacy(Path(item.place.path)), {len(data) for data in files.values()} - {0}, set()
    for parent, inner, names in os.walk(source):
        inner[:] = set(inner) - NEVER_SEARCHED
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if path.stat().st_size in sizes and (data := path.read_bytes()) in files.values():
                    private |= {data} if privacy.objection(path, path.relative_to(source).as_posix(), data) else set()
    return {name: data for name, data in files.items() if data not in private or item.files.get(name) == data}
