"""What is wrong with a suite's items, whichever reader gave them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.checks.base import LABELS
from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.formats.values import fold
from pytest_skillopt.suites.contradictions import contradiction
from pytest_skillopt.suites.copies import Splits, exact_leaks, near_leaks
from pytest_skillopt.suites.items import SKIPPED
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.splits import is_runnable

_MOST_REASONS, _MOST_BRIEF_REASONS = 5, 50
_OPTIONS = {name: kind.options for name, kind in ANSWER_CHECKS.items()} | {"grader": ()}


def validated(item: Item, kinds: Mapping[str, CheckType], problems: Problems) -> Item:
    """The item with each check's type spelt as it is registered."""
    where, errors = f"{item.place}: item {item.id!r}", len(problems.errors)
    if not item.checks:
        problems.errors.append(
            f'{where}: it has no "checks". Add one, such as {{"type": "contains", "value": "KB-12"}}.'
        )
    if len(item.checks) > limits.CHECKS_PER_ITEM:
        problems.errors.append(f"{where}: over the limit of {limits.CHECKS_PER_ITEM:,} checks. Split the item.")
        return item
    checks = list(item.checks)
    for index, check in enumerate(checks):
        if not check.skip:
            with problems.at(f"{where}, check {index + 1} ({check.type})"):
                checks[index] = validated_check(check, kinds)
    if len(problems.errors) == errors and (found := contradiction([_if_ours(check, kinds) for check in checks])):
        problems.obstacles.append(f"{where}: {one_line(found, 400)}. Change one.")
    return item if tuple(checks) == item.checks else replace(item, checks=tuple(checks))


def with_invalid_skipped(item: Item, kinds: Mapping[str, CheckType]) -> Item:
    checks = []
    for check in item.checks:
        try:
            checks.append(check if check.skip else validated_check(check, kinds))
        except ValueError as error:
            checks.append(replace(check, skip=f"a {check.type} check is not valid here: {error}".rstrip(".")))
    return replace(item, checks=tuple(checks))


def _if_ours(check: Check, kinds: Mapping[str, CheckType]) -> Check:
    """A plugin may replace a built-in type, and then nothing is known of what it passes."""
    return check if kinds.get(check.type) is ANSWER_CHECKS.get(check.type) else replace(check, skip="replaced")


def validated_check(check: Check, kinds: Mapping[str, CheckType]) -> Check:
    if check.type not in kinds:
        name = next((name for name in kinds if fold(name) == fold(check.type)), None)
        if name is None:
            raise ValueError(f"unknown check type {check.type!r}. {nearest(check.type, kinds)}")
        check = replace(check, type=name)
    kinds[check.type].validate(check)
    return check


def note_unused_options(items: Sequence[Item], problems: Problems) -> None:
    first: dict[tuple[str, str], Item] = {}
    for item in items:
        for check in item.checks:
            if check.type in _OPTIONS:
                for key in check.options.keys() - LABELS - set(_OPTIONS[check.type]):
                    first.setdefault((check.type, key), item)
    for (kind, key), item in sorted(first.items(), key=lambda found: found[0]):
        known = nearest(key, (*_OPTIONS[kind], "weight"))
        problems.warnings.append(f"{item.place}: the key {key!r} of a {kind} check has no effect. {known}")


def note_skips(items: Sequence[Item], problems: Problems) -> None:
    reasons = Counter(check.why_skipped for item in items for check in item.checks if check.skip)
    first = {check.why_skipped: item for item in reversed(items) for check in item.checks if check.skip}
    if lacking := [item for item in items if str(item.extra.get(SKIPPED)).endswith(" is missing")]:
        problems.warnings.append(
            f"{lacking[0].place}: skipped for missing files: {count(len(lacking), 'item')}. "
            "Add the files, or set env.allow_missing_files to run without them."
        )
    for reason, times in reasons.most_common(_MOST_REASONS):
        problems.warnings.append(f"{first[reason].place}: {count(times, 'check')} skipped: {one_line(reason, 200)}.")
    if rest := reasons.most_common()[_MOST_REASONS:]:
        number = count(sum(times for _, times in rest), "more check")
        listed = "; ".join(one_line(reason, 120) for reason, _ in rest[:_MOST_BRIEF_REASONS])
        more = "; `pytest -rs` gives the other reasons" if rest[_MOST_BRIEF_REASONS:] else ""
        problems.warnings.append(f"{first[rest[0][0]].place}: {number} skipped: {listed}{more}.")


def with_distinct_ids(splits: Splits, problems: Problems) -> dict[str, tuple[Item, ...]]:
    """Ids may start again in each split. The held-out split keeps them, since baselines record them."""
    taken: set[str] = set()
    distinct, renamed = {}, []
    for split in reversed(list(splits)):
        seen: dict[str, Item] = {}
        items = []
        for written in splits[split]:
            item = replace(written, id=f"{split}-{written.id}") if written.id in taken else written
            if item is not written:
                renamed.append(item)
            first = seen.setdefault(item.id, item)
            if first is not item or item.id in taken:
                also = f", first used at {first.place}" if first is not item else ""
                problems.errors.append(f"{item.place}: duplicate id {written.id!r}{also}. Rename one.")
            items.append(item)
        taken.update(seen)
        distinct[split] = tuple(items)
    if renamed:
        problems.warnings.append(
            f"{renamed[0].place}: another split uses the id of {count(len(renamed), 'item')}, "
            f"so ids such as {renamed[0].id!r} are used here."
        )
    return {split: distinct[split] for split in splits}


def note_leaks(splits: Splits, settings: Settings, problems: Problems) -> str:
    """Why there can be no held-out verdict, if there can be none."""
    leaks = list(exact_leaks(splits, settings))
    if not leaks:
        return ""
    if settings.env.allow_leaks:
        problems.warnings.append(
            f"{leaks[0].describe('the same as')} With {count(len(leaks), 'such item')}, training gives no verdict."
        )
    else:
        fix = "Remove one of this duplicate pair, or set env.allow_leaks to train with no held-out verdict."
        problems.obstacles += [f"{leak.describe('the same as')} {fix}" for leak in leaks]
    return f"the splits share {count(len(leaks), 'item')}, so the test split is not held out."


def near_leak_caveats(suite: Suite) -> list[str]:
    """A held-out item that is nearly a train item flatters the verdict."""
    leaks = list(near_leaks({split: suite.splits[split] for split in ("train", "test")}, suite.settings))
    more = f" `pytest-skillopt check` lists all {len(leaks):,} such pairs." if len(leaks) > 1 else ""
    return [leak.describe("nearly the same as") + more for leak in leaks[:1]]


def missing_splits(suite: Suite) -> list[str]:
    """Only a small suite does without validation items, and its report says what that means."""
    needed = ("train",) if suite.is_small else ("train", "val")
    missing = [split for split in needed if not any(map(is_runnable, suite.splits[split]))]
    if missing and suite.unsplit:
        runnable = sum(is_runnable(item) for item in suite.items)
        return [
            f"{suite.root}: training needs {' and '.join(missing)} items, but the suite has too few "
            f"({runnable} that can be run). Write more, or use `pytest-skillopt grow`."
        ]
    return [
        f"{suite.root}: training needs {split} items{' that can be run' if suite.splits[split] else ''}. "
        f"Add some, in {split}/items.json or with the split {split!r}."
        for split in missing
    ]
