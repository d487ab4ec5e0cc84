"""One row of a benchmark's data. Its errors are ValueErrors that name the column and the fix."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats import values

_BRACED = re.compile(r"\{([^{}\n]+)\}")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})[\s,]*)+\]")


@dataclass(frozen=True)
class Row:
    cells: Mapping[str, Any]
    place: Place
    #: `env.columns`: for a field, the column that holds it or a template such as "Q: {question}".
    columns: Mapping[str, str]

    def get(self, name: str, *aliases: str) -> Any:
        """A field's value, or None. Unless `env.columns` places it, the first column of these names has it."""
        if name not in self.columns:
            return values.field(self.cells, name, *aliases)
        source = self.columns[name]
        if not _BRACED.search(source):
            return self._cell(source)
        filled = [_as_text(self._cell(column)) for column in _BRACED.findall(source) if self._has(column)]
        if not any(filled):
            return None
        return _BRACED.sub(lambda found: _as_text(self._cell(found[1])) if self._has(found[1]) else found[0], source)

    def text(self, name: str, *aliases: str, required: bool = True) -> str:
        text = _as_text(self.get(name, *aliases))
        if required and not text:
            raise self.lacks(name)
        return text

    def texts(self, name: str, *aliases: str) -> list[str]:
        """A field that holds one text or several: a list, a list written out in a cell, or SQuAD's {"text": […]}."""
        texts = [_as_text(_inner_text(entry)) for entry in values.as_list(_inner_text(self.listed(name, *aliases)))]
        if not any(texts):
            raise self.lacks(name)
        return list(dict.fromkeys(filter(None, texts)))

    def listed(self, name: str, *aliases: str) -> Any:
        """As `get`, but a cell such as `['a', 'b']` is the list that it spells. `[0, 1]` may be an answer, so stays."""
        value = self.get(name, *aliases)
        if isinstance(value, str) and _QUOTED_LIST.fullmatch(value.strip()):
            with suppress(ValueError):
                return json.loads(value)
            # One by one: pandas writes an array with no commas, and Python would join its texts.
            with suppress(ValueError, SyntaxError):
                return [ast.literal_eval(quoted) for quoted in re.findall(_QUOTED, value)]
        return value

    def lacks(self, name: str) -> ValueError:
        filled = one_line(", ".join(key for key, value in self.cells.items() if not values.is_blank(value)), 200)
        return ValueError(f"the row has no {name}, only {filled or 'blanks'}. Fill it in, or set env.columns.{name}")

    def _has(self, column: str) -> bool:
        return values.fold(column) in map(values.fold, self.cells)

    def _cell(self, column: str) -> Any:
        return self.cells[column] if column in self.cells else values.field(self.cells, column)


def columns_named(source: str) -> list[str]:
    """The columns that a value of `env.columns` needs. Braces round anything but a name are plain text."""
    braced = _BRACED.findall(source)
    return [name for name in braced if re.fullmatch(r"\w[\w -]*", name)] if braced else [source]


def _inner_text(value: Any) -> Any:
    return values.field(value, "text") if isinstance(value, Mapping) else value


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    return values.text_of(value).strip()
