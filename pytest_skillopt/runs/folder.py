"""Run folders: finding them, claiming one and reading or writing its files."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict, cast

from filelock import FileLock, Timeout

from pytest_skillopt.core.atomic import to_json, write_atomically
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import from_inside, to_inside
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Outcome, Status
from pytest_skillopt.runs.artifacts import Artifact, adopt, keep

#: The version of everything in a run folder.
FORMAT = 2
MANIFEST, RESULT, HISTORY = "manifest.json", "result.json", "history.json"
INITIAL_SKILL, BEST_SKILL = "initial_skill.md", "best_skill.md"
#: The best skill as it was scored. Users may edit best_skill.md afterwards.
SCORED_SKILL = "phases/best_as_scored.md"
#: Ends the name of the predictions of a pass that was cut short.
SO_FAR = "_so_far"
#: The best skill with its files, and the part of it that `promote --pick` chose.
BEST_FOLDER, PICKED_FOLDER = "best_skill", "picked_skill"
#: Folders that hold each file of the skill that changed: as it was at first or in the baseline, and as it was scored.
#: A file that was created is only in the second, and one that was removed only in the first.
FIRST_FILES, SCORED_FILES = "phases/first_files", "phases/scored_files"
#: Why each version of a script that training wrote cannot work, or "". It outlasts a stop.
SCRIPT_RUNS = "logs/script_runs.json"
VARIATIONS = "variations.json"
#: The text of each of `coverage.sections`.
COVERAGE_TEXTS = "phases/coverage_texts.json"


class CheckRow(TypedDict):
    type: str
    status: Status
    expected: str
    evidence: str


class Prediction(TypedDict):
    """A line of predictions/*.jsonl. A run may have tens of thousands, so they stay plain."""

    id: str
    hard: float | None
    soft: float | None
    predicted_answer: str
    evidence: list[CheckRow]
    status: Status
    error: str | None
    prompt: str
    trajectory: list[Mapping[str, Any]]
    item_hash: str
    tokens: NotRequired[int]
    turns: NotRequired[int]
    files_written: NotRequired[dict[str, str]]
    artifacts: NotRequired[list[Artifact]]


class RunFolder:
    """One run's folder, and the files in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock", thread_local=False)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def at(self, recorded: str) -> Path:
        """A path that the manifest gives from this folder."""
        return (self.path / recorded).resolve()

    def write(self, name: str, content: str | bytes) -> None:
        write_atomically(self.path / name, content)

    def write_json(self, name: str, fields: Mapping[str, Any]) -> None:
        self.write(name, to_json({"format": FORMAT, **fields}))

    def write_predictions(self, name: str, outcomes: Iterable[Outcome], earlier: Sequence[Prediction] = ()) -> None:
        """`earlier` ones come from another of the suite's runs."""
        listed = list(outcomes)
        for file, image in {file: image for o in listed for file, image in o.rollout.images.items()}.items():
            self.write(f"predictions/images/{slug(file)}", image)
        rows = list(map(prediction, listed))
        # No report shows the files of a candidate's race.
        if not name.startswith("val_step"):
            for row, kept in zip(rows, keep(self.path, (o.rollout.artifacts for o in listed)), strict=True):
                if kept:
                    row["artifacts"] = kept
        adopt(self.path, (artifact for row in earlier for artifact in row.get("artifacts", ())))
        self.write(f"predictions/{name}.jsonl", "".join(to_json(row, indent=None) for row in (*earlier, *rows)))

    def write_files(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Make a folder of the run hold these files and no others."""
        shutil.rmtree(self.path / folder, ignore_errors=True)
        for name, data in files.items():
            self.write(f"{folder}/{to_inside(name)}", data)

    def files(self, folder: str) -> dict[str, bytes]:
        """What a folder of the run holds, by path. Empty if there is no such folder."""
        top = self.path / folder
        paths = sorted(path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
        return {from_inside(path.relative_to(top).as_posix()): path.read_bytes() for path in paths}

    def text(self, name: str) -> str:
        """The file's text, or "" if the run did not get as far as writing it."""
        path = self.path / name
        data = path.read_bytes() if path.is_file() else b""
        # A skill is stored in its own encoding.
        return (readable(data) if name.endswith(".md") else None) or data.decode(errors="replace")

    def json(self, name: str) -> dict[str, Any]:
        document = self._parse(name, self.text(name) or "{}")
        if (version := document.get("format", FORMAT)) not in range(1, FORMAT + 1):
            raise InputError(
                f"{self.path / name} has format {version} and this release reads {FORMAT}. Upgrade pytest-skillopt."
            )
        return document

    def predictions(self, name: str) -> list[Prediction]:
        file = f"predictions/{name}.jsonl"
        return [cast("Prediction", self._parse(file, line)) for line in self.text(file).split("\n") if line]

    def predictions_so_far(self, name: str) -> list[Prediction]:
        """Those of the whole pass, or of as much as a stop left of it."""
        return self.predictions(name) or self.predictions(name + SO_FAR)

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


def prediction(outcome: Outcome) -> Prediction:
    row: Prediction = {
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
    }
    if outcome.rollout.tokens:
        row["tokens"] = outcome.rollout.tokens
    if outcome.rollout.turns:
        row["turns"] = outcome.rollout.turns
    if outcome.rollout.files_written:
        row["files_written"] = dict(outcome.rollout.files_written)
    return row


def stored_runs(output: Path, suite: str = "*", kind: str = "") -> list[RunFolder]:
    """Runs under an output folder, newest first."""
    paths = (manifest.parent for manifest in output.glob(f"{suite}/*{kind}/{MANIFEST}"))
    return [RunFolder(path) for path in sorted(paths, key=lambda path: path.name, reverse=True)]


def file_hashes(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest()[:16] for name, data in files.items()}
