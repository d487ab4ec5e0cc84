"""The suite's own files that a check's command needs: a script beside the items, and what that script uses."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Skill
from pytest_skillopt.formats.paths import NEVER_SEARCHED, children, project_root
from pytest_skillopt.skills.references import named_files
from pytest_skillopt.suites.attachments import Attachments, MissingFile
from pytest_skillopt.suites.config import configs_for
from pytest_skillopt.suites.problems import Problems

_WORD = re.compile(r"(?<![\w$/.~-])[\w.][\w./-]*")
_SCRIPT = re.compile(r".+\.(py|sh|bash|[mc]?js|ts|rb|pl|ps1|R)")
#: The target would make no file of such a name.
_FOLDERS = r"(\.\./.+|(evals?|expected|golden)(/.*)?)"
_OF_THE_SUITE = re.compile(rf"{_FOLDERS}|(.*/)?(check|verify|grade|expected|golden)[^/]*\.\w+")
_FINDS_ITS_FOLDER = re.compile(r"__file__|__dirname|import\.meta|dirname|BASH_SOURCE")
#: What stands before a module's name, which may be any of a list.
_IMPORTING = r"""(?:import \(?\s*(?:[\w.]+(?: as \w+)?,\s*)*|from |["']\./)"""


def runs_a_command(check: Check) -> bool:
    return check.type == "command_succeeds" and not check.skip


def add_checkers(
    splits: Mapping[str, tuple[Item, ...]], folder: Path, skill: Skill, problems: Problems, settings: Settings
) -> dict[str, tuple[Item, ...]]:
    """The items, with each command's files in its check."""
    attachments = Attachments(project_root(folder), (), problems.warnings.append)
    # A command of env.checks may come from a config above the suite, and its script lie beside that.
    shared = {str(check["value"]) for check in settings.env.checks}
    above = [config.parent for config in reversed(configs_for(folder))] if shared else []

    def homes(command: str) -> list[Path]:
        return [folder, *above] if command in shared else [folder]

    def added(item: Item) -> Item:
        if any(map(runs_a_command, item.checks)):
            with problems.at(f"{item.place}: item {item.id!r}"):
                return _with_checkers(item, homes, attachments, skill)
        return item

    return {split: tuple(map(added, items)) for split, items in splits.items()}


def _with_checkers(item: Item, homes: Callable[[str], list[Path]], attachments: Attachments, skill: Skill) -> Item:
    """A name that the task or the skill gives means the target's file, even where a sample lies beside the items."""
    paths = [str(check.options.get("path", check.value)) for check in item.checks if check.type.startswith("file_")]
    task = [item.transcript, *(str(item.extra.get(key, "")) for key in ("turns", "setup")), *paths, *item.files]
    given = {*_names_in("\n".join([*task, skill.body])), *named_files(skill)}
    bare = {posixpath.basename(name) for name in given}

    def is_the_targets(name: str) -> bool:
        return name in given or (posixpath.basename(name) in bare and not re.fullmatch(_FOLDERS, name))

    def files(command: str) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        waiting = list(_named_by_command(command, item, homes(command), is_the_targets))
        while waiting:
            name, path = waiting.pop()
            if name in found or name in given:
                continue
            if path.is_dir():
                waiting += [(f"{name}/{inner.name}", inner) for inner in _files_in(path)]
                continue
            (found[name],) = attachments.load([str(path.absolute())], item.place).values()
            if _SCRIPT.fullmatch(name) or found[name].startswith(b"#!"):
                waiting += _named_by_script(readable(found[name]) or "", name, path)
        return dict(sorted(found.items()))

    checks = (replace(check, files=files(check.value)) if runs_a_command(check) else check for check in item.checks)
    return replace(item, checks=tuple(checks))


def _names_in(text: str) -> list[str]:
    return [posixpath.normpath(word.rstrip(".") or ".") for word in _WORD.findall(text)]


def _named_by_command(
    command: str, item: Item, homes: list[Path], is_the_targets: Callable[[str], bool]
) -> Iterator[tuple[str, Path]]:
    modules = [f"{name.replace('.', '/')}.py" for name in re.findall(r"\bpython3? -m (\w+\.[\w.]+)", command)]
    for name in (*_names_in(command), *modules):
        is_ours = bool(_OF_THE_SUITE.fullmatch(name))
        if len(name) > 200 or is_the_targets(name) or not (is_ours or _SCRIPT.fullmatch(name)):
            continue
        places = (home / name for home in (Path(item.place.path).parent, *homes))
        if path := next((place for place in places if place.exists()), None):
            yield name, path
        elif is_ours and _SCRIPT.fullmatch(name) and name not in modules:
            raise MissingFile(f"the file {name} is missing. Put it beside the items, or correct the path")


def _named_by_script(source: str, name: str, path: Path) -> Iterator[tuple[str, Path]]:
    """Its neighbours. At the top of the workspace a data file's name more often means the target's work."""
    home, words = posixpath.dirname(name), set(re.findall(r"[\w.-]+", source))
    takes_data = bool(home or _FINDS_ITS_FOLDER.search(source))
    package = re.escape(home.replace("/", "."))
    for other in _files_in(path.parent):
        imported = re.search(rf"{_IMPORTING}(?:(?:{package})?\.)?{re.escape(other.stem)}\b", source)
        if _SCRIPT.fullmatch(other.name):
            wanted = bool(imported) or other.name in words
        else:
            wanted = bool(takes_data or _OF_THE_SUITE.fullmatch(other.name))
            quoted = re.search(rf"""["'/]{re.escape(other.name)}["'/]""", source)
            wanted = wanted and bool((quoted or imported) if other.is_dir() else other.name in words)
        if wanted:
            yield posixpath.join(home, other.name), other


def _files_in(folder: Path) -> list[Path]:
    """A folder that is reached by a link could hold itself."""
    inner = (path for path in children(folder) if not path.name.startswith(".") and path.name not in NEVER_SEARCHED)
    return [path for path in inner if not (path.is_symlink() and path.is_dir())]
