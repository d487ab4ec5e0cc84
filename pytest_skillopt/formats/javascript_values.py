"""Values as JavaScript prints, compares and adds them, and the Nunjucks filters that rest on that."""

from __future__ import annotations

import json
import math
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from jinja2 import Undefined

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.formats.values import map_leaves, plain

OBJECT_TEXT = "[object Object]"
_ARITHMETIC = {"-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv, "%": math.fmod}
_ORDER = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}


class TooLong(ValueError):
    pass


class _Array(list[Any]):
    def __bool__(self) -> bool:
        return True


class _Object(dict[str, Any]):
    def __bool__(self) -> bool:
        return True


def from_data(value: Any) -> Any:
    """An empty list or mapping is true in JavaScript."""
    if isinstance(value, Mapping):
        return _Object({key: from_data(inner) for key, inner in value.items()})
    return _Array(map(from_data, value)) if isinstance(value, list) else plain(value)


def is_missing(value: Any) -> bool:
    return value is None or isinstance(value, Undefined)


def bounded(text: str) -> str:
    require_room(len(text))
    return text


def require_room(characters: int) -> None:
    if characters > limits.ATTACHMENT_BYTES:
        raise TooLong(f"the prompt is over the limit of {limits.ATTACHMENT_BYTES >> 20} MB. Shorten it")


def printed(value: Any) -> str:
    if is_missing(value):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        is_plain = value == 0 or 1e-6 <= abs(value) < 1e21
        return f"{Decimal(repr(value)).normalize():f}" if is_plain else repr(value).replace("e-0", "e-")
    if isinstance(value, list | tuple):
        return _join(value, ",")
    return OBJECT_TEXT if isinstance(value, Mapping) else str(value)


def dump(value: Any, spaces: int | None = None) -> str:
    """JSON.stringify."""
    if isinstance(value, Undefined):
        return ""
    separators = (",", ": ") if spaces else (",", ":")
    indent = min(spaces, 10) if spaces else None
    whole = map_leaves(plain(value), lambda leaf: int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)
    return bounded(json.dumps(whole, ensure_ascii=False, indent=indent, separators=separators))


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, Undefined) else float(value or 0)
    except (ValueError, TypeError):
        return math.nan


def calculated(sign: str, left: Any, right: Any) -> Any:
    if sign == "+" and not (isinstance(left, int | float) and isinstance(right, int | float)):
        return bounded(printed(left) + printed(right))
    operation = {**_ARITHMETIC, "+": operator.add, "**": math.pow}[sign]
    result = operation(_number(left), _number(right))
    if not math.isfinite(result):
        raise Unrunnable(f"the template's {sign} has something other than a number beside it")
    return int(result) if result.is_integer() and abs(result) < 2**53 else result


def compared(left: Any, sign: str, right: Any) -> bool:
    """A table's cells are text, and "5" > 3 holds in JavaScript."""
    if sign in ("in", "notin"):
        found = printed(left) in right if isinstance(right, str) else left in right
        return found == (sign == "in")
    both_text = isinstance(left, str) and isinstance(right, str)
    if sign in _ORDER:
        return bool(_ORDER[sign](left, right) if both_text else _ORDER[sign](_number(left), _number(right)))
    if is_missing(left) or is_missing(right):
        same = is_missing(left) and is_missing(right)
    else:
        same = left == right if both_text else _number(left) == _number(right)
    return same == (sign == "eq")


def _join(values: Any, separator: str = "", key: str | None = None) -> str:
    texts = [printed(value.get(key) if key else value) for value in values]
    require_room(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def _replace(value: Any, old: Any, new: Any, most: int = -1) -> str:
    text, old, new = printed(value), printed(old), printed(new)
    require_room(len(text) + text.count(old) * len(new))
    return text.replace(old, new, most)


def _default(value: Any, fallback: Any, if_false: bool = False) -> Any:
    is_absent = not value if if_false else isinstance(value, Undefined)
    return fallback if is_absent else value


def _indent(value: Any, width: int = 4, first: bool = False) -> str:
    margin = " " * min(width, 1000)
    return (margin if first and value else "") + _replace(value, "\n", "\n" + margin)


def _truncate(value: Any, length: int = 255, cut_words: bool = False, end: str = "...") -> str:
    text = printed(value)
    if len(text) <= length:
        return text
    space = -1 if cut_words else text.rfind(" ", 0, length + 1)
    return text[: length if space < 0 else space] + end


def _escape(value: Any) -> str:
    entities = {"&": "&amp;", '"': "&quot;", "'": "&#39;", "<": "&lt;", ">": "&gt;", "`": "&#96;", "\\": "&#92;"}
    return printed(value).translate(str.maketrans(entities))


def _int(value: Any, fallback: Any = None) -> Any:
    digits = re.match(r"\s*[-+]?\d+", printed(value))
    return int(digits[0]) if digits else fallback


def _round(value: Any, places: int = 0) -> float:
    scale = math.pow(10, places)
    return math.floor(_number(value) * scale + 0.5) / scale


def _sort(values: list[Any], reverse: bool = False) -> list[Any]:
    return _Array(sorted(values, key=lambda value: value.lower() if isinstance(value, str) else value, reverse=reverse))


FILTERS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(_number(value)),
    "capitalize": lambda value: printed(value).capitalize(),
    "d": _default,
    "default": _default,
    "dump": dump,
    "e": _escape,
    "escape": _escape,
    "first": lambda values: values[0] if len(values) else None,
    "float": lambda value: float(value),
    "indent": _indent,
    "int": _int,
    "join": _join,
    "last": lambda values: values[-1] if len(values) else None,
    "length": lambda value: len(value) if value else 0,
    "load": lambda text: from_data(json.loads(text)),
    "lower": lambda value: printed(value).lower(),
    "replace": _replace,
    "reverse": lambda values: values[::-1],
    "round": _round,
    "safe": printed,
    "sort": _sort,
    "string": printed,
    "sum": lambda values: sum(values),
    "title": lambda value: " ".join(word.capitalize() for word in printed(value).split(" ")),
    "trim": lambda value: printed(value).strip(),
    "truncate": _truncate,
    "upper": lambda value: printed(value).upper(),
    "urlencode": lambda text: quote(text, safe="!'()*"),
    "wordcount": lambda value: len(re.findall(r"\w+", printed(value), re.ASCII)) or None,
}
#: The methods of texts and lists that a template may call.
METHODS: dict[str, Callable[..., Any]] = {
    "endsWith": str.endswith,
    "includes": operator.contains,
    "join": lambda values, separator=",": _join(values, separator),
    "slice": lambda values, start=0, end=None: from_data(values[start:end]),
    "split": lambda text, separator: _Array(text.split(separator)),
    "startsWith": str.startswith,
    "toLowerCase": str.lower,
    "toUpperCase": str.upper,
    "trim": str.strip,
}
