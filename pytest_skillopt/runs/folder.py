"""Run folders: finding them, claiming one and reading or writing its files."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pytest_skillopt.core.atomic import to_json, write_atomically
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Outcome, Status

#: The version of everything in a run folder.
FORMAT = 1
MANIFEST, RESULT, BEST_SKILL = "manifest.json", "result.json", "best_skill.md"
#: The best skill as it was scored. Users may edit best_skill.md afterwards.
SCORED_SKILL = "phases/best_as_scored.md"
#: Ends the name of the predictions of a pass that was cut short.
SO_FAR = "_so_far"
#: The best skill with its files, and the part of it that `promote --pick` chose.
BEST_FOLDER, PICKED_FOLDER = "best_skill", "picked_skill"
#: Folders that hold each file of the skill that changed: as it was at first or in the baseline, and as it was scored.
FIRST_FILES, SCORED_FILES = "phases/first_files", "phases/scored_files"
VARIATIONS = "variations.json"


class RunFolder:
    """One run's folder, and the files in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock", thread_local=False)

    def write(self, name: str, content: str | bytes) -> None:
        write_atomically(self.path / name, content)

    def write_json(self, name: str, fields: Mapping[str, Any]) -> None:
        self.write(name, to_json({"format": FORMAT, **fields}))

    def write_predictions(self, name: str, outcomes: Iterable[Outcome]) -> None:
        listed = list(outcomes)
        for file, image in {file: image for o in listed for file, image in o.rollout.images.items()}.items():
            self.write(f"predictions/images/{slug(file)}", image)
        self.write(f"predictions/{name}.jsonl", "".join(to_json(prediction(o), indent=None) for o in listed))

    def write_files(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Make a folder of the run hold these files and no others."""
        shutil.rmtree(self.path / folder, ignore_errors=True)
        for name, data in files.items():
            self.write(f"{folder}/{name}", data)

    def files(self, folder: str) -> dict[str, bytes]:
        """What a folder of the run holds, by path. Empty if there is no such folder."""
        top = self.path / folder
        paths = sorted(path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
        return {path.relative_to(top).as_posix(): path.read_bytes() for path in paths}

    def text(self, name: str) -> str:
        """The file's text, or "" if the run did not get as far as writing it."""
        path = self.path / name
        data = path.read_bytes() if path.is_file() else b""
        # A skill is stored in its own encoding.
        return (readable(data) if name.endswith(".md") else None) or data.decode(errors="replace")

    def json(self, name: str) -> dict[str, Any]:
        document = self._parse(name, self.text(name) or "{}")
        if (version := document.get("format", FORMAT)) != FORMAT:
            raise InputError(
                f"{self.path / name} has format {version} and this release reads {FORMAT}. Upgrade pytest-skillopt."
            )
        return document

    def predictions(self, name: str) -> list[dict[str, Any]]:
        file = f"predictions/{name}.jsonl"
        return [self._parse(file, line) for line in self.text(file).split("\n") if line]

    def _parse(self, name: str, text: str) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError):
            raise InputError(f"{self.path / name} is damaged. Run the command that wrote it again.") from None

    def claim(self) -> bool:
        """Take the folder for this process. False if a live one has it."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def release(self) -> None:
        self._lock.release()


def prediction(outcome: Outcome) -> dict[str, Any]:
    """An outcome as a run folder stores it."""
    return {
        "id": outcome.item.id,
        "hard": outcome.hard if outcome.scored else None,
        "soft": outcome.soft if outcome.scored else None,
        "predicted_answer": outcome.rollout.answer,
        "evidence": [
            {"type": check.type, "status": result.status, "expected": result.expected, "evidence": result.evidence}
            for check, result in zip(outcome.item.checks, outcome.results, strict=True)
        ],
        "status": outcome.status,
        "error": outcome.error if outcome.status is Status.ERRORED else None,
        "prompt": outcome.rollout.prompt or outcome.item.transcript,
        "trajectory": list(outcome.rollout.trajectory),
        "item_hash": outcome.item.fingerprint,
        **({"files_written": dict(outcome.rollout.files_written)} if outcome.rollout.files_written else {}),
    }


def stored_runs(output: Path, suite: str = "*", mode: str = "") -> list[RunFolder]:
    """Runs under an output folder, newest first."""
    paths = (manifest.parent for manifest in output.glob(f"{suite}/*{mode}/{MANIFEST}"))
    return [RunFolder(path) for path in sorted(paths, key=lambda path: path.name, reverse=True)]


def unfinished_batch(output: Path, suite: str, mode: str, hashes: Mapping[str, str]) -> str:
    """The batch of the run that `open_run` would resume, or "". A command's runs share a batch."""
    for run in stored_runs(output, suite, mode):
        with suppress(InputError, OSError):
            if (manifest := run.json(MANIFEST)).get("hashes") == hashes:
                return "" if _is_finished(run) else str(manifest.get("batch", ""))
    return ""


def _is_finished(run: RunFolder) -> bool:
    """A run whose result is damaged counts as unfinished: replaying its journal writes the result again."""
    try:
        return run.json(RESULT).get("status") == "completed"
    except InputError:
        return False


def open_run(
    output: Path, suite: str, mode: str, hashes: Mapping[str, str], batch: str, same_config: Callable[[RunFolder], bool]
) -> tuple[RunFolder, str]:
    """Claim the unfinished run that has these hashes, or else a new folder. The text says which and why.

    A finished run of this batch is replayed too, so that resuming several suites pays for none twice.
    `same_config` says whether a run's hash of its config differs only because it is of an earlier release.
    """
    note = ""
    for age, run in enumerate(stored_runs(output, suite, mode)):
        try:
            theirs, finished = run.json(MANIFEST).get("hashes", {}), _is_finished(run)
        except InputError as error:
            note = note or f"starting a new run: {error}"
            continue
        changed = [name for name in hashes if theirs.get(name) != hashes[name]]
        if changed == ["config"] and not finished and same_config(run):
            changed = []
        if changed and not finished and age == 0:
            note = f"starting a new run: the {' and '.join(changed)} changed since {run.path.name} stopped"
        elif not changed and finished and run.json(MANIFEST).get("batch") != batch:
            break
        elif not changed and run.claim():
            return run, f"resuming {run.path.name}"
        elif not changed:
            note = f"starting a new run: another process is running {run.path.name}"
    return _new_run(output / suite, mode), note


def _new_run(parent: Path, mode: str) -> RunFolder:
    parent.mkdir(parents=True, exist_ok=True)
    while True:
        path = parent / f"{datetime.now(UTC).strftime('%Y%m%d-%H%M%S-%f')[:-3]}-{mode}"
        try:
            path.mkdir()
        except FileExistsError:
            continue
        run = RunFolder(path)
        run.claim()
        return run


def suite_of(run: RunFolder) -> Path:
    return (run.path / str(run.json(MANIFEST).get("suite_path", ""))).resolve()
