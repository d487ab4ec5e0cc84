"""A check as it is written, in any of its spellings, into a `Check`."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.core.types import Check, Place
from pytest_skillopt.formats.json_text import parse_json
from pytest_skillopt.formats.values import (
    as_flag,
    as_list,
    as_number,
    as_text,
    field,
    fold,
    is_blank,
    mark_read,
    plain,
    skip_reason,
    spellings,
)

_TYPES = spellings(
    contains="contain includes include output_contains must_contain should_contain substring",
    contains_all="all_contains output_contains_all",
    contains_any="any_contains output_contains_any",
    equals="equal output_equals",
    starts_with="prefix",
    ends_with="suffix",
    regex="regexp matches match output_matches regex_match",
    json="is_json valid_json",
    contains_json="",
    json_schema="",
    number="numeric",
    length="",
)
_TYPES |= {"not" + spelling: "not_" + name for spelling, name in _TYPES.items()} | spellings(
    not_contains="output_not_contains must_not_contain should_not_contain does_not_contain excludes",
    not_contains_any="contains_none none_contains",
    not_regex="output_not_matches regex_not_match",
    grader="rubric llm_rubric llm_judge judge g_eval",
)
_BOUNDS = {
    fold(f"{end}_{word}"): (end, unit)
    for end in ("min", "max")
    for word, unit in {"length": "characters", "chars": "characters", "words": "words", "lines": "lines"}.items()
}
_KEYS = spellings(
    type="kind",
    value="values pattern needle needles substring substrings expected rubric criteria schema",
    ignore_case="case_insensitive nocase",
    case_sensitive="",
    weight="",
    skip="",
    negate="negated not invert inverted",
    flags="",
    tolerance="tol abs_tol",
    relative_tolerance="rel_tol",
    min="minimum",
    max="maximum",
    unit="",
)
_CODE = ("javascript", "js", "ruby")
_LISTS = {"contains": "contains_all", "not_contains": "not_contains_any"}
#: The built-in checks on what an agent did, which checks/actions.py judges.
ON_FILE_TEXT = ("file_contains", "file_matches")
_ON_ACTIONS = spellings(
    **dict.fromkeys((*ON_FILE_TEXT, "file_exists", "file_absent", "command_succeeds", "max_turns", "max_tokens"), ""),
    **dict.fromkeys(("tool_called", "tool_not_called", "tool_order"), ""),
)
_OPPOSITES = {"file_exists": "file_absent", "tool_called": "tool_not_called"}
_OPPOSITES |= {negative: positive for positive, negative in _OPPOSITES.items()}
NEGATED_RUBRIC = "This is NOT true of the answer: {}"
_NUMBERED = re.compile(r"\d+$")


def known_type(spelling: str) -> str | None:
    """The built-in type that a name such as `all_contains`, `icontains` or `max_words` stands for."""
    name = fold(spelling)
    return "length" if name in _BOUNDS else _TYPES.get(name) or _TYPES.get(_case_blind(name))


def action_type(spelling: str) -> str | None:
    """The built-in check on files, tools or effort that a name stands for."""
    return _ON_ACTIONS.get(fold(spelling))


def _case_blind(name: str) -> str:
    return re.sub(r"^(not)?i(?=contains|equals|startswith|endswith|regex)", r"\1", name)


def column_type(key: str) -> str | None:
    """The check that a column such as `contains` or `Regex 2` holds. Words that data often uses are left out."""
    name = _NUMBERED.sub("", fold(key))
    return name if known_type(name) and name not in ("length", "match", "prefix", "suffix", "json", "judge") else None


def cell_values(name: str, cell: str) -> list[Any]:
    """A `contains` cell may list texts. Bars with nothing between them, as in `a || b` or `| a |`, are text."""
    if known_type(name) not in _LISTS or not ("|" in cell or "\n" in cell):
        return [cell]
    parts = [part for part in _listed(cell) if "\n" not in cell or part]
    return parts if all(parts) else [cell]


def parse_checks(given: Any, place: Place) -> list[Check]:
    """A list of checks, one check, or a table's cell with JSON or a `type: value` on each line."""
    if isinstance(given, str):
        is_json = given.lstrip().startswith(("[", "{"))
        given = [value for value, _ in parse_json(given, place)] if is_json else given.splitlines()
        given = [entry for value in given for entry in as_list(value)]
    checks = []
    for number, entry in enumerate(as_list(given), 1):
        try:
            checks += _entry(entry)
        except ValueError as error:
            raise ValueError(f"check {number}: {error}") from None
    return checks


