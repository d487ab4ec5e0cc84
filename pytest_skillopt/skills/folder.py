"""Reading a skill's folder as it would be installed: every file but tests, keys and what git ignores."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import from_inside
from pytest_skillopt.core.types import Skill, SkillKind
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.private import IGNORED, Privacy
from pytest_skillopt.skills.embedded import name_in
from pytest_skillopt.skills.instructions import is_instructions
from pytest_skillopt.skills.references import STANDARD_FOLDERS, files_named

MOST_BYTES = 32 * 1024 * 1024
MOST_FILES = 2000
_LIMIT = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MB"
#: The one reason for leaving a file out that is no news to the user.
LIKE_A_TEST = "it looks like a test"

_DATA = r"\.(?:jsonl?|jsonc|ndjson|ya?ml|[ct]sv|xlsx)"
_BY_PRODUCT = re.compile(
    r"(?i)(.*/)?(\.(git|hg|svn|tox|nox|cache|hypothesis|idea|coverage|ds_store|gitkeep|\w+_cache)|__pycache__|__macosx"
    r"|node_modules|thumbs\.db|\._[^/]*|[^/]*(\.pyc|\.swp|~))(/.*)?|\.git\w+|\.harvest[^/]*|\.[^/]*lock"
)
#: The suite lies beside the skill, and must never reach the target.
_OF_THE_SUITE = re.compile(
    r"(?i)evals?/.*|(items|evals?|grown|baseline|skillopt|harvested\w*|grader_\w+|promptfooconfig[\w.-]*)\.\w+"
    rf"|(train|val|validation|dev|tests?|labels){_DATA}|test_[^/]*\.py|(.*/)?conftest\.py"
)
#: These are the suite's only if they hold items. Otherwise dev/ or validation/ may well hold the skill's guides.
_SPLIT_FOLDER = re.compile(r"(?i)train|val|validation|dev|tests?")
_ITEMS = re.compile(rf"(?i).*{_DATA}|test_.*\.py")
#: Left out unless the skill names the file.
_LIKE_A_TEST = re.compile(
    r"(?i)(tests?|outputs|fixtures|expected|golden|test_?data|graders|calibration|[\w-]+-workspace)/.*"
    rf"|([^/]*[._-])?(trigger|eval|test|baseline|golden|expected|held.?out|holdout)s?([._-][^/]*)?{_DATA}"
    r"|(.*/)?(test_[^/]*\.py|[^/]*_test\.py|[^/]*\.(test|spec)\.[cm]?[jt]s|__tests__/.*|evals/.*)"
)
#: A folder that holds one of these is a suite, a task, a run or a Python environment.
_MARKS = {"skillopt.yaml", "skillopt.yml", "promptfooconfig.yaml", "task.toml", "pyvenv.cfg", "conda-meta"}
_OF_A_RUN = {"manifest.json", "config.yaml", "logs"}
#: What git leaves in place of a link where the system has none.
_LINK_AS_TEXT = re.compile(rb"\.\./[\w./ -]{1,250}")


def kind_of(path: Path) -> SkillKind:
    if name_in(path):
        return SkillKind.EMBEDDED
    return SkillKind.INSTRUCTIONS if is_instructions(path) else SkillKind.SKILL


def with_files(skill: Skill, path: Path) -> Skill:
    """The skill with the files that it has if it lies at `path`.

    A prompt that is not called SKILL.md may lie among any files, so it has only those that it names.
    """
    folder, skill = _Folder(path), replace(skill, kind=kind_of(path))
    files = files_named(skill.body, skill.kind, folder)
    if path.name.lower() == "skill.md":
        files |= folder.read((name for name in folder.under("") if name not in files), needed=False)
    left_out = {name: why for name, why in sorted(folder.left_out.items()) if name not in files}
    return replace(skill, files=dict(sorted(files.items())), shared=frozenset(folder.shared), left_out=left_out)


def without_private(skill: Skill, path: Path) -> Skill:
    """A stored skill less the files that may not be given today, if it lies at `path`."""
    privacy = Privacy(path)
    found = {name: privacy.objection(path.parent / name, name, data) for name, data in skill.files.items()}
    files = {name: data for name, data in skill.files.items() if not found[name]}
    return replace(skill, files=files, left_out={name: why for name, why in found.items() if why})


def why_not_new(path: Path, name: str, data: bytes) -> str:
    """Why a new file could not join the skill at `path`, or would not be read as the skill's. Empty if it can."""
    return _Folder(path).why_not_new(name, data)


