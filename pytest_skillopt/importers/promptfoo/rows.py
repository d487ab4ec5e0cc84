"""Tests that are written as a table's rows, with an assertion in each `__expected` cell."""

from __future__ import annotations

import csv
import re
from typing import Any

from pytest_skillopt.formats.values import Record, as_list, as_text, is_blank, mark_read
from pytest_skillopt.importers.promptfoo.references import FILE, is_code

_TYPES = re.compile(
    r"i?contains(-all|-any)?|equals|starts-with|regex|(is|contains)-(json|sql|xml|html)|word-count|levenshtein"
    r"|(llm|agent|search)-rubric|g-eval|model-graded-(closedqa|factuality)|factuality|pi|select-best"
    r"|javascript|python|ruby|webhook|similar(:(cosine|dot|euclidean))?|rouge-n|[bg]leu|meteor"
    r"|latency|cost|perplexity(-score)?|classifier|moderation|guardrails|finish-reason|is-refusal"
    r"|(answer|conversation)-relevance|context-(recall|relevance|faithfulness)"
    r"|is-valid-(openai-tools|openai-function|function)-call|tool-call-f1|skill-used"
    r"|trajectory:(goal-success|tool-args-match|step-count|tool-sequence|tool-used)"
    r"|trace-(error-spans|span-count|span-duration)"
)
_SHORTHANDS = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_CELL = re.compile(
    rf"(?P<not>not-)?(?P<type>{_TYPES.pattern}|{'|'.join(_SHORTHANDS)})"
    r"(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_WITHOUT_VALUE = re.compile(r"is-.*|.*-(json|sql|xml|html|relevance|faithfulness)|moderation|guardrails")
_CONFIG = re.compile(r"__config:__expected(\d*):threshold")
_TEST_KEYS = {"__description": "description", "__threshold": "threshold", "__provideroutput": "providerOutput"}
#: What promptfoo gives a cell that names no threshold.
_CELL_THRESHOLD = 0.75


def comma_separated(text: str) -> list[str]:
    """A value in double quotes may hold commas."""
    try:
        fields = next(csv.reader([text.replace('\\"', '""').replace("\n", " ")], skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"its list of values cannot be read ({error})") from None
    return [field.strip() for field in fields if field.strip()]


def assertion_from_cell(cell: str) -> dict[str, Any]:
    """A cell is `type: value`, or else the whole answer."""
    if cell.startswith(FILE) and is_code(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    match = _CELL.fullmatch(cell.strip())
    if not match or not (match["value"] is not None or match["threshold"] or _WITHOUT_VALUE.fullmatch(match["type"])):
        return {"type": "equals", "value": cell}
    kind = _SHORTHANDS.get(match["type"], match["type"])
    assertion: dict[str, Any] = {"type": (match["not"] or "") + kind, "value": (match["value"] or "").strip() or None}
    if kind in ("levenshtein", "latency", "cost"):
        assertion["threshold"] = match["threshold"] or _CELL_THRESHOLD
    return assertion


def row_as_test(row: Record) -> Record:
    """Columns are vars, but for those that start with two underscores."""
    special = {key: value for key, value in row.items() if key.startswith("__")}
    test = Record(line=row.line)
    test["vars"] = {key: value for key, value in row.items() if key not in special}
    test.update({"assert": [], "options": {}, "metadata": {}})
    mark_read(row, "__metric", *test["vars"])
    thresholds = {}
    for key, value in special.items():
        name, given = key.lower(), not is_blank(value)
        if name.startswith("__expected"):
            test["assert"] += [_assertion(each) for each in as_list(value)]
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = value
        elif name.startswith("__metadata:"):
            test["metadata"].update(_metadata(key.partition(":")[2], value) if given else {})
        elif name in _TEST_KEYS:
            test[_TEST_KEYS[name]] = value
        elif config := _CONFIG.fullmatch(name):
            thresholds.update({int(config[1] or 1): value} if given else {})
        else:
            continue
        mark_read(row, key)
    for number, assertion in enumerate(test["assert"], 1):
        if number in thresholds:
            assertion["threshold"] = thresholds[number]
    return test


def _metadata(name: str, cell: Any) -> dict[str, Any]:
    """A column such as `__metadata:topics[]` holds a list."""
    if not name.endswith("[]"):
        return {name: cell}
    return {name[:-2]: [part.strip().replace("\\,", ",") for part in re.split(r"(?<!\\),", as_text(cell))]}


def _assertion(cell: Any) -> dict[str, Any]:
    return cell if isinstance(cell, dict) else assertion_from_cell(as_text(cell, "an assertion"))
