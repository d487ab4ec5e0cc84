"""One run of an agent CLI, gathered from the events that it prints and the records that it keeps."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Use:
    """A tool call that has its result."""

    tool: str
    arguments: Any
    result: Any
    succeeded: bool


@dataclass(frozen=True)
class ModelCall:
    model: str
    #: All input tokens, the cached ones among them.
    input_tokens: int
    #: Thinking included.
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass
class Stream:
    steps: list[dict[str, Any]] = field(default_factory=list)
    answer: str = ""
    turns: int = 0
    #: The CLI said that it had finished.
    ended: bool = False
    error: str = ""
    uses: dict[object, Use] = field(default_factory=dict)
    #: Skills that the CLI itself put before the model, with no tool call.
    injected: list[str] = field(default_factory=list)
    #: By the CLI's own id for each, since some report a call twice.
    model_calls: dict[object, ModelCall] = field(default_factory=dict)
    #: Dollars, if the CLI says.
    cost: float | None = None
    _calls: dict[object, dict[str, Any]] = field(default_factory=dict)

    def say(self, text: str, *, continues: bool = False) -> None:
        if continues and self.steps and self.steps[-1].get("role") == "assistant":
            self.steps[-1]["content"] += text
        elif text.strip():
            self.steps.append({"role": "assistant", "content": text})

    def call(self, key: object, tool: str, arguments: Any) -> None:
        if key not in self._calls:
            self._calls[key] = {"tool": tool, "arguments": arguments, "result": ""}
            self.steps.append(self._calls[key])

    def result(self, key: object, result: Any, *, succeeded: bool = True) -> None:
        if step := self._calls.get(key):
            step["result"] = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
            self.uses[key] = Use(step["tool"], step["arguments"], result, succeeded)


def events(output: str) -> Iterator[Mapping[str, Any]]:
    for line in output.split("\n"):
        with suppress(ValueError, RecursionError):  # Banners share stdout, and a killed run leaves half a line.
            if isinstance(event := json.loads(line), dict):
                yield event


def texts(value: Any) -> Iterator[str]:
    """Every string within a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from texts(inner)
