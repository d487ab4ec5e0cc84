"""The files that belong to held-out items, though a train item has them too because it names a whole folder."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.types import Item, Skill


def held_out_files(train: Sequence[Item], held_out: Sequence[Item], skill: Skill) -> set[bytes]:
    """Their contents, which are the same under any name. A file that all items share, such as a database, is none."""
    names = {posixpath.basename(name) for item in train for name in item.files}
    if not names:
        return set()
    in_train = _names_in(train)
    # Where train items say which files they are about, a file that only held-out items speak of is theirs.
    theirs = _names_in(held_out) if names & in_train else set()
    found = set()
    for item in held_out:
        found |= {data for name, data in item.files.items() if posixpath.basename(name) in theirs}
        found |= {data for check in item.checks for data in check.files.values()}
    ours = in_train | _words(skill.body)
    found -= {data for item in train for name, data in item.files.items() if posixpath.basename(name) in ours}
    for source in {item.place.path for item in held_out}:
        with suppress(OSError):
            found.add(Path(source).read_bytes())
    return found - {b""}


def _names_in(items: Iterable[Item]) -> set[str]:
    return _words(" ".join(f"{item.transcript} {item.extra.get('turns', '')}" for item in items))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w.-]*\w", text))
