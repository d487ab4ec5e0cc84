"""The files that a command leaves for CI systems and other programs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_skillopt.core import private_pytest
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.planning.estimate import total
from pytest_skillopt.plugin.collection import CONCLUSIONS, NOT_RUN
from pytest_skillopt.report import Overview, account, index_page
from pytest_skillopt.report.for_programs import document
from pytest_skillopt.runs import RunRecord

#: A dry run's figures, one entry a suite.
ESTIMATES = pytest.StashKey[list[dict[str, Any]]]()
#: Absent for a command that decides nothing, such as a dry run.
OVERVIEW = pytest.StashKey[Overview]()
#: The page that links to every report of the command, if it has one.
INDEX = pytest.StashKey[Path]()


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """What a CI system shows: each suite's scores in the JUnit file, a Markdown summary and an index page."""
    config = session.config
    conclusions = _worst_first(config)
    if junit := private_pytest.junit_report(config):
        for conclusion in conclusions:
            for name, value in _scores(conclusion.record).items() if conclusion.record else ():
                junit.add_global_property(f"{conclusion.suite}.{name}", str(value))
    if whole := config.stash.get(OVERVIEW, None):
        _publish(whole, config.option.skillopt_summary, os.environ.get("GITHUB_STEP_SUMMARY"))
        if whole.records and not whole.is_one_suite:
            _write_index(config, whole)


def overview(conclusions: Iterable[Conclusion], not_run: Sequence[NotRun]) -> Overview:
    ordered = sorted(conclusions, key=_rank)
    records = [one.record for one in ordered if one.record]
    return Overview(records, {one.suite: one.message for one in ordered if not one.record}, not_run)


def _write_index(config: pytest.Config, whole: Overview) -> None:
    path = whole.records[0].path.parent.parent / "index.html"
    try:
        write_atomically(path, index_page(whole, path.parent))
        config.stash[INDEX] = path
    except OSError as error:
        print(f"\nwarning: cannot write {path} ({error.strerror})", file=sys.stderr)


def _scores(record: RunRecord) -> dict[str, object]:
    score, baseline = (record.held_out.best, record.held_out.baseline) if record.held_out else (None, None)
    if record.gate and record.gate.baseline:
        baseline = record.gate.baseline.score
    figures: dict[str, object] = {"status": record.status, "run_type": record.run_type, "verdict": record.verdict}
    figures.update(record.score or score or {})
    figures.update({f"baseline_{name}": value for name, value in baseline or ()})
    known = {name: value for name, value in figures.items() if value is not None}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in known.items()}


def _publish(whole: Overview, file: str | None, step_summary: str | None) -> None:
    if not (file or step_summary):
        return
    text = redact(whole.markdown(), lookalikes=False)
    try:
        if file:
            write_atomically(Path(file).expanduser(), text)
        if step_summary:
            with Path(step_summary).open("a", encoding="utf-8", errors="replace") as shared:
                shared.write(f"\n{text}")
    except OSError as error:  # The gate has decided, and its exit code must stand.
        print(f"\nwarning: cannot write the summary to {error.filename} ({error.strerror})", file=sys.stderr)


class JsonOutput:
    """`--skillopt-json FILE`: one document for the whole command, however it ends."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._path = config.invocation_params.dir / Path(config.option.skillopt_json).expanduser()
        self._command = ["pytest", *map(str, config.invocation_params.args)]

    def begin(self) -> None:
        """A path that cannot be written is found before any call, and a killed job leaves no older result behind."""
        try:
            self._write([], None, join_words(self._command), "the job is still running, or was killed")
        except OSError as error:
            raise pytest.UsageError(f"--skillopt-json: cannot write {self._path} ({error.strerror}).") from None

    def end(self, exit_code: int, error: str = "") -> None:
        try:
            self._end(exit_code, error)
        except OSError as failure:  # The job has decided, and its exit code must stand.
            print(f"warning: cannot write {self._path} ({failure.strerror})", file=sys.stderr)

    def _end(self, exit_code: int, error: str) -> None:
        if conclusions := _worst_first(self._config):
            suites = [self._suite(conclusion) for conclusion in conclusions]
            following = next((suite["next"] for suite in suites if suite["next"]), "")
            self._write(suites, exit_code, following, from_here(conclusions[0].message))
        elif exit_code == 0:
            estimates = self._config.stash.get(ESTIMATES, [])
            is_done = not estimates and self._config.stash.get(NOT_RUN, ())
            self._write(estimates, exit_code, "" if is_done else join_words(self._for_real(estimates)), error)
        else:
            check = ["pytest-skillopt", "check", *self._config.option.file_or_dir]
            following = check if exit_code == pytest.ExitCode.USAGE_ERROR else self._command
            self._write([], exit_code, join_words(following), error or "no suite was run; pytest's output says why")

    def _for_real(self, estimates: list[dict[str, Any]]) -> list[str]:
        """A program may run it unread, so it always has a budget: the user's own, or one that is ample."""
        command = [word for word in self._command if word != "--skillopt-dry-run"]
        option = self._config.option
        ample = sum(estimate["ample_calls"] for estimate in estimates)
        if ample and not (option.skillopt_max_calls or option.skillopt_max_cost):
            command.append(f"--skillopt-max-calls={ample}")
        return command

    def _suite(self, conclusion: Conclusion) -> dict[str, Any]:
        if conclusion.record:
            return {**account(conclusion.record), "exit_code": conclusion.exit_code}
        again = join_words(self._command)
        return {"name": conclusion.suite, "run": None, "exit_code": conclusion.exit_code, "next": again}

    def _write(self, suites: list[dict[str, Any]], exit_code: int | None, following: str, error: str) -> None:
        option = self._config.option
        job = "train" if option.skillopt_train else "eval"
        fields = {"job": job, "dry_run": option.skillopt_dry_run, "suites": suites}
        fields["not_run"] = [
            {"name": one.name, "path": from_here(one.folder), "reason": one.reason, "changed": one.changed}
            for one in self._config.stash.get(NOT_RUN, ())
        ]
        if option.skillopt_dry_run and suites:
            fields["total"] = total(suites)
        write_atomically(self._path, document(fields, exit_code=exit_code, following=following, error=error) + "\n")


def _worst_first(config: pytest.Config) -> list[Conclusion]:
    return sorted(config.stash.get(CONCLUSIONS, {}).values(), key=_rank)


def _rank(conclusion: Conclusion) -> tuple[int, str]:
    return -conclusion.exit_code, conclusion.suite
