"""Replies kept by key: the cache that runs share, and each run's own journal."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import digest

#: Part of the file's name, so that releases with different formats can share a folder.
FORMAT = 1
FILE_NAME = f"calls-v{FORMAT}.sqlite"

_CREATE = "CREATE TABLE IF NOT EXISTS calls (key TEXT PRIMARY KEY, reply TEXT, checksum TEXT)"
_GET = "SELECT reply, checksum FROM calls WHERE key = ?"
_PUT = "REPLACE INTO calls VALUES (?, ?, ?)"
#: Our statements are fixed, so a plain error means a damaged schema.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_REPLY_FIELDS = {field.name for field in fields(Reply)}


class CallStore:
    """Safe for several processes at once. It is never deleted.

    A damaged entry is a miss. A damaged file is set aside for an empty one, and `tell` gets a sentence for the user.
    """

    def __init__(self, folder: Path, tell: Callable[[str], object] = lambda _: None) -> None:
        self._path, self._tell = folder / FILE_NAME, tell
        self._lock = FileLock(f"{self._path}.lock")
        self._database: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._execute(_GET, "")  # A store that cannot be used should stop the run before it pays.

    def get(self, key: str) -> Reply | None:
        row = self._execute(_GET, key)
        if row is None or row[1] != _checksum(key, row[0]):
            return None
        stored = json.loads(row[0])
        return Reply(**{name: stored[name] for name in stored.keys() & _REPLY_FIELDS})

    def put(self, key: str, reply: Reply) -> None:
        stored = json.dumps(vars(reply))
        self._execute(_PUT, key, stored, _checksum(key, stored))

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            try:
                return self._connection().execute(statement, values).fetchone()
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if not _is_damage(error):
                    raise
            self._set_aside()
            return self._connection().execute(statement, values).fetchone()
        except (sqlite3.DatabaseError, OSError) as error:
            self.close()
            message = f"cannot write {self._path} ({error}). Free space or fix permissions."
            raise Stopped(StopReason.STORAGE, message) from None

    def _connection(self) -> sqlite3.Connection:
        """Opened anew if another process has put a new file in the place of ours."""
        if self._database and self._inode == _inode(self._path):
            return self._database
        self.close()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Switching to WAL fails at once, whatever the timeout, if another process is doing so too.
        with self._lock:
            self._database = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            self._inode = _inode(self._path)
            self._database.text_factory = lambda data: data.decode(errors="replace")
            self._database.execute("PRAGMA journal_mode=WAL")
            self._database.execute("PRAGMA synchronous=NORMAL")
            self._database.execute(_CREATE)
        return self._database

    def _set_aside(self) -> None:
        aside = Path(f"{self._path}.damaged-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
        with self._lock:
            self.close()
            if self._inode != _inode(self._path):
                return  # Another process was first.
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{self._path}{suffix}").rename(f"{aside}{suffix}")
        self._tell(f"{self._path} was damaged, and is set aside as {aside.name}. Its replies are asked for again.")


def _is_damage(error: Exception) -> bool:
    if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes a damaged schema.
        return True
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _checksum(key: str, stored: str) -> str:
    return digest(key, stored)[:16]
