"""What must_pass items forbid: a change that weakens one, and a promotion that may break one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Item, is_note_key
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.suites.code import without_code

#: These say where an item belongs or who its rivals are, and nothing of what it asks.
_ASIDES = ("split", "family", "written_by", "tags", "other_skills")


def unproven(run: RunFolder, suite: Suite) -> list[str]:
    """Today's must_pass items that a training run does not show its best skill to pass. They may be newer than it."""
    passes: dict[str, bool] = {}
    for name in ("train", "val", "test", "suite", "must_pass"):
        for row in run.predictions(f"{name}_best"):
            passes[row["item_hash"]] = passes.get(row["item_hash"], True) and bool(row["hard"])
    forms = zip(suite.must_pass_items, without_code(suite).must_pass_items, strict=True)
    return [items[0].id for items in forms if not any(passes.get(item.fingerprint) for item in items)]


def weakened(then: Suite, now: Suite) -> dict[str, str]:
    """By id, what became of each that no must_pass item of today covers. It may move, be renamed or gain checks."""
    today = {item.id: item for item in now.items}
    guards, found = now.must_pass_items, {}
    for old in then.must_pass_items:
        new = today.get(old.id)
        if any(not _loss(old, guard) for guard in ([new] if new and new.must_pass else guards)):
            continue
        found[old.id] = "deleted" if not new else _loss(old, new) if new.must_pass else "no longer must_pass"
    return found


def _loss(old: Item, new: Item) -> str:
    """In words, or "" if the new item asks the same and demands no less."""
    graded = any(check.type == "grader" for check in old.checks)
    if _task(old, graded) != _task(new, graded):
        return "its task changed"
    before, after = _checks(old), _checks(new)
    for check, fingerprint in zip(old.checks, before, strict=True):
        if fingerprint not in after:
            return f"its {check.type} check changed or is gone"
    # One more check in a group that passes on its mean can make up for another.
    is_diluted = any(check.within for check in new.checks) and len(after) != len(before)
    return "a group of its checks grew" if is_diluted else ""


def _task(item: Item, graded: bool) -> tuple[str, str]:
    extra = {key: value for key, value in item.extra.items() if key not in _ASIDES and not is_note_key(str(key))}
    return replace(item, id="", checks=(), extra=extra).fingerprint, item.author_notes if graded else ""


def _checks(item: Item) -> Sequence[str]:
    return [Item("", "", (check,)).fingerprint for check in item.checks]
