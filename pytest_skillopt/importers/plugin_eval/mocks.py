"""mocks/SERVER/TOOL.md, of the suite and of a case, in our own form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.mocks import mocks_of, name_of
from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.formats.paths import children, subfolders
from pytest_skillopt.formats.values import as_flag, as_list, as_mapping, field, mark_read, plain, text_at
from pytest_skillopt.importers.mocking import with_mocks
from pytest_skillopt.importers.plugin_eval.cases import Case
from pytest_skillopt.suites.reading import Reading

#: The reply to a call that breaks its mock's `expect`. A check fails the case on it.
UNEXPECTED = "the call does not have the input that the test expects"
_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_FILE = re.compile(r"\{\{file:((?:[^{}]|\{input\.[\w.-]+\})+)\}\}")
_INPUT = re.compile(r"\{input\.([\w.-]+)\}")
_REGEX = re.compile(r"/(.+)/([is]*)", re.DOTALL)


def with_case_mocks(item: Item, case: Case, evals: Path, plugin: str, reading: Reading) -> Item:
    """A case's own files take the place of the suite's, one by one."""
    files = {
        (server.name, path.name): path
        for home in (evals, case.folder)
        for server in subfolders(home / "mocks")
        for path in children(server)
        if path.is_file()
    }
    tools, is_guarded = {}, False
    for (server, name), path in files.items():
        if path.suffix.lower() != ".md" or name.lower() == "readme.md":
            continue
        keys, body = case.markdown(path)
        if name == "_server.md" or text_at(keys, "type") == "agent":
            mark_read(keys, *keys)
            reading.warn(f"{path}: a mock that a model answers is left out. Give it a fixed reply.")
            continue
        expected = as_mapping(field(keys, "expect"), "`expect`")
        shared = {"error": as_flag(field(keys, "error"), '"error"'), "when_schema": _schema(expected)}
        replies = [{**shared, **reply} for reply in _replies(body.strip(), path.parent, case, reading)]
        if expected:
            is_guarded = True
            replies.append({"when_schema": {"not": _schema(expected)}, "result": UNEXPECTED, "error": True})
        listed = _listed(path.stem, files.get((server, "_tools.json")), case, reading)
        tools[server, path.stem] = {**listed, "replies": replies}
    prefixes = (f"mcp__plugin_{plugin}_", "mcp__")
    item = with_mocks(item, tools, lambda server, tool: (f"{prefix}{server}__{tool}" for prefix in prefixes))
    guard = [Check("match_count", UNEXPECTED, {"max": 0, "in": "mock_calls"}, exact=True)] if is_guarded else []
    names = {"tools": list(map(name_of, mocks_of(item)))}
    checks = (
        replace(check, options={**check.options, **names}) if check.options.get("in") == "mock_calls" else check
        for check in (*item.checks, *guard)
    )
    return replace(item, checks=tuple(checks if tools else map(_without_mocks, checks)))


def _without_mocks(check: Check) -> Check:
    is_on_mocks = check.options.get("in") == "mock_calls"
    return replace(check, skip="it looks at mock_calls, and the case has no mocks") if is_on_mocks else check


def _listed(name: str, path: Path | None, case: Case, reading: Reading) -> dict[str, Any]:
    """A tool's description and parameters, from the real server's saved `tools/list`."""
    saved = plain(reading.document(reading.path(path.name, path.parent, case.place))) if path else None
    for tool in as_list(field(field(saved, "result") or saved, "tools") or saved):
        if field(tool, "name") == name:
            return {"description": field(tool, "description"), "parameters": field(tool, "inputSchema")}
    return {}


def _replies(body: str, folder: Path, case: Case, reading: Reading) -> Iterator[dict[str, Any]]:
    """Where a call's input chooses the fixture, there is a reply for each fixture that it could choose."""

    def filled(text: str) -> str:
        return _FILE.sub(lambda file: reading.text(reading.existing(file[1], folder, case.place)).strip(), text)

    chosen = [file[1] for file in _FILE.finditer(body) if _INPUT.search(file[1])]
    keys = {key for name in chosen for key in _INPUT.findall(name)}
    if not keys:
        yield {"result": filled(body)}
        return
    key, *others = keys
    if others or "." in key:
        raise Unrunnable(f"a mock in {folder.name} chooses its file by more than one plain field of the input")
    before, _, after = chosen[0].partition(f"{{input.{key}}}")
    for path in reading.includes.matching(f"{before}*{after}", folder, case.place, optional=True):
        value = path.relative_to(folder.resolve()).as_posix().removeprefix(before).removesuffix(after)
        text = _FILE.sub(lambda file: file[0].replace(f"{{input.{key}}}", value), body)  # noqa: B023
        yield {"when": {key: {"regex": f"^{re.escape(value)}$"}}, "result": filled(text)}


def _schema(expected: dict[str, Any]) -> dict[str, Any] | None:
    """`expect` maps dotted paths to a type's name, a /regex/, a value or a list of values."""
    parts = []
    for path, wanted in plain(expected).items():
        if isinstance(wanted, str) and (pattern := _REGEX.fullmatch(wanted)):
            flags = f"(?{pattern[2]})" if pattern[2] else ""
            schema: dict[str, Any] = {"type": "string", "pattern": flags + translated(pattern[1])}
        else:
            schema = {"type": wanted} if wanted in _TYPES else {"enum": as_list(wanted) or [wanted]}
        for key in reversed(path.split(".")):
            schema = {"type": "object", "required": [key], "properties": {key: schema}}
        parts.append(schema)
    return {"allOf": parts} if parts else None
