"""Comparing workbooks cell by cell, by SpreadsheetBench's rules for values (Ma et al. 2024)."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from pytest_skillopt.core.limits import UNPACKED_BYTES
from pytest_skillopt.core.text import one_line

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.worksheet.worksheet import Worksheet

DAY_ZERO = datetime.datetime(1899, 12, 30)
PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_SHEETS = 5, 20, 12
SHOWN_DIFFERENCES = 5
_RANGE = re.compile(r"(?:(?P<sheet>.+)!)?['\"]?(?P<cells>\$?[A-Z]{0,3}\$?\d*(?::\$?[A-Z]{0,3}\$?\d*)?)['\"]?", re.I)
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
        range_boundaries(match["cells"])
        found.append(((match["sheet"] or default_sheet).strip("'\""), match["cells"].upper()))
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
    for sheet, cells in where:
        name = sheet or wanted.sheetnames[0]
        if name not in wanted:
            raise ValueError(f"the answer workbook has no sheet {name!r}")
        if name not in given:
            return [f"the output has no sheet {name!r}"]
        found += islice(_different_cells(wanted[name], given[name], cells), SHOWN_DIFFERENCES)
    return found[:SHOWN_DIFFERENCES]


def _different_cells(wanted: Worksheet, given: Worksheet, cells: str) -> Iterator[str]:
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = range_boundaries(cells)
    # Cells beyond both sheets' used area are empty in both.
    width, height = max(wanted.max_column, given.max_column), max(wanted.max_row, given.max_row)
    for row in range(top or 1, min(bottom or height, height) + 1):
        for column in range(left or 1, min(right or width, width) + 1):
            right_cell, value = wanted.cell(row, column), given.cell(row, column).value
            if comparable(right_cell.value) != comparable(value):
                yield f"{wanted.title}!{right_cell.coordinate} is {value!r}, not {right_cell.value!r}"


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
