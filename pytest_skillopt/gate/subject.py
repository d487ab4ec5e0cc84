"""Working out which skill and suites `--skillopt-eval` means."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.options import Options
from pytest_skillopt.gate.trust import suite_beside
from pytest_skillopt.runs import load_run, suite_of
from pytest_skillopt.runs.folder import BEST_FOLDER, BEST_SKILL, PICKED_FOLDER, RESULT, RunFolder, stored_runs
from pytest_skillopt.runs.trained_skill import SKILL_FILE, run_holding
from pytest_skillopt.skills.document import read_document, skill_name
from pytest_skillopt.skills.embedded import file_of, name_in
from pytest_skillopt.suites.discovery import beside_root_prompt, find_suites, no_suite, suite_folders
from pytest_skillopt.suites.layout import SKILL_FILES, outermost, skill_in, skills_under
from pytest_skillopt.suites.loading import lacks_tests

_DATA_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".xlsx", ".py")


@dataclass(frozen=True)
class Subject:
    """The skill to evaluate, and the folders of the suites that may be its own."""

    #: None means each suite's own skill.
    skill_path: Path | None
    folders: list[Path]
    run: RunFolder | None = None
    note: str = ""
    #: The folders of skills that have no items.
    itemless: Sequence[Path] = ()


def find_subject(given: str, paths: Sequence[Path], options: Options, registry: Registry) -> Subject:
    """What the value of `--skillopt-eval` and pytest's path arguments name between them."""
    path, note = Path(given).expanduser().resolve(), ""
    if path.is_dir() and not _is_exported(path):
        folders = find_suites(paths, registry.readers)
        if not _is_a_copy(path, folders, registry):
            return _own_skills(path, paths, folders, registry)
    folders = suite_folders(paths, registry) if paths else []
    if not path.exists() and given.rstrip("/") in (BEST_SKILL, BEST_FOLDER):
        path, note = _latest_best(options, folders)
    elif path.is_dir():
        path = path / SKILL_FILE
    _require_one_skill(given, path, paths)
    run = run_holding(path)
    if run and (not folders or suite_of(run) in folders):
        folders = suite_folders([suite_beside(run)], registry)
    elif run:
        run = None  # It was trained on another suite, so that run says nothing of this one.
    if not folders:
        beside = [folder for folder in find_suites([file_of(path)], registry.readers) if folder == path.parent]
        folders = beside or suite_folders([options.root], registry)
    return Subject(path, folders, run, note)


def _require_one_skill(given: str, path: Path, paths: Sequence[Path]) -> None:
    if not file_of(path).is_file():
        raise InputError(f"{given}: no such skill. Name a skill's file, or a folder of suites.")
    if path.suffix.lower() in _DATA_SUFFIXES and not name_in(path):
        raise InputError(f"{given} holds items or settings, not a skill. Name a skill's file, or the suite's folder.")
    for other in paths:
        if other.name in SKILL_FILES and other != path:
            raise InputError(f"{given} and {other} are two skills. Name their folders to score each on its own suite.")


def _is_exported(folder: Path) -> bool:
    """Whether it is a skill's folder that a run wrote, here or elsewhere."""
    return folder.name in (BEST_FOLDER, PICKED_FOLDER) and (folder / SKILL_FILE).is_file()


def _is_a_copy(folder: Path, suites: Sequence[Path], registry: Registry) -> bool:
    """Whether it is a skill's folder with no items, and the one suite that is named has a skill of the same name."""
    if len(suites) != 1 or not (folder / SKILL_FILE).is_file() or suites[0].is_relative_to(folder):
        return False
    own = skill_in(suites[0])
    if own is None or any(reader.claims(folder) for reader in registry.readers):
        return False
    name = skill_name(read_document(own))
    return bool(name) and name == skill_name(read_document(folder / SKILL_FILE))


def _own_skills(folder: Path, paths: Sequence[Path], named: list[Path], registry: Registry) -> Subject:
    """The suites in a folder, each with its own skill.

    Path arguments inside the folder narrow it. Those beside it, as from `suites/*`, add to it.
    """
    if any(path.is_relative_to(folder) for path in paths):
        roots, folders = list(paths), named
    else:
        roots, folders = [folder, *paths], list(dict.fromkeys([*find_suites([folder], registry.readers), *named]))
    holders = folders
    if folder in roots and (others := beside_root_prompt(folder, registry.readers)) is not None:
        holders = [suite for suite in dict.fromkeys([*folders, *others]) if suite != folder]
        folders = [folder, *holders]
    skills = [skill.parent for skill in outermost(one for root in roots for one in skills_under(root))]
    if not (folders or skills):
        raise no_suite(roots)
    return Subject(None, folders, itemless=[skill for skill in skills if not any(map(skill.is_relative_to, holders))])


def without_untested(subject: Subject, options: Options, registry: Registry) -> Subject:
    """A skill with no tests never keeps the others from being scored, though it was named or has settings.

    With no other it is bad input, unless a commit can show that it has not just lost its tests.
    """
    if subject.skill_path:
        return subject
    untested = [folder for folder in subject.folders if lacks_tests(folder, registry, options.overrides)]
    folders = [folder for folder in subject.folders if folder not in untested]
    if folders or options.gate.commit is not None:
        return replace(subject, folders=folders, itemless=sorted({*subject.itemless, *untested}))
    if not untested:
        raise no_suite(options.paths or [Path(options.gate.skill or "")])
    return subject  # Reading it says what it lacks.


def _latest_best(options: Options, folders: Sequence[Path]) -> tuple[Path, str]:
    """The best skill of the latest finished training run, and a note that says which that is."""
    output = options.output_for(folders[0]) if folders else options.default_output
    stopped = None
    for run in stored_runs(output, kind="train"):
        best = run.path / BEST_SKILL
        if folders and suite_of(run) not in folders:
            continue
        if run.has(RESULT) and load_run(run).is_complete:
            note = f"{BEST_SKILL} is the latest finished run's: {best}."
            if stopped:
                note += f" A newer run stopped early: resume it, or name {stopped}."
            return best, note
        if not stopped and best.is_file():
            stopped = best
    if stopped:
        advice = f"A run stopped early: resume it, or name {stopped}."
    else:
        advice = "Run --skillopt-train first, or pass --skillopt-output if it wrote elsewhere."
    raise InputError(f"there is no {BEST_SKILL} here and no finished run in {output}. {advice}")
