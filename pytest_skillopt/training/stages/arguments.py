"""Reading a model's arguments for what it plainly meant."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any


def tidied(arguments: Any, parameters: Mapping[str, Mapping[str, Any]]) -> Any:
    """Many models fill each unused argument with a blank, quote their JSON, or give one value for a list.

    What is still wrong stays as it is, for the tool to refuse.
    """
    if not isinstance(arguments := unquoted(arguments), dict):
        return arguments
    given = {name: value for name, value in arguments.items() if not _is_blank(value)}
    return {name: _typed(value, parameters.get(name, {}).get("type")) for name, value in given.items()}


def unquoted(value: Any) -> Any:
    """The list or object that a text holds as JSON, or else the value itself."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(inner := json.loads(value, strict=False), list | dict):
                return encodable(inner)
    return value


def encodable(value: Any) -> Any:
    """JSON can spell half of a surrogate pair, which no request can carry."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def as_list(value: Any) -> list[Any]:
    listed = value if isinstance(value := unquoted(value), list) else [value]
    return [entry for entry in map(unquoted, listed) if not _is_blank(entry)]


def _typed(value: Any, kind: object) -> Any:
    if kind == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    return as_list(value) if kind == "array" else value


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict):
        return all(part in (None, "", []) for part in value.values())
    return value is None or (isinstance(value, str) and not value.strip())
