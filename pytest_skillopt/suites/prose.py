"""The assertions of evals.json, most of which are prose for a grader."""

from __future__ import annotations

import re
from typing import Any

from pytest_skillopt.core.types import Check, Place
from pytest_skillopt.formats.values import as_list, as_text, field, fold, mark_read
from pytest_skillopt.suites.check_specs import (
    ON_FILE_TEXT,
    action_type,
    known_type,
    make_check,
    options_of,
    parse_check,
    parse_checks,
)

_PROSE_KEYS = ("text", "check", "assertion", "description", "expectation", "criterion", "criteria", "statement")
_VALUE_KEYS = ("value", "values", "pattern", "needle", "substring", "expected", "schema", "min", "max")
_CODE_TYPES = ("javascript", "js", "python", "script", "code", "command", "shell", "bash", "program")
_GRADED_TYPES = ("llm", "llmeval", "llmgrader", "llmgraded", "modelgraded", "semantic")
#: Beside these types, "text" is a remark and never the value.
_NO_TEXT_VALUE = ("json", "contains_json", "json_schema", "length")
_NEGATIVE_TYPE = re.compile(r"(?i)^no[nt]?[_ -]|not(?![a-z])|never|negat|absen|forbid|exclu|prohibit")
_NEGATIVE_PROSE = re.compile(r"(?i)\b(?:not?|never|none|nothing|without|avoid\w*|absent|omit\w*)\b|n['\u2019]t\b")


def parse_assertions(given: Any, place: Place, *, lenient: bool = False) -> list[Check]:
    """If `lenient`, an assertion that cannot be read is skipped."""
    if isinstance(given, str) and given.lstrip().startswith(("[{", "{")):
        return parse_checks(given, place)
    if isinstance(given, dict) and field(given, "type", "name", *_PROSE_KEYS) is None:
        mark_read(given, *given)
        return [check for key, value in given.items() for check in _group(key, value)]
    entries = given.splitlines() if isinstance(given, str) else as_list(given)
    checks = []
    for entry in filter(as_list, entries):
        try:
            checks.append(_assertion(entry))
        except ValueError as error:
            if not lenient:
                raise
            checks.append(Check("assertion", skip=f"an assertion cannot be read: {error}".rstrip(".")))
    return checks


def _group(key: str, value: Any) -> list[Check]:
    """One key of a mapping such as {"must_contain": […], "tone": "Is polite"}."""
    if known_type(key):
        return [make_check(key, value)]
    return [
        _assertion(entry if isinstance(entry, dict) else f"{key}: {as_text(entry, 'an assertion')}")
        for entry in as_list(value)
    ]


def _assertion(entry: Any) -> Check:
    if not isinstance(entry, dict):
        return Check("grader", as_text(entry, "an assertion").strip())
    kind, value = as_text(field(entry, "type", "kind"), '"type"'), field(entry, *_VALUE_KEYS)
    prose = as_text(field(entry, *_PROSE_KEYS), "an assertion").strip()
    known, shared = known_type(kind), options_of(entry)
    is_literal = known and known.removeprefix("not_") not in _NO_TEXT_VALUE and field(entry, "text") is not None
    if known and (value is not None or is_literal or not prose):
        return parse_check(entry)
    if check := _on_actions(action_type(kind), entry, value):
        return check
    if fold(kind) in _CODE_TYPES or (kind and fold(kind) not in _GRADED_TYPES and not prose and value is not None):
        return Check(kind, prose or str(value or ""), skip=f"the {kind} assertion cannot be run here")
    prose = prose or as_text(field(entry, "name", "value", "expected", "rubric", "prompt"), "an assertion").strip()
    if not prose:
        return Check(kind or "assertion", skip=f"the {kind or 'untyped'} assertion has no text that can be graded")
    if _NEGATIVE_TYPE.search(known or kind) and not _NEGATIVE_PROSE.search(prose):
        return Check(kind, prose, skip=f"the {kind} assertion's text does not say whether it must hold or must not")
    if value is False:
        shared["negate"] = True
    elif value is not None and str(value) not in prose:
        prose += f" (expected: {value})"
    return make_check("grader", prose, **shared)


def _on_actions(kind: str | None, entry: dict[str, Any], value: Any) -> Check | None:
    """The check on files or tools that an assertion is, if it says enough to be run."""
    path, shared = field(entry, "path", "file"), options_of(entry)
    if kind in ("file_exists", "file_absent"):
        return make_check(kind, as_text(path or value, '"path"'), **shared) if path or value else None
    if kind in ON_FILE_TEXT:
        value = field(entry, "text") if value is None else value
        options = {"path": as_text(path, '"path"'), **options_of(entry, ("ignore_case", "case_sensitive")), **shared}
        return make_check(kind, value, **options) if path and value is not None else None
    value = field(entry, "tool", "tool_name") or value
    # A foreign suite's command is code, which is not run.
    if kind is None or kind == "command_succeeds" or value is None:
        return None
    given = {"arguments": field(entry, "arguments", "args"), "times": field(entry, "times")}
    return make_check(kind, value, **{key: each for key, each in given.items() if each is not None}, **shared)
