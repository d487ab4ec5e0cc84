"""Adding items to a suite's files. They are kept as text, so their items stay just as a reviewer left them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.formats.json_text import opened_list


@contextmanager
def adding_to(folder: Path, names: Sequence[str], say: Callable[[str], None]) -> Iterator[None]:
    """Take the only turn to add to these files of a suite. Read the suite inside, to see what the last turn added."""
    for path in (folder, *(folder / name for name in names)):
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only, so no item could be saved. Make it writable, or name a copy.")
    lock = FileLock(folder / ".drafting.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another command that is adding items to {folder}")
        lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and removes it on release.
            Path(lock.lock_file).unlink()
        lock.release()


def append_item(path: Path, item: Mapping[str, Any], indent: int | None = None) -> None:
    write_atomically(path, json.dumps(item, ensure_ascii=False, indent=indent).join(opened_list(path)))
