"""Reading files as they were at a commit, without touching the user's index or working tree."""

from __future__ import annotations

import os
import posixpath
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import SkillKind
from pytest_skillopt.formats.paths import NEVER_SEARCHED
from pytest_skillopt.formats.private import git_environment, mark_as_commit
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.embedded import is_there
from pytest_skillopt.skills.folder import link_in
from pytest_skillopt.skills.instructions import imports
from pytest_skillopt.skills.references import file_text, is_document, paths_from

_LINK, _SUBMODULE = "120000", "160000"


class Snapshot:
    """A copy of a commit that holds only what has been asked for, since a repository may be large."""

    def __init__(self, repository: Path, commit: str, folder: Path, index: Path) -> None:
        self.repository, self.commit, self.folder = repository, commit, folder
        #: Where each skill's folder that has since been renamed was, by where it is now.
        self.moved: dict[Path, Path] = {}
        #: Submodules that were asked for and whose commit is not on this machine, as paths of the copy.
        self.unavailable: list[Path] = []
        self._index = index
        self._git("read-tree", commit)
        #: The mode and object of each entry that is not copied yet, by its name.
        self._waiting = _entries(self._git("ls-files", "-z", "--stage"))
        self._submodules: list[Snapshot] = []
        folder.mkdir(parents=True, exist_ok=True)

    def place_of(self, path: Path) -> Path | None:
        """Where the copy of a path of the working tree would lie."""
        for now, then in self.moved.items():
            if path.is_relative_to(now):
                path = then / path.relative_to(now)
                break
        return self.folder / path.relative_to(self.repository) if path.is_relative_to(self.repository) else None

    def of(self, path: Path) -> Path | None:
        """The copy of a path of the working tree, if the commit has it."""
        copy = self.place_of(path.resolve())
        return copy if copy and (copy.exists() or is_there(copy)) else None

    def add(self, place: Path) -> None:
        """Copy all that lies at or under this path of the copy, and all that its links lead to."""
        if not place.is_relative_to(self.folder):
            return
        wanted = place.relative_to(self.folder)
        inside = "".join(f"{part}/" for part in wanted.parts)
        on_the_way = {path.as_posix() for path in (wanted, *wanted.parents)}
        self._copy([name for name in self._waiting if name.startswith(inside) or name in on_the_way], place)
        for submodule in self._submodules:
            submodule.add(submodule.folder if submodule.folder.is_relative_to(place) else place)
            self.unavailable += submodule.unavailable

    def add_shared_files(self, skill_path: Path) -> bool:
        """Copy what a skill of the copy names and is not copied yet. True if there was any."""
        folder = skill_path.parent.resolve()
        asked: set[str] = set()
        while True:
            skill = read_skill(skill_path)
            texts = {name: file_text(data) or "" for name, data in skill.files.items() if is_document(name)}
            texts |= {name: link for name, data in skill.files.items() if (link := link_in(data))} | {"": skill.body}
            is_whole = skill.kind is SkillKind.SKILL  # Its folder is copied already.
            find = paths_from if is_whole else imports
            named = {path for name, text in texts.items() for path in find(text, posixpath.dirname(name))}
            if not (new := {name for name in named if name.startswith("../") or not is_whole} - asked):
                return bool(asked)
            asked |= new
            for name in new:
                self.add(Path(os.path.normpath(folder / name)))

    def add_surroundings(self) -> None:
        """A suite's settings may include any YAML file, and its skill may compete with any other."""
        wanted = [name for name in self._waiting if name.lower().endswith((".yaml", ".yml", "/skill.md"))]
        self._copy(wanted, self.folder)

    def changed_files(self) -> list[Path]:
        """The files of the working tree that were edited, added or removed since the commit."""
        listing = self._git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        names = filter(None, os.fsdecode(listing).split("\0"))
        return [self.repository / name for name in names if NEVER_SEARCHED.isdisjoint(name.split("/"))]

    def _copy(self, names: Sequence[str], place: Path) -> None:
        entries = {name: self._waiting.pop(name) for name in names}
        files = [name for name, (mode, _) in entries.items() if mode != _SUBMODULE]
        if files:
            self._git("checkout-index", "-z", "--stdin", f"--prefix={self.folder}/", given=_listed(files))
        for name, (mode, commit) in entries.items():
            if mode == _SUBMODULE:
                self._open_submodule(name, commit)
            elif mode == _LINK and (self.folder / name).is_symlink():
                self._follow(self.folder / name)

    def _follow(self, link: Path) -> None:
        target = Path(os.path.normpath(link.parent / link.readlink()))
        if target.is_relative_to(self.repository) and not target.is_relative_to(self.folder):
            # An absolute link would lead out of the copy, to today's file.
            target = self.folder / target.relative_to(self.repository)
            link.unlink()
            link.symlink_to(target)
        self.add(target)

    def _open_submodule(self, name: str, commit: str) -> None:
        """Its objects are in its working folder's repository, or in ours if that folder is gone."""
        stored = self._git("rev-parse", "--git-path", f"modules/{name}").decode(errors="replace").strip()
        index = self._index.with_name(f"{self._index.name}-{len(self._submodules)}")
        checkout = self.repository / name
        for git_folder in (checkout / ".git", self.repository / stored):
            if git_folder.exists():
                with suppress(InputError):
                    self._submodules.append(_Submodule(checkout, commit, self.folder / name, index, git_folder))
                    return
        self.unavailable.append(self.folder / name)

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return _git(self.repository, f"git cannot read {self.commit[:7]}", *arguments, index=self._index, given=given)


