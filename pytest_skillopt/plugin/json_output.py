"""`--skillopt-json FILE`: one document for the whole command, however it ends."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import pytest

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.json_result import document
from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.text import from_here
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.plugin.nodes import CONCLUSIONS
from pytest_skillopt.report import account

#: A dry run's figures, one entry a suite.
ESTIMATES = pytest.StashKey[list[dict[str, Any]]]()


class JsonOutput:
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
        stash = self._config.stash
        conclusions = sorted(stash.get(CONCLUSIONS, {}).values(), key=lambda one: (-one.exit_code, one.suite))
        if conclusions:
            suites = [self._suite(conclusion) for conclusion in conclusions]
            following = next((suite["next"] for suite in suites if suite["next"]), "")
            self._write(suites, exit_code, following, from_here(conclusions[0].message))
        elif exit_code == 0:
            estimates = stash.get(ESTIMATES, [])
            self._write(estimates, exit_code, join_words(self._for_real(estimates)), error)
        else:
            check = ["pytest-skillopt", "check", *self._config.option.file_or_dir]
            following = check if exit_code == pytest.ExitCode.USAGE_ERROR else self._command
            self._write([], exit_code, join_words(following), error or "no suite was run; pytest's output says why")

    def _for_real(self, estimates: list[dict[str, Any]]) -> list[str]:
        """A program may run it unread, so it always has a budget: the user's own, or twice the usual calls."""
        command = [word for word in self._command if word != "--skillopt-dry-run"]
        option = self._config.option
        usual = sum(estimate["usually"]["calls"] for estimate in estimates)
        if usual and not (option.skillopt_max_calls or option.skillopt_max_cost):
            command.append(f"--skillopt-max-calls={2 * usual}")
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
        write_atomically(self._path, document(fields, exit_code=exit_code, following=following, error=error) + "\n")
