"""The keys of an item: each field's spellings, and what to say of a key that is none of them."""

from __future__ import annotations

import re
from difflib import get_close_matches
from typing import Any

from pytest_skillopt.formats import values
from pytest_skillopt.formats.values import fold, is_blank, plain, spellings, text_of
from pytest_skillopt.suites.check_specs import column_type
from pytest_skillopt.suites.splits import HARVESTED

#: Each field's spellings, best first. Only the best one present is used, but for those in `_COMBINED`.
FIELDS = {
    "id": ("id", "item_id", "test_id", "eval_id", "case_id", "uid"),
    "prompt": ("prompt", "task", "question", "query", "input", "instruction", "user_prompt", "user", "message"),
    "messages": ("messages",),
    "context": ("context",),
    "notes": ("notes", "note"),
    "split": ("split",),
    "must_pass": ("must_pass",),
    "skip": ("skip",),
    "files": ("files", "input_files"),
    "images": ("images",),
    "checks": ("checks", "check"),
    "assertions": ("assertions", "expectations", "assert", "expected_behavior", "expected_behaviour", "criteria"),
    "expected_output": ("expected_output",),
    "expected": ("expected", "expected_answer", "answer"),
    "ignore_case": ("ignore_case",),
    "mocks": ("mocks",),
    "vars": ("vars",),
}
COLUMNS = (*(name for names in FIELDS.values() for name in names), "contains", "not_contains", "regex", "grader")
_OFTEN_MISSPELT = (
    "context",
    "messages",
    "checks",
    "must_pass",
    "mocks",
    "split",
    "assertions",
    "contains",
    "not_contains",
    "equals",
    "grader",
)
_RANKED = {fold(name): (key, rank) for key, names in FIELDS.items() for rank, name in enumerate(names)}
_COMBINED = ("checks", "assertions")
#: Keys that agents read from `Item.extra`, by this spelling.
_AGENT_KEYS = spellings(turns="", setup="", other_skills="")
_LIKE_A_CHECK = re.compile(
    r"^(?:must|should(?!trigger)|avoid|banned|gold|ideal|correct)|expect|forbid|antipattern|assert|contains|rubric|criteri"
)
#: Other plugins' checks may read these, so they stay in `Item.extra` as well.
_ALSO_EXTRA = ("expected", "expected_output", "messages")
#: In another tool's file, these are the rubric of a case that has no other.
REFERENCES = ("ground_truth", "reference_answer", "expected_response", "expected_result", "ideal_answer")
#: Keys of `Item.extra` that the built-in agents, `grow` and `harvest` read.
READ_LATER = (*_AGENT_KEYS.values(), *_ALSO_EXTRA, HARVESTED, "written_by", "family")


def is_field(key: str) -> bool:
    return fold(key) in _RANKED


def advice_on(key: str, foreign: bool) -> str:
    """What to add to the warning about a key that nothing reads, if anything."""
    if fold(key) == "user":
        return ". For a model to play the user, say there who they are and what they want."
    if is_field(key):
        name = _RANKED[fold(key)][0]
        return f", since another key gives the item's {name}. Join them." if name in ("prompt", "files") else ""
    if meant := get_close_matches(key.lower(), _OFTEN_MISSPELT, 1, 0.85):
        return f". Did you mean {meant[0]!r}?"
    if _LIKE_A_CHECK.search(fold(key)) and not (foreign and fold(key) in map(fold, REFERENCES)):
        return ". To check it, rename it to contains, not_contains, equals or grader."
    return ""


def is_trigger_case(entry: Any) -> bool:
    expectations = (*FIELDS["checks"], *FIELDS["assertions"], *FIELDS["expected_output"])
    return values.field(entry, "should_trigger") is not None and values.field(entry, *expectations) is None


def sorted_keys(entry: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[str, Any]], dict[str, Any]]:
    """An entry's fields, its keys that are checks, and the rest."""
    found: dict[str, dict[int, str]] = {}
    for key, value in entry.items():
        # Alone it is the prompt. Beside a prompt that was left blank, or mocks, it is a brief that must not be sent.
        is_simulated = fold(key) == "user" and (isinstance(value, dict) or {"prompt", "mocks"} & set(map(fold, entry)))
        if (ranked := _RANKED.get(fold(key))) and not is_blank(value) and not is_simulated:
            name, rank = ranked
            if (first := found.setdefault(name, {}).setdefault(rank, key)) != key:
                raise ValueError(f"it has both {first!r} and {key!r}. Keep one")
    known: dict[str, Any] = {}
    used: set[str] = set()
    for name, by_rank in found.items():
        keys = [key for _, key in sorted(by_rank.items())]
        if name in _COMBINED:
            known[name] = [entry[key] for key in keys]
        elif [fold(key) for key in keys[:2]] == ["input", "instruction"]:
            keys = [keys[1], keys[0]]
            known[name] = "\n\n".join(as_prose(entry[key]) for key in keys)
        else:
            keys, known[name] = keys[:1], entry[keys[0]]
        used.update(() if name in _ALSO_EXTRA else keys)
    columns, extra = [], {}
    for key, value in entry.items():
        if key in used or is_blank(value):
            continue
        if kind := column_type(key):
            columns.append((kind, value))
        else:
            extra[_AGENT_KEYS.get(fold(key), key)] = plain(value)
    return known, columns, extra


def as_prose(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(entry, str) for entry in value):
        return "\n\n".join(value)
    return text_of(value)
