"""Finding the files that a recorded baseline names by their ids and does not hold."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import one_line
from pytest_skillopt.formats.private import git_environment
from pytest_skillopt.suites.baseline import Baseline, file_ids


def with_every_file(baseline: Baseline, suite: Suite) -> Baseline:
    """Each is as it is today, or in git. Without one the old skill would do badly, and any other look good."""
    if not baseline.file_ids:
        return baseline
    files, lost = dict(baseline.skill.files), []
    for name, ids in baseline.file_ids.items():
        data = suite.skill.files.get(name)
        if data is None or set(ids).isdisjoint(file_ids(data)):
            data = _in_git(ids, suite.skill_path.parent)
        if data is None:
            lost.append(name)
        else:
            files[name] = data
    if lost:
        raise InputError(
            f"{baseline.source}: {one_line(', '.join(lost), 300)} changed since this was recorded, and git does not "
            "have it as it was then. In CI, fetch the history (fetch-depth: 0 or GIT_DEPTH: 0). Otherwise gate with "
            "--skillopt-baseline git:REF, or accept today's skill with --skillopt-record and commit its files too."
        )
    return replace(baseline, skill=replace(baseline.skill, files=dict(sorted(files.items()))), file_ids={})


def _in_git(ids: Sequence[str], folder: Path) -> bytes | None:
    for key in ids:
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "cat-file", "blob", key]
            return subprocess.run(command, cwd=folder, env=git_environment(), capture_output=True, check=True).stdout
    return None
