"""Reading any table or record file. Every error is an `InputError` that names the place."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.json_text import parse_json
from pytest_skillopt.formats.tables import parse_delimited
from pytest_skillopt.formats.text import read_bytes, read_text, unfenced
from pytest_skillopt.formats.values import Record, as_list, field, fold, mark_read, place_of, split_named
from pytest_skillopt.formats.workbook import parse_workbook
from pytest_skillopt.formats.yaml_text import parse_yaml

_JSON, _YAML, _DELIMITED = (".json", ".jsonl", ".ndjson", ".jsonc"), (".yaml", ".yml"), (".csv", ".tsv")
TABLES = (*_DELIMITED, ".xlsx")
SUFFIXES = (*_JSON, *_YAML, *TABLES)
_LIST_KEYS = ("items", "evals", "tests", "test_cases", "cases", "examples", "tasks", "scenarios", "data", "rows")
_SINGLE_KEYS = ("prompt", "question", "task", "query", "input", "messages")

Rows = list[tuple[dict[str, Any], Place]]


def read_document(path: Path, columns: Collection[str] = (), warn: Callable[[str], None] | None = None) -> Any:
    """A file's value. Tables, JSON Lines and YAML with many documents give a list."""
    suffix, expected = path.suffix.lower(), {fold(name) for name in columns}
    if suffix == ".xlsx":
        return parse_workbook(read_bytes(path), str(path), expected, warn)
    if suffix in _DELIMITED:
        return parse_delimited(unfenced(read_text(path)), str(path), expected)
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: cannot read this kind of file. Save it as JSON, JSONL, YAML, CSV, TSV or XLSX.")
    parse = parse_json if suffix in _JSON else parse_yaml
    values = [value for value, _ in parse(unfenced(read_text(path)), Place(str(path)))]
    if len(values) == 1:
        return values[0]
    return [entry for value in values for entry in as_list(value)] or None


def read_rows(path: Path, columns: Collection[str] = ()) -> Rows:
    """The records of a JSON, JSONL, YAML, CSV, TSV or XLSX file, each with its place.

    `columns` are names that a table's header is likely to hold; they help to find it under a title. Keys are as
    written, so look them up with `values.field`. A table's cells are text, and so is a number such as 1.10.
    """
    entries, _ = entries_of(read_document(path, columns), Place(str(path), 1))
    for entry, place in entries:
        if not isinstance(entry, dict):
            raise InputError(f"{place}: expected a record of keys and values, not {str(entry)[:40]!r}. Fix the list.")
    return entries


def entries_of(document: Any, start: Place) -> tuple[list[tuple[Any, Place]], dict[str, Any]]:
    """The entries of a list, of a list under a key such as `items` or of lists by split, and the keys around them."""
    entries, around = _unwrapped(document) if isinstance(document, dict) else (as_list(document), {})
    if len(entries) > limits.ITEMS:
        raise limits.too_many_items(start.path)
    return [(entry, place_of(entry, start)) for entry in entries if entry is not None], around


def unread_lists(around: dict[str, Any], entries: list[tuple[Any, Place]]) -> list[str]:
    """The keys around the entries that hold further items."""
    read = {id(entry) for entry, _ in entries}
    return [
        key
        for key, value in around.items()
        if isinstance(value, list)
        and not split_named(key)
        and any(id(entry) not in read and field(entry, *_SINGLE_KEYS, "instruction") is not None for entry in value)
    ]


def _unwrapped(document: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and (not value or any(isinstance(entry, dict) for entry in value))
    }
    if field(document, *_SINGLE_KEYS) is not None and not field(lists, "items", "evals"):
        return [document], {}
    if splits := [key for key in lists if split_named(key)]:
        mark_read(document, *splits)
        return [_with(entry, "split", key) for key in splits for entry in lists[key]], document
    for name in map(fold, _LIST_KEYS):
        if (key := next((key for key in lists if fold(key) == name), None)) is not None:
            mark_read(document, key)
            return lists[key], document
    if document and all(isinstance(value, dict) for value in document.values()):
        mark_read(document, *document)
        return [_with(entry, "id", key) for key, entry in document.items()], {}
    others = [key for key in lists if fold(key) not in ("checks", "assertions", "choices", "mocks", "turns")]
    if len(others) == 1 and field(document, "id") is None:
        mark_read(document, others[0])
        return lists[others[0]], document
    return [document], {}


def _with(entry: Any, key: str, value: str) -> Any:
    if not isinstance(entry, Record) or field(entry, key) is not None:
        return entry
    extended = Record([*entry.items(), (key, value)], entry.line)
    extended.asked = entry.asked
    return extended
