"""The files that an agent made or changed in its workspace."""

from __future__ import annotations

from pathlib import Path

from pytest_skillopt.agents.workspace import Refused, Workspace, inner_name
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.limits import MEGABYTE
from pytest_skillopt.core.types import Artifacts
from pytest_skillopt.formats.documents import Damaged, Unreadable, open_document, unpacked
from pytest_skillopt.formats.private import KEY, looks_like_a_key

#: Training holds every rollout in memory.
MOST_FILES, MOST_BYTES = 100, 5 * MEGABYTE
_BY_PRODUCTS = {".git", ".venv", "node_modules", "__pycache__", ".pytest_cache"}
_ZIP = b"PK\x03\x04"
#: gzip, bzip2, xz, Zstandard and 7z.
_COMPRESSED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_DEEPEST = 2


def artifacts(root: Path, attempt: Attempt) -> Artifacts:
    """Small files are taken first, so that one large file crowds out no other."""
    workspace = Workspace(root)
    given = {inner_name(name): content for name, content in {**attempt.skill.files, **attempt.item.files}.items()}
    names = [name for name in workspace.files() if not _BY_PRODUCTS.intersection(name.split("/"))]
    found: dict[str, bytes | str] = {}
    room = MOST_BYTES
    for name in sorted(names, key=lambda name: (root / name).stat().st_size):
        try:
            content = workspace.read(name)
        except Refused as refusal:
            found[name] = str(refusal)
            continue
        if content == given.get(name):
            continue
        if len(found) >= MOST_FILES:
            found["…"] = f"the rollout made over {MOST_FILES} files"
            break
        if len(content) > room:
            found[name] = f"the rollout's files come to over {MOST_BYTES // MEGABYTE} MB"
        else:
            found[name], room = _objection(name, content) or content, room - len(content)
    return {name.encode(errors="replace").decode(): found[name] for name in sorted(found)}


def _objection(name: str, content: bytes, depth: int = 0) -> str:
    """Why the file must reach neither the run's folder nor the grader. Compression would hide a key."""
    if looks_like_a_key(name, content):
        return KEY
    if content.startswith(_COMPRESSED) or (content.startswith(_ZIP) and depth > _DEEPEST):
        return "such an archive cannot be searched for keys"
    try:
        if content.startswith(_ZIP):
            inner = (_objection(part, data, depth + 1) for part, data in unpacked(content).items())
            if why := next(filter(None, inner), ""):
                return why
        document = open_document(content)
    except Unreadable as why:
        return str(why)
    except Damaged:
        return ""
    return KEY if document and looks_like_a_key(name, document.text.encode(errors="replace")) else ""
