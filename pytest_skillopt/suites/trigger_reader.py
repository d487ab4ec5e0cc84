"""Reading `[{query, should_trigger}]` and waza's trigger_tests.yaml."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Item, Place
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.formats.values import as_flag, as_id, as_list, as_text, field, mark_read, place_of, plain
from pytest_skillopt.suites.files import entries_of
from pytest_skillopt.suites.items import Ids
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.native import HARVESTED_TRIGGERS, GrownReader
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading
from pytest_skillopt.suites.splits import HARVESTED, own_split
from pytest_skillopt.suites.trigger_sets import find_named_skill, trigger_files, trigger_item
from pytest_skillopt.suites.unsplit import trained_ids
from pytest_skillopt.suites.validation import with_distinct_ids

_SHOULD_TRIGGER = re.compile(r"(?i)should[\W_]?(not[\W_]?)?trigger")
_QUERY = ("query", "prompt")
_WAZA_LISTS = {"should_trigger_prompts": True, "should_not_trigger_prompts": False}


class TriggerReader(Layout):
    name = "triggers"

    def claims(self, folder: Path) -> bool:
        names = {path.name for path in trigger_files(folder)}
        # Beside harvested or grown items, harvested trigger tests are not the suite's main items.
        if names == {HARVESTED_TRIGGERS} and GrownReader().claims(folder):
            return False
        return bool(skill_in(folder) and names)

    def skill_for(self, folder: Path) -> Path | None:
        return find_named_skill(folder.name, folder)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        named = settings.env.data_path
        paths = [folder / named] if named else trigger_files(folder)
        if not paths:
            raise InputError(
                f'{folder}: no trigger set. Add triggers.json: [{{"query": "…", "should_trigger": true}}].'
            )
        return _read(paths, folder, problems)


def _read(paths: Sequence[Path], folder: Path, problems: Problems) -> dict[str, list[Item]]:
    reading, ids = Reading(project_root(folder), problems), Ids()
    splits: dict[str, list[Item]] = {}
    for path in paths:
        with problems.at(str(path)):
            for entry, wanted, place in _entries(reading.path(path, folder, str(folder)), reading):
                with problems.at(place):
                    split, item = _item(entry, wanted, place, ids)
                    splits.setdefault(split, []).append(item)
    reading.name_unused_keys()
    return splits


def with_trigger_tests(suite: Suite, paths: Sequence[Path], problems: Problems) -> Suite:
    """A suite of other items with these trigger sets, for scoring. No other item changes its split."""
    sets = [path for path in paths if _holds_queries(path)]
    problems.warnings += [f'{path}: not read, since it has no "should_trigger".' for path in paths if path not in sets]
    read = _read(sets, suite.root, problems)
    if not read:
        return suite
    # A query with no split of its own is scored unless the description was trained on it.
    trained_on = trained_ids(suite.root)
    splits = {split: list(items) for split, items in suite.splits.items()}
    taken = {item.id for items in splits.values() for item in items}
    for named, items in read.items():
        for item in items:
            split = "train" if suite.is_small else named
            if split == "all":
                split = "test" if suite.splits["test"] and item.id not in trained_on else "train"
            splits[split].append(replace(item, id=f"trigger-{item.id}") if item.id in taken else item)
    trained_on &= {item.id for items in read.values() for item in items}
    return replace(suite, splits=with_distinct_ids(splits, problems), trained_on=suite.trained_on | trained_on)


def _holds_queries(path: Path) -> bool:
    """Beside other items, a file may be named for triggers of another kind, such as a database's."""
    try:
        return path.suffix.lower() == ".xlsx" or bool(_SHOULD_TRIGGER.search(read_text(path)))
    except InputError:
        return True  # Reading it will say what is wrong.


def _entries(path: Path, reading: Reading) -> Iterator[tuple[Any, Any, Place]]:
    document, start = reading.document(path, (*_QUERY, "should_trigger")), Place(str(path), 1)
    mark_read(document, "skill", "skill_name")
    if field(document, *_WAZA_LISTS) is None:
        yield from ((entry, field(entry, "should_trigger"), place) for entry, place in entries_of(document, start)[0])
    for key, wanted in _WAZA_LISTS.items():
        for entry in as_list(field(document, key)):
            yield entry if isinstance(entry, dict) else {"query": entry}, wanted, place_of(entry, start)


def _item(entry: Any, wanted: Any, place: Place, ids: Ids) -> tuple[str, Item]:
    query = as_text(field(entry, *_QUERY), '"query"')
    if not query or wanted is None:
        raise ValueError('a trigger test needs a "query", and "should_trigger" as true or false')
    name = as_id(field(entry, "id")) or ids.of(query, prefix="query")
    why = as_text(field(entry, "reason", "notes"), "the reason")
    item = trigger_item(name, query, as_flag(wanted, '"should_trigger"'), place, why)
    if field(entry, HARVESTED):
        origin = {key: plain(field(entry, key)) for key in (HARVESTED, "written_by")}
        item = replace(item, extra={**item.extra, **origin})
    item = replace(item, must_pass=as_flag(field(entry, "must_pass"), '"must_pass"'))
    return own_split(field(entry, "split")) or "all", item
