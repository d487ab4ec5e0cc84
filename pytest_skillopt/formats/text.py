"""Reading a file's bytes and text within the limits."""

from __future__ import annotations

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from pytest_skillopt.core import limits
from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.formats.encodings import note_encoding

_FENCE = re.compile(r"\s*+```\w*+ *+\n")
_read: ContextVar[set[Path] | None] = ContextVar("files_read", default=None)


@contextmanager
def noting_reads() -> Iterator[set[Path]]:
    """The files that are read meanwhile, by whichever reader."""
    paths: set[Path] = set()
    token = _read.set(paths)
    try:
        yield paths
    finally:
        _read.reset(token)


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):  # Reading a pipe would wait for ever.
            raise InputError(f"{path}: not a regular file. Name a file.")
        if status.st_size > limit:
            raise InputError(f"{path}: the file is over the limit of {limit // limits.MEGABYTE} MB. Split it.")
        if (paths := _read.get()) is not None:
            paths.add(path.resolve())
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the file ({error.strerror}). Check the path.") from None


def unfenced(text: str) -> str:
    """Data that was pasted from a chat, without its code fence but on the same lines."""
    opening = _FENCE.match(text)
    if not opening or not text.rstrip().endswith("\n```"):
        return text
    return "\n" * opening[0].count("\n") + text.rstrip()[opening.end() : -3]


def read_text(path: Path) -> str:
    """The text with no byte-order mark and with \\n for every line ending."""
    data = read_bytes(path)
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path}: the file is a Git LFS pointer. Run `git lfs pull`.")
    try:
        text, encoding = decode(data)
    except ValueError as error:
        raise InputError(f"{path}: cannot read the file: {error}. Save it as UTF-8.") from None
    note_encoding(path, encoding)
    # Joined files keep a mark at each joint, and DOS tools end a file with Ctrl-Z.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")
