"""Instruction files, such as AGENTS.md, which an agent reads at the start of every session."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

#: Those that a suite takes for its own if it has no skill.
USUAL_NAMES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
#: An import that lies more steps away is not loaded.
MOST_HOPS = 5

_PATH = re.compile(
    r"(?:.*/)?(?:(?:AGENTS?|CLAUDE|GEMINI|QWEN)(?:\.\w+)?\.md|copilot-instructions\.md|[^/]+\.(?:instructions\.md|mdc)"
    r"|\.(?:cursor|windsurf|cline)rules|(?:\.(?:claude|cursor|windsurf)/rules|\.clinerules)/.+)"
)
_CODE_OR_IMPORT = re.compile(
    r"^[ \t>]*(`{3,}|~{3,}).*?(?:^[ \t>]*\1|\Z)|<!--.*?-->|`[^`\n]*`|(?<!\S)@((?:\\ |[^\s#`])+)",
    re.DOTALL | re.MULTILINE,
)


def is_instructions(path: Path) -> bool:
    return bool(_PATH.fullmatch(path.as_posix()))


def imports(text: str, home: str) -> set[str]:
    """The paths that `@path` names outside code. `home` is the folder of the text's own file."""
    written = (match[2].replace("\\ ", " ").rstrip(".,;:!?)") for match in _CODE_OR_IMPORT.finditer(text) if match[2])
    return {posixpath.normpath(posixpath.join(home, path)) for path in written if path and path[0] not in "/~"}
