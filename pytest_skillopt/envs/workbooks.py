"""Comparing workbooks cell by cell, by SpreadsheetBench's rules for values (Ma et al. 2024)."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from pytest_skillopt.core.limits import UNPACKED_BYTES
from pytest_skillopt.core.text import one_line

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell, MergedCell
    from openpyxl.worksheet.worksheet import Worksheet

DAY_ZERO = datetime.datetime(1899, 12, 30)
PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_SHEETS = 5, 20, 12
SHOWN_DIFFERENCES = 5
_RANGE = re.compile(r"(?:(?P<sheet>.+)!)?['\"]?(?P<cells>\$?[A-Z]{0,3}\$?\d*(?::\$?[A-Z]{0,3}\$?\d*)?)['\"]?", re.I)
#: As B2:30 is, for B2:B30.
_ONE_COLUMN = re.compile(r"^([A-Z]+)(\d+):(\d+)$")
#: In a sheet's XML: a formula that depends on the day, or one with no stored value. Text may well be empty.
_STALE = re.compile(
    rb'<f\b[^<>]*>[^<]*\b(?:TODAY|NOW)\(|<c (?![^>]*t="str")[^>]*><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v\s*/>|<v></v>)?</c>'
)
#: Excel marks its later functions so, and LibreOffice writes one that it does not know in lower case.
_UNKNOWN = re.compile(r"_xlfn\.(?:_xlws\.)?([a-z][a-z.]*)\(")
# A comma inside a quoted sheet name does not part two ranges.
_PART = re.compile(r"\s*('[^'!]*'![^,]*|[^,]+)")


def open_workbook(content: bytes, *, formulas: bool = False) -> Workbook:
    """Raises ValueError for bytes that are no workbook."""
    import openpyxl

    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > UNPACKED_BYTES:
            raise ValueError(f"it unpacks to over {UNPACKED_BYTES >> 20} MB")
        with warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(io.BytesIO(content), data_only=not formulas)
    except Exception as error:  # openpyxl lets out whatever its zip and XML parsers raise.
        raise ValueError(f"not a readable .xlsx workbook ({one_line(str(error))})") from None


def comparable(value: object) -> object:
    """Numbers to two decimals, dates as whole serial days, times to the minute, and empty as None."""
    if isinstance(value, datetime.datetime):
        return round((value - DAY_ZERO) / datetime.timedelta(days=1))
    if isinstance(value, datetime.time):
        return str(value)[:-3]
    if isinstance(value, int | float | str):
        try:
            return round(float(value), 2)
        except ValueError:
            return value or None
    return value


def ranges(position: str, default_sheet: str = "") -> list[tuple[str, str]]:
    """The sheet and cells of each range in a text such as `'Q1'!A1:B4,C2`. Raises ValueError."""
    from openpyxl.utils import range_boundaries

    found = []
    for part in filter(None, map(str.strip, _PART.findall(position.replace("：", ":")))):
        match = _RANGE.fullmatch(part)
        if not match or not match["cells"].strip("$:"):
            raise ValueError(f"{part!r} is not a range such as Sheet1!A1:B4")
        cells = _ONE_COLUMN.sub(r"\1\2:\1\3", match["cells"].upper())
        range_boundaries(cells)
        found.append(((match["sheet"] or default_sheet).strip("'\""), cells))
    if not found:
        raise ValueError("it names no cells")
    return found


def differences(expected: bytes, produced: bytes, where: list[tuple[str, str]]) -> list[str]:
    """The first few cells that differ. Raises ValueError when the fault lies with `expected`."""
    wanted = open_workbook(expected)
    try:
        given = open_workbook(produced)
    except ValueError as error:
        return [f"the output is {error}"]
    found: list[str] = []
    for name, cells in where:
        if (right := _sheet(wanted, name)) is None:
            raise ValueError(f"the answer workbook has no sheet {name!r}")
        if (sheet := _sheet(given, right.title)) is None:
            return [f"the output has no sheet {right.title!r}"]
        found += islice(_different_cells(right, sheet, cells), SHOWN_DIFFERENCES)
    return found[:SHOWN_DIFFERENCES]


def _sheet(book: Workbook, name: str) -> Worksheet | None:
    """The first, if there is no name. As in Excel, case does not tell sheets apart."""
    alike = (sheet for sheet in book.worksheets if not name or sheet.title.strip().lower() == name.strip().lower())
    return book[name] if name in book else next(alike, None)


def _cells(sheet: Worksheet, cells: str, *others: Worksheet) -> Iterator[Cell | MergedCell]:
    """Those of a range, up to where this sheet and the others are empty."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = range_boundaries(cells)
    width, height = max(each.max_column for each in (sheet, *others)), max(each.max_row for each in (sheet, *others))
    for row in range(top or 1, min(bottom or height, height) + 1):
        for column in range(left or 1, min(right or width, width) + 1):
            yield sheet.cell(row, column)


def _different_cells(wanted: Worksheet, given: Worksheet, cells: str) -> Iterator[str]:
    for right in _cells(wanted, cells, given):
        value = given[right.coordinate].value
        if comparable(right.value) != comparable(value):
            yield f"{wanted.title}!{right.coordinate} is {value!r}, not {right.value!r}"


def uncalculated(content: bytes, where: list[tuple[str, str]]) -> bytes | None:
    """The workbook less its formulas' stored values, which a calculator would trust. None if the ranges need none."""
    book, saved = open_workbook(content, formulas=True), io.BytesIO()
    for name, cells in where:
        # With no name it is the answer's first sheet, which need not come first here.
        for sheet in filter(None, [_sheet(book, name)] if name else book.worksheets):
            # An array formula fills cells other than its own.
            if sheet.array_formulae or any(cell.data_type == "f" for cell in _cells(sheet, cells)):
                book.save(saved)
                return saved.getvalue()
    return None


def is_stale(content: bytes) -> bool:
    """Whether some formula's stored value is missing, or may be another day's."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as parts:
        return any(_STALE.search(parts.read(name)) for name in parts.namelist() if name.startswith("xl/worksheets/"))
    return False


def unknown_function(calculated: bytes, where: list[tuple[str, str]]) -> str:
    """One of Excel's that the ranges need and LibreOffice did not know. Empty if there is none."""
    book, values = open_workbook(calculated, formulas=True), open_workbook(calculated)
    for name, cells in where:
        sheet = _sheet(book, name)
        for cell in _cells(sheet, cells) if sheet else ():
            if cell.data_type != "f":
                continue
            # The error may come from a cell that this one reads.
            is_spoilt = values[cell.parent.title][cell.coordinate].value == "#NAME?"
            suspects = (each for page in book for row in page.rows for each in row) if is_spoilt else [cell]
            formulas = (str(getattr(each.value, "text", each.value)) for each in suspects if each.data_type == "f")
            if found := next(filter(None, map(_UNKNOWN.search, formulas)), None):
                return found[1].upper()
            if is_spoilt:
                return ""
    return ""


def preview(content: bytes) -> str:
    """Each sheet's size and first rows, for the prompt."""
    lines = []
    for sheet in open_workbook(content, formulas=True).worksheets[:PREVIEW_SHEETS]:
        lines.append(f"Sheet {sheet.title!r}, cells {sheet.dimensions}:")
        rows = sheet.iter_rows(
            max_row=min(sheet.max_row, PREVIEW_ROWS), max_col=min(sheet.max_column, PREVIEW_COLUMNS), values_only=True
        )
        lines += [" | ".join("" if value is None else one_line(str(value), 40) for value in row) for row in rows]
    return "\n".join(lines)
