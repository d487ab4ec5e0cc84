"""What is inside a workbook, a Word file, a slide deck or a PDF. The kind is told from the bytes, not the name."""

from __future__ import annotations

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

from pytest_skillopt.core.limits import MEGABYTE
from pytest_skillopt.core.text import one_line
from pytest_skillopt.formats.workbook import shown

MOST_UNPACKED, MOST_CELLS, MOST_PAGES = 64 * MEGABYTE, 1_000_000, 500
#: Further pictures of a PDF are only counted.
_MOST_DECODED = 20
#: The suffixes of the kinds that need the extra, with the module that reads each.
READERS = {".docx": "docx", ".pptx": "pptx", ".pdf": "pypdf"}
INSTALL = 'in a checkout, run pip install ".[documents]"'
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_WORD_MARGINS = re.compile(r"/word/(header|footer|footnotes|endnotes|comments)\d*\.xml")
_DRAWN = re.compile(r"\w+/(charts/chart|diagrams/data)\w*\.xml|(xl|ppt)/(comments[\w/]*|drawings/drawing\d+)\.xml")


class Unreadable(Exception):
    """The document may be sound, but cannot be read here."""


class Damaged(Exception):
    """It starts as a document does, and is none."""


@dataclass(frozen=True)
class Document:
    #: Its own words and numbers, and nothing else. A table's row is a line, with tabs between its cells.
    text: str
    #: The same for a reader, who also needs to know where each part is and how it is styled.
    outline: str
    formulas: str = ""
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    #: A workbook's rows by sheet. A formula with no saved result stands for itself.
    sheets: Mapping[str, list[list[str]]] = field(default_factory=dict)


@lru_cache(maxsize=8)  # Each of an item's checks asks for the same file.
def open_document(content: bytes) -> Document | None:
    """None for any other kind of file. Raises `Unreadable` or `Damaged`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if content.startswith(b"%PDF-"):
                return _pdf(content)
            return _office(content) if content.startswith(b"PK\x03\x04") else None
    except (Unreadable, Damaged):
        raise
    except ImportError:
        raise Unreadable(f"reading it needs an extra: {INSTALL}") from None
    except Exception as error:  # The libraries let out whatever their parsers raise.
        raise Damaged(f"it is damaged ({type(error).__name__}: {one_line(str(error))})") from None


def unpacked(content: bytes) -> dict[str, bytes]:
    """The files in a ZIP archive."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_UNPACKED:
                raise Unreadable(f"it unpacks to over {MOST_UNPACKED // MEGABYTE} MB")
            return {name: archive.read(name) for name in sorted(archive.namelist()) if not name.endswith("/")}
    except Unreadable:
        raise
    except Exception as error:  # Each method of compression has errors of its own.
        raise Damaged(f"it is damaged ({one_line(str(error))})") from None


def _office(content: bytes) -> Document | None:
    parts = unpacked(content)
    readers: dict[str, Callable[[bytes], Document]] = {"xl": _workbook, "word": _word, "ppt": _slides}
    folders = {name.partition("/")[0] for name in parts}
    read = next((read for folder, read in readers.items() if folder in folders), None)
    if not read or "[Content_Types].xml" not in parts:
        return None
    document = read(content)
    text, outline = [document.text], [document.outline]
    # Charts, diagrams and comments are alike in all three kinds, and the libraries read few of them.
    for name in filter(_DRAWN.fullmatch, parts):
        nodes = [(node.tag.rpartition("}")[2], node.text) for node in ElementTree.fromstring(parts[name]).iter()]
        words = " ".join(said for tag, said in nodes if said and tag in ("t", "v", "text"))
        kinds = "".join(f" {tag}" for tag, _ in nodes if tag.endswith("Chart"))
        ranges = "".join(f" {said}" for tag, said in nodes if tag == "f")
        if words or kinds:
            text.append(words)
            outline.append(f"[{name.rpartition('/')[2].removesuffix('.xml')}{kinds}{ranges}] {words}")
    pictures = {name.rpartition("/")[2]: data for name, data in parts.items() if "/media/" in name}
    return replace(document, text="\n".join(text), outline="\n".join(outline), pictures=pictures)


def _workbook(content: bytes) -> Document:
    from openpyxl import load_workbook

    results, sources = (load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False))
    text: list[str] = []
    outline: list[str] = []
    formulas: list[str] = []
    sheets: dict[str, list[list[str]]] = {}
    room = MOST_CELLS
    for sheet, source in zip(results.worksheets, sources.worksheets, strict=True):
        text.append(sheet.title)
        outline.append(f"[sheet{'' if sheet.sheet_state == 'visible' else ', hidden'}] {sheet.title}")
        rows = sheets[sheet.title] = []
        for pairs in zip(_rows(sheet), _rows(source), strict=True):
            if (room := room - len(pairs[0])) < 0:
                raise Unreadable(f"it has over {MOST_CELLS:,} cells")
            cells = [(shown(result), _formula(cell), cell) for result, cell in zip(*pairs, strict=True)]
            if filled := [each for each in cells if each[0] or each[1]]:
                text.append("\t".join(value for value, _, _ in cells).rstrip("\t"))
                outline.append(" | ".join(_cell(*each) for each in filled))
                formulas += [formula for _, formula, _ in filled if formula]
                rows.append([value or formula for value, formula, _ in cells])
    return Document("\n".join(text), "\n".join(outline), "\n".join(formulas), sheets=sheets)


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Some writers state a wrong size.
    return sheet.iter_rows()


