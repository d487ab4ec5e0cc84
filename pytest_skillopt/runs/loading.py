"""Reading a run's stored files as typed values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.results import Stored
from pytest_skillopt.runs.decision import decide
from pytest_skillopt.runs.folder import HISTORY, MANIFEST, RESULT, RunFolder, stored_runs
from pytest_skillopt.runs.manifest import Manifest
from pytest_skillopt.runs.migrations import migrated
from pytest_skillopt.runs.of_training import EditRefusal, Step
from pytest_skillopt.runs.record import RunRecord

S = TypeVar("S", bound=Stored)


def load_run(run: str | PathLike[str] | RunFolder) -> RunRecord:
    """The record of the run in a folder, whichever release wrote it. Raises `InputError` if there is none.

    Its decision is made anew, so that it follows today's rules and its next step works from here.
    """
    folder = run if isinstance(run, RunFolder) else RunFolder(Path(run).expanduser().resolve())
    manifest = load_manifest(folder)
    if not folder.has(RESULT):
        raise InputError(f"{folder.path} has no results yet. Wait for the run, or resume it with its command.")
    record = _load(RunRecord, folder, RESULT, folder=folder, manifest=manifest)
    record.decision = decide(record)
    return record


def load_manifest(folder: RunFolder) -> Manifest:
    """A run has one from its start."""
    if not folder.has(MANIFEST):
        raise InputError(f"{folder.path} is not a run's folder, since it has no {MANIFEST}. Name one under outputs/.")
    return _load(Manifest, folder, MANIFEST)


def suite_of(folder: RunFolder) -> Path:
    return folder.at(load_manifest(folder).suite_path)


def runs_of(suite: Path, output: Path) -> Iterator[RunFolder]:
    """A suite's runs under an output folder, newest first. Another suite's damaged run is no reason to stop."""
    for folder in stored_runs(output):
        with suppress(InputError):
            if suite_of(folder) == suite.resolve():
                yield folder


class _History(Stored):
    steps: list[Step] = []


def load_steps(folder: RunFolder) -> list[Step]:
    return _load(_History, folder, HISTORY).steps


def load_refusals(folder: RunFolder, step: Step) -> list[EditRefusal]:
    reports = folder.json(f"steps/{step.key}/patch_reports.json").get("reports", [])
    return [EditRefusal.model_validate(report) for report in reports if not report["applied"]]


def finished_runs(output: Path, suite: str = "*", kind: str = "") -> Iterator[RunRecord]:
    """Those under an output folder that have ended and can be read, newest first."""
    for folder in stored_runs(output, suite, kind):
        with suppress(InputError, OSError):
            yield load_run(folder)


def _load(kind: type[S], source: RunFolder, name: str, /, **others: object) -> S:
    try:
        return kind.model_validate({**migrated(source, name), **others})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        where = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else repr(error)
        raise InputError(f"{source.path / name} is damaged ({where}). Restore it, or run the job again.") from None
