"""Keeping a model's turn as it came. Providers sign its reasoning, and refuse a history in which that was changed."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_skillopt.core.replies import without_thinking
from pytest_skillopt.core.text import redact


def turn_data(text: str, calls: list[dict[str, Any]], as_it_came: Mapping[str, Any]) -> dict[str, Any]:
    """A reply's `data`, which comes back to the provider in the next request."""
    if calls:
        return {"tool_calls": calls, **as_it_came}
    # Data would make an empty reply pass for an answer, and it goes to the cache with no key hidden.
    stored = json.dumps(as_it_came)
    return dict(as_it_came) if without_thinking(text).strip() and redact(stored, lookalikes=False) == stored else {}
