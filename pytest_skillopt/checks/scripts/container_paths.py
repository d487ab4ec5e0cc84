"""A container's absolute paths as paths in a workspace."""

from __future__ import annotations

import re
from collections.abc import Mapping


def relocated(text: str, folders: Mapping[str, str]) -> str:
    """The text with each absolute folder replaced, wherever a path starts with it."""
    if not folders:
        return text
    longest_first = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return re.sub(rf"(?<![\w./~$}})<-])(?:{longest_first})(?![\w-]|\.\w)", lambda found: folders[found[0]], text)


def relocated_file(content: bytes, folders: Mapping[str, str]) -> bytes:
    try:
        return relocated(content.decode().replace("\r\n", "\n"), folders).encode()
    except UnicodeDecodeError:
        return content
