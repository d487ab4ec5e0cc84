"""What tells one run from another."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.core.paths import relative
from pytest_skillopt.runs.folder import RunFolder


def as_typed(run: RunFolder, manifest: Mapping[str, Any], path: str) -> str:
    """A path that is recorded from the run's folder, as seen from where the command ran."""
    # Version 0.1 did not record that folder. It is usually the one that holds outputs/.
    start = run.path / manifest.get("working_folder", "../../..")
    return relative(Path(os.path.normpath(run.path / path)), os.path.normpath(start))


def skill_version(manifest: Mapping[str, Any]) -> str:
    """The start of the hash of the skill that the run began with, which changes with any edit."""
    return str(manifest.get("hashes", {}).get("skill", ""))[:7]
