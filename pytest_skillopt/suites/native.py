"""The native layout: files of items in train/, val/ and test/, or one file for all three."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.paths import children, confined, project_root
from pytest_skillopt.formats.values import split_named
from pytest_skillopt.suites.files import SUFFIXES
from pytest_skillopt.suites.items import ItemFiles
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading

#: Where `pytest-skillopt grow` puts the items that it adds to a suite of any layout.
GROWN_FILE = "grown.json"
#: The same for `pytest-skillopt harvest`, with its trigger tests.
HARVESTED_FILE, HARVESTED_TRIGGERS = "harvested.json", "harvested_triggers.json"


def _data_files(folder: Path) -> list[Path]:
    return [path for path in children(folder) if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]


def _items_files(folder: Path) -> list[Path]:
    return [path for path in _data_files(folder) if path.stem.lower() == "items"]


def split_files(folder: Path) -> list[tuple[str, Path]]:
    """Each split's files: train/items.json, or every data file in train/ if none has that name, or train.csv."""
    found = []
    for path in _data_files(folder):
        if split := split_named(path.stem):
            found.append((split, path))
    for child in children(folder):
        if split := split_named(child.name):
            found += [(split, path) for path in _items_files(child) or _data_files(child)]
    return found


def item_files(folder: Path, settings: Settings) -> list[tuple[str, Path]]:
    """The suite's files of items, each with its split or "all"."""
    env = settings.env
    if env.data_path and not (env.split_dir and env.split_mode == "split_dir"):
        named = folder / env.data_path
        if not named.is_dir():
            return [("all", named)]
    else:
        named = folder / env.split_dir
    files = split_files(named) or [("all", path) for path in _items_files(named)]
    if env.data_path and not files:
        files = [("all", path) for path in _data_files(named)]
    if named != folder and not files:
        raise InputError(f"{named}: no files of items here. Correct env.split_dir or env.data_path.")
    project = project_root(folder if named.resolve().is_relative_to(project_root(folder)) else named)
    for _, path in files:
        confined(path.resolve(), folder, project, str(path))
    return files


def _passed_over(files: Sequence[tuple[str, Path]], splits: Mapping[str, Sequence[Item]]) -> list[Path]:
    """Files beside those read that lie in a split's folder or are named like items, and that no item attaches."""
    read = {path for _, path in files}
    attached = {Path(name).name for items in splits.values() for item in items for name in item.files}
    homes = {path.parent: split == split_named(path.parent.name) for split, path in files}
    passed_over = []
    for home, is_split in homes.items():
        for path in _data_files(home):
            if path in read or path.name in attached:
                continue
            stem = path.stem.lower()
            if is_split or ("items" in stem and stem != "items"):
                passed_over.append(path)
    return passed_over


class NativeReader(Layout):
    name = "items"

    def claims(self, folder: Path) -> bool:
        files = split_files(folder)
        if _items_files(folder) or any(path.stem.lower() == "items" for _, path in files):
            return True
        # A project's test/ folder may hold any JSON, so other names count only beside a skill and a train split.
        return any(split == "train" for split, _ in files) and skill_in(folder) is not None

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return bool(settings.env.data_path or settings.env.split_dir)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        reading = Reading(project_root(folder), problems, allow_missing=settings.env.allow_missing_files)
        reader = ItemFiles(reading.attachments(folder), reading)
        files = item_files(folder, settings)
        for split, path in files:
            reader.add(path, split)
        reading.name_unused_keys()
        if not self.chosen_by(folder, settings):
            unread = set(_items_files(folder)) - {path for _, path in files}
            for path in sorted(unread):
                problems.warnings.append(f"{path}: not read, since the suite has split files. Move its items.")
        if not (folder / settings.env.data_path).is_file():
            for path in _passed_over(files, reader.splits):
                problems.warnings.append(f"{path}: not read. If it holds items, move them to a file that is.")
        return reader.splits


def _added_files(folder: Path) -> list[str]:
    return [name for name in (GROWN_FILE, HARVESTED_FILE) if os.path.isfile(folder / name)]  # noqa: PTH113


class GrownReader(Layout):
    supplements = True

    def claims(self, folder: Path) -> bool:
        return bool(_added_files(folder))

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        if settings.env.name == "triggers":
            return {}
        project = project_root(folder)
        reading = Reading(project, problems)
        reader = ItemFiles(reading.attachments(folder), reading)
        for name in _added_files(folder):
            reader.add(confined(name, folder, project, str(folder)))
        reading.name_unused_keys()
        return reader.splits
