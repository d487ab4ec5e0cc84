"""Reading a suite's folder into a `Suite`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Reader, Registry
from pytest_skillopt.core.grading import Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import digest, slug
from pytest_skillopt.core.types import SPLITS, Item, Place, Skill
from pytest_skillopt.formats.encodings import note_kept_files, noting_encodings
from pytest_skillopt.formats.paths import confined, project_root
from pytest_skillopt.formats.text import noting_reads
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.instructions import USUAL_NAMES
from pytest_skillopt.suites import validation
from pytest_skillopt.suites.check_specs import parse_checks
from pytest_skillopt.suites.checkers import add_checkers
from pytest_skillopt.suites.code import without_code
from pytest_skillopt.suites.config import CONFIG_FILE, configs_for, gather_settings
from pytest_skillopt.suites.copies import task_of
from pytest_skillopt.suites.grading import read_grading
from pytest_skillopt.suites.items import NO_ASSERTIONS, SKIPPED, with_ignore_case
from pytest_skillopt.suites.layout import SKILL_FILES, Layout, skill_in
from pytest_skillopt.suites.problems import Problems, refuse
from pytest_skillopt.suites.rivals import with_rivals
from pytest_skillopt.suites.skill_files import left_out_warnings, without_tests
from pytest_skillopt.suites.splits import DEFAULT_RATIO, split_by_ratio
from pytest_skillopt.suites.trigger_reader import TriggerReader, with_trigger_tests
from pytest_skillopt.suites.trigger_sets import trigger_files, unread_trigger_set
from pytest_skillopt.suites.unsplit import divide_unsplit
from pytest_skillopt.suites.variables import with_every_var


def load_suites(
    folders: Sequence[Path],
    registry: Registry,
    overrides: Sequence[str] = (),
    *,
    allow_exec: bool = False,
    triggers: bool = False,
) -> list[Suite]:
    """The folders' suites, ready to run. Raises one `InputError` for the errors of all of them."""
    inspected = [inspect_suite(folder, registry, overrides, triggers=triggers) for folder in folders]
    errors: list[str] = []
    for _, problems in inspected:
        if problems.errors:
            errors += [*problems.errors, *problems.obstacles]
    refuse(errors)
    suites = []
    for (suite, _), name in zip(inspected, suite_names(folders), strict=True):
        warnings = (*suite.warnings, *validation.near_leak_caveats(suite))
        named = replace(suite, name=name, warnings=warnings)
        suites.append(named if allow_exec else without_code(named))
    return suites


def load_suite(folder: Path, registry: Registry, overrides: Sequence[str] = (), *, allow_exec: bool = False) -> Suite:
    return load_suites([folder], registry, overrides, allow_exec=allow_exec)[0]


def suite_names(folders: Sequence[Path]) -> list[str]:
    """Each folder's name, with as many of its parents' as tell it from the others."""
    names = [slug(folder.name) for folder in folders]
    for parts in (2, 3, 0):
        uses = Counter(name.lower() for name in names)
        for index, folder in enumerate(folders):
            if uses[names[index].lower()] > 1:
                prefix = folder.parts[-parts:-1] if parts else [digest(str(folder))[:8]]
                names[index] = slug("-".join([*prefix, folder.name]))
    return names


def require_trainable(suite: Suite) -> None:
    """Raise `InputError` for a suite that can be evaluated but not trained."""
    refuse([*validation.missing_splits(suite), *suite.obstacles])


def inspect_suite(
    folder: Path, registry: Registry, overrides: Sequence[str] = (), *, triggers: bool = False
) -> tuple[Suite, Problems]:
    """As much of the suite as can be read, and all that is wrong with it. Never run one that has errors.

    `triggers` adds the trigger sets that lie beside other items. They are scored with those, but trained apart.
    """
    problems = Problems()
    with noting_encodings(problems.warnings):
        suite, trigger_sets = _read_suite(folder, registry, overrides, problems)
        known = set(map(unread_trigger_set, trigger_sets))
        problems.warnings[:] = [warning for warning in problems.warnings if warning not in known]
        if triggers:
            suite = with_trigger_tests(suite, trigger_sets, problems)
        with problems.at(str(folder)):
            suite = with_rivals(suite)
        return replace(suite, warnings=tuple(problems.warnings)), problems


def lacks_tests(folder: Path, registry: Registry, overrides: Sequence[str]) -> bool:
    """Whether it is a skill's folder in which no reader has anything to read."""
    problems = Problems()
    return bool(skill_in(folder)) and not _configure(folder, registry, overrides, problems)[1] and not problems.errors


