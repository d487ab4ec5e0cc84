"""YAML as data only. Values are built from the parser's events, so that limits hold before anything grows."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.values import Record, as_list, as_text, scalar

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DATA_TYPES = ("str", "int", "float", "bool", "null", "map", "seq")
_DATA_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in _DATA_TYPES)}
_TOO_DEEP = f"nested deeper than the limit of {limits.NESTING}. Flatten it"
_WORDS = {"true": True, "false": False}
_NULLS = {"", "~", "null", "Null", "NULL"}
_NUMBER = re.compile(r"[-+]?(?:(\d{1,100})|(?:\d{1,100}(?:\.\d{0,100})?|\.\d{1,100})(?:[eE][-+]?\d{1,2})?)", re.ASCII)


def parse_yaml(text: str, start: Place) -> list[tuple[Any, Place]]:
    """Each document that is not empty, with its place."""
    builder = _Builder(yaml.parse(text, _PARSER), start)
    try:
        return [(value, place) for value, place in builder.documents() if value is not None]
    except yaml.MarkedYAMLError as error:
        index = error.problem_mark.line if error.problem_mark else 0
        if "nesting depth" in (error.problem or ""):  # The scanner looks ahead, so it may be first to notice.
            raise InputError(f"{builder.place(index)}: {_TOO_DEEP}.") from None
        fix = _fix("\n".join(text.split("\n")[max(index - 1, 0) : index + 1]))
        raise InputError(f"{builder.place(index)}: invalid YAML ({error.problem}). {fix}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{start}: invalid YAML ({str(error).splitlines()[0]}). Fix the syntax.") from None


def _fix(lines: str) -> str:
    if re.search(r"(?m)^ *\t", lines):
        return "Indent with spaces, not tabs"
    if re.search(r"(?m)(:|^ *-?)\u00a0", lines):
        return "Replace the no-break space, here or on the line before, with a plain one"
    return "Fix the syntax, or quote the text"


class _Builder:
    def __init__(self, events: Iterator[Any], start: Place) -> None:
        self._events, self._start = events, start
        #: A value with its size once expanded: values, characters and levels.
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0
        self._aliased_values = self._aliased_characters = 0

    def place(self, index: int) -> Place:
        return Place(self._start.path, (self._start.line or 1) + index)

    def documents(self) -> Iterator[tuple[Any, Place]]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._node(event, 0), self.place(event.start_mark.line if event.start_mark else 0)

    def _refusal(self, event: Any, message: str) -> InputError:
        return InputError(f"{self.place(event.start_mark.line)}: {message}.")

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > limits.NESTING:
            raise self._refusal(event, _TOO_DEEP)

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag not in _DATA_TAGS:
            raise self._refusal(event, f"the YAML tag {event.tag} is not plain data. Remove it, or quote the text")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._values, self._deepest = values + 1, depth
        if isinstance(event, yaml.ScalarEvent):
            self._characters += len(event.value)
            value = _scalar(event)
        else:
            self._reach(event, depth + 1)
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            value = self._mapping(event, depth + 1) if is_mapping else [self._node(e, depth + 1) for e in self._inner()]
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(self._deepest, deepest)
        return value

    def _inner(self) -> Iterator[Any]:
        for number, event in enumerate(self._events):
            if isinstance(event, yaml.CollectionEndEvent):
                return
            if number == limits.ITEMS:
                raise limits.too_many_items(self._start.path)
            yield event

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._refusal(
                event, f"the alias *{event.anchor} has no anchor before it. Quote text that starts with *"
            )
        value, values, characters, levels = self._anchors[event.anchor]
        self._reach(event, depth + levels)
        self._values += values
        self._characters += characters
        self._aliased_values += values
        self._aliased_characters += characters
        if self._aliased_values > limits.ALIASED_VALUES or self._aliased_characters > limits.ALIASED_CHARACTERS:
            limit = f"{limits.ALIASED_VALUES:,} values or {limits.ALIASED_CHARACTERS // limits.MEGABYTE} MB"
            raise self._refusal(event, f"aliases expand beyond the limit of {limit}. Use fewer")
        return value

    def _mapping(self, opening: Any, depth: int) -> Record:
        record = Record(line=self.place(opening.start_mark.line).line)
        record.key_lines = lines = {}
        for event in self._inner():
            name, value = self._node(event, depth), self._node(next(self._events), depth)
            if isinstance(name, dict | list):
                raise self._refusal(event, "a key is not text. Quote a value that starts with { or [")
            if (key := as_text(name)) in lines:
                raise self._refusal(event, f"the key {key!r} is written twice. Keep one")
            if key == "<<" and all(isinstance(merged, dict) for merged in as_list(value)):
                for merged in as_list(value):
                    record.update({inner: merged[inner] for inner in merged if inner not in record})
            else:
                record[key], lines[key] = value, (self._start.line or 1) + event.start_mark.line
        return record


def _scalar(event: Any) -> Any:
    """YAML 1.2's types, under which `no`, 2:1:7 and dates are text."""
    text = event.value
    if event.style or (event.tag or "").endswith(("str", "!")):
        return text
    if text in _NULLS:
        return None
    if len(text) < 6 and text.lower() in _WORDS:
        return scalar(text, _WORDS[text.lower()])
    if number := _NUMBER.fullmatch(text):
        return scalar(text, int(text) if number[1] else float(text))
    return text
