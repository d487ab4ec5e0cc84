"""Checks that the answer is JSON, and fits a schema."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NoReturn

from pytest_skillopt.checks.base import AnswerCheck
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.patterns import compiled, search
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, Place
from pytest_skillopt.formats.values import plain
from pytest_skillopt.formats.yaml_text import parse_yaml

#: `contains_json` tries this many opening brackets.
_MOST_STARTS = 1000
_LONGEST_LOOSE = 100_000
_LINE_COMMENT = re.compile(r"(?<=[\s,{])//.*")
_FORMATS = ("date", "date-time", "time", "email", "ipv4", "ipv6", "uri", "uri-reference", "uuid")


def _not_json(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_not_json)


def whole_json(answer: str) -> tuple[list[Any], str]:
    """The answer's value in a list, or an empty list and the reason."""
    try:
        return [_DECODER.decode(answer)], ""
    except (ValueError, RecursionError) as error:
        return [], "it is in a code fence" if answer.lstrip().startswith("```") else f"it is not JSON ({error})"


class Json(AnswerCheck):
    """It is JSON, with no code fence or other text."""

    options = ()
    verbs = ("is", "is not")

    def validate(self, check: Check) -> None:
        if check.value is not None:
            _validator(json.dumps(check.value), check.exact)

    def subject(self, check: Check) -> str:
        if check.value is None:
            return "valid JSON"
        return f"JSON that fits the schema {json.dumps(check.value, ensure_ascii=False)}"

    def values(self, check: Check, answer: str) -> tuple[list[Any], str]:
        return whole_json(answer)

    def holds(self, check: Check, answer: str) -> tuple[bool, str]:
        values, seen = self.values(check, answer)
        if check.value is None:
            return bool(values), seen
        for value in values:
            error = next(_validator(json.dumps(check.value), check.exact).iter_errors(value), None)
            if error is None:
                return True, ""
            seen = f"at {error.json_path}: {one_line(error.message, 300)}"
        return False, seen


class JsonSchema(Json):
    """It is JSON that fits the schema."""

    def validate(self, check: Check) -> None:
        if check.value is None:
            raise ValueError('it needs a "value" that is a JSON Schema')
        super().validate(check)


class ContainsJson(Json):
    """It holds JSON, which fits the schema if `value` is one."""

    verbs = ("contains", "does not contain")

    def values(self, check: Check, answer: str) -> tuple[list[Any], str]:
        values, end = [], 0
        # promptfoo looks for objects alone, so a citation such as [1] is no JSON to it.
        decode = _loose_object if check.exact else _DECODER.raw_decode
        opening, kinds = (r"\{", "object") if check.exact else (r"[\[{]", "object or list")
        for start in islice(re.finditer(opening, answer), _MOST_STARTS):
            if start.start() >= end:
                try:
                    value, end = decode(answer, start.start())
                except (ValueError, RecursionError):
                    continue
                values.append(value)
        return values, "" if values else f"it holds no JSON {kinds}"


def _loose_object(answer: str, start: int) -> tuple[Any, int]:
    """As `raw_decode`. promptfoo reads the braces as YAML and closes any left open, so {'days': 5} is JSON to it."""
    with suppress(ValueError, RecursionError):
        return _DECODER.raw_decode(answer, start)
    text, depth = answer[start : start + _LONGEST_LOOSE], 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            text = text[: brace.end()]
            break
    try:
        documents = parse_yaml(_LINE_COMMENT.sub("", text) + "}" * depth, Place("the answer"))
    except InputError as error:
        raise ValueError(str(error)) from None
    return plain(documents[0][0]), start + len(text)


@lru_cache(maxsize=1024)
def _validator(text: str, as_promptfoo: bool) -> Any:
    """promptfoo's validator reads a schema as draft 7, and holds a text to its `format`."""
    from jsonschema import Draft7Validator, Draft202012Validator, FormatChecker, SchemaError, validators
    from referencing import Registry

    schema = json.loads(text)
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise ValueError('its "value" must be a JSON Schema, such as {"type": "object", "required": ["id"]}')
    draft: Any = validators.validator_for(schema, Draft7Validator if as_promptfoo else Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise ValueError(f"invalid JSON Schema at {error.json_path}: {one_line(error.message)}. Fix it") from None
    _check_parts(schema, schema)
    schema.pop("$schema", None)  # A $ref to the root would otherwise go back to the stock keywords.
    timed = {"pattern": _pattern, "patternProperties": _pattern_properties, "additionalProperties": _other_properties}
    extended = validators.extend(draft, timed)  # type: ignore[no-untyped-call]
    # An empty registry fetches nothing.
    return extended(schema, registry=Registry(), format_checker=FormatChecker(_FORMATS) if as_promptfoo else None)


def _check_parts(part: Any, root: dict[str, Any]) -> None:
    """Find now what would otherwise fail after a paid call."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if isinstance(part, dict):
        if isinstance(target := part.get("$ref"), str):
            try:
                found = Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(target).contents
            except (Unresolvable, ValueError, TypeError, AttributeError):
                found = None
            if not isinstance(found, dict | bool) or found is part:
                raise ValueError(f"the schema lacks its $ref {target}, and it is not fetched. Put it under $defs")
        keyed = part.get("patternProperties")
        for pattern in (part.get("pattern"), *(keyed if isinstance(keyed, dict) else ())):
            if isinstance(pattern, str):
                compiled(pattern)
    if isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            _check_parts(inner, root)


# jsonschema's own versions of these three keywords use `re`, which has no time limit.


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], value: Any, schema: Any) -> Iterator[Any]:
    for key in value if isinstance(value, dict) else ():
        for pattern, inner in patterns.items():
            if search(pattern, key):
                yield from validator.descend(value[key], inner, path=key)


def _other_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
    from jsonschema import ValidationError

    for key in value if isinstance(value, dict) else ():
        if key in schema.get("properties", ()) or any(
            search(each, key) for each in schema.get("patternProperties", ())
        ):
            continue
        if allowed is False:
            yield ValidationError(f"the property {key!r} is not allowed")
        else:
            yield from validator.descend(value[key], allowed, path=key)
