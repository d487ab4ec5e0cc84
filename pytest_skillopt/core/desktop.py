"""What a job needs of its process, and desktops do not give by default."""

from __future__ import annotations

import io
import sys
from contextlib import suppress

PYTEST = (sys.executable, "-m", "pytest")
#: macOS allows 256 at first, and no more than this.
OPEN_FILES = 10_240


def allow_open_files() -> None:
    """Each call in flight holds a socket or several pipes, and each suite a database."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def allow_any_text() -> None:
    """A character that the terminal's encoding lacks is spelt out, as in `Zo\\xeb`."""
    for stream in (sys.stdout, sys.__stdout__):
        if isinstance(stream, io.TextIOWrapper) and not stream.closed and stream.errors != "replace":
            stream.reconfigure(errors="backslashreplace")
