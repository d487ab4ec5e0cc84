"""The pytest processes that this dashboard started."""

from __future__ import annotations

import os
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_skillopt.core.desktop import PYTEST
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import clip, printable, redact
from pytest_skillopt.dashboard.advice import for_the_page
from pytest_skillopt.dashboard.runs import DAMAGE, Runs
from pytest_skillopt.jobs.live import LIVE

MOST_AT_ONCE = 8
OUTPUT_CHARS = 8000


@dataclass(frozen=True)
class _Job:
    arguments: Sequence[str]
    process: subprocess.Popen[bytes]
    printed: Path


class Jobs:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self._jobs: dict[int, _Job] = {}
        self._starting = threading.Lock()
        self._scratch = tempfile.TemporaryDirectory(prefix="skillopt-ui-", ignore_cleanup_errors=True)

    def start(self, arguments: Sequence[str]) -> int:
        with self._starting:
            running = self.running()
            if arguments in running:
                raise InputError("that very job is running already.")
            if len(running) >= MOST_AT_ONCE:
                raise InputError(f"{MOST_AT_ONCE} jobs are running. Wait for one to end, or stop one.")
            number = len(self._jobs) + 1
            printed = Path(self._scratch.name) / f"{number}.txt"
            # A file and a session of its own let the job outlive the dashboard.
            with printed.open("wb") as file:
                process = subprocess.Popen(
                    [*PYTEST, "-qq", "--color=no", f"--skillopt-output={self._runs.output}", *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=subprocess.STDOUT,
                    env={**os.environ, "PYTHONIOENCODING": "utf-8"},
                    start_new_session=True,
                )
            self._jobs[number] = _Job(arguments, process, printed)
        return number

    def running(self) -> list[Sequence[str]]:
        """The arguments of each job that has not ended."""
        return [job.arguments for job in list(self._jobs.values()) if job.process.poll() is None]

    def state(self, number: int) -> dict[str, Any]:
        """Its run once it has one. A dry run or a refused command has only what it printed."""
        if not (job := self._jobs.get(number)):
            raise InputError("this dashboard did not start that job. Look for its run in the list.")
        code = job.process.poll()
        printed = printable(redact(clip(job.printed.read_bytes().decode(errors="replace"), OUTPUT_CHARS)))
        return {"exit": code, "run": self._run_of(job), "printed": for_the_page(printed)}

    def _run_of(self, job: _Job) -> str | None:
        for name, run in self._runs.by_id().items():
            with suppress(*DAMAGE):
                if run.json(LIVE)["pid"] == job.process.pid:
                    return name
        return None