def _entry(entry: Any) -> list[Check]:
    if isinstance(entry, str):
        name, colon, value = entry.partition(":")
        if known_type(name) and (colon or fold(name).endswith("json")):
            return [make_check(name, value.strip() or None)]
    elif isinstance(entry, dict):
        if field(entry, "type", "kind") is not None:
            return [parse_check(entry)]
        options = {key: value for key, value in entry.items() if not known_type(key)}
        mark_read(entry, *entry)
        if len(options) < len(entry):
            return [make_check(key, value, **options) for key, value in entry.items() if key not in options]
    raise ValueError(
        'it has no type. Write it as {"type": "contains", "value": "KB-12"}, or as type "grader" for prose'
    )


def options_of(entry: dict[str, Any], names: Sequence[str] = ("weight", "skip", "negate")) -> dict[str, Any]:
    """The entry's keys with these names, in any spelling. By default, those that any built-in check takes."""
    found = {key: value for key, value in entry.items() if _KEYS.get(fold(key)) in names}
    mark_read(entry, *found)
    return found


def parse_check(entry: dict[str, Any]) -> Check:
    name = as_text(field(entry, "type", "kind"), '"type"').strip()
    mark_read(entry, *entry)  # They become options, and validation names those that the type does not take.
    own = known_type(name) is not None
    value_keys = [key for key in entry if fold(key) == "value"]
    if own and not value_keys:
        value_keys = [key for key in entry if _KEYS.get(fold(key)) == "value" or fold(key) == "text"][:1]
    type_keys = [key for key in entry if fold(key) == "type"] or [key for key in entry if fold(key) == "kind"]
    options = {key: value for key, value in entry.items() if key not in (*type_keys, *value_keys)}
    return make_check(name, entry[value_keys[0]] if value_keys else None, **options)


def make_check(name: str, value: Any = None, /, **given: Any) -> Check:
    """Other plugins' types keep their name, value and options as written."""
    kind, action = known_type(name), action_type(name)
    shared = ("weight", "skip", *(("negate", "ignore_case", "case_sensitive") if action else ()))
    options = {
        (spelt if (spelt := _KEYS.get(fold(key), key)) in shared or (kind and spelt != "value") else key): plain(option)
        for key, option in given.items()
    }
    if (kind or action) and as_flag(options.pop("negate", None), '"negate"'):
        return _negated(make_check(name, value, **options))
    weight = 1.0 if is_blank(weight := options.pop("weight", None)) else as_number(weight, '"weight"')
    if weight < 0:
        raise ValueError(f'"weight" is {weight:g}. Write 0 or more')
    skip = skip_reason(options.pop("skip", None))
    if action in ON_FILE_TEXT:
        _settle_case(options, blind=False)
        return Check(action, as_text(value, '"value"'), options, weight, skip)
    if kind is None:
        skip = skip or (f"a {name} check is code, which is not run" if fold(name) in _CODE else "")
        return Check(action or name, plain(value), options, weight, skip)
    if fold(name) in _BOUNDS:
        end, unit = _BOUNDS[fold(name)]
        value, options = None, {**options, end: plain(value), "unit": unit}
    _settle_case(options, blind=fold(name) not in _TYPES and kind != "length")
    if isinstance(value, list):
        kind = _LISTS.get(kind, kind)
    return Check(kind, _value(kind.removeprefix("not_"), value), options, weight, skip)


def _negated(check: Check) -> Check:
    if check.type == "grader":
        return replace(check, value=check.value and NEGATED_RUBRIC.format(check.value))
    if check.type in _OPPOSITES and "times" not in check.options:
        return replace(check, type=_OPPOSITES[check.type])
    if action_type(check.type):
        return replace(check, skip=check.skip or f"this {check.type} check cannot be negated")
    return replace(check, type=check.type[4:] if check.type.startswith("not_") else f"not_{check.type}")


def _settle_case(options: dict[str, Any], *, blind: bool) -> None:
    if not is_blank(sensitive := options.pop("case_sensitive", None)):
        options["ignore_case"] = not as_flag(sensitive, '"case_sensitive"')
    if not is_blank(ignore := options.pop("ignore_case", blind or None)):
        options["ignore_case"] = as_flag(ignore, '"ignore_case"')


def _value(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind in ("contains_all", "contains_any"):
        return [as_text(entry, 'each "value"') for entry in _listed(value)]
    if "json" in kind:
        is_text = isinstance(value, str) and value.lstrip().startswith(("{", "["))
        value = plain(parse_json(value, Place("the check's value"))[0][0] if is_text else value)
        return None if kind != "json_schema" and (value is True or is_blank(value)) else value
    if kind == "equals" and isinstance(value, dict | list):
        return plain(value)
    return as_text(value, '"value"')


def _listed(value: Any) -> list[Any]:
    """A list, or a cell that holds one as JSON or with a value on each line or between bars."""
    if not isinstance(value, str):
        return as_list(value)
    if value.lstrip().startswith("["):
        try:
            return as_list(json.loads(value, parse_float=str))
        except (ValueError, RecursionError):
            pass
    return [part.strip() for part in value.strip().split("\n" if "\n" in value.strip() else "|")]
