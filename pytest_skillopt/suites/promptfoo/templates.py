"""Filling in a promptfoo prompt. Only variables and a few filters are: a template's logic is never run."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pytest_skillopt.suites import limits
from pytest_skillopt.suites.formats.values import plain, text_of

_TAG = re.compile(r"\{\{-?([^{}]*?)-?\}\}|\{%")
_COMMENT = re.compile(r"\{#(?:(?!\{#).)*?#\}", re.DOTALL)
_NAME = re.compile(r"[^\W\d][\w-]*(?:\.[\w-]+)*")


class Unrunnable(Exception):
    """What cannot be run here, and is skipped with this reason."""


_FILTERS: dict[str, Callable[[Any], Any]] = {
    "safe": lambda value: value,
    "trim": lambda value: text_of(value).strip(),
    "lower": lambda value: text_of(value).lower(),
    "upper": lambda value: text_of(value).upper(),
    "dump": lambda value: json.dumps(plain(value), ensure_ascii=False),
}


def resolved(variables: Mapping[str, Any]) -> dict[str, Any]:
    """The vars with the others that they name filled in. Any other tag stays, since a var often holds code."""
    done: dict[str, Any] = {}

    def resolve(name: str, within: tuple[str, ...]) -> Any:
        if name in within or len(within) > limits.INCLUDE_DEPTH:
            raise Unrunnable(f"the var {name} is filled in from itself, or through too many others")
        if name not in done:
            value = variables[name]
            if isinstance(value, str) and "{" in value:
                names = {_var_of(tag) for tag in _TAG.finditer(value)} & (variables.keys() - {name})
                value = render(value, {other: resolve(other, (*within, name)) for other in names}, keep_others=True)
            done[name] = value
        return done[name]

    return {name: resolve(name, ()) for name in variables}


def vars_in(template: str) -> set[str]:
    return {name for tag in _TAG.finditer(_COMMENT.sub("", template)) if _NAME.fullmatch(name := _var_of(tag))}


def _var_of(tag: re.Match[str]) -> str:
    return re.split(r"[.|]", tag[1] or "", maxsplit=1)[0].strip()


def render(template: str, variables: Mapping[str, Any], *, keep_others: bool = False) -> str:
    template = _COMMENT.sub("", template)
    size = len(template)

    def filled(tag: re.Match[str]) -> str:
        nonlocal size
        if keep_others and _var_of(tag) not in variables:
            return tag[0]
        name, *filters = (part.strip() for part in (tag[1] or "").split("|", 3))
        if not _NAME.fullmatch(name) or name.startswith("env.") or not _FILTERS.keys() >= set(filters):
            raise Unrunnable(f"the template needs more than variables, at {template[tag.start() :][:30]!r}")
        value: Any = variables
        for key in [name] if name in variables else name.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        for each in filters:
            value = _FILTERS[each](value)
        text = text_of(value)
        if (size := size + len(text)) > limits.ATTACHMENT_BYTES:
            raise ValueError(f"the prompt is over the limit of {limits.ATTACHMENT_BYTES >> 20} MB. Shorten it")
        return text

    return _TAG.sub(filled, template)
