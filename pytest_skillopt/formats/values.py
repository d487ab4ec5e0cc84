"""What the parsers give, and how its loose spellings become text, numbers and flags."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from pytest_skillopt.core.types import Place

_YES = {"true", "yes", "y", "on", "1", "1.0", "x"}
_NO = {"false", "no", "n", "off", "0", "0.0", ""}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
_GROUPING_SPACE = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Record(dict[str, Any]):
    """A mapping that knows where it was written, and which keys a reader has asked it for."""

    __slots__ = ("asked", "key_lines", "line")

    def __init__(self, pairs: Iterable[tuple[str, Any]] = (), line: int = 0) -> None:
        super().__init__(pairs)
        self.line = line
        self.key_lines: dict[str, int] | None = None
        #: Folded names. Empty for a record that is data, such as a schema, and is taken whole.
        self.asked: set[str] = set()


class Bare(str):
    """An unquoted scalar such as 1.10 or True. It stays text, since its typed value is spelt otherwise."""

    __slots__ = ("typed",)
    typed: Any


def scalar(text: str, typed: Any) -> Any:
    if as_text(typed) == text:
        return typed
    bare = Bare(text)
    bare.typed = typed
    return bare


def place_of(value: Any, around: Place) -> Place:
    return Place(around.path, value.line) if isinstance(value, Record) and value.line else around


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Nested mappings and lists, in built-in types, with every other value in them changed."""
    if isinstance(value, Mapping):
        return {key: map_leaves(inner, change) for key, inner in value.items()}
    return [map_leaves(inner, change) for inner in value] if isinstance(value, list) else change(value)


def plain(value: Any) -> Any:
    """The value in built-in types, with bare scalars typed."""
    return map_leaves(value, lambda leaf: leaf.typed if isinstance(leaf, Bare) else leaf)


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """The same for `must_pass`, `Must Pass`, `must-pass` and `mustPass`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def spellings(**names: str) -> dict[str, str]:
    """A table from folded spellings to names. Each name's other spellings are separated by spaces."""
    return {fold(spelling): name for name, others in names.items() for spelling in (name, *others.split())}


def field(record: Any, *names: str) -> Any:
    """The value of the first of these keys that has one, in any letter case."""
    if not isinstance(record, Mapping):
        return None
    folded = {fold(key): value for key, value in record.items()}
    for name in names:
        mark_read(record, name)
        if not is_blank(value := folded.get(fold(name))):
            return value
    return None


def mark_read(record: Any, *names: str) -> None:
    """Note keys that are dealt with other than through `field`, so that no warning calls them unused."""
    if isinstance(record, Record):
        record.asked.update(map(fold, names))


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    if is_blank(value):
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a mapping. Write it as names with values")
    return value


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if is_blank(value) else [value]


def as_text(value: Any, what: str = "the value") -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"{what} must be one text, not a {'list' if isinstance(value, list) else 'mapping'}. Quote it")
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def text_at(record: Any, name: str) -> str:
    """The text under a key, or "". The error for any other value names the key."""
    return as_text(field(record, name), f'"{name}"')


def text_of(value: Any) -> str:
    """As `as_text`, but a mapping or a list is written as JSON."""
    return json.dumps(plain(value), ensure_ascii=False) if isinstance(value, dict | list) else as_text(value)


def as_id(value: Any) -> str:
    """Spreadsheets and data frames turn the id 2 into 2.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", as_text(value, '"id"').strip())


def as_flag(value: Any, what: str) -> bool:
    word = as_text(value, what).strip().lower()
    if word not in _YES | _NO:
        raise ValueError(f"{what} is {word!r}. Write true or false")
    return word in _YES


def skip_reason(value: Any) -> str:
    """A "skip" is a flag or the reason itself. "" means that it runs."""
    text = as_text(value, '"skip"').strip()
    if text.lower() in _YES:
        return "skipped by the suite"
    return "" if text.lower() in _NO else text


def as_number(value: Any, what: str) -> float:
    text = unicodedata.normalize("NFKC", as_text(value, what)).strip().replace("\N{MINUS SIGN}", "-")
    text = _GROUPING_SPACE.sub("", text)
    if _AMBIGUOUS.fullmatch(text):
        raise ValueError(f"{what} is {text}, which reads two ways. Write {text.replace(',', '')} or use a point")
    try:
        number = float(text.replace(",", "" if _GROUPED.fullmatch(text) else "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{what} is {text!r}. Write a number")
    return number


_NAMES = spellings(train="training", val="valid validation dev development", test="testing holdout held_out")


def split_named(name: str) -> str:
    """The split that a name such as `Validation` or `dev` means, or ""."""
    return _NAMES.get(fold(name), "") if not name.startswith((".", "_")) else ""
