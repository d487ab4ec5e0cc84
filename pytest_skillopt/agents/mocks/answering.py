"""What a mock is, and the reply that it gives to a call."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from pytest_skillopt.core.arguments import arguments_fit, is_regex
from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item

#: The key of `Item.extra` that holds the item's mocks, with its suite's.
MOCKS = "mocks"
_ECHO = re.compile(r"\{\{\s*input\.([\w.-]+)\s*\}\}")
_TYPES = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class MockReply(TypedDict, total=False):
    when: Any
    #: A JSON Schema that a tool's arguments must also fit.
    when_schema: dict[str, Any]
    #: It is used up after this many calls, and later replies get their turn.
    times: int
    result: str
    #: For a tool.
    error: bool
    #: For a command.
    stderr: str
    exit_code: int


class Mock(TypedDict, total=False):
    """It has a `tool` or a `command`."""

    tool: str
    command: str
    description: str
    parameters: dict[str, Any]
    replies: list[MockReply]
    #: Among a suite's mocks, the id of the one item that it is for.
    item: str


@dataclass(frozen=True)
class Answer:
    output: str = ""
    errors: str = ""
    #: Not 0 for a tool's error too.
    code: int = 0


def mocks_of(item: Item) -> Sequence[Mock]:
    mocks: Sequence[Mock] = item.extra.get(MOCKS, ())
    return mocks


def name_of(mock: Mock) -> str:
    return mock.get("tool") or mock["command"]


def schema_of(mock: Mock) -> dict[str, Any]:
    """A tool as it is offered. With no `parameters`, it takes the arguments that its replies speak of."""
    named: dict[str, Any] = {}
    for reply in mock["replies"]:
        for key, value in reply.get("when", {}).items():
            named.setdefault(key, {"type": "string" if is_regex(value) else _TYPES.get(type(value), "string")})
        for path in _ECHO.findall(reply["result"]):
            named.setdefault(path.partition(".")[0], {"type": "object" if "." in path else "string"})
    parameters = {"type": "object", "properties": {}, **mock.get("parameters", {"properties": named})}
    return {"name": mock["tool"], "description": mock.get("description", ""), "parameters": parameters}


class Mocks:
    """One rollout's mocks. `earlier` are the rollout's steps so far, whose calls have used replies up."""

    def __init__(self, declared: Sequence[Mock], earlier: Iterable[Mapping[str, Any]] = ()) -> None:
        self.tools = {mock["tool"]: mock for mock in declared if "tool" in mock}
        self.commands = {mock["command"]: mock for mock in declared if "command" in mock}
        self._used: Counter[tuple[str, int]] = Counter()
        for step in earlier:
            if (name := step.get("tool")) in self.tools or (name in self.commands and step.get("command")):
                self.call(step["tool"], step.get("arguments"))

    def call(self, name: str, arguments: Any) -> tuple[Answer, dict[str, Any]]:
        """The answer, and the call as a step of a trajectory. A command's arguments are a list of words."""
        step = {"tool": name, "arguments": arguments}
        if name in self.commands:
            answer = self._run(self.commands[name], arguments)
            shown = f"{answer.output}{answer.errors}[exit code {answer.code}]"
            return answer, {**step, "result": shown, "command": True}
        if fault := _misfit(self.tools[name], arguments):
            return Answer(fault, code=1), {**step, "result": f"error: {fault}", "refused": True}
        unmatched = MockReply(result=f"{name} has no mocked reply for these arguments", error=True)
        reply = self._reply(self.tools[name], arguments) or unmatched
        text = _ECHO.sub(lambda match: _argument(arguments, match[1]), reply["result"])
        failed = reply.get("error", False)
        return Answer(text, code=int(failed)), {**step, "result": f"error: {text}" if failed else text}

    def _run(self, mock: Mock, words: list[str]) -> Answer:
        if (reply := self._reply(mock, words)) is None:
            return Answer(errors=f"{mock['command']}: no mocked reply for: {one_line(' '.join(words), 200)}\n", code=1)
        return Answer(_as_lines(reply["result"]), _as_lines(reply.get("stderr", "")), reply.get("exit_code", 0))

    def _reply(self, mock: Mock, arguments: Any) -> MockReply | None:
        name = name_of(mock)
        for index, reply in enumerate(mock["replies"]):
            try:
                fits = arguments_fit(reply.get("when", {}), arguments)
            except TimeoutError:
                raise CallError(f"a regex of the mock {name} ran for too long; simplify it") from None
            used_up = self._used[name, index] == reply.get("times")
            if fits and not used_up and not _violation(reply.get("when_schema"), arguments):
                self._used[name, index] += 1
                return reply
        return None


def _misfit(mock: Mock, arguments: Any) -> str:
    """Why the real tool would turn these arguments away."""
    if not isinstance(arguments, dict):
        return "the arguments must be a JSON object"
    return _violation(mock.get("parameters"), arguments)


def _violation(schema: Mapping[str, Any] | None, arguments: Any) -> str:
    if not schema:
        return ""
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With a registry of its own, a validator fetches no $ref.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        error = exceptions.best_match(validator.iter_errors(arguments))
    except Unresolvable as missing:
        raise CallError(f"a mock's schema refers to {missing.ref}, which is not in it") from None
    return "" if error is None else ": ".join([*map(str, error.path), one_line(error.message, 300)])


def _argument(arguments: Any, path: str) -> str:
    for key in path.split("."):
        arguments = arguments.get(key, "") if isinstance(arguments, dict) else ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def _as_lines(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
