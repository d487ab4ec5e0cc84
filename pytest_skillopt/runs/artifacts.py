"""The files that rollouts made, as a run's folder keeps them. A model wrote them, so none may run by being there."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NotRequired, TypedDict

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.limits import MEGABYTE
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Artifacts

ARTIFACTS = "artifacts"
#: For each file of predictions, so that training leaves room for the held-out items.
MOST_BYTES = 50 * MEGABYTE
_STORED = re.compile(rf"{ARTIFACTS}/[0-9a-f]{{16}}/\w[\w.-]*")
_INERT = re.compile(r"(?i).+\.(txt|md|csv|tsv|json|xlsx|docx|pptx|pdf|png|jpe?g|gif|webp|zip)")
#: pytest runs test*.txt as doctests, agents follow these documents, and Windows has devices of these names.
_SPECIAL = re.compile(r"(?i)test.*\.txt|(skill|agents|claude|gemini)\.md|(con|prn|aux|nul|com\d|lpt\d)\..*")


class Artifact(TypedDict):
    #: In the workspace.
    name: str
    #: From the run's folder.
    path: NotRequired[str]
    not_kept: NotRequired[str]


def keep(run: Path, rollouts: Iterable[Artifacts]) -> list[list[Artifact]]:
    """Write each rollout's files. The same file is kept once."""
    sizes: dict[str, int] = {}

    def kept(name: str, content: bytes | str) -> Artifact:
        if isinstance(content, str):
            return {"name": name, "not_kept": content}
        path = f"{ARTIFACTS}/{hashlib.sha256(content).hexdigest()[:16]}/{_harmless(name, content)}"
        if path not in sizes and sum(sizes.values()) + len(content) > MOST_BYTES:
            return {"name": name, "not_kept": f"this pass's files come to over {MOST_BYTES // MEGABYTE} MB"}
        sizes[path] = len(content)
        if not (run / path).is_file():
            write_atomically(run / path, content)
        return {"name": name, "path": path}

    return [[kept(name, content) for name, content in files.items()] for files in rollouts]


def _harmless(name: str, content: bytes) -> str:
    """A conftest.py would be run by pytest, and a page's scripts by a click."""
    path = PurePosixPath(name)
    # A character may take four of the 255 bytes that a name has.
    plain = slug(path.stem)[:40] + (f".{slug(path.suffix)[:10]}" if path.suffix else "")
    if not _INERT.fullmatch(plain):
        plain += ".bin" if b"\0" in content else ".txt"
    return f"_{plain}" if _SPECIAL.fullmatch(plain) else plain


def locate(artifact: Mapping[str, object], runs: Iterable[Path]) -> Path | None:
    """The file, in the first of these runs that has it. A run may have come with a cloned repository."""
    path = str(artifact.get("path"))
    if not _STORED.fullmatch(path):
        return None
    places = (run.resolve() / path for run in runs)
    return next((place for place in places if place.is_file() and place.resolve() == place), None)


def adopt(run: Path, artifacts: Iterable[Artifact]) -> None:
    """Copy in the files of answers that another of the suite's runs gave."""
    for artifact in artifacts:
        if not locate(artifact, [run]) and (source := locate(artifact, run.parent.iterdir())):
            write_atomically(run / artifact["path"], source.read_bytes())
