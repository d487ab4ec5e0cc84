"""The page's list of items, and how much of them fits."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from pytest_skillopt.core.text import clip, count
from pytest_skillopt.report.changes import BROKEN
from pytest_skillopt.report.page.rows import EARLIER, Row
from pytest_skillopt.runs.folder import Prediction

MOST_ITEMS = 3000
#: Texts share this many characters, within these bounds for each.
PAGE_CHARS, SHORTEST, LONGEST = 6_000_000, 600, 20_000
#: A trajectory is one text, whose steps each get at least this much of it.
STEP_CHARS = 100
#: What a reader needs most comes first, and is the last to be left out.
CHANGES = (*BROKEN, "drifted", "flaky", "errored", "failing", "fixed", "passing", *EARLIER.values(), "skipped")


class ShownStep(NamedTuple):
    #: "call", "message" or "gap".
    kind: str
    title: str
    text: str = ""
    result: str = ""


def by_split(rows: Sequence[Row]) -> str:
    """Such as `2 held-out, 1 train`."""
    numbers = Counter(row.split for row in rows)
    return ", ".join(f"{number:,}\N{NO-BREAK SPACE}{split}" for split, number in numbers.items())


def effort(prediction: Prediction) -> str:
    """Such as `3 turns · 2 tool calls · 1,200 tokens · 1 file made`, less what the agent could not tell."""
    turns, tokens = prediction.get("turns"), prediction.get("tokens")
    parts = [
        count(turns, "turn") if turns else "",
        count(sum("tool" in step for step in prediction["trajectory"]), "tool call"),
        count(tokens, "token") if tokens else "",
        f"{count(len(prediction.get('artifacts', ())), 'file')} made",
    ]
    return " · ".join(filter(None, parts))


class Answers:
    def __init__(self, rows: Sequence[Row], linked: Collection[str] = ()) -> None:
        """Items whose ids are `linked` from elsewhere on the page are kept before all but broken ones."""
        self.splits = list(dict.fromkeys(row.split for row in rows))
        self._all = sorted(rows, key=lambda row: (self.splits.index(row.split), CHANGES.index(row.change)))
        needed = sorted(
            self._all, key=lambda row: (row.change not in BROKEN, row.id not in linked, CHANGES.index(row.change))
        )
        kept = {id(row) for row in needed[:MOST_ITEMS]}
        self.rows = [row for row in self._all if id(row) in kept]
        for number, row in enumerate(self.rows, 1):
            row.anchor = f"item-{number}"
        self.left_out = len(rows) - len(self.rows)
        self.changes = [change for change in CHANGES if any(row.change == change for row in self.rows)]
        self.anchors = {row.id: row.anchor for row in self.rows}
        self.still_failing = [row for row in self._all if row.still_fails]
        self._limit = min(max(PAGE_CHARS // (3 * len(self.rows) + 1), SHORTEST), LONGEST)

    def having(self, *changes: str) -> list[Row]:
        """Those that the page leaves out too, which have no anchor."""
        return [row for row in self._all if row.change in changes]

    @property
    def broken(self) -> list[Row]:
        return self.having(*BROKEN)

    @property
    def compared(self) -> list[Row]:
        return [row for row in self._all if row.has_two_skills and row.change not in ("errored", "skipped")]

    def clipped(self, text: str) -> str:
        return clip(text, self._limit)

    def trajectory(self, prediction: Prediction) -> list[ShownStep]:
        """A long one loses its middle."""
        steps, half = prediction["trajectory"], self._limit // STEP_CHARS // 2
        room = max(self._limit // max(len(steps), 1), STEP_CHARS)
        shown = [_shown(step, room) for step in steps]
        if (left_out := len(shown) - 2 * half) > 0:
            shown[half:-half] = [ShownStep("gap", f"{count(left_out, 'more step')} in the run's predictions folder")]
        return shown


def _shown(step: Mapping[str, Any], room: int) -> ShownStep:
    if "tool" in step:
        title = f"{step['tool']}{' (refused)' if step.get('refused') else ''}"
        return ShownStep("call", title, clip(_text(step.get("arguments")), room), clip(_text(step.get("result")), room))
    if "role" in step:
        return ShownStep("message", str(step["role"]), clip(_text(step.get("content")), room))
    return ShownStep("message", "step", clip(_text(step), room))


def _text(value: object) -> str:
    """A command or a script reads better as it is than as a JSON string."""
    if isinstance(value, Mapping):
        return "\n".join(f"{key}: {one if isinstance(one, str) else _json(one)}" for key, one in value.items())
    return value if isinstance(value, str) else "" if value is None else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
