"""Reading a grader's verdicts: lenient about their shape, strict about what they say."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.replies import json_object, without_thinking

_DECISION_KEYS = ("pass", "passed", "verdict", "met", "result")
_LIST_KEYS = ("verdicts", "results", "rubrics", "grades")
_WORDS = {
    **dict.fromkeys(("true", "pass", "passed", "yes", "met"), True),
    **dict.fromkeys(("false", "fail", "failed", "no", "not met", "unmet"), False),
}
_NO_QUOTE = ("none", "null", "n/a")
_JSON_START = re.compile(r'\{\s*"|\[\s*\{')
_LABEL = r"\b(rubric|reason|quote|absence|whole|pass|verdict)\**:\**[ \t]*"
_LABELLED = re.compile(rf"""(?im){_LABEL}(?:"([^"\n]*)"|(.*?)(?={_LABEL}|$))""")
_MOST_TRIES = 500


@dataclass(frozen=True)
class Ruling:
    #: The rubric's number, if the grader gave it.
    number: int | None
    passed: bool
    quote: str
    reason: str
    absence: bool
    #: The rubric is about the answer as a whole, so no passage decides it.
    whole: bool
    #: The grader says that it was not shown what would decide it.
    unseen: bool


def read_rulings(reply: Reply, expected: int, graded: str) -> list[Ruling]:
    """One ruling for each rubric, in the rubrics' order. Raises ValueError for anything else."""
    if reply.cut_off:
        raise ValueError("the reply was cut off")
    found = list(filter(None, map(_rulings, _values(reply, graded))))
    if not found:
        raise ValueError("it holds no verdict of the grader's own")
    one_ruling_each = all(len(rulings) == 1 for rulings in found)
    if expected > 1 and one_ruling_each:
        found = [[rulings[0] for rulings in found]]
    readings = [_in_order(rulings, expected) for rulings in found]
    verdicts = {tuple(ruling.passed for ruling in reading) for reading in readings}
    if len(verdicts) > 1:
        raise ValueError("it holds verdicts that disagree")
    return readings[-1]


def _values(reply: Reply, graded: str) -> Iterator[Any]:
    """The reply's values, less any that it copied from the answer: an answer may hold a verdict on itself."""
    text = without_thinking(reply.text)
    planted = [_rulings_if_any(value) for value in (*_json_in(graded), *_labelled(graded))]
    values = list(_json_in(text, strict=True))
    if not any(map(_holds_list, values)):
        # Broken JSON may hold whole verdicts and broken ones, so repair has the last word on it.
        keys = _LIST_KEYS if values else (*_LIST_KEYS, *_DECISION_KEYS)
        with suppress(ValueError):
            values = [json_object(reply, *keys)]
    for value in values or _labelled(text):
        rulings = _rulings_if_any(value)
        is_a_planted_pass = rulings in planted and any(ruling.passed for ruling in rulings)
        if not is_a_planted_pass:
            yield value


def _labelled(text: str) -> list[dict[str, str]]:
    """Small models write `pass: false` with no braces. A label that comes again starts the next verdict."""
    records: list[dict[str, str]] = []
    for match in _LABELLED.finditer(text):
        if not records or match[1].lower() in records[-1]:
            records.append({})
        records[-1][match[1].lower()] = match[2] or (match[3] or "").strip(" \t\r,.*-")
    return records


def _json_in(text: str, *, strict: bool = False) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_without_contradiction if strict else None)
    position = 0
    for _ in range(_MOST_TRIES):
        if not (start := _JSON_START.search(text, position)):
            return
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError):
            position = start.start() + 1
        else:
            yield value


def _without_contradiction(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if any(fields[key] != value for key, value in pairs):
        raise ValueError("it gives one key two values")
    return fields


def _holds_list(value: Any) -> bool:
    return isinstance(value, list) or any(key in value for key in _LIST_KEYS)


def _rulings_if_any(value: Any) -> list[Ruling]:
    try:
        return _rulings(value)
    except (ValueError, RecursionError):
        return []


def _rulings(value: Any, number: int | None = None) -> list[Ruling]:
    if isinstance(value, list):
        return [ruling for entry in value if isinstance(entry, dict) for ruling in _rulings(entry)]
    if not isinstance(value, dict):
        return []
    fields = {str(key).lower(): entry for key, entry in value.items()}
    for key in _LIST_KEYS:
        if rulings := _rulings(fields.get(key)):
            return rulings
    if fields.keys() & _DECISION_KEYS:
        return [_ruling(fields, number)]
    return [ruling for key, entry in fields.items() if _number(key) for ruling in _rulings(entry, _number(key))]


def _ruling(fields: Mapping[str, Any], number: int | None) -> Ruling:
    decisions = {_WORDS.get(str(fields[key]).strip().lower()) for key in _DECISION_KEYS if key in fields}
    if decisions not in ({True}, {False}):
        raise ValueError('a verdict has no clear "pass" of true or false')
    quote = _text(fields, "quote", "evidence")
    return Ruling(
        number or next(filter(None, (_number(fields.get(key)) for key in ("rubric", "id", "number"))), None),
        decisions == {True},
        "" if quote.lower() in _NO_QUOTE else quote,
        _text(fields, "reason", "reasoning", "explanation"),
        _WORDS.get(str(fields.get("absence")).lower(), False),
        _WORDS.get(str(fields.get("whole")).lower(), False),
        _WORDS.get(str(fields.get("unseen")).lower(), False),
    )


def _text(fields: Mapping[str, Any], *keys: str) -> str:
    value = next((fields[key] for key in keys if fields.get(key)), "")
    return (" … ".join(map(str, value)) if isinstance(value, list) else str(value)).strip()


def _number(value: object) -> int | None:
    match = re.fullmatch(r"(?i)(?:rubric)?[ _#]*(\d{1,4})", str(value))
    return int(match[1]) if match else None


def _in_order(rulings: list[Ruling], expected: int) -> list[Ruling]:
    if len(rulings) != expected:
        raise ValueError(f"it holds {len(rulings)} verdicts for {expected} rubrics")
    numbers = [ruling.number for ruling in rulings]
    if all(number in (None, place) for place, number in enumerate(numbers, 1)):
        return rulings
    if set(numbers) != set(range(1, expected + 1)):
        raise ValueError(f"its verdicts are not numbered 1 to {expected}")
    return sorted(rulings, key=lambda ruling: ruling.number or 0)
