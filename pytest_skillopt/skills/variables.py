"""Filling a prompt's placeholders with an item's `vars`, and keeping an edited prompt fit to be filled."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from string import Formatter
from typing import Any

from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.skills.references import file_text, is_document

#: The key in `Item.extra`.
VARS = "vars"

_NAME = r"[^\W\d]\w*(?:\.\w+)*"
_DOUBLE = re.compile(rf"\{{\{{-?\s*({_NAME})\s*(?:\|[^{{}}]*)?-?\}}\}}")
_ANY = re.compile(
    rf"\{{\{{\s*({_NAME})\s*\}}\}}|\$?\{{({_NAME})\}}|\$([^\W\d]\w*)|%\(({_NAME})\)[sd]",
)
_TAG = re.compile(r"\{%.*?%\}", re.DOTALL)


def placeholders(text: str) -> set[str]:
    """The names that may be placeholders, each without what follows a dot."""
    names = [*(match[match.lastindex or 0] for match in _ANY.finditer(text)), *_DOUBLE.findall(text)]
    return {name.partition(".")[0] for name in (*names, *(_format_fields(text) or ()))}


def sure_placeholders(text: str) -> set[str]:
    """Those that prose or an example is unlikely to hold by chance."""
    return {name.partition(".")[0] for name in _format_fields(text) or _DOUBLE.findall(text)}


def _format_fields(text: str) -> list[str] | None:
    """None if `str.format` would refuse the text, or want more than named values."""
    try:
        found = [(before, field) for before, field, _, _ in Formatter().parse(text) if field is not None]
    except ValueError:
        return None
    if all(before.endswith("$") for before, _ in found):  # ${name} is another syntax.
        return []
    return [field for _, field in found] if all(re.fullmatch(_NAME, field) for _, field in found) else None


def vars_of(item: Item) -> Mapping[str, Any]:
    given = item.extra.get(VARS)
    return given if isinstance(given, Mapping) else {}


def with_vars(skill: Skill, given: Mapping[str, Any]) -> Skill:
    if not given:
        return skill
    files = dict(skill.files)
    for name in filter(is_document, skill.files):
        if (text := file_text(files[name]) or "") != (changed := filled_in(text, given)):
            files[name] = changed.encode(errors="replace")
    return replace(skill, body=_filled_prompt(skill.body, given), files=files)


def filled_in(text: str, given: Mapping[str, Any]) -> str:
    """For any text but the prompt, where only `{{ name }}` counts."""
    values = dict(_flat(given))
    return _DOUBLE.sub(lambda match: values.get(match[1], match[0]), text)


def _filled_prompt(text: str, given: Mapping[str, Any]) -> str:
    values = dict(_flat(given))
    if values.keys() & set(_format_fields(text) or ()) and values.keys().isdisjoint(_DOUBLE.findall(text)):
        return _formatted(text, given, values)
    if _TAG.search(text) or any("|" in match[0] and match[1] in values for match in _DOUBLE.finditer(text)):
        from jinja2 import DebugUndefined
        from jinja2.sandbox import SandboxedEnvironment

        with suppress(Exception):  # A template can raise anything. Its plain placeholders are still filled.
            templates = SandboxedEnvironment(undefined=DebugUndefined, keep_trailing_newline=True)
            return templates.from_string(text).render(given)
    return _ANY.sub(lambda match: values.get(match[match.lastindex or 0], match[0]), text)


def _formatted(text: str, given: Mapping[str, Any], values: Mapping[str, str]) -> str:
    """As `str.format`, which also halves doubled braces."""
    parts = []
    for literal, field, spec, _ in Formatter().parse(text):
        if field is None or field not in values:
            parts += [literal, f"{{{field}}}" if field else ""]
            continue
        value = values[field]
        with suppress(ValueError, TypeError, KeyError):
            value = format(given[field], spec) if spec else value
        parts += [literal, value]
    return "".join(parts)


def _flat(given: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}.")
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        yield f"{prefix}{name}", "" if value is None else shown


def template_objection(before: str, after: str, names: Collection[str], *, is_embedded: bool) -> str:
    """Why the program that fills the prompt could not fill the edited one. `names` are the items' `vars`."""
    if lost := (placeholders(before) - placeholders(after)) & set(names):
        return f"it removes the placeholder {min(lost)}"
    if not (names or is_embedded):
        return ""
    if Counter(_TAG.findall(before)) != Counter(_TAG.findall(after)):
        return "it changes a {% … %} tag"
    if fields := _format_fields(before):
        if _format_fields(after) is None:
            return "the prompt is filled by str.format, so a brace that is no placeholder must be doubled"
        if changed := set(fields) ^ set(_format_fields(after) or ()):
            return f"it adds or removes the placeholder {min(changed)}"
    elif added := set(_DOUBLE.findall(after)) - set(_DOUBLE.findall(before)) - set(names):
        return f"it adds the placeholder {min(added)}, which nothing fills"
    if "%(" in before and _stray_percents(after) > _stray_percents(before):
        return "the prompt is filled by the % operator, so a percent sign must be doubled"
    return ""


def _stray_percents(text: str) -> int:
    return re.findall(r"%%|%\(|%", text).count("%")
