"""waza's `mcp_mocks` and `command_mocks` in our own form."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.types import Item, Place
from pytest_skillopt.formats.values import as_list, as_mapping, as_text, field, mark_read, plain, text_at, text_of
from pytest_skillopt.importers import agent_checks
from pytest_skillopt.importers.mocking import with_mocks
from pytest_skillopt.suites.attachments import MissingFile
from pytest_skillopt.suites.reading import Reading


class WazaMocks:
    def __init__(self, spec: dict[str, Any], folder: Path, reading: Reading, text: Callable[[str], str]) -> None:
        """`text` gives a fixture by its name."""
        self._spec, self._folder, self._reading, self._text = spec, folder, reading, text

    def added(self, item: Item, task: Any) -> Item:
        """A task's own list, even an empty one, takes the place of the suite's."""
        servers, commands = (
            as_list(field(task if isinstance(task, dict) and key in task else self._spec, key))
            for key in ("mcp_mocks", "command_mocks")
        )
        tools = {
            (text_at(server, "name"), name): _tool(tool)
            for server in servers
            for name, tool in self._tools(server, item.place).items()
        }
        counts = []
        for command in commands:
            if (calls := field(command, "expect_calls")) is not None:
                times = agent_checks.whole_number(calls, "expect_calls")
                counts.append(agent_checks.calls_to(agent_checks.tool_named(field(command, "name")), times, times))
        item = replace(item, checks=(*item.checks, *counts))
        # Copilot, which runs waza's tasks, puts the server's name before the tool's.
        return with_mocks(item, tools, lambda server, tool: [f"{server}-{tool}"], list(map(self._command, commands)))

    def _tools(self, server: Any, place: Place) -> dict[str, Any]:
        """A fixture holds one tool, which it is named for, or several under `tools`."""
        tools: dict[str, Any] = {}
        if name := text_at(server, "fixtures"):
            fixtures = self._reading.includes.matching(f"{name}/**/*.json", self._folder, place, optional=True)
            if not fixtures:
                raise MissingFile(f"the folder of mocks {name} is missing")
            for path in fixtures:
                document = self._reading.document(path)
                tools |= _named(field(document, "tools")) or {path.stem: document}
        return tools | _named(field(server, "tools"))

    def _command(self, command: Any) -> dict[str, Any]:
        replies = []
        for response in as_list(field(command, "responses")):
            patterns = [as_text(each, "a regex") for each in as_list(field(response, "args_regex"))]
            words = [{"regex": translated(rf"^(?:{pattern})$")} for pattern in patterns]
            for step, times in _steps(response):
                fixture = text_at(step, "fixture")
                reply = {"result": self._text(fixture) if fixture else _value(step, "stdout"), **times}
                reply |= {key: field(step, key) for key in ("stderr", "exit_code")}
                replies.append({"when": words or as_list(field(response, "args")), **reply})
        return {"command": text_at(command, "name"), "replies": replies}


def _named(tools: Any) -> dict[str, Any]:
    mark_read(tools, *as_mapping(tools, "`tools`"))
    return as_mapping(tools, "`tools`")


def _value(record: Any, key: str) -> str:
    """An empty list is a reply too."""
    mark_read(record, key)
    return text_of(as_mapping(record, "a response").get(key))


def _steps(response: Any) -> Iterator[tuple[Any, dict[str, int]]]:
    sequence = as_list(field(response, "sequence"))
    yield from ((step, {"times": 1}) for step in sequence) if sequence else [(response, {})]


def _tool(tool: Any) -> dict[str, Any]:
    replies = []
    for response in as_list(field(tool, "responses")):
        exact = plain(as_mapping(field(response, "match"), "`match`"))
        patterns = as_mapping(field(response, "match_regex"), "`match_regex`")
        when = {**{key: {"regex": translated(as_text(patterns[key]))} for key in patterns}, **exact}
        # `match` is the whole of the arguments.
        schemas = [{"maxProperties": len(exact)} if exact else None, plain(field(response, "match_schema"))]
        condition = {"when": when, "when_schema": {"allOf": list(filter(None, schemas))} if any(schemas) else None}
        for step, times in _steps(response):
            error, result = text_at(step, "error"), _value(step, "return")
            replies.append({**condition, **times, "result": error or result, "error": bool(error)})
    schema = as_mapping(field(tool, "input_schema"), "`input_schema`")
    parameters = {"type": "object", **schema} if schema else None
    return {"description": text_at(tool, "description"), "parameters": parameters, "replies": replies}


def argument_patterns(matchers: Any) -> dict[str, str] | None:
    """A grader's matchers on a call's `args`, as regexes. None if one has no such form."""
    patterns = {}
    mark_read(matchers, *as_mapping(matchers, "`args`"))
    for name, matcher in as_mapping(matchers, "`args`").items():
        mark_read(matcher, *as_mapping(matcher, "a matcher"))
        match list(as_mapping(matcher, "a matcher").items()):
            case [("regex", pattern)]:
                patterns[name] = as_text(pattern, "a regex")
            case [("contains", text)]:
                patterns[name] = re.escape(as_text(text, "`contains`"))
            case [("equals", value)] if not isinstance(value, dict | list):
                patterns[name] = f"^{re.escape(as_text(value))}$"
            case _:
                return None
    return patterns
