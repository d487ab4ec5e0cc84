"""Claiming a folder for a run: the unfinished one that it resumes, or a new one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.runs.folder import RunFolder, stored_runs
from pytest_skillopt.runs.loading import load_manifest, load_run


def unfinished_batch(output: Path, suite: str, kind: str, hashes: Mapping[str, str]) -> str:
    """The batch of the run that `open_run` would resume, or "". A command's runs share a batch."""
    for run in stored_runs(output, suite, kind):
        with suppress(InputError, OSError):
            if not (manifest := load_manifest(run)).changed(hashes):
                return "" if _is_finished(run) else manifest.batch
    return ""


def would_resume(output: Path, suite: str, kind: str, hashes: Mapping[str, str]) -> bool:
    """Whether the job goes on from a stop: its own, or that of another suite of the same command."""
    for run in stored_runs(output, suite, kind):
        with suppress(InputError, OSError):
            if not (manifest := load_manifest(run)).changed(hashes):
                return not _is_finished(run) or _has_unfinished(output, kind, manifest.batch)
    return False


def _has_unfinished(output: Path, kind: str, batch: str) -> bool:
    for run in stored_runs(output, kind=kind):
        with suppress(InputError, OSError):
            if batch and load_manifest(run).batch == batch and not _is_finished(run):
                return True
    return False


def _is_finished(run: RunFolder) -> bool:
    """A run whose result is damaged counts as unfinished: replaying its journal writes the result again."""
    try:
        return load_run(run).is_complete
    except InputError:
        return False


def open_run(output: Path, suite: str, kind: str, hashes: Mapping[str, str], batch: str) -> tuple[RunFolder, str]:
    """Claim the unfinished run that has these hashes, or else a new folder. The text says which and why.

    A finished run of this batch is replayed too, so that resuming several suites pays for none twice.
    """
    note = ""
    for age, run in enumerate(stored_runs(output, suite, kind)):
        try:
            theirs, finished = load_manifest(run), _is_finished(run)
        except InputError as error:
            note = note or f"starting a new run: {error}"
            continue
        changed = theirs.changed(hashes)
        if changed and not finished and age == 0:
            note = f"starting a new run: the {' and '.join(changed)} changed since {run.path.name} stopped"
        elif not changed and finished and theirs.batch != batch:
            break
        elif not changed and run.claim():
            return run, f"resuming {run.path.name}"
        elif not changed:
            note = f"starting a new run: another process is running {run.path.name}"
    return _new_run(output / suite, kind), note


def _new_run(parent: Path, kind: str) -> RunFolder:
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        path = parent / f"{datetime.now(UTC).strftime('%Y%m%d-%H%M%S-%f')[:-3]}-{kind}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        run = RunFolder(path)
        run.claim()
        return run
