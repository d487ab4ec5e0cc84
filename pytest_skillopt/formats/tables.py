"""Rows of cells into records: finding the delimiter and the header."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.values import Record, fold

#: A line number and its cells.
Row = tuple[int, list[str]]
#: The header must be among this many rows that are not blank.
HEADER_ROWS = 30
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


def parse_delimited(text: str, path: str, expected: Collection[str]) -> list[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE_BYTES))
    if hint := _EXCEL_HINT.match(text):
        text, delimiter = text[hint.end() - 1 :], hint[1]
    else:
        candidates = "\t,;|" if path.lower().endswith(".tsv") else ",;\t|"
        delimiter = max(candidates, key=lambda candidate: _fit(text, candidate, expected))
    try:
        return records_of(_rows(text, path, delimiter, csv.QUOTE_MINIMAL), path, expected)
    except InputError:
        if delimiter != "\t":
            raise
        # Many programs write TSV with no quoting, so a cell may start with a quote of its own.
        return records_of(_rows(text, path, delimiter, csv.QUOTE_NONE), path, expected)


def _rows(text: str, path: str, delimiter: str, quoting: int) -> Iterator[Row]:
    line = 1
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except (csv.Error, ValueError) as error:
        fix = 'Close the quote, and write a quote inside a cell as ""'
        raise InputError(f"{path}:{line}: cannot read the row ({error}). {fix}.") from None


def _fit(text: str, delimiter: str, expected: Collection[str]) -> tuple[int, int]:
    """How well a delimiter fits: expected names in one row, then rows of one width."""
    rows: list[list[str]] = []
    with suppress(InputError):
        rows.extend(cells for _, cells in islice(_rows(text, "", delimiter, csv.QUOTE_MINIMAL), HEADER_ROWS))
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max((_known(cells, expected) for cells in rows), default=0), max(widths.values(), default=0)


def _known(cells: list[str], expected: Collection[str]) -> int:
    return len({fold(cell) for cell in cells if len(cell) < 100}.intersection(expected))


def has_columns(rows: Iterable[Row], expected: Collection[str]) -> bool:
    return any(_known(cells, expected) for _, cells in islice(rows, HEADER_ROWS))


def records_of(rows: Iterator[Row], path: str, expected: Collection[str]) -> list[Record]:
    """The header is the first row with the most expected names, or with none, the first of the fullest."""
    top = list(islice(rows, HEADER_ROWS))
    if not top:
        return []
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in top]
    usual = Counter(size for size in filled if size > 1).most_common(1) or [(1, 0)]
    index = max(range(len(top)), key=lambda at: (_known(top[at][1], expected), filled[at] >= usual[0][0]))
    names = [cell.strip() for cell in top[index][1]]
    if len(names) > limits.COLUMNS:
        raise InputError(f"{path}:{top[index][0]}: over the limit of {limits.COLUMNS:,} columns. Remove some.")
    repeated = {name for name, times in Counter(names).items() if name and times > 1}
    records = []
    for line, cells in chain(top[index + 1 :], rows):
        cells = [cell.strip() for cell in cells]
        if cells != names:
            records.append(_record(names, repeated, cells, Place(path, line)))
        if len(records) > limits.ITEMS:
            raise limits.too_many_items(path)
    return records


def _record(names: list[str], repeated: set[str], cells: list[str], place: Place) -> Record:
    if any(cells[len(names) :]):
        raise InputError(
            f"{place}: the row has {len(cells)} cells and the header {len(names)}. "
            "Put quotes round a cell that holds the delimiter, or name the column."
        )
    pairs = list(zip(names, chain(cells, [""] * len(names)), strict=False))
    record = Record(((name, cell) for name, cell in pairs if name), place.line)
    record.update({name: [cell for other, cell in pairs if other == name and cell] for name in repeated})
    return record
