"""A link to each file that a rollout made, and a look inside it."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from pytest_skillopt.agents.conversation import image_kind
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.text import clip, count, one_line
from pytest_skillopt.formats.documents import Damaged, Document, Unreadable, open_document
from pytest_skillopt.runs.artifacts import Artifact, locate

#: The page's first files are previewed, up to this many and this many characters.
MOST_PREVIEWS, PAGE_CHARS = 300, 12_000_000
TEXT_CHARS, SHEETS, ROWS, COLUMNS, PICTURES = 4000, 5, 20, 12, 4


@dataclass
class Preview:
    name: str
    href: str = ""
    saved_as: str = ""
    note: str = ""
    text: str = ""
    #: The top left corner of each sheet.
    sheets: dict[str, list[list[str]]] = field(default_factory=dict)
    #: As data URLs.
    images: list[str] = field(default_factory=list)


class Previews:
    def __init__(self, runs: Sequence[Path], *, served: bool = False) -> None:
        """The page lies in the first of `runs`. One that is `served` has no folder, so its links hold the files."""
        self._runs, self._served = runs, served
        self._left, self._room = MOST_PREVIEWS, PAGE_CHARS

    def of(self, artifact: Artifact) -> Preview:
        preview, path = Preview(artifact["name"]), locate(artifact, self._runs)
        if not path:
            preview.note = f"not kept: {artifact.get('not_kept', 'it is no longer in the folder of the run')}"
            return preview
        preview.saved_as, preview.note = path.name, count(path.stat().st_size, "byte")
        if not self._served:
            preview.href = quote(Path(relative(path, self._runs[0].resolve())).as_posix())
        if self._left:
            self._left -= 1
            content = path.read_bytes()
            if self._served:
                preview.href = self._embedded("application/octet-stream", content)
            self._look_inside(preview, content)
        if not preview.href:
            preview.note += f", in {artifact['path']}"
        return preview

    def _look_inside(self, preview: Preview, content: bytes) -> None:
        try:
            document = open_document(content)
        except (Unreadable, Damaged) as why:
            preview.note += f"; {why}"
            return
        pictures = [data for data in (document.pictures.values() if document else [content]) if image_kind(data)]
        embedded = (self._embedded(f"image/{image_kind(data)}", data) for data in pictures[:PICTURES])
        preview.images = list(filter(None, embedded))
        if document and document.sheets:
            _corners(preview, document)
        elif document or not pictures:
            preview.text = clip(document.outline if document else readable(content) or "", TEXT_CHARS)

    def _embedded(self, media_type: str, content: bytes) -> str:
        url = f"data:{media_type};base64,{b64encode(content).decode()}"
        if len(url) > self._room:
            return ""
        self._room -= len(url)
        return url


def _corners(preview: Preview, workbook: Document) -> None:
    sheets = workbook.sheets
    for title in list(sheets)[:SHEETS]:
        preview.sheets[title] = [[one_line(cell) for cell in row[:COLUMNS]] for row in sheets[title][:ROWS]]
    is_larger = any(len(rows) > ROWS or max(map(len, rows), default=0) > COLUMNS for rows in sheets.values())
    if is_larger or len(sheets) > SHEETS:
        preview.note += "; a part is shown"
