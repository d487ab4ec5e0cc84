"""The skills that a training run keeps, with their files."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import to_inside
from pytest_skillopt.core.types import Skill
from pytest_skillopt.runs.folder import (
    BEST_FOLDER,
    BEST_SKILL,
    FIRST_FILES,
    MANIFEST,
    PICKED_FOLDER,
    RESULT,
    SCORED_FILES,
    SCORED_SKILL,
    RunFolder,
    file_hashes,
)
from pytest_skillopt.runs.loading import load_manifest
from pytest_skillopt.skills.document import as_saved, changed_files, read_document
from pytest_skillopt.skills.edits import patch
from pytest_skillopt.skills.embedded import file_of, name_in

SKILL_FILE = "SKILL.md"


def write_best(run: RunFolder, first: Skill, best: Skill, skill_path: Path) -> None:
    changed = changed_files(first, best)
    run.write(BEST_SKILL, best.encode())
    run.write(SCORED_SKILL, best.encode())
    run.write("diff.patch", _patch(first, best, skill_path))
    run.write_files(FIRST_FILES, {name: first.files[name] for name in changed if name in first.files})
    run.write_files(SCORED_FILES, {name: best.files[name] for name in changed if name in best.files})
    write_folder(run, BEST_FOLDER, best, skill_path)


def _patch(first: Skill, best: Skill, skill_path: Path) -> bytes:
    """For an embedded prompt it is a patch to the file that holds it, unless that has since lost the string."""
    if name_in(skill_path):
        with suppress(InputError):
            files = (as_saved(skill, skill_path)[0].decode("latin-1") for skill in (first, best))
            before, after = (Skill(text, encoding="latin-1") for text in files)
            return patch(before, after, file_of(skill_path).name)
    return patch(first, best, skill_path.name)


def write_folder(run: RunFolder, name: str, skill: Skill, skill_path: Path) -> None:
    """The skill as a folder that an agent can load. `skill_path` is the user's own, which has the files' modes."""
    home = skill_path.parent
    licences = [path for path in home.glob("LICEN[CS]E*") if path.is_file() and not path.is_symlink()]
    files = {**{path.name: path.read_bytes() for path in licences}, **skill.files}
    run.write_files(name, {**files, SKILL_FILE: skill.encode()})
    for file, data in skill.files.items():
        copy = run.path / name / to_inside(file)
        try:
            shutil.copymode(home / file, copy)
        except OSError:
            let_run(copy, data)


def let_run(path: Path, data: bytes) -> None:
    """Give a new file the mode that it had in the target's workspace."""
    if data.startswith(b"#!"):
        with suppress(OSError):
            path.chmod(0o755)


def created_files(run: RunFolder) -> set[str]:
    return run.files(SCORED_FILES).keys() - run.files(FIRST_FILES).keys() - load_manifest(run).skill_files.keys()


def removed_files(run: RunFolder) -> set[str]:
    return run.files(FIRST_FILES).keys() - run.files(SCORED_FILES).keys()


def run_holding(path: Path) -> RunFolder | None:
    """The run that a skill's file lies in, at its top or in one of its skill folders."""
    folder = path.parent.parent if path.parent.name in (BEST_FOLDER, PICKED_FOLDER) else path.parent
    return RunFolder(folder) if (folder / MANIFEST).is_file() and (folder / RESULT).is_file() else None


def scored_skill(run: RunFolder, files: Mapping[str, bytes]) -> Skill:
    """The best skill, whatever has been done to its copies since. `files` are those that the user's skill has."""
    path = run.path / (SCORED_SKILL if (run.path / SCORED_SKILL).is_file() else BEST_SKILL)
    files, removed = {**files, **run.files(SCORED_FILES)}, removed_files(run)
    return replace(read_document(path), files={name: files[name] for name in sorted(files.keys() - removed)})


def best_skill(run: RunFolder, files: Mapping[str, bytes]) -> Skill:
    """The best skill with any edits that the user has made to best_skill.md or in best_skill/."""
    scored, skill = scored_skill(run, files), read_document(run.path / BEST_SKILL)
    if skill.text == scored.text and (run.path / BEST_FOLDER / SKILL_FILE).is_file():
        skill = read_document(run.path / BEST_FOLDER / SKILL_FILE)
    known, trained = load_manifest(run).skill_files, run.files(SCORED_FILES)
    stored = {name: data for name, data in run.files(BEST_FOLDER).items() if name in known or name in trained}
    # A file that is as the run found it has nothing to add, and the user's own may have moved on.
    hashes = file_hashes(stored)
    changed = {name: data for name, data in stored.items() if name in trained or hashes[name] != known[name]}
    return replace(skill, files={**scored.files, **changed})


def final_skill(run: RunFolder) -> str:
    return run.text(SCORED_SKILL) or run.text("skill.md")
