"""Tests that the optimizer holds to be wrong or impossible. They are reported, and no edit gains by passing them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import CheckResult, Item, Outcome, Status
from pytest_skillopt.runs.of_training import Dispute

#: The key in the optimizer's reply.
WRONG_TESTS = "wrong_tests"
REASON_CHARS = 400


class Disputes:
    """The checks that the optimizer has disputed so far."""

    def __init__(self, train: Sequence[Item] = (), types: Mapping[str, CheckType] | None = None) -> None:
        self.listed: list[Dispute] = []
        self._items, self._types = {item.id: item for item in train}, types or {}
        #: By item id, the indexes of its disputed checks.
        self._indexes: dict[str, set[int]] = {}

    def note(self, reply: Mapping[str, Any]) -> None:
        """Take from a reply each dispute that names a train item and gives a reason."""
        listed = reply.get(WRONG_TESTS)
        for entry in listed if isinstance(listed, list) else ():
            if isinstance(entry, dict) and entry.get("reason") and str(entry.get("id")) in self._items:
                self._add(self._items[str(entry["id"])], str(entry.get("check") or ""), str(entry["reason"]))

    def _add(self, item: Item, quoted: str, reason: str) -> None:
        indexes = self._matching(item, quoted)
        known = self._indexes.setdefault(item.id, set())
        if indexes - known:
            known |= indexes
            check = one_line(quoted, REASON_CHARS) or None
            self.listed.append(Dispute(id=item.id, check=check, reason=one_line(reason, REASON_CHARS)))

    def _matching(self, item: Item, quoted: str) -> set[int]:
        """The checks that the quote names, or the one that it is most like. An empty quote names them all."""
        quoted = _plain(quoted)
        described = {}
        for index, check in enumerate(item.checks):
            if not check.skip:
                described[index] = _plain(self._types[check.type].describe(check))
        exact = {index for index, text in described.items() if text == quoted}
        partial = {index for index, text in described.items() if quoted in text or text in quoted}
        reworded = get_close_matches(quoted, described.values(), n=1, cutoff=0.5)
        return exact or partial or {index for index, text in described.items() if text in reworded}

    def undisputed(self, item: Item) -> Item:
        """The item with its disputed checks skipped."""
        checks = list(item.checks)
        for index in () if item.must_pass else self._indexes.get(item.id, ()):
            checks[index] = replace(checks[index], skip="disputed")
        return replace(item, checks=tuple(checks))

    def without(self, outcome: Outcome) -> Outcome:
        """The outcome with its disputed checks counting for nothing. A must_pass item is beyond dispute."""
        if outcome.item.must_pass or outcome.item.id not in self._indexes:
            return outcome
        results = list(outcome.results)
        for index in self._indexes[outcome.item.id]:
            results[index] = CheckResult(Status.SKIPPED, "disputed by the optimizer", expected=results[index].expected)
        return replace(outcome, results=tuple(results))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
