"""Reading the rows of a damaged SQLite file page by page, since SQL loses every row under a damaged page.

The layout is that of sqlite.org/fileformat2.html. Nothing here is trusted: the caller verifies each row's checksum.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

#: SQLite's default. The header that would say so may be the damaged part.
PAGE_BYTES = 4096
_TABLE_LEAF = b"\x0d"
#: How much of a row lies in its own page. The rest is in a chain of overflow pages.
_MOST_LOCAL = PAGE_BYTES - 35
_LEAST_LOCAL = (PAGE_BYTES - 12) * 32 // 255 - 23
_LOG_HEADER, _FRAME_HEADER = 32, 24

Pages = dict[int, memoryview]


def text_rows(path: Path) -> list[list[str]]:
    """The rows that hold only text, of any table, oldest first."""
    pages = _pages(path)
    found = []
    for page in pages.values():
        for offset in _cell_offsets(page):
            with suppress(IndexError, KeyError, ValueError):
                found.append(_row(page, offset, pages))
    return [values for _, values in sorted(found)]


def _pages(path: Path) -> Pages:
    """By number. The write-ahead log has the newer copy of a page."""
    data = memoryview(path.read_bytes())
    pages = {}
    for start in range(0, len(data), PAGE_BYTES):
        pages[start // PAGE_BYTES + 1] = data[start : start + PAGE_BYTES]
    with suppress(FileNotFoundError):
        log = memoryview(Path(f"{path}-wal").read_bytes())
        salt, frame_bytes = log[16:24], _FRAME_HEADER + PAGE_BYTES
        for start in range(_LOG_HEADER, len(log) - frame_bytes + 1, frame_bytes):
            frame = log[start : start + frame_bytes]
            if frame[8:16] == salt:
                pages[int.from_bytes(frame[:4])] = frame[_FRAME_HEADER:]
    return pages


def _cell_offsets(page: memoryview) -> Iterator[int]:
    if page[:1] == _TABLE_LEAF:
        end = 8 + 2 * int.from_bytes(page[3:5])
        for start in range(8, min(end, len(page)), 2):
            yield int.from_bytes(page[start : start + 2])


def _row(page: memoryview, offset: int, pages: Pages) -> tuple[int, list[str]]:
    size, offset = _varint(page, offset)
    row_id, offset = _varint(page, offset)
    if size > len(pages) * PAGE_BYTES:
        raise ValueError("the row is longer than the file")
    local = _local_bytes(size)
    record = bytearray(page[offset : offset + local])
    following = int.from_bytes(page[offset + local : offset + local + 4])
    for _ in range(local, size, PAGE_BYTES - 4):
        overflow = pages[following]
        following = int.from_bytes(overflow[:4])
        record += overflow[4:]
    return row_id, _texts(record)


def _local_bytes(size: int) -> int:
    if size <= _MOST_LOCAL:
        return size
    local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % (PAGE_BYTES - 4)
    return local if local <= _MOST_LOCAL else _LEAST_LOCAL


def _texts(record: bytearray) -> list[str]:
    header_end, offset = _varint(record, 0)
    start, values = header_end, []
    while offset < header_end:
        kind, offset = _varint(record, offset)
        if kind < 13 or kind % 2 == 0:
            raise ValueError("the value is not text")
        end = start + (kind - 13) // 2
        values.append(record[start:end].decode())
        start = end
    return values


def _varint(data: memoryview | bytearray, offset: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    value = 0
    for at in range(offset, offset + 8):
        value = value << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError("the number is too large")
