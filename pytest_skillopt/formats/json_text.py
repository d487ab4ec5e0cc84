"""JSON and JSON Lines, with comments and trailing commas."""

from __future__ import annotations

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.formats.values import Record, scalar

_COMMENT = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(rf'"(?:[^"\\\n]++|\\.)*+"?|[][{{}}]|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[]}}])', re.DOTALL)
_BETWEEN = re.compile(r"[\s,]*")
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F]")
_HINTS = {"'": "Use double quotes", "“": "Use straight quotes", "”": "Use straight quotes"}


def parse_json(text: str, start: Place) -> list[tuple[Any, Place]]:
    """Each top-level value with its place: one for JSON, many for JSON Lines."""
    first_line = start.line or 1
    text, lines = _scan(text, start.path, first_line)
    closing = iter(lines)

    def record(pairs: list[tuple[str, Any]]) -> Record:
        made = Record(pairs, next(closing, 0))
        if len(made) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{start.path}:{made.line}: the key {key!r} is written twice. Keep one.")
        return made

    decoder = json.JSONDecoder(object_pairs_hook=record, parse_float=lambda number: scalar(number, float(number)))
    values: list[tuple[Any, Place]] = []
    end, counted, line = 0, 0, first_line
    while (gap := _BETWEEN.match(text, end)) and (at := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = decoder.raw_decode(text, at)
            if _HALF_PAIR.search(text, at, end):
                json.dumps(value, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            cause, fix = error.msg.removesuffix(" at"), _HINTS.get(text[error.pos : error.pos + 1], "Fix the syntax")
            where = f"{start.path}:{first_line + error.lineno - 1}"
            raise InputError(f"{where}: invalid JSON at column {error.colno} ({cause}). {fix}.") from None
        except UnicodeEncodeError:
            raise InputError(f"{start.path}:{line}: a \\u escape is half of a character. Remove it.") from None
        except ValueError:
            raise InputError(f"{start.path}:{line}: a number has too many digits. Quote it.") from None
        values.append((value, Place(start.path, line)))
        if len(values) > limits.ITEMS:
            raise limits.too_many_items(start.path)
    return values


def opened_list(path: Path) -> tuple[str, str]:
    """A file's text before and after the place for one more element, with its comments where they were.

    A missing file counts as an empty list. Raises `InputError` for one that is not a list.
    """
    text = read_text(path) if path.exists() else "[]"
    strict = _scan(text, str(path), 1)[0].rstrip()
    if not (strict.lstrip().startswith("[") and strict.endswith("]")):
        raise InputError(f"{path}: items can be added only to a JSON list. Make it start with [ and end with ].")
    closing, last = len(strict) - 1, len(strict[:-1].rstrip())
    after_last = text[last:closing].rstrip()
    needs_comma = strict[last - 1] != "[" and "," not in re.sub(_COMMENT, "", after_last, flags=re.DOTALL)
    return f"{text[:last]}{',' * needs_comma}{after_last}\n", f"\n{text[closing:].rstrip()}\n"


def _scan(text: str, path: str, line: int) -> tuple[str, list[int]]:
    """Strict JSON of the same shape, and the line on which each object opens, in the order that they close."""
    pieces: list[str] = []
    opened: list[int] = []
    lines: list[int] = []
    siblings = [0] * (limits.NESTING + 3)
    kept = counted = 0
    for token in _TOKEN.finditer(text):
        at = token.start()
        mark = text[at]
        if mark in "[{":
            line, counted = line + text.count("\n", counted, at), at
            opened.append(line)
            if len(opened) > limits.NESTING:
                raise InputError(f"{path}:{line}: nested deeper than the limit of {limits.NESTING}. Flatten it.")
            siblings[len(opened) : len(opened) + 2] = siblings[len(opened)] + 1, 0
            if siblings[len(opened)] > limits.ITEMS:
                raise limits.too_many_items(path)
        elif mark in "]}":
            opening = opened.pop() if opened else line
            if mark == "}":
                lines.append(opening)
        elif mark != '"':
            pieces += text[kept:at], re.sub(r"[^\n]", " ", token[0])
            kept = token.end()
    return "".join([*pieces, text[kept:]]), lines
