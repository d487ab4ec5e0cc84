"""Warning of each file of a suite that is not Unicode."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.types import Item, Skill

#: Readers, a plugin's among them, reach `read_text` by many ways, none of which carries the suite's problems.
_warnings: ContextVar[list[str] | None] = ContextVar("encoding_warnings", default=None)


@contextmanager
def noting_encodings(warnings: list[str]) -> Iterator[None]:
    token = _warnings.set(warnings)
    try:
        yield
    finally:
        _warnings.reset(token)


def note_encoding(name: object, encoding: str) -> None:
    """Any encoding but Unicode is a guess, which a short file can mislead."""
    warnings, known_as = _warnings.get(), encoding.replace("cp125", "Windows-125")
    warning = f"{name}: the file is not Unicode, and was read as {known_as}. If that is wrong, save it as UTF-8."
    if not encoding.startswith("utf") and warnings is not None and warning not in warnings:
        warnings.append(warning)


def note_kept_files(skill_path: Path, skill: Skill, items: Sequence[Item]) -> None:
    """The skill's and the items' files are kept as bytes, and become text only as a model is shown them."""
    note_encoding(skill_path, skill.encoding)
    names: dict[bytes, object] = {content: skill_path.parent / name for name, content in skill.files.items()}
    for item in items:
        for name, content in item.files.items():
            names.setdefault(content, f"{item.place}: {name}")
    for content, where in names.items():
        if b"\0" not in content:
            with suppress(ValueError):
                note_encoding(where, decode(content)[1])
