"""Excel workbooks, with each cell as the text that its author saw."""

from __future__ import annotations

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, time
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.formats.tables import Row, has_columns, records_of
from pytest_skillopt.formats.values import Record, as_text, field, split_named

_EXCEL_ROWS = 1_048_576
_DIGITS_FORMAT = re.compile(r"(0+)(?:\.(0+))?(%?)")
_ESCAPED_RETURN = re.compile(r"(?:_x000D_|\r)\n?")


def parse_workbook(
    data: bytes, path: str, expected: Collection[str], warn: Callable[[str], None] | None = None
) -> list[Record]:
    """The sheets named for splits, else the first sheet with an expected column, else the first with any rows."""
    sheets = {title: rows for title, rows in _opened(data, path).items() if rows}
    records = []
    read = list(filter(split_named, sheets))
    for title in read:
        for record in records_of(iter(sheets[title]), path, expected):
            if not field(record, "split"):
                record["split"] = title
            records.append(record)
    if sheets and not records:
        read = [max(sheets, key=lambda title: has_columns(sheets[title], expected))]
        records = records_of(iter(sheets[read[0]]), path, expected)
    for title, rows in sheets.items():
        if warn and title not in read and has_columns(rows, expected):
            warn(f"{path}: the sheet {title!r} is not read. Move its rows to {read[0]!r}, or name sheets for splits.")
    return records


def parse_sheet(data: bytes, path: str, sheet: str, expected: Collection[str]) -> list[Record]:
    """The sheet of this title, or of this number from 1."""
    sheets = _opened(data, path)
    known = {str(number): rows for number, rows in enumerate(sheets.values(), 1)} | sheets
    if sheet not in known:
        raise InputError(f"{path}: it has no sheet {sheet!r}. Name one of {', '.join(sheets)}.")
    return records_of(iter(known[sheet]), path, expected)


def _opened(data: bytes, path: str) -> dict[str, list[Row]]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles and extensions, which are not read.
            return _sheets(data, path)
    except InputError:
        raise
    except Exception as error:  # openpyxl raises whatever its ZIP and XML parsers do.
        cause = f"{type(error).__name__}: {error}"[:200]
        raise InputError(f"{path}: not a readable workbook ({cause}). Save it as .xlsx with no password.") from None


def _sheets(data: bytes, path: str) -> dict[str, list[Row]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > limits.UNPACKED_BYTES:
            limit = limits.UNPACKED_BYTES // limits.MEGABYTE
            raise InputError(f"{path}: the workbook unpacks to over the limit of {limit} MB. Split it.")
    results, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False))
    visible = [sheet for sheet in results.worksheets if sheet.sheet_state == "visible"]
    return {sheet.title: list(_rows(sheet, formulas[sheet.title], path)) for sheet in visible}


def _rows(results: Any, formulas: Any, path: str) -> Iterator[Row]:
    results.reset_dimensions()  # Some writers state a wrong size.
    formulas.reset_dimensions()
    for line, (cells, sources) in enumerate(zip(results.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if line > _EXCEL_ROWS or any(cell.value is not None for cell in cells[limits.COLUMNS :]):
            raise InputError(f"{path}:{line}: over the limit of {limits.COLUMNS:,} columns or Excel's rows. Trim it.")
        for cell, source in zip(cells, sources, strict=True):
            unsaved = source.data_type == "f" and cell.value is None and cell.data_type == "n"
            if unsaved or cell.data_type == "e":
                cause = "a formula with no saved result" if unsaved else f"the error {cell.value}"
                raise InputError(f"{path}:{line}: cell {source.coordinate} is {cause}. Fix it and save in Excel.")
        texts = [shown(cell) for cell in cells[: limits.COLUMNS]]
        if any(text.strip() for text in texts):
            yield line, texts


def shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return _ESCAPED_RETURN.sub("\n", as_text(value))
    if digits := _DIGITS_FORMAT.fullmatch(cell.number_format or ""):
        places = len(digits[2] or "")
        width = len(digits[1]) + places + bool(places)
        return f"{value * (100 if digits[3] else 1):0{width}.{places}f}{digits[3]}"
    return f"{value:.15g}"
