"""Marking stored answers from the browser."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.calibration import TO_MARK, add_label, pick, read_labels, unmarked
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.dashboard.suites import Suites


class Marks:
    def __init__(self, suites: Suites, output: Path) -> None:
        self._suites, self._output = suites, output
        self._one_at_a_time = threading.Lock()

    def _suite(self, name: object) -> Suite:
        folder = self._suites.folders().get(str(name))
        if folder is None:
            raise InputError("there is no such suite. Choose one on the dashboard.")
        return self._suites.load(folder)

    def batch(self, name: str) -> dict[str, Any]:
        """The next answers to mark. The grader's verdicts never reach the browser."""
        suite = self._suite(name)
        labels = read_labels(suite.root)
        candidates = unmarked(suite, self._output, labels)
        return {
            "labels": len(labels),
            "unmarked": len(candidates),
            "cases": [{"key": case.key, **case.fields()} for case in pick(candidates, labels, TO_MARK)],
            "next": command_line("pytest-skillopt", "calibrate", suite.root, "--mark=0"),
        }

    def add(self, mark: Mapping[str, Any]) -> None:
        """The browser names a stored answer by its key, and sends no text of its own."""
        suite = self._suite(mark.get("suite"))
        if not isinstance(mark.get("passed"), bool):
            raise InputError('a mark needs "passed" as true or false.')
        with self._one_at_a_time:
            for graded in unmarked(suite, self._output, read_labels(suite.root)):
                if graded.case.key == mark.get("key"):
                    add_label(suite.root, graded.case, passed=mark["passed"])
                    return
        raise InputError("this answer is marked already, or its run is gone. Skip it.")
