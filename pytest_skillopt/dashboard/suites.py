"""The suites that the dashboard may start jobs on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.calibration import rubrics_of
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import relative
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

    def load(self, name: object, overrides: Sequence[str] = ()) -> Suite:
        if (folder := self.folders().get(str(name))) is None:
            raise InputError("there is no such suite. Choose one on the dashboard.")
        return load_suite(folder, self.registry, overrides)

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
