"""Finding the suites under paths."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Reader, Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.formats.paths import children, nearby, project_root, subfolders
from pytest_skillopt.formats.values import split_named
from pytest_skillopt.suites.config import config_in, gather_settings, has_own_config
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems

_PARTS_OF_A_SUITE = ("evals", "eval", "tasks", "tests")
_UNREAD = {
    re.compile(r"promptfooconfig\.[cm]?[jt]s"): "it is code. Write it as promptfooconfig.yaml",
    re.compile(r"eval\.ya?ml"): "it has neither waza's `tasks` that name files nor Vally's `stimuli`",
    re.compile(r"(?!eval\.)(?i:.*eval.*)\.ya?ml"): "waza's file must be named eval.yaml, and Vally's NAME.eval.yaml",
}


def find_suites(paths: Sequence[Path], readers: Sequence[Reader]) -> list[Path]:
    """The suite folders at or under each path, or around a path that lies inside one."""
    found: dict[Path, None] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Name a suite or a folder of suites.")
        of_a_file = (reader.suites_named_by(path) for reader in readers if isinstance(reader, Layout))
        if (named := next((suites for suites in of_a_file if suites is not None), None)) is not None:
            found.update(dict.fromkeys(named))
            continue
        start = path if path.is_dir() else path.parent
        if (split_named(start.name) or start.name in _PARTS_OF_A_SUITE) and _is_claimed(start.parent, readers):
            start = start.parent
        folders = list(_search(start, readers, set()))
        if not folders and path.is_dir() and (skill_in(path) or _holds_tests(path, readers)):
            folders = [path]  # Flags may name what it lacks, and the error for that is the more useful.
        elif not folders and path.is_file():
            folders = _holding(path, readers)
        found.update(dict.fromkeys(folders))
    return list(found)


def beside_root_prompt(folder: Path, readers: Sequence[Reader]) -> list[Path] | None:
    """The other suites of a project whose root is the suite of a prompt, such as AGENTS.md. None for any other folder.

    Such a root is not a skill's folder, so the skills below it are no part of it.
    """
    if folder != project_root(folder) or skill_in(folder) or not config_in(folder):
        return None
    env = gather_settings(folder, (), Problems()).env
    is_claimed = _is_claimed(folder, readers)
    if not (env.skill_init and (is_claimed or env.data_path or env.split_dir)):
        return None
    below = (
        suite for child in subfolders(folder) if not child.is_symlink() for suite in _search(child, readers, set())
    )
    others = [suite for suite in below if skill_in(suite) or config_in(suite)]
    prompts = {(suite / gather_settings(suite, (), Problems()).env.skill_init).resolve() for suite in others}
    # Suites that take their prompt from the root's config are what that config is for.
    return others if is_claimed or (folder / env.skill_init).resolve() not in prompts else None


def tests_without_skill(folder: Path, readers: Sequence[Reader]) -> Iterator[Path]:
    """The folders, at or under one, with another tool's tests that no skill was found for."""
    if _is_claimed(folder, readers) or _elsewhere(folder, readers):
        return
    if _holds_tests(folder, readers):
        yield folder
        return
    for child in subfolders(folder):
        if not child.is_symlink():
            yield from tests_without_skill(child, readers)


def _holds_tests(folder: Path, readers: Sequence[Reader]) -> bool:
    layouts = (reader for reader in readers if isinstance(reader, Layout) and reader.foreign)
    return any(reader.chosen_by(folder, Settings()) for reader in layouts)


def _is_claimed(folder: Path, readers: Sequence[Reader]) -> bool:
    return any(reader.claims(folder) for reader in readers)


def _elsewhere(folder: Path, readers: Sequence[Reader]) -> list[Path]:
    return [suite for reader in readers if isinstance(reader, Layout) for suite in reader.suites_of(folder)]


def _holding(file: Path, readers: Sequence[Reader]) -> list[Path]:
    """The suites of a file of items that lies apart from its skills."""
    if file.suffix.lower() == ".md":
        return []
    return next(filter(None, (_elsewhere(folder, readers) for folder in nearby(file.parent))), [])


def _search(folder: Path, readers: Sequence[Reader], seen: set[Path]) -> Iterator[Path]:
    if _is_claimed(folder, readers):
        yield folder
        return
    found = _elsewhere(folder, readers)
    for child in subfolders(folder):
        if not child.is_symlink():
            found += _search(child, readers, seen)
        elif (target := child.resolve()) not in seen and _is_claimed(target, readers):
            seen.add(target)
            found.append(target)
    yield from found or ([folder] if has_own_config(folder) else [])


def unread_tests(folder: Path) -> list[str]:
    """Warnings on the files that look like the tests of a skill for which no reader found any."""
    homes = (folder, *(folder / part for part in _PARTS_OF_A_SUITE))
    paths = [path for home in homes for path in children(home)]
    return [f"{path}: not read: {why}." for path in paths for name, why in _UNREAD.items() if name.fullmatch(path.name)]


def suite_folders(paths: Sequence[Path], registry: Registry) -> list[Path]:
    folders = find_suites(paths, registry.readers)
    if not folders:
        raise no_suite(paths)
    return folders


def no_suite(paths: Sequence[Path]) -> InputError:
    return InputError(
        f"no suite under {', '.join(map(str, paths))}. A suite is a folder with SKILL.md and "
        "train/items.json, val/items.json and test/items.json."
    )