def link_in(data: bytes) -> str:
    """Where a file leads that stands for a symbolic link. Empty for any other."""
    return data.decode() if _LINK_AS_TEXT.fullmatch(data) else ""


class _Folder:
    """The files on disk, by their paths from the skill's folder."""

    def __init__(self, skill_path: Path) -> None:
        self._own, self._top = skill_path.resolve(), skill_path.parent.resolve()
        self._project, self._privacy = project_root(self._top), Privacy(skill_path)
        # Skills written on a Mac say FORMS.md for forms.md.
        self._spelling = {name.lower(): name for name in _listed(self._top)}
        self._count = self._size = 0
        self.shared: set[str] = set()
        self.left_out: dict[str, str] = {}

    def find(self, name: str) -> str:
        if name not in self._spelling.values():
            name = self._spelling.get(name.lower(), name)
        if not os.path.isfile(self._top / name):  # noqa: PTH113
            return ""
        # As ../desk/forms.md is, from desk/.
        plain = Path(os.path.normpath(self._top / name))
        return plain.relative_to(self._top).as_posix() if plain.is_relative_to(self._top) else name

    def under(self, name: str, above: tuple[Path, ...] = ()) -> Iterator[str]:
        """The files in a folder that may be the skill's. `above` are the folders on the way, where a link may loop."""
        real = Path(os.path.realpath(self._top / name))
        if not os.path.isdir(real) or real in above or (name and self._top.is_relative_to(real)):  # noqa: PTH112
            return
        entries = _listed(real)
        if name and not self._may_enter(name, real, set(entries)):
            return
        for inner in (posixpath.join(name, entry) for entry in entries):
            if os.path.isdir(self._top / inner):  # noqa: PTH112
                yield from self.under(inner, (*above, real))
            elif _LIKE_A_TEST.fullmatch(inner) and not self._is_never_given(inner):
                self.left_out[inner] = LIKE_A_TEST
            else:
                yield inner

    def why_not_new(self, name: str, data: bytes) -> str:
        parts = name.split("/")
        if why := self._in_the_way(parts):
            return why
        is_data = re.fullmatch(rf"(?i).*{_DATA}", name)
        # Readers look for items in any data file beside the skill.
        if is_data and (len(parts) == 1 or _SPLIT_FOLDER.fullmatch(parts[0]) or parts[0] == "tasks"):
            return "it would be taken for a file of items; put it under assets/ or references/"
        is_a_mark = not {*_MARKS, "skill.md"}.isdisjoint(map(str.lower, parts))
        if is_a_mark or self._is_never_given(name) or _LIKE_A_TEST.fullmatch(name):
            return "it would be taken for a test, a suite or a by-product"
        for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
            if not self._may_enter(folder, self._top / folder, set(_listed(self._top / folder))):
                return self.left_out.get(f"{folder}/", f"{folder}/ is no part of the skill")
        return self._privacy.objection(self._top / name, name, data)

    def _in_the_way(self, parts: list[str]) -> str:
        for depth, part in enumerate(parts):
            folder = self._top.joinpath(*parts[:depth])
            for entry in (entry for entry in _listed(folder) if entry.casefold() == part.casefold()):
                is_on_the_way = entry == part and depth + 1 < len(parts) and (folder / entry).is_dir()
                if not is_on_the_way or (folder / entry).is_symlink():
                    return f"{'/'.join([*parts[:depth], entry])} is already there"
        return ""

    def _may_enter(self, name: str, real: Path, entries: set[str]) -> bool:
        is_standard = name.partition("/")[0] in STANDARD_FOLDERS
        marks = entries & ({"pyvenv.cfg"} if is_standard else _MARKS)
        if marks or entries >= _OF_A_RUN or self._is_never_given(f"{name}/"):
            return False
        if _LIKE_A_TEST.fullmatch(f"{name}/") or (name == "tasks" and "eval.yaml" in self._spelling):
            why = LIKE_A_TEST
        elif "SKILL.md" in entries and not is_standard:
            why = "it is another skill"
        else:
            why = self._outside(real) or (IGNORED if self._privacy.ignores(self._top / name) else "")
        if why:
            self.left_out[f"{name}/"] = why
        return not why

    def _is_never_given(self, name: str) -> bool:
        """A link is judged by where it leads too, and a neighbour's tests are kept back like the skill's own."""
        real = Path(os.path.realpath(self._top / name))
        homes = (home for home in real.parents if home == self._top or os.path.isfile(home / "SKILL.md"))  # noqa: PTH113
        home = next(homes, None)
        if home and _is_of_the_suite(home, real.relative_to(home).as_posix() + "/" * name.endswith("/")):
            return True
        return bool(_BY_PRODUCT.fullmatch(name)) or _is_of_the_suite(self._top, name)

    def _outside(self, real: Path) -> str:
        try:
            confined(real, self._top, self._top if real.is_relative_to(self._top) else self._project, "")
        except InputError:
            return "it lies outside the project"
        return ""

    def read(self, names: Iterable[str], *, needed: bool = True) -> dict[str, bytes]:
        """Those of the files that may be given. A needed one that does not fit, or cannot be read, is an error."""
        files = {}
        for name in names:
            try:
                if (data := self._content(name)) is not None:
                    files[from_inside(name)] = data
            except OSError as error:
                if needed:
                    fix = "Check the path" if error.errno else "Move some out of its folder"
                    raise InputError(f"{self._top / name}: {_cause(error)}. {fix}.") from None
                self.left_out[name] = _cause(error)
        return files

    def _content(self, name: str) -> bytes | None:
        path = self._top / name
        real = Path(os.path.realpath(path))
        if real == self._own or self._is_never_given(name):
            return None
        why = self._outside(real) or (IGNORED if self._privacy.ignores(path) else "")
        if why or not os.path.isfile(real):  # noqa: PTH113
            self.left_out[name] = why or "it leads to no file"
            return None
        if self._size + real.stat().st_size > MOST_BYTES or self._count == MOST_FILES:
            raise OSError(f"the skill's files are over the limit of {_LIMIT}")
        data = real.read_bytes()
        if link_in(data) and (target := self.find(posixpath.normpath(f"{posixpath.dirname(name)}/{link_in(data)}"))):
            return self._through(name, target)
        if why := self._privacy.objection(path, name, data):
            self.left_out[name] = why
            return None
        self._count, self._size = self._count + 1, self._size + len(data)
        if not real.is_relative_to(self._top):
            self.shared.add(name)
        return data

    def _through(self, link: str, target: str) -> bytes | None:
        if link in self.shared:  # Such links lead round in a circle.
            return None
        self.shared.add(link)
        return self._content(target)


def _is_of_the_suite(home: Path, name: str) -> bool:
    top, slash, _ = name.partition("/")
    holds_items = slash and _SPLIT_FOLDER.fullmatch(top) and any(map(_ITEMS.fullmatch, _listed(home / top)))
    return bool(holds_items or _OF_THE_SUITE.fullmatch(name))


def _cause(error: OSError) -> str:
    return f"cannot read the skill's file ({error.strerror})" if error.errno else str(error)


def _listed(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return []
