"""An item's `turns` and `user` as they are written, into the form that agents read."""

from __future__ import annotations

import re
from typing import Any

from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.values import as_list, as_number, as_text, field, fold, mark_read
from pytest_skillopt.suites.item_keys import FIELDS, as_prose
from pytest_skillopt.suites.mock_specs import from_cell

_TURN = '{"prompt": "Yes, go ahead.", "checks": […]}'
#: A column of user names or addresses, which is no brief.
_NAME = re.compile(r"[\w.@+-]+", re.ASCII)


def read_turns(given: Any, place: Place) -> list[tuple[str, dict[str, Any]]]:
    """Each turn's text, with its other keys."""
    is_json = isinstance(given, str) and given.lstrip().startswith("[")
    return [_turn(entry, n) for n, entry in enumerate(as_list(from_cell(given, place) if is_json else given), 1)]


def _turn(entry: Any, number: int) -> tuple[str, dict[str, Any]]:
    keys = (*FIELDS["prompt"], "content", "text")
    if fold(as_text(field(entry, "role") or "user", '"role"')) not in ("user", "human"):
        raise ValueError(f'turn {number} is not the user\'s. Put a conversation that has taken place under "messages"')
    text = as_text(field(entry, *keys) if isinstance(entry, dict) else entry, f"turn {number}")
    if not text.strip():
        raise ValueError(f"turn {number} has no message. Write it as text, or as {_TURN}")
    if not isinstance(entry, dict):
        return text, {}
    mark_read(entry, *keys)
    return text, entry


def read_user(given: Any) -> dict[str, Any] | None:
    """The simulated user, from a brief or from {"brief", "max_turns"}. None for what is plainly neither."""
    if not isinstance(given, dict):
        brief = as_prose(given).strip()
        return {"brief": brief} if brief and not _NAME.fullmatch(brief) else None
    if not (brief := as_prose(field(given, "brief", "instructions")).strip()):
        return None
    if (turns := field(given, "max_turns")) is None:
        return {"brief": brief}
    if not (number := as_number(turns, '"max_turns"')).is_integer() or number < 0:
        raise ValueError(f'the user\'s "max_turns" is {number:g}. Write a whole number, 0 or more')
    return {"brief": brief, "max_turns": int(number)}
