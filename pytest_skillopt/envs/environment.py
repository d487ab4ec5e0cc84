"""What the environments share: finding the data, and turning its rows into items by split."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import ClassVar

from pytest_skillopt.agents.conversation import image_kind
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.limits import ATTACHMENT_BYTES
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.envs.answers import DEFAULT_EXTRACTOR, DEFAULT_METRIC, answer_check, require_scoring
from pytest_skillopt.envs.rows import Row, columns_named
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.private import IGNORED, KEY, Privacy, looks_like_a_key
from pytest_skillopt.formats.text import read_bytes
from pytest_skillopt.formats.values import fold
from pytest_skillopt.suites.attachments import MissingFile, WithheldFile
from pytest_skillopt.suites.config import config_in, gather_settings
from pytest_skillopt.suites.files import read_rows
from pytest_skillopt.suites.items import Ids
from pytest_skillopt.suites.layout import Layout
from pytest_skillopt.suites.native import item_files, split_files
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.splits import DEFAULT_RATIO, own_split, split_by_ratio

#: It goes in the message, where training cannot edit it away and a run with no skill still has it.
TAG_THE_ANSWER = "End your reply with the answer between <answer> and </answer>."
_LIKELY_COLUMNS = ("question", "answer", "answers", "prompt", "instruction", "gamefile", "id")


def with_starting_skill(name: str, others: Mapping[str, object] | None = None) -> Mapping[str, object]:
    """A built-in benchmark's `defaults`."""
    return {"env.skill_init": str(Path(__file__).with_name("skills") / f"{name}.md"), **(others or {})}


@dataclass(frozen=True)
class Data:
    """One suite's data, as `Environment.item` sees it."""

    folder: Path
    settings: Settings
    labels: Sequence[str]
    #: Where the files that rows name are looked for, after the folder of the row's own file.
    roots: Sequence[Path]
    _contents: dict[Path, bytes] = field(default_factory=dict)
    _privacy: Callable[[Path], Privacy] = field(default_factory=lambda: cache(Privacy))

    def path(self, name: str, row: Row) -> Path:
        """Raises `MissingFile`. A name may lead anywhere in the project or in a root, and nowhere else."""
        project = self._project
        for base in (Path(row.place.path).parent, *self.roots, project):
            if os.path.lexists(base / name.replace("\\", "/")):
                inside = base.resolve().is_relative_to(project)
                return confined(name, base, project if inside else base.resolve(), row.place)
        raise MissingFile(f"{name} is missing")

    @cached_property
    def _project(self) -> Path:
        return project_root(self.folder)

    def file(self, name: str, row: Row) -> bytes:
        path = self.path(name, row)
        if not path.is_file():
            raise ValueError(f"{name!r} is not a file. Name one")
        if path not in self._contents:
            data = read_bytes(path, ATTACHMENT_BYTES)
            # A data set is seldom in git, and setting its folder is leave to read it.
            is_data = any(path.is_relative_to(root.resolve()) for root in self.roots if root != self.folder)
            if looks_like_a_key(name, data):
                raise ValueError(f"{WithheldFile(name, KEY)}. Name another")
            if not is_data and self._privacy(Path(row.place.path)).ignores(path):
                raise ValueError(f"{WithheldFile(name, IGNORED)}. Add it to git, or set env.data_root to its folder")
            self._contents[path] = data
        return self._contents[path]

    def image(self, name: str, row: Row) -> dict[str, bytes]:
        """As `Item.files`."""
        content = self.file(name, row)
        if not image_kind(content):
            raise ValueError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it")
        return {Path(name).name: content}


