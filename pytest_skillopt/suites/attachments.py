"""The files that items name, read once each and only from inside the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.paths import NEVER_SEARCHED, confined
from pytest_skillopt.formats.private import IGNORED, Privacy
from pytest_skillopt.formats.text import read_bytes
from pytest_skillopt.formats.values import as_list, as_text, field, mark_read


class MissingFile(ValueError):
    fix = "Add it, or correct the path"


class WithheldFile(MissingFile):
    """A file that an item names, and that no model may be given."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"the file {name} is kept from every model, since {why}")
        self.fix = "Add it to git" if why == IGNORED else "Give a made-up one as `content` beside its `path`"


def workspace_name(name: str) -> str:
    """The name as a relative path that cannot leave the folder that it is written to."""
    parts = PurePosixPath(os.path.normpath(name.replace("\\", "/")).replace("\\", "/")).parts
    safe = "/".join(part for part in parts if part.strip("./") and not part.endswith(":"))
    if not safe or "\0" in safe:
        raise ValueError(f"{name!r} is not a file's name. Name a file")
    return safe


def _require_few(files: dict[str, bytes]) -> None:
    if len(files) > limits.FILES_PER_ITEM:
        raise ValueError(f"it names over the limit of {limits.FILES_PER_ITEM:,} files. Name fewer")


class Attachments:
    def __init__(
        self, project: Path, folders: Sequence[Path], warn: Callable[[str], None], *, allow_missing: bool = False
    ) -> None:
        """A name is looked for beside the file that gives it, then in each of `folders`."""
        self._project, self._folders, self._allow_missing = project, folders, allow_missing
        self._warn, self._privacy = warn, cache(Privacy)
        self._read: dict[Path, bytes] = {}
        self._objections: dict[Path, str] = {}

    @property
    def paths(self) -> list[Path]:
        """The files that have been read."""
        return [*self._read, *self._objections]

    def placed(self, source: str, destination: str, place: Place) -> dict[str, bytes]:
        """A file's or a folder's contents under another name."""
        root = os.path.normpath(source.replace("\\", "/"))
        files = {}
        for name, path in self._files(root, place):
            files[workspace_name(destination + name.removeprefix(root))] = self._content(path)
            _require_few(files)
        return files

    def _content(self, path: Path) -> bytes:
        if path not in self._read:
            self._read[path] = read_bytes(path, limits.ATTACHMENT_BYTES)
        return self._read[path]

    def load(self, given: Any, place: Place) -> dict[str, bytes]:
        """Contents by workspace name, for paths, {path, content or source} records, or names mapped to texts."""
        if isinstance(given, dict) and field(given, "path") is None:
            mark_read(given, *given)
            given = [{"path": name, "content": as_text(text, f"the file {name}")} for name, text in given.items()]
        files: dict[str, bytes] = {}
        for entry in as_list(given):
            name = as_text(field(entry, "path", "name", "file") if isinstance(entry, dict) else entry, "a file").strip()
            mark_read(entry, "content")
            if isinstance(entry, dict) and entry.get("content") is not None:
                if name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
                    raise ValueError(f"the file {name} would lie outside the item's workspace. Use a relative name")
                files[workspace_name(name)] = as_text(entry["content"], f"the file {name}").encode()
                continue
            workspace_name(name)
            if source := as_text(field(entry, "source"), f"the source of {name}").strip():
                files |= self.placed(source, name, place)
                continue
            for inner, path in self._files(name, place):
                files[workspace_name(inner)] = self._content(path)
                _require_few(files)
        return files

    def _files(self, name: str, place: Place) -> Iterator[tuple[str, Path]]:
        folders = [Path(place.path).parent, *self._folders]
        relative = name.removeprefix("file://").replace("\\", "/")
        base = next((folder for folder in folders if os.path.lexists(folder / relative)), folders[0])
        path = confined(relative, base, self._project, place)
        if not path.exists() and not self._allow_missing:
            raise MissingFile(f"the file {name} is missing")
        if path.exists() and not path.is_dir():
            if not (why := self._objection(base / relative, path, relative, place)):
                yield relative, path
            elif self._allow_missing:
                self._warn(f"{path}: no item gets this file, since {why}.")
            else:
                raise WithheldFile(name, why)
        for parent, folders_within, names in os.walk(path):
            folders_within[:] = sorted(set(folders_within) - NEVER_SEARCHED)
            for inner in (Path(parent, each) for each in sorted(names)):
                named = f"{relative}/{inner.relative_to(path).as_posix()}"
                real = confined(inner, path, self._project, place)
                if why := self._objection(inner, real, named, place):
                    self._warn(f"{inner}: no item gets this file, since {why}.")
                else:
                    yield named, real

    def _objection(self, path: Path, real: Path, name: str, place: Place) -> str:
        if path not in self._objections:
            privacy = self._privacy(Path(place.path))
            why = IGNORED if privacy.ignores(path) else privacy.objection(path, name, self._content(real))
            self._objections[path] = why
        return self._objections[path]
