"""Marking a suite's stored answers, and how well the grader agrees with the marks so far."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.calibration import (
    TO_MARK,
    Case,
    StoredAnswers,
    add_label,
    pick,
    read_labels,
    remove_label,
)
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import printable
from pytest_skillopt.dashboard.suites import Suites


class Marks:
    def __init__(self, suites: Suites, output: Path) -> None:
        self._suites, self._output = suites, output
        self._one_at_a_time = threading.Lock()
        #: Only a mark that was made here can be undone here.
        self._made: dict[tuple[Path, str], tuple[Case, bool]] = {}

    def batch(self, name: str, skipped: Collection[str]) -> dict[str, Any]:
        """The next answers to mark. The grader's verdict on an unmarked answer never reaches the browser."""
        suite = self._suites.load(name)
        stored, labels = StoredAnswers(suite, self._output), read_labels(suite.root)
        candidates = [graded for graded in stored.unmarked(labels) if graded.case.key not in skipped]
        cases = [{"key": case.key, **case.fields()} for case in pick(candidates, labels, TO_MARK)]
        return {"cases": cases, **_standing(stored, suite.root)}

    def add(self, mark: Mapping[str, Any]) -> dict[str, Any]:
        """The browser names a stored answer by its key, and sends no text of its own."""
        suite = self._suites.load(mark.get("suite"))
        if not isinstance(mark.get("passed"), bool):
            raise InputError('a mark needs "passed" as true or false.')
        stored = StoredAnswers(suite, self._output)
        with self._one_at_a_time:
            for graded in stored.unmarked(read_labels(suite.root)):
                if graded.case.key == mark.get("key"):
                    add_label(suite.root, graded.case, passed=mark["passed"])
                    self._made[suite.root, graded.case.key] = graded.case, mark["passed"]
                    return _standing(stored, suite.root)
        raise InputError("this answer is marked already, or its run is gone. Skip it.")

    def undo(self, mark: Mapping[str, Any]) -> dict[str, Any]:
        suite = self._suites.load(mark.get("suite"))
        with self._one_at_a_time:
            if not (made := self._made.pop((suite.root, str(mark.get("key"))), None)):
                raise InputError("this dashboard did not make that mark. Delete its line from labels.jsonl.")
            remove_label(suite.root, made[0], passed=made[1])
            return _standing(StoredAnswers(suite, self._output), suite.root)


def _standing(stored: StoredAnswers, folder: Path) -> dict[str, Any]:
    labels = read_labels(folder)
    return {
        "labels": len(labels),
        "unmarked": len(stored.unmarked(labels)),
        "agreement": printable(stored.agreement(labels)),
        "next": printable(stored.calibrate_command()),
    }
