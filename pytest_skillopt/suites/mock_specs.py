"""Mocks as they are written, into the form that agents read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pytest_skillopt.agents.mocks import Mock, MockReply, name_of
from pytest_skillopt.core.arguments import is_regex, require_patterns
from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.json_text import parse_json
from pytest_skillopt.formats.values import (
    as_flag,
    as_id,
    as_list,
    as_number,
    as_text,
    field,
    fold,
    is_blank,
    mark_read,
    plain,
    text_at,
    text_of,
)

_EXAMPLE = '{"tool": "lookup_order", "replies": [{"result": "shipped"}]}'
#: What the providers take as a tool's name, and what is safe as a program's.
_NAMES = {"tool": re.compile(r"[\w-]{1,64}", re.ASCII), "command": re.compile(r"\w[\w.+-]{0,63}", re.ASCII)}
_MOCK_KEYS = {
    "tool": ("tool", "description", "parameters", "replies", "item"),
    "command": ("command", "description", "replies", "item"),
}
_REPLY_KEYS = {
    "tool": ("when", "when_schema", "times", "result", "error"),
    "command": ("when", "times", "result", "stderr", "exit_code"),
}


def read_mocks(given: Any, place: Place, load: Callable[[str], Any] | None = None) -> list[Mock]:
    """A list of mocks, and of names of files that `load` reads. Raises ValueError, naming the fix."""
    mocks = []
    for entry in as_list(from_cell(given, place)):
        if isinstance(entry, str) and load:
            document = load(entry.strip())
            mark_read(document, "format")
            mocks += read_mocks(field(document, "mocks") or document, place)
        else:
            mocks.append(_mock(entry))
    return mocks


def from_cell(given: Any, place: Place) -> Any:
    """A table's cell holds a list or a mapping as JSON."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        return [entry for value, _ in parse_json(given, place) for entry in as_list(value)]
    return given


def merged(mocks: Iterable[Mock], item: str) -> list[Mock]:
    """This item's mocks, one for each name. The earlier one's description wins, and its replies come first."""
    by_name: dict[str, Mock] = {}
    for mock in mocks:
        mock = mock.copy()
        if mock.pop("item", item) != item:
            continue
        first = by_name.get(name := name_of(mock))
        if first and ("tool" in first) != ("tool" in mock):
            raise ValueError(f"{name} is mocked both as a tool and as a command. Rename one")
        by_name[name] = {**mock, **first, "replies": [*first["replies"], *mock["replies"]]} if first else mock
    return list(by_name.values())


def _mock(entry: Any) -> Mock:
    kinds = [kind for kind in _NAMES if field(entry, kind) is not None]
    if len(kinds) != 1:
        raise ValueError(f'a mock needs either a "tool" or a "command". Write it as {_EXAMPLE}')
    kind, name = kinds[0], text_at(entry, kinds[0]).strip()
    try:
        if not _NAMES[kind].fullmatch(name):
            fix = 'Give the program alone, and its arguments under "when"' if kind == "command" else "Rename it"
            raise ValueError(f"its name must be up to 64 letters, digits, _ and -. {fix}")
        _refuse_other_keys(entry, _MOCK_KEYS[kind])
        mock = Mock(tool=name) if kind == "tool" else Mock(command=name)
        if description := text_at(entry, "description"):
            mock["description"] = description
        if item := as_id(field(entry, "item")):
            mock["item"] = item
        if parameters := field(entry, "parameters"):
            mock["parameters"] = _schema(parameters, "parameters")
        mock["replies"] = [_reply(reply, kind) for reply in as_list(field(entry, "replies"))]
    except ValueError as error:
        raise ValueError(f"the mock {name[:80]!r}: {error}") from None
    return mock


def _reply(entry: Any, kind: str) -> MockReply:
    if not isinstance(entry, dict):
        return {"result": text_of(entry)}
    _refuse_other_keys(entry, _REPLY_KEYS[kind])
    # Not `field`, to which an empty list is no value.
    reply = MockReply(result=text_of(next((value for key, value in entry.items() if fold(key) == "result"), None)))
    when = next((value for key, value in entry.items() if fold(key) == "when"), None)
    if not is_blank(when) or (when == [] and kind == "command"):
        reply["when"] = _when(when, kind)
    if schema := field(entry, "when_schema"):
        reply["when_schema"] = _schema(schema, "when_schema")
    if (times := field(entry, "times")) is not None:
        reply["times"] = _whole(times, "times", range(1, 10**6))
    if as_flag(field(entry, "error"), '"error"'):
        reply["error"] = True
    if stderr := text_of(field(entry, "stderr")):
        reply["stderr"] = stderr
    if code := _whole(field(entry, "exit_code") or 0, "exit_code", range(256)):
        reply["exit_code"] = code
    return reply


def _when(given: Any, kind: str) -> Any:
    if kind == "tool" and not isinstance(given, dict):
        raise ValueError('a tool\'s "when" names arguments. Write it as {"id": "A7"}')
    if kind == "tool" or is_regex(given) or given == {}:
        when = plain(given)
    elif isinstance(given, dict):
        raise ValueError('a command\'s "when" is its arguments. Write "issue view 7", or {"regex": "^issue view"}')
    elif isinstance(given, list):
        when = [plain(word) if is_regex(word) else as_text(word, 'each word of "when"') for word in given]
    else:
        when = as_text(given)
    require_patterns(when)
    return when


def _schema(given: Any, key: str) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = plain(given)
    is_schema = isinstance(schema, dict) and (key != "parameters" or schema.keys() & {"type", "properties"})
    if not is_schema or schema.get("type", "object") != "object":
        raise ValueError(f'"{key}" is a JSON Schema. Write it as {{"type": "object", "properties": {{…}}}}')
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f'"{key}" is not a valid JSON Schema: {error.message[:200]}. Correct it') from None
    return dict(schema)


def _whole(given: Any, key: str, allowed: range) -> int:
    number = as_number(given, f'"{key}"')
    if not number.is_integer() or int(number) not in allowed:
        raise ValueError(f'"{key}" is {number:g}. Write a whole number from {allowed[0]} to {allowed[-1]:,}')
    return int(number)


def _refuse_other_keys(entry: dict[str, Any], known: Sequence[str]) -> None:
    """A misspelt `when` would quietly answer every call."""
    mark_read(entry, *entry)
    if unknown := [key for key in entry if fold(key) not in map(fold, (*known, "note", "comment"))]:
        raise ValueError(f"unknown key {unknown[0]!r}. {nearest(unknown[0], known)}")
