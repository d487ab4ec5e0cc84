"""A rollout's own folder, and the one door through which a path from a model or a suite enters it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from pytest_skillopt.core.errors import CallError
from pytest_skillopt.core.paths import to_inside

LARGEST_READ = 32 << 20


class Refused(Exception):
    """Why a tool did nothing, in words for the model."""


def inner_name(name: str) -> str:
    """Where a file that an item names goes in a workspace: `../data/a.csv` becomes `data/a.csv`."""
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


class Workspace:
    """A rollout's folder, which no path may leave."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def resolve(self, name: str) -> Path:
        """Raises `Refused` for a path that leads outside, by `..`, from the top or through a link."""
        try:
            if b"\0" in os.fsencode(name):
                raise ValueError(name)
            # Strict on the part that exists: a lenient realpath stops following links once it meets a loop.
            path = Path(os.path.normpath(self.root / name))
            if os.path.isfile(moved := self.root / to_inside(posixpath.normpath(name))):  # noqa: PTH113
                path = moved  # A skill's `../` file answers to its own name too.
            known = next(part for part in (path, *path.parents) if os.path.lexists(part))
            real = known.resolve(strict=True) / path.relative_to(known)
        except (OSError, RuntimeError, ValueError):
            raise Refused(f"{name!r} is not a usable path") from None
        if not real.is_relative_to(self.root):
            raise Refused(f"{name} is outside the workspace; use a path relative to it")
        return real

    def read(self, name: str) -> bytes:
        path = self.resolve(name)
        with _plain_errors(name):
            if not path.is_file():
                raise Refused(f"{name} is not a file" if path.exists() else f"there is no file {name}")
            if path.stat().st_size > LARGEST_READ:
                raise Refused(f"{name} is larger than {LARGEST_READ >> 20} MB")
            return path.read_bytes()

    def write(self, name: str, content: bytes) -> Path:
        path = self.resolve(name)
        with _plain_errors(name):
            if path.exists() and not path.is_file():
                raise Refused(f"{name} is not a file")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return path

    def seed(self, files: Mapping[str, bytes], under: str = "") -> None:
        for name, content in files.items():
            try:
                path = self.write(inner_name(f"{under}/{name}"), content)
            except Refused as refusal:
                raise CallError(f"cannot set up the workspace: {refusal}") from None
            if content.startswith(b"#!"):
                path.chmod(0o755)

    @contextmanager
    def lending(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Hold these files for the block, and then what they replaced."""
        try:
            paths = [self.resolve(inner_name(name)) for name in files]
            replaced = {path: self.read(str(path)) for path in paths if path.is_file()}
        except Refused as refusal:
            raise CallError(f"cannot put the check's files in the workspace: {refusal}") from None
        try:
            self.seed(files)
            yield
        finally:
            for path in paths:
                # The command may have left a link in its place.
                with suppress(Refused, OSError):
                    if path in replaced:
                        self.write(str(path), replaced[path])
                    else:
                        self.resolve(str(path)).unlink()

    def files(self, under: str = ".") -> list[str]:
        """Sorted names from the root. Links to folders are not followed, and links that lead outside are left out."""
        start = self.resolve(under)
        with _plain_errors(under):
            walked = (Path(folder, name) for folder, _, names in os.walk(start) for name in names)
            paths = [start] if start.is_file() else walked
            return sorted(path.relative_to(self.root).as_posix() for path in paths if self._holds(path))

    def _holds(self, path: Path) -> bool:
        try:
            return (self.resolve(str(path)) if path.is_symlink() else path).is_file()
        except (Refused, OSError):
            return False

    def glob(self, pattern: str) -> list[str]:
        parts = PurePosixPath(pattern).parts
        if ".." in parts or pattern.startswith("/"):
            raise Refused(f"{pattern} is outside the workspace; use a pattern relative to it")
        return [name for name in self.files() if _matches(name.split("/"), parts)]


def _matches(name: list[str], pattern: tuple[str, ...]) -> bool:
    reached = {0}
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(name) + 1)) if reached else reached
        else:
            reached = {at + 1 for at in reached if at < len(name) and fnmatchcase(name[at], part)}
    return len(name) in reached


@contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    """Without the temporary folder's path, which would differ on each run and spoil the cache."""
    try:
        yield
    except OSError as error:
        raise Refused(f"{name}: {error.strerror}") from None


@contextmanager
def fresh_workspace(*seeds: Mapping[str, bytes]) -> Iterator[Workspace]:
    """A new folder with these files, the later replacing the earlier. It is deleted afterwards."""
    with TemporaryDirectory(prefix="skillopt-", ignore_cleanup_errors=True) as folder:
        workspace = Workspace(Path(folder))
        for files in seeds:
            workspace.seed(files)
        yield workspace