def _read_suite(
    folder: Path, registry: Registry, overrides: Sequence[str], problems: Problems
) -> tuple[Suite, list[Path]]:
    """The suite, and the trigger sets that its readers left."""
    settings, readers = _configure(folder, registry, overrides, problems)
    skill_path, skill = folder / SKILL_FILES[0], Skill("")
    with problems.at(str(folder)):
        skill_path = find_skill(folder, settings, readers)
        skill = read_skill(skill_path)
    with noting_reads() as read:
        splits, unsplit, trained_on = _splits(folder, settings, readers, registry, problems)
        splits = add_checkers(splits, folder, skill, problems, settings)
    splits = with_every_var(splits, skill, skill_path, problems)
    items = [item for split in splits.values() for item in split]
    validation.note_skips(items, problems)
    validation.note_unused_options(items, problems)
    leak = validation.note_leaks(splits, settings, problems)
    skill = without_tests(skill, skill_path, items, read)
    if settings.env.references:
        problems.warnings += left_out_warnings(skill, skill_path)
    else:
        skill = replace(skill, files={}, left_out=dict.fromkeys([*skill.files, *skill.left_out], "env.references"))
    note_kept_files(skill_path, skill, items)
    grading = Grading()
    with problems.at(str(folder)):
        grading = read_grading(folder, skill, settings)
    warnings, obstacles = tuple(problems.warnings), tuple(problems.obstacles)
    name = slug(folder.name)
    suite = Suite(
        name, folder, skill_path, skill, splits, settings, unsplit, warnings, leak, obstacles, grading, trained_on
    )
    if readers and isinstance(readers[0], TriggerReader):
        return suite, []
    return suite, [path for path in trigger_files(folder) if path.resolve() not in read]


def find_skill(folder: Path, settings: Settings, readers: Sequence[Reader] = ()) -> Path:
    if settings.env.skill_init:
        return folder / settings.env.skill_init
    offered = (reader.skill_for(folder) for reader in readers if isinstance(reader, Layout))
    path = skill_in(folder) or next(filter(None, offered), None) or _instructions_in(folder)
    if path is None:
        raise InputError(f"{folder}: the suite has no skill. Add SKILL.md, or set env.skill_init in {CONFIG_FILE}.")
    if path.is_symlink():
        confined(path.name, path.parent, project_root(folder), str(path))
    return path


def _instructions_in(folder: Path) -> Path | None:
    return next((folder / name for name in USUAL_NAMES if (folder / name).is_file()), None)


def _configure(
    folder: Path, registry: Registry, overrides: Sequence[str], problems: Problems
) -> tuple[Settings, list[Reader]]:
    """The settings choose the readers, whose defaults then go under the settings."""
    env = gather_settings(folder, overrides, Problems()).env
    has_items = bool(env.data_path or env.split_dir) and any(
        reader.claims(folder) for reader in registry.readers if not _adds(reader) and reader.name != "triggers"
    )
    gather = partial(gather_settings, folder, overrides, providers=registry.providers, has_items=has_items)
    settings = gather(problems)
    readers: list[Reader] = []
    with problems.at(str(folder)):
        readers = _readers(folder, settings, registry.readers)
        problems.warnings += _hidden_layouts(folder, settings, readers, registry.readers)
    defaults = {key: value for reader in reversed(readers) for key, value in reader.defaults.items()}
    if skill_in(folder):
        defaults.pop("env.skill_init", None)
    if defaults:
        settings = gather(Problems(), defaults)
    return settings, readers


def _adds(reader: Reader) -> bool:
    return isinstance(reader, Layout) and reader.supplements


def _readers(folder: Path, settings: Settings, readers: Sequence[Reader]) -> list[Reader]:
    """The suite's main reader, then those that add to it."""
    adding = list(filter(_adds, readers))
    main = _named_reader(settings, readers)
    if main is None:
        main = _claiming_reader(folder, settings, [reader for reader in readers if reader not in adding])
    added: list[Reader] = [reader for reader in adding if reader is not main and reader.claims(folder)]
    return [main, *added] if main else added


def _named_reader(settings: Settings, readers: Sequence[Reader]) -> Reader | None:
    wanted = settings.env.name
    if not wanted and settings.env.columns:
        wanted = "table"
    if not wanted:
        return None
    for reader in readers:
        if reader.name == wanted.lower():
            return reader
    names = [reader.name for reader in readers if reader.name]
    raise ValueError(f"unknown env.name {wanted!r}. {nearest(wanted, names)}")


