"""The suites that the dashboard may start jobs on, and marking their stored answers."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.calibration import TO_MARK, add_label, pick, read_labels, rubrics_of, unmarked
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.models.specs import ROLES
from pytest_skillopt.suites.discovery import find_suites
from pytest_skillopt.suites.loading import load_suite


class Suites:
    def __init__(self, paths: Sequence[Path], registry: Registry) -> None:
        self._paths, self.registry = paths, registry

    def folders(self) -> dict[str, Path]:
        """By the name that the browser uses, which is only ever looked up here."""
        return {relative(folder): folder for folder in find_suites(self._paths, self.registry.readers)}

    def listing(self) -> list[dict[str, Any]]:
        return [{"id": name, **self._facts(folder)} for name, folder in self.folders().items()]

    def _facts(self, folder: Path) -> dict[str, Any]:
        try:
            suite = load_suite(folder, self.registry)
        except InputError as error:
            return {"about": redact(from_here(error)), "models": {}}
        return {
            "about": ", ".join(f"{len(items):,} {split}" for split, items in suite.splits.items()) + " items",
            "models": {role: redact(getattr(suite.settings.model, role)) for role in ROLES},
            "search": suite.settings.train.search,
            "graded": bool(rubrics_of(suite)),
        }


class Marks:
    def __init__(self, suites: Suites, output: Path) -> None:
        self._suites, self._output = suites, output
        self._one_at_a_time = threading.Lock()

    def _suite(self, name: object) -> Suite:
        folder = self._suites.folders().get(str(name))
        if folder is None:
            raise InputError("there is no such suite. Choose one on the dashboard.")
        return load_suite(folder, self._suites.registry)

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
