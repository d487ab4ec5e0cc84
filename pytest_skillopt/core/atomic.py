"""Writing a file so that readers see the old content or the new, never a part."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_skillopt.core.paths import WINDOWS


def write_atomically(path: Path, content: str | bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        scratch.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        _replace(scratch, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # The scratch name means nothing to a user.
    finally:
        scratch.unlink(missing_ok=True)


def write_all_or_none(contents: Mapping[Path, bytes | None]) -> None:
    """Replace several files, each keeping its mode, or with None delete them. If one fails, all are put back."""
    earlier = {path: (path.read_bytes(), path.stat().st_mode) for path in contents if path.exists()}
    written: list[Path] = []
    try:
        for path, data in contents.items():
            written.append(path)
            if data is None:
                path.unlink()
            else:
                write_atomically(path, data)
    except BaseException:
        for path in written:
            if path not in earlier:
                with suppress(OSError):
                    path.unlink()
            elif not path.exists() or path.read_bytes() != earlier[path][0]:
                write_atomically(path, earlier[path][0])
        raise
    finally:
        for path in earlier.keys() & written:
            with suppress(OSError):
                path.chmod(earlier[path][1])


def _replace(scratch: Path, path: Path) -> None:
    # Windows refuses while anyone reads the file, as the dashboard and virus scanners do for a moment.
    for wait in (0.01, 0.05, 0.2, 1) if WINDOWS else ():
        try:
            scratch.replace(path)
            return
        except PermissionError:
            time.sleep(wait)
    scratch.replace(path)


def to_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str) + "\n"