class Environment(Layout):
    """A reader that `env.name` chooses. Set `name` and `source`, and define `item`."""

    #: Where to get the data and how to lay it out, for the message when it is absent.
    source: ClassVar[str] = ""
    #: What `env.columns` may place, besides id, split and group.
    fields: ClassVar[tuple[str, ...]] = ("question", "answer")
    #: Where a row with no "id" has its own.
    id_columns: ClassVar[tuple[str, ...]] = ()
    #: Unless `env.metric` and `env.answer_extractor` say otherwise.
    metric: ClassVar[str] = DEFAULT_METRIC
    extractor: ClassVar[str] = DEFAULT_EXTRACTOR

    @abstractmethod
    def item(self, row: Row, data: Data) -> Item:
        """The row's item, whose id and place are then filled in. Raise ValueError for a bad row."""

    def labels(self, rows: Sequence[Row], settings: Settings) -> Sequence[str]:
        """The answers that every item chooses among, if there is such a set."""
        return ()

    def warnings(self, rows: Sequence[Row]) -> Sequence[str]:
        """What the user should know about the data as a whole."""
        return ()

    def row_id(self, row: Row) -> str:
        """Empty to have one made from the item's content."""
        return row.text("id", *self.id_columns, required=False)

    def roots(self, folder: Path, settings: Settings) -> list[Path]:
        named = [folder / path for path in (settings.env.data_root, *settings.env.data_dirs) if path]
        return [*named, folder]

    def scoring(self, settings: Settings) -> tuple[str, str]:
        return settings.env.metric or self.metric, settings.env.answer_extractor or self.extractor

    def answer(self, accepted: Sequence[str], data: Data, choices: Sequence[str] = ()) -> Check:
        return answer_check(accepted, *self.scoring(data.settings), choices or data.labels)

    def claims(self, folder: Path) -> bool:
        """So that the folders of its own data are not taken for suites."""
        if not config_in(folder):
            return False
        env = gather_settings(folder, (), Problems(), has_items=True).env
        return env.name.lower() == self.name and bool(env.data_path or env.split_dir)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        self._require_settings(folder, settings)
        placed = self._rows(folder, settings)
        rows = [row for _, row in placed]
        problems.warnings += self.warnings(rows)
        labels = self.labels(rows, settings)
        data = Data(folder, settings, labels, self.roots(folder, settings))
        splits: dict[str, list[Item]] = {}
        groups: dict[str, list[Item]] = {}
        for split, row, item in self._items(placed, data, problems):
            if split == "all" and "group" in row.columns:
                groups.setdefault(row.text("group", required=False) or item.id, []).append(item)
            else:
                splits.setdefault(split, []).append(item)
        leaders = [replace(items[0], id=group) for group, items in groups.items()]
        env = settings.env
        for split, drawn in split_by_ratio(leaders, env.split_ratio or DEFAULT_RATIO, env.split_seed).items():
            for leader in drawn:
                splits.setdefault(split, []).extend(groups[leader.id])
        return splits

    def _items(self, placed: Sequence[tuple[str, Row]], data: Data, problems: Problems) -> list[tuple[str, Row, Item]]:
        found, ids, seen, missing = [], Ids(), set(), []
        for split, row in placed:
            with problems.at(row.place):
                try:
                    item = self.item(row, data)
                except MissingFile as error:
                    missing.append(f"{row.place}: {error}")
                    continue
                split, given = _split_of(row, split), self.row_id(row)
                if not given and (split, item.fingerprint) in seen:
                    problems.warnings.append(f"{row.place}: the row repeats an earlier one, so it is left out.")
                    continue
                seen.add((split, item.fingerprint))
                named = replace(item, id=given or ids.of(item.message, dict(item.files)), place=row.place)
                found.append((split, row, named))
        if missing:
            others = f", as are those of {len(missing) - 1:,} more rows" if missing[1:] else ""
            problems.errors.append(f"{missing[0]}{others}. {self.source}")
        return found

    def _require_settings(self, folder: Path, settings: Settings) -> None:
        known = ("id", "split", "group", *self.fields)
        try:
            require_scoring(*self.scoring(settings))
            for name in settings.env.columns:
                if name not in known:
                    raise ValueError(f"env.columns has no field {name!r}. {nearest(name, known)}")
        except ValueError as error:
            raise InputError(f"{folder}: {error}") from None

    def _rows(self, folder: Path, settings: Settings) -> list[tuple[str, Row]]:
        """With both `env.split_dir` and `env.data_path`, the first lists ids and the second has their rows."""
        env = settings.env
        for named in filter(None, (env.split_dir, env.data_path)):
            if not (folder / named).exists():
                raise InputError(f"{folder / named}: there is no {self.name} data here. {self.source}")
        listing = split_files(folder / env.split_dir) if env.split_dir and env.data_path else []
        whole = settings.model_copy(update={"env": env.model_copy(update={"split_dir": ""})}) if listing else settings
        rows = _read(item_files(folder, whole), env.columns)
        if not rows:
            raise InputError(f"{folder}: the suite has no {self.name} data. {self.source}")
        _require_columns([row for _, row in rows], env.columns)
        if not listing:
            return rows
        by_id = {self.row_id(row): row for _, row in rows}
        joined = []
        for split, entry in _read(listing, {}):
            if (row := by_id.get(wanted := self.row_id(entry))) is None or not wanted:
                raise InputError(f"{entry.place}: no row of {env.data_path} has the id {wanted!r}. {self.source}")
            joined.append((split, replace(row, cells={**entry.cells, **row.cells, "split": split})))
        return joined


def _read(files: Sequence[tuple[str, Path]], columns: Mapping[str, str]) -> list[tuple[str, Row]]:
    likely = [*_LIKELY_COLUMNS, *(name for source in columns.values() for name in columns_named(source))]
    return [(split, Row(cells, place, columns)) for split, path in files for cells, place in read_rows(path, likely)]


def _require_columns(rows: Sequence[Row], columns: Mapping[str, str]) -> None:
    present = {name for row in rows for name in row.cells}
    for key, source in columns.items():
        for name in columns_named(source):
            if fold(name) not in map(fold, present):
                where = f"{rows[0].place.path}: env.columns.{key} names the column {name!r}"
                raise InputError(f"{where}, which is not here. {nearest(name, present)}")


def _split_of(row: Row, of_file: str) -> str:
    return (own_split(row.text("split", required=False)) if of_file == "all" else "") or of_file
