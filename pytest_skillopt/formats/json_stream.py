"""The records of a JSON document that may be too large to hold, each with the line on which it starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

_PIECE_CHARS = 1 << 16
_DEEPEST = 200


def records_in(value: Any, key: str) -> list[Any]:
    """The entries of the lists under `key`, at any depth, or else the value itself. A bare list is a record too."""
    if isinstance(value, list):
        value = {key or "messages": value}
    return (_entries_under(value, key) if key else []) or [value]


def _entries_under(value: Any, key: str) -> list[Any]:
    if isinstance(value, dict):
        if isinstance(value.get(key), list):
            return list(value[key])
        value = list(value.values())
    if not isinstance(value, list):
        return []
    return [entry for inner in value for entry in _entries_under(inner, key)]


@dataclass
class _Open:
    """A list or an object that has begun and not ended."""

    value: Any
    line: int
    #: Its entries are handed out as they end, and not kept.
    holds_records: bool = False
    #: A list inside it holds records, so it is only their wrapping.
    wraps: bool = False
    key: str = ""


def stream_records(text: TextIO, key: str, broken: Callable[[int], None]) -> Iterator[tuple[int, Any]]:
    """The top-level values, a top-level list's entries, or in their place the entries of lists under `key`."""
    stack = [_Open([], 0, holds_records=True)]
    for line, event, value in _events(text, broken):
        parent = stack[-1]
        if event == "map_key":
            parent.key = value
        elif len(stack) > _DEEPEST:
            broken(line)
            return
        elif event == "start_map":
            stack.append(_Open({}, line))
        elif event == "start_array":
            stack.append(_open_list(stack, line, key))
        else:
            ended = stack.pop() if event in ("end_map", "end_array") else _Open(value, line)
            if not (ended.holds_records or ended.wraps):
                yield from _place(ended, stack[-1])


def _open_list(stack: list[_Open], line: int, key: str) -> _Open:
    in_record = any(outer.holds_records for outer in stack[2:])
    holds_records = len(stack) == 1 or (bool(key) and stack[-1].key == key and not in_record)
    if holds_records:
        for outer in stack:
            outer.wraps = True
    return _Open([], line, holds_records)


def _place(ended: _Open, parent: _Open) -> Iterator[tuple[int, Any]]:
    if parent.holds_records:
        is_list = isinstance(ended.value, list)
        yield ended.line, {"messages": ended.value} if is_list else ended.value
    elif isinstance(parent.value, list):
        parent.value.append(ended.value)
    else:
        parent.value[parent.key] = ended.value


def _events(text: TextIO, broken: Callable[[int], None]) -> Iterator[tuple[int, str, Any]]:
    import ijson

    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, multiple_values=True)
    line = 1
    while True:
        # A line at a time, since the parser does not say where it is.
        piece = text.readline(_PIECE_CHARS)
        failed = False
        try:
            if piece:
                parser.send(piece.encode())
            else:
                parser.close()
        except (ijson.JSONError, ValueError):
            failed = True
        for event, value in events:
            yield line, event, value
        events.clear()
        if failed:
            broken(line)
        if failed or not piece:
            return
        line += piece.endswith("\n")
