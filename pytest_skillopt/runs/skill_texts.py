"""The text of each of a skill's files, kept so that two runs can be compared whatever became of the skill."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256

from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.text import count
from pytest_skillopt.runs.folder import FIRST_FILES, SCORED_FILES, RunFolder

#: One file, and no folder, so that no script or test of the skill can be run from there.
SKILL_TEXTS = "phases/skill_texts.json"
#: Every run stores them, so a larger file is known only by its size and hash.
MOST_BYTES = 200_000
NOT_TEXT = "that are not text"


def as_text(data: bytes) -> str:
    text = readable(data)
    return _stand_in(data, NOT_TEXT) if text is None else text


def _stand_in(data: bytes, why: str) -> str:
    return f"({count(len(data), 'byte')} {why}, {sha256(data).hexdigest()[:7]})"


def _texts(files: Mapping[str, bytes]) -> dict[str, str]:
    return {
        name: as_text(data) if len(data) <= MOST_BYTES else _stand_in(data, "that are not kept")
        for name, data in files.items()
    }


def store_texts(run: RunFolder, files: Mapping[str, bytes]) -> None:
    """`files` are those of the skill that the run begins with."""
    run.write_json(SKILL_TEXTS, {"files": _texts(files)})


def final_texts(run: RunFolder, *, trained: bool) -> dict[str, str] | None:
    """Of the skill that the run ended with. None if it kept none, as an earlier release's did not."""
    if not run.has(SKILL_TEXTS):
        return None
    texts = dict(run.json(SKILL_TEXTS)["files"])
    if trained:
        replaced = run.files(FIRST_FILES)
        texts = {name: text for name, text in texts.items() if name not in replaced} | _texts(run.files(SCORED_FILES))
    return texts
