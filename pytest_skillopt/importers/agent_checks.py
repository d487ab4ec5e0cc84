"""Checks on what an agent did, for the readers of other tools' suites. checks/ judges them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_number, as_text


def whole_number(given: Any, what: str) -> int:
    return int(as_number(given, f'"{what}"'))


def _label(call: dict[str, Any]) -> str:
    return str(call.get("name") or call.get("name_regex") or "")


def tool_named(name: Any) -> dict[str, Any]:
    return {"name": as_text(name, "a tool's name")}


def calls_to(call: dict[str, Any], least: int = 1, most: int | None = None) -> Check:
    bounds = {"min": least} if most is None else {"min": least, "max": most}
    return Check("tool_count", _label(call), {"calls": [call], **bounds})


def no_call_to(call: dict[str, Any]) -> Check:
    return calls_to(call, 0, 0)


def most_calls(given: Any) -> Check:
    most = whole_number(given, "the most tool calls")
    return Check("max_tool_calls", most, {"max": most})


def calls_in_order(calls: Sequence[dict[str, Any]], mode: str = "") -> Check:
    return Check("tool_sequence", [_label(call) for call in calls], {"calls": list(calls), "mode": mode})


def file_lacks(path: Any, pattern: str, *, optional: bool) -> Check:
    """An `optional` file may be absent too."""
    options = {"path": as_text(path, '"path"'), "max": 0, "optional": optional}
    return Check("file_match_count", pattern, options, exact=True)