class _Submodule(Snapshot):
    """Git is run in the copy, since the submodule's own working folder may be gone."""

    def __init__(self, checkout: Path, commit: str, folder: Path, index: Path, git_folder: Path) -> None:
        self._where = (f"--git-dir={git_folder}", f"--work-tree={folder}")
        folder.mkdir(parents=True, exist_ok=True)
        super().__init__(checkout, commit, folder, index)

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        problem = f"git cannot read {self.commit[:7]} of {self.repository}"
        return _git(self.folder, problem, *self._where, *arguments, index=self._index, given=given)


@contextmanager
def snapshot(ref: str, folders: Sequence[Path]) -> Iterator[Snapshot]:
    """A temporary copy of these folders at `ref`, with the settings and the skills around them."""
    top = _git(folders[0], f"{folders[0]} is not in a git repository", "rev-parse", "--show-toplevel")
    repository = Path(os.fsdecode(top).rstrip("\n")).resolve()
    unknown = f"git has no commit {ref!r}. Check the name; in CI, fetch it first (fetch-depth: 0 or GIT_DEPTH: 0)"
    found = _git(repository, unknown, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    commit = found.decode().strip()
    real = [folder.resolve() for folder in folders]
    with TemporaryDirectory(prefix="skillopt-") as scratch:
        # The copy keeps the repository's name, since a suite at its top is named after it.
        old = Snapshot(repository, commit, Path(scratch).resolve() / "tree" / repository.name, Path(scratch) / "index")
        old.moved = {now: then for now, then in _renamed_folders(repository, commit).items() if now in real}
        mark_as_commit(old.folder)
        old.add_surroundings()
        for place in filter(None, map(old.place_of, real)):
            old.add(place)
        yield old


def _entries(listing: bytes) -> dict[str, tuple[str, str]]:
    entries = {}
    for line in filter(None, os.fsdecode(listing).split("\0")):
        facts, _, name = line.partition("\t")
        mode, identifier, _ = facts.split()
        entries[name] = mode, identifier
    return entries


def _listed(names: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)


def _renamed_folders(repository: Path, commit: str) -> dict[Path, Path]:
    """Judged by any file that moved, since the change under test may have rewritten the skill itself."""
    listing = ("diff-index", "--cached", "-M", "--diff-filter=R", "--name-status", "-z", commit)
    words = os.fsdecode(_git(repository, f"git cannot compare with {commit}", *listing)).split("\0")
    moved = {}
    for old, new in zip(words[1::3], words[2::3], strict=False):
        then, now = repository / old, repository / new
        while then.name == now.name and then != now:
            then, now = then.parent, now.parent
            if not then.exists():
                moved[now] = then
    return moved


def _git(
    folder: Path,
    problem: str,
    *arguments: str,
    index: Path | None = None,
    given: bytes = b"",
) -> bytes:
    environment = git_environment()
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, input=given, capture_output=True)
    except FileNotFoundError:
        raise InputError("--skillopt-baseline git:REF needs git. Install it, or use --skillopt-record.") from None
    if done.returncode:
        said = one_line(done.stderr.decode(errors="replace"), 300)
        raise InputError(f"--skillopt-baseline: {problem}" + (f" ({said})." if said else "."))
    return done.stdout
