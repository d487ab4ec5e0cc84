"""Storing items. A suite's files are added to as text, so their items stay just as a reviewer left them."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.formats.json_text import opened_list

#: Beside a file of drafted items, the folder of their files that are not short texts. No target gets evals/.
FIXTURES = "evals/grown"
INLINE_BYTES = 20_000


def inline_text(data: bytes) -> str | None:
    """The file's text, if it can stand in the item itself."""
    if len(data) > INLINE_BYTES or b"\0" in data or data.startswith(b"%PDF"):
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _source(name: str, data: bytes) -> str:
    plain = re.sub(r"[^\w.-]", "-", name.rpartition("/")[2])[-60:]
    return f"{FIXTURES}/{digest(data)[:10]}-{plain}"


def save_files(item: Item, folder: Path) -> None:
    """Write what `stored` names, for a file of items in this folder."""
    for name, data in item.files.items():
        if inline_text(data) is None:
            write_atomically(folder / _source(name, data), data)


def stored(item: Item) -> dict[str, Any]:
    """The item as a suite's file holds it."""
    fields = {
        "id": item.id,
        "split": item.extra.get("split"),
        "messages": list(item.messages),
        "context": item.context,
        "prompt": item.prompt,
        "files": [_stored_file(*file) for file in item.files.items()],
        "checks": list(map(stored_check, item.checks)),
        "notes": item.notes,
    }
    return {key: value for key, value in fields.items() if value} | dict(item.extra)


def _stored_file(name: str, data: bytes) -> dict[str, str]:
    text = inline_text(data)
    return {"path": name, "source": _source(name, data)} if text is None else {"path": name, "content": text}


def stored_check(check: Check) -> dict[str, Any]:
    value = {} if check.value is None else {"value": check.value}
    weight = {} if check.weight == 1 else {"weight": check.weight}
    return {"type": check.type, **value, **check.options, **weight}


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
