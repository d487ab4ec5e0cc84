"""Keeping the paths that a suite names inside its project."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice, product
from pathlib import Path

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Place

_PROJECT_FILES = ("pyproject.toml", "pytest.ini", "tox.ini", "setup.cfg")
_LEVELS_ABOVE = 4
ALTERNATIVES = re.compile(r"\{([^{},]*(?:,[^{},]*){1,20})\}")
_MOST_GROUPS = 3
NEVER_SEARCHED = {"node_modules", "__pycache__", "site-packages", "outputs", ".git", ".tox"}


def _home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111


def _is_private(path: Path) -> bool:
    """Whether it is among the home folder's hidden files, where keys are kept."""
    return path.is_relative_to(_home()) and str(path.relative_to(_home())).startswith(".") and path != _home()


def enclosing(folder: Path) -> Iterator[Path]:
    """The folder and its parents, short of those that hold everything that a user has."""
    home, temporary = _home(), Path(tempfile.gettempdir()).resolve()
    shared = {home, *home.parents, temporary, *temporary.parents}
    yield folder
    for parent in folder.parents:
        if parent == home == Path.cwd() and not _is_private(folder):  # Some containers check a project out there.
            yield parent
        if parent in shared:
            return
        yield parent


def nearby(folder: Path) -> Iterator[Path]:
    """The folder and the few above it, within its repository, where another tool may keep a skill's tests."""
    for parent in islice(enclosing(folder), _LEVELS_ABOVE + 1):
        yield parent
        if os.path.lexists(parent / ".git"):
            return


def project_root(folder: Path) -> Path:
    """The repository around a suite, else its Python project, else the working folder, else the suite itself."""
    around = list(enclosing(folder.resolve()))
    for marks in ((".git",), _PROJECT_FILES):
        for candidate in around:
            if any(os.path.lexists(candidate / mark) for mark in marks):
                return candidate
    return Path.cwd() if Path.cwd() in around else around[0]


def confined(name: str | Path, base: Path, project: Path, place: Place | str) -> Path:
    """`name` as seen from `base`. Raises `InputError` if it, or a link on the way, leaves the project."""
    text = str(name).replace("\\", "/")
    try:
        target = Path(os.path.realpath(base / text))
        if len(str(target).encode()) > 4000 or any(len(part.encode()) > 255 for part in target.parts):
            raise ValueError
    except ValueError:
        raise InputError(f"{place}: {text[:60]!r} is not a path. Name a file.") from None
    is_inside = target.is_relative_to(project) and ".git" not in target.relative_to(project).parts
    if not is_inside or (project == _home() and _is_private(target)):
        raise InputError(
            f"{place}: {text} lies outside the project ({project}), and a suite reads nothing there. "
            "Move it inside, or run from a folder that holds both."
        )
    return target


def _names(folder: Path) -> list[str]:
    """Without the files that editors and archivers leave behind."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith(("._", "~$", ".~", "__MACOSX")))  # noqa: PTH208
    except OSError:
        return []


def children(folder: Path) -> list[Path]:
    return [folder / name for name in _names(folder)]


def subfolders(folder: Path) -> list[Path]:
    entries = children(folder)
    if any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
        return []
    return [entry for entry in entries if entry.name not in NEVER_SEARCHED and entry.is_dir()]


def named(folder: Path, names: Iterable[str]) -> Path | None:
    """The entry with the first of these names, in any letter case."""
    present = _names(folder)
    lowered = {name.lower(): name for name in present}
    found = next(
        (name if name in present else lowered[name.lower()] for name in names if name.lower() in lowered), None
    )
    return folder / found if found else None


class Includes:
    """The files that a config includes by name or by glob, within the project and the limits."""

    def __init__(self, project: Path) -> None:
        self._project, self._count = project, 0

    def matching(self, pattern: str, base: Path, place: Place, *, optional: bool = False) -> list[Path]:
        found = {path for each in _alternatives(pattern) for path in self._found(each, base, place)}
        files = [confined(path, base, self._project, place) for path in sorted(found) if os.path.isfile(path)]  # noqa: PTH113
        if not (files or optional):
            raise InputError(f"{place}: no file matches {pattern}. Add it, or correct the path.")
        self._count += len(files)
        if self._count > limits.INCLUDED_FILES:
            raise InputError(f"{place}: over the limit of {limits.INCLUDED_FILES:,} included files. Join some.")
        return files

    def _found(self, pattern: str, base: Path, place: Place) -> list[Path]:
        parts = pattern.replace("\\", "/").split("/")
        fixed = next((index for index, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
        start = confined("/".join(parts[:fixed]), base, self._project, place)
        found = [start]
        for part in parts[fixed:]:
            if part == "**":
                found = list(dict.fromkeys(Path(inner) for folder in found for inner, _, _ in os.walk(folder)))
            else:
                found = [child for folder in found for child in children(folder) if fnmatchcase(child.name, part)]
        return found


def _alternatives(pattern: str) -> list[str]:
    """The pattern itself, and each that its first few groups such as {yaml,yml} stand for."""
    pieces = ALTERNATIVES.split(pattern, maxsplit=_MOST_GROUPS)
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    return list(dict.fromkeys([pattern, *map("".join, product(*choices))]))