def _formula(cell: Any) -> str:
    """An array's formula is an object."""
    return str(getattr(cell.value, "text", cell.value)) if cell.data_type == "f" else ""


def _cell(value: str, formula: str, cell: Any) -> str:
    remarks = []
    if formula:
        remarks.append(formula if value else f"{formula}, no saved result")
    if cell.has_style:
        remarks += [name for name in ("bold", "italic") if getattr(cell.font, name)]
        if cell.number_format != "General":
            remarks.append(f"format {cell.number_format}")
        fill = cell.fill.fgColor if getattr(cell.fill, "patternType", None) else None
        colours = (("text", cell.font.color), ("fill", fill))
        remarks += [f"{what} #{one.rgb[-6:]}" for what, one in colours if one is not None and one.type == "rgb"]
    return " ".join(filter(None, (f"{cell.coordinate}:", value, f"({'; '.join(remarks)})" if remarks else "")))


def _word(content: bytes) -> Document:
    import docx

    document = docx.Document(io.BytesIO(content))
    lines = list(_word_lines(document.element))
    for part in document.part.package.iter_parts():
        if margin := _WORD_MARGINS.fullmatch(part.partname):
            lines += [(margin[1], line) for _, line in _word_lines(ElementTree.fromstring(part.blob))]
    return _labelled(lines)


def _word_lines(element: Any) -> Iterator[tuple[str, str]]:
    """By the XML, since the library's paragraphs leave out tracked insertions, text boxes and content controls."""
    for child in element:
        if child.tag == f"{_WORD}tr":
            cells = [cell for cell in child if cell.tag in (f"{_WORD}tc", f"{_WORD}sdt")]
            yield "row", "\t".join(" ".join(line for _, line in _word_lines(cell)).strip() for cell in cells)
        elif child.tag == f"{_WORD}p":
            style = child.find(f"{_WORD}pPr/{_WORD}pStyle")
            yield "" if style is None else style.get(f"{_WORD}val"), _word_text(child)
        else:
            yield from _word_lines(child)


def _word_text(element: Any) -> str:
    tag = str(element.tag).rpartition("}")[2]
    if tag == "t":
        return str(element.text or "")
    if tag in ("pPr", "del", "moveFrom", "Fallback"):  # A fallback repeats a text box.
        return ""
    if tag == "txbxContent":
        return "".join(f"\n{line}" for _, line in _word_lines(element)) + "\n"
    return _WORD_MARKS.get(tag) or "".join(map(_word_text, element))


def _slides(content: bytes) -> Document:
    from pptx import Presentation

    lines = []
    for number, slide in enumerate(Presentation(io.BytesIO(content)).slides, 1):
        lines.append((f"slide {number}", "\n".join(filter(None, _shape_lines(slide.shapes)))))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame):
            lines.append(("notes", notes.text))
    return _labelled(lines, empty=True)


def _shape_lines(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if shape.has_text_frame:
            yield shape.text_frame.text.replace("\v", "\n")
        elif getattr(shape, "has_table", False):
            yield from ("\t".join(cell.text for cell in row.cells) for row in shape.table.rows)
        else:
            yield from _shape_lines(getattr(shape, "shapes", ()))


def _pdf(content: bytes) -> Document:
    from pypdf import PdfReader
    from pypdf.errors import DependencyError, LimitReachedError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # It reports each flaw that it gets over.
    try:
        reader = PdfReader(io.BytesIO(content))
        if reader.is_encrypted and not reader.decrypt(""):
            raise Unreadable("it has a password")
        if len(reader.pages) > MOST_PAGES:
            raise Unreadable(f"it has over {MOST_PAGES} pages")
        lines = []
        pictures: dict[str, bytes] = {}
        for number, page in enumerate(reader.pages, 1):
            lines.append((f"page {number}", page.extract_text().strip()))
            notes = (note.get_object().get("/Contents") for note in page.annotations or ())
            lines += [("note", note) for note in notes if isinstance(note, str)]
            for index in range(len(page.images)):
                pictures[f"page{number}-{index + 1}"] = (
                    _pdf_picture(page, index) if len(pictures) < _MOST_DECODED else b""
                )
        fields = (reader.get_fields() or {}).items()
        lines += [(f"field {name}", str(one.value or "").removeprefix("/")) for name, one in fields]
    except (DependencyError, LimitReachedError) as error:
        raise Unreadable(one_line(str(error))) from None
    return replace(_labelled(lines, empty=True), pictures=pictures)


def _pdf_picture(page: Any, index: int) -> bytes:
    try:
        return bytes(page.images[index].data)
    except Exception:  # The text is still worth having.
        return b""


def _labelled(lines: list[tuple[str, str]], *, empty: bool = False) -> Document:
    """With `empty`, the outline keeps the parts that hold no text, such as a blank page."""
    outline = (f"[{label}] {line}" if label else line for label, line in lines if line or empty)
    return Document("\n".join(line for _, line in lines if line), "\n".join(outline))