def _claiming_reader(folder: Path, settings: Settings, readers: Sequence[Reader]) -> Reader | None:
    for reader in readers:
        is_chosen = isinstance(reader, Layout) and reader.chosen_by(folder, settings)
        if is_chosen or reader.claims(folder):
            return reader
    return None


def _hidden_layouts(folder: Path, settings: Settings, chosen: Sequence[Reader], readers: Sequence[Reader]) -> list[str]:
    """A warning for each layout that lost to another, unless the settings chose."""
    env = settings.env
    if not chosen or env.name or env.columns or env.data_path or env.split_dir:
        return []
    warnings: list[str] = []
    for reader in readers:
        if not isinstance(reader, Layout) or reader in chosen:
            continue
        path = reader.items_file(folder)
        if path and reader.claims(folder):
            warnings.append(
                f"{path}: not read, since the suite is read as {chosen[0].name or 'another layout'}. "
                f"Move its items, or set env.name to {reader.name} to read it instead."
            )
    return warnings


def _read_items(
    folder: Path, settings: Settings, readers: Sequence[Reader], problems: Problems
) -> tuple[dict[str, list[Item]], set[str]]:
    """Every reader's items by split or under "all", and the splits that the main reader filled."""
    read: dict[str, list[Item]] = {}
    placed: set[str] = set()
    for reader in readers:
        with problems.at(str(folder)):
            if isinstance(reader, Layout):
                found = reader.gather(folder, settings, problems)
            else:
                found = reader.read(folder, settings)
            for split, items in found.items():
                read.setdefault(split, []).extend(items)
            if reader is readers[0]:
                placed = {split for split, items in found.items() if items}
    total = sum(map(len, read.values()))
    if total > limits.ITEMS:
        problems.errors.append(str(limits.too_many_items(folder)))
        read = {}
    elif not total and not problems.errors:
        problems.errors.append(
            f"{folder}: the suite has no items. Add items.json or evals/evals.json, or set env.data_path."
        )
    return read, placed


def _splits(
    folder: Path, settings: Settings, readers: Sequence[Reader], registry: Registry, problems: Problems
) -> tuple[dict[str, tuple[Item, ...]], bool, frozenset[str]]:
    """The items by split, whether their author left them unsplit, and if so those that the skill was trained on."""
    read, placed = _read_items(folder, settings, readers, problems)
    foreign = any(isinstance(reader, Layout) and reader.foreign for reader in readers)
    read = _completed(read, folder, settings, registry, problems, foreign)
    ratio = settings.env.split_ratio or DEFAULT_RATIO
    # Drafted items all go to train while they are too few to split.
    is_drafted = placed == {"train"} and isinstance(readers[0], Layout) and readers[0].supplements
    unsplit = (placed == {"all"} or is_drafted) and not settings.env.split_ratio
    if unsplit:
        drawn, trained_on = divide_unsplit(folder, read, settings)
    else:
        task = partial(task_of, settings=settings)
        drawn = split_by_ratio(read.get("all", ()), ratio, settings.env.split_seed, placed, task)
        trained_on = frozenset()
    if "all" in placed and len(placed) > 1:
        unplaced = read["all"][0].place if read else folder
        problems.warnings.append(f"{unplaced}: some items name no split, so the ratio {ratio} places them.")
    splits = {split: (*read.get(split, ()), *drawn[split]) for split in SPLITS}
    return validation.with_distinct_ids(splits, problems), unsplit, trained_on


def _completed(
    read: dict[str, list[Item]], folder: Path, settings: Settings, registry: Registry, problems: Problems, foreign: bool
) -> dict[str, list[Item]]:
    """Validated items with the checks and the letter case that hold for the whole suite."""
    shared = []
    for number, check in enumerate(parse_checks(settings.env.checks, Place(CONFIG_FILE)), 1):
        files = " or ".join(map(str, configs_for(folder))) or "--skillopt-set"
        with problems.at(f"{files}: env.checks, check {number} ({check.type})"):
            shared.append(check if check.skip else validation.validated_check(check, registry.checks))

    def completed(item: Item) -> Item:
        if shared and item.agent in ("", PREPARED):
            own = [check for check in item.checks if check is not NO_ASSERTIONS]
            unrunnable = item.extra.get(SKIPPED, "")
            added = [replace(check, skip=check.skip or unrunnable) for check in shared]
            item = replace(item, checks=(*own, *added))
        if settings.env.ignore_case:
            item = replace(item, checks=with_ignore_case(item.checks, True))
        if foreign:
            item = validation.with_invalid_skipped(item, registry.checks)
        return validation.validated(item, registry.checks, problems)

    return {split: list(map(completed, items)) for split, items in read.items()}
