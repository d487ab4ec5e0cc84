"""The run's log and its live state, for whatever watches the folder from outside."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.events import Event
from pytest_skillopt.core.text import redact
from pytest_skillopt.report import event_line
from pytest_skillopt.runs.folder import RESULT, RunFolder

LIVE, LOG, STOP = "phases/live.json", "logs/run.log", "phases/stop"
WRITE_SECONDS, STOP_SECONDS = 0.5, 0.25
#: The share of time that may go on writing, which matters only with many thousands of items.
WRITE_SHARE = 0.02


def ask_to_stop(folder: RunFolder) -> None:
    """As Ctrl-C would. A file reaches the very process that holds the run, which a stored pid may not."""
    folder.write(STOP, "")


def earlier_usage(folder: RunFolder) -> dict[str, Usage]:
    """What earlier commands paid for this run. It is only shown, so a damaged record never stops a resume."""
    for name in (LIVE, RESULT):
        with suppress(InputError, OSError, KeyError, ValidationError):
            usage = folder.json(name)["usage_total"]
            return TypeAdapter(dict[str, Usage]).validate_python(usage)
    return {}


class LiveState:
    """A run's log and current state, kept up to date in its folder."""

    def __init__(self, folder: RunFolder, usage: Callable[[], dict[str, Usage]], last_error: Callable[[], str]) -> None:
        self._folder, self._usage, self._last_error = folder, usage, last_error
        self._written_usage = usage()
        self._state: dict[str, Any] = {"pid": os.getpid(), "phase": "", "items": {}, "best": None}
        self._log = ""
        with suppress(OSError):
            self._log = folder.text(LOG)
        self._due: asyncio.TimerHandle | None = None
        self._pause = WRITE_SECONDS
        (folder.path / STOP).unlink(missing_ok=True)
        self._watch(asyncio.current_task())

    def _watch(self, job: asyncio.Task[Any] | None) -> None:
        if job is None or job.done():
            return
        if os.path.exists(self._folder.path / STOP):  # noqa: PTH110 (it never raises)
            job.cancel()
            return
        # A call that fails and is tried again makes no event.
        if self._usage() != self._written_usage:
            self._write_soon()
        job.get_loop().call_later(STOP_SECONDS, self._watch, job)

    def __call__(self, event: Event) -> None:
        data = event.data
        if event.kind == "start":
            self._state["run_type"] = data["run_type"]
        elif event.kind == "phase":
            self._state.update(phase=data["name"], items_of=data["name"], items=dict.fromkeys(data["items"], "queued"))
        elif event.kind == "item":
            self._state["items"][data["id"]] = data["state"]
        elif event.kind in ("best", "step"):
            self._state["best"] = data.get("best", data)
            if event.kind == "best" or data["action"] == "accepted":
                self._state["best_is_first"] = event.kind == "best"
        if line := event_line(event):
            self._log += f"{time.strftime('%H:%M:%S')} {redact(line)}\n"
        if event.kind == "finish":
            self._state["phase"] = data["status"]
            self.write()
        else:
            self._write_soon()

    def _write_soon(self) -> None:
        if self._due is None:
            self._due = asyncio.get_running_loop().call_later(self._pause, self.write)

    def write(self) -> None:
        if self._due:
            self._due.cancel()
        self._due, started = None, time.monotonic()
        self._written_usage = self._usage()
        with suppress(OSError):  # A full disk stops the run at its next write that matters.
            usage = {role: asdict(used) for role, used in self._written_usage.items()}
            self._folder.write_json(LIVE, {**self._state, "usage_total": usage, "last_error": self._last_error()})
            self._folder.write(LOG, self._log)
        self._pause = max(WRITE_SECONDS, (time.monotonic() - started) / WRITE_SHARE)
