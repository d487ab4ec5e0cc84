"""Live progress and the closing summary."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pytest

from pytest_skillopt.core.events import Event
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import from_here, printable, redact
from pytest_skillopt.report import Overview, event_line, summary
from pytest_skillopt.report.wording import passed

REDRAW_SECONDS, PLAIN_SECONDS = 0.1, 15.0
_ERASE = "\r\x1b[K"


class Progress:
    """One status line that is redrawn on a terminal. Elsewhere it is printed now and then."""

    def __init__(self, config: pytest.Config, calls: Callable[[], int]) -> None:
        self._writer = config.get_terminal_writer()
        self._redraws = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self._calls = calls
        self._phases: dict[str, tuple[str, int]] = {}
        self._done: dict[str, int] = {}
        self._best: dict[str, str] = {}
        self._shown_at = time.monotonic()

    def __call__(self, event: Event) -> None:
        suite, data = event.suite, event.data
        if event.kind == "phase":
            self._begin(suite, data["name"], len(data["items"]))
        elif event.kind == "item" and data["state"] != "running":
            self._done[suite] += 1
        elif event.kind in ("best", "step"):
            self._best[suite] = f", best {passed(Score.model_validate(data.get('best', data)))}"
        if line := event_line(event):
            self._print(f"{suite}: {redact(line)}")
        waited = time.monotonic() - self._shown_at
        if event.kind == "finish":
            self.clear()
        elif self._redraws and suite in self._phases and (waited > REDRAW_SECONDS or event.kind != "item"):
            self._writer.write(_ERASE + self._status(suite)[: self._writer.fullwidth - 1], flush=True)
            self._shown_at = time.monotonic()
        elif not self._redraws and suite in self._phases and waited > PLAIN_SECONDS:
            self._print(self._status(suite))

    def _begin(self, suite: str, name: str, items: int) -> None:
        """Candidates that are scored side by side share one count."""
        current, total = self._phases.get(suite, ("", 0))
        if name == current and self._done[suite] < total:
            self._phases[suite] = (name, total + items)
        else:
            self._phases[suite], self._done[suite] = (name, items), 0

    def _status(self, suite: str) -> str:
        name, total = self._phases[suite]
        items = f" {self._done[suite]}/{total}" if total else ""
        return f"{suite}: {name}{items}{self._best.get(suite, '')}, {self._calls():,} calls"

    def _print(self, line: str) -> None:
        self.clear()
        self._writer.write(f"{line}\n", flush=True)
        self._shown_at = time.monotonic()

    def clear(self) -> None:
        if self._redraws:
            self._writer.write(_ERASE, flush=True)


def drop_silent_reports(config: pytest.Config) -> None:
    """For each failure, pytest searches every passed setup and teardown for output: minutes, on a large suite."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and "" in reporter.stats and config.getoption("durations") is None:
        reporter.stats[""] = [report for report in reporter.stats[""] if report.sections]


def write_summary(reporter: pytest.TerminalReporter, whole: Overview, index: Path | None) -> None:
    reporter.write_sep("=", "skillopt")
    if not whole.is_one_suite:
        header, *rows, total = whole.terminal_table()
        reporter.write_line(header, bold=True)
        for line, row in zip(rows, whole.short_rows, strict=True):
            reporter.write_line(line, red=row.decision == "no")
        reporter.write_line(total, bold=True)
        for line in (*whole.not_run_lines(), ""):
            reporter.write_line(printable(line))
    for name, why in whole.stopped.items():
        reporter.write_line(printable(from_here(f"{name}: stopped: {why}")), bold=True, red=True)
    is_verbose = reporter.config.option.verbose > 0
    for record in whole.records if is_verbose else whole.in_full:
        headline, *details = summary(record)
        reporter.write_line(headline, bold=True, red=record.exit_code != 0)
        for line in details:
            reporter.write_line(line)
    for line in () if is_verbose else whole.brief_caveats():
        reporter.write_line(line)
    if index:
        reporter.write_line(printable(f"every report: {from_here(index)}"))
