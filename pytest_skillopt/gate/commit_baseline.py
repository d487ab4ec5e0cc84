"""A suite's baseline at a commit: that commit's own skill file, the skill's files and its settings."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item, Skill, SkillKind
from pytest_skillopt.execution.options import GIT, Options
from pytest_skillopt.formats.private import Privacy
from pytest_skillopt.gate.changes import changed_items
from pytest_skillopt.gate.git import Snapshot
from pytest_skillopt.gate.must_pass import weakened
from pytest_skillopt.gate.plan import EvalPlan, skill_for
from pytest_skillopt.gate.subject import Subject
from pytest_skillopt.jobs.own_settings import own_settings
from pytest_skillopt.skills.description import listing_of
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.embedded import file_of, is_there
from pytest_skillopt.skills.folder import kind_of
from pytest_skillopt.skills.references import STANDARD_FOLDERS, is_document, links, named_files
from pytest_skillopt.suites.baseline import Baseline, baseline_of, item_hash
from pytest_skillopt.suites.code import without_code
from pytest_skillopt.suites.loading import inspect_suite
from pytest_skillopt.suites.rivals import Rivals, home_of, offered_in, rivals_of


def folders_of(plan: EvalPlan) -> list[Path]:
    """The folders to copy first. The old suite may then name others."""
    skills = [plan.suite.skill_path] if plan.source_run else [plan.skill_path, plan.suite.skill_path]
    return [plan.suite.root, baseline_of(plan.suite.root), *(_home(path.resolve()) for path in skills)]


def _home(path: Path) -> Path:
    """What to copy for a skill. The folder round an instruction file or a program may be the whole repository."""
    return path.parent if kind_of(path) is SkillKind.SKILL else file_of(path)


def at_commit(plans: Sequence[EvalPlan], ref: str, old: Snapshot, registry: Registry) -> list[EvalPlan]:
    """Each plan with its baseline, unless its skill is new."""
    for home in {home_of(plan.suite.skill_path) for plan in plans if plan.rivals}:
        for neighbour in offered_in(home) if home else ():
            if (place := old.place_of(neighbour)) and not place.exists():  # It may lie behind a link.
                old.add(place)
    offered = cache(offered_in)
    return [_at_commit(plan, ref, old, registry, partial(rivals_of, offered=offered)) for plan in plans]


def _at_commit(
    plan: EvalPlan, ref: str, old: Snapshot, registry: Registry, rivals: Callable[[Suite], Rivals]
) -> EvalPlan:
    suite, errors = _old_suite(plan, old, registry)
    path = _old_skill_path(plan, suite, old)
    _require_submodules(ref, old, [plan.suite.root, plan.suite.skill_path], suite)
    if suite:
        plan = replace(plan, weakened=weakened(suite, plan.suite))
    if path is None:
        return plan
    with suppress(InputError):  # What is wrong with the old skill is said below.
        if old.add_shared_files(path):
            suite, errors = _old_suite(plan, old, registry)
    skill = skill_for(suite, path) if suite and suite.skill.text else read_skill(path)
    _require_files(plan, ref, old, path, skill)
    skill = _with_todays_submodules(skill, path, plan.suite.skill, old)
    source = f"{GIT}{ref}" + ("" if old.commit.startswith(ref) else f" ({old.commit[:7]})")
    baseline = Baseline(source, skill, settings=own_settings(suite.settings, plan.overrides) if suite else None)
    if suite:
        with suppress(InputError):
            baseline = replace(baseline, rivals=rivals(suite) if listing_of(suite.skill) else None)
    if suite is None or errors:
        cause = errors[0].replace(f"{old.folder}/", "")
        warning = f"Changed items are not listed, since the suite at {ref} cannot be read: {cause}"
        return replace(plan, baseline=baseline).warned(warning)
    if suite.grading.instructions != plan.suite.grading.instructions:
        plan = plan.warned(f"The grader's instructions have changed since {ref}. Both skills are graded by today's.")
    hashes = {item.id: item_hash(item) for split in plan.whole_splits for item in suite.splits[split]}
    baseline = replace(baseline, splits=plan.whole_splits, hashes=hashes)
    return replace(plan, baseline=baseline, changed_items=changed_items(suite, plan.suite))


def _old_suite(plan: EvalPlan, old: Snapshot, registry: Registry) -> tuple[Suite | None, list[str]]:
    """As much as can be read, and its errors. Broken items do not keep a commit from giving its skill."""
    root = old.of(plan.suite.root)
    if root is None:
        return None, ["the suite is new"]
    suite, problems = inspect_suite(root, registry, plan.overrides, triggers=True)
    folder = Path(os.path.normpath(_home(suite.skill_path)))
    if not folder.is_relative_to(root):
        old.add(folder)
        suite, problems = inspect_suite(root, registry, plan.overrides, triggers=True)
    if problems.errors or _lacks_files(suite, plan.suite):
        old.add(old.folder)
        suite, problems = inspect_suite(root, registry, plan.overrides, triggers=True)
    return suite if plan.allow_exec else without_code(suite), problems.errors


def _lacks_files(then: Suite, now: Suite) -> bool:
    """Whether its items name files that lie elsewhere in the repository, and are not copied yet."""
    old = {item.id: item for item in then.items}
    pairs = [(old[item.id], item) for item in now.items if item.id in old]
    return any(
        _file_names(item) - _file_names(earlier) or any(check.skip for check in earlier.checks)
        for earlier, item in pairs
        if earlier.fingerprint != item.fingerprint
    )


def _file_names(item: Item) -> set[str]:
    return {*item.files, *(name for check in item.checks for name in check.files)}


def require_no_lost_suite(subject: Subject, old: Snapshot, options: Options, registry: Registry) -> None:
    """A skill that has no items today must have had no must_pass item then, nor the only items that there were."""
    for folder in subject.itemless:
        if not (root := old.of(folder)):
            continue
        then = inspect_suite(root, registry, triggers=True)[0]
        if not subject.folders and any(then.splits.values()):
            raise InputError(f"{folder} has lost all of its items, so there is nothing to test. Restore them.")
        items = then.must_pass_items
        if lost := [item.id for item in items if item.id not in options.gate.accept]:
            raise InputError(
                f"{folder} has lost all of its items, with the must_pass item {lost[0]}. Restore them, or pass "
                f"--skillopt-accept={lost[0]}."
            )


def _old_skill_path(plan: EvalPlan, suite: Suite | None, old: Snapshot) -> Path | None:
    """The old suite says which file was its skill. A trained skill's forerunner is the suite's own."""
    is_own = plan.source_run or plan.skill_path.resolve() == plan.suite.skill_path.resolve()
    if not is_own and (earlier := old.of(plan.skill_path)):
        return earlier
    if suite and is_there(suite.skill_path):
        real = suite.skill_path.resolve()
        if real.is_relative_to(old.folder) or is_built_in(real):
            return suite.skill_path
    # A flag may name a file of the working tree, and a new suite may test an old skill.
    return old.of(plan.suite.skill_path)


def is_built_in(path: Path) -> bool:
    return path.resolve().is_relative_to(Path(__file__).resolve().parents[1])


def _require_submodules(ref: str, old: Snapshot, todays: list[Path], suite: Suite | None) -> None:
    """A skill inside a submodule that cannot be read must not pass for a new one."""
    found = [old.place_of(path.resolve()) for path in todays]
    places = [place for place in found if place]
    if suite:
        places.append(suite.skill_path.resolve())
    for submodule in old.unavailable:
        if any(place.is_relative_to(submodule) for place in places):
            raise _no_submodule(ref, old, submodule)


def _require_files(plan: EvalPlan, ref: str, old: Snapshot, path: Path, skill: Skill) -> None:
    """Refuse a baseline that lacks some of its files. It would do badly, and any skill would look good beside it."""
    if not plan.suite.settings.env.references or not (skill.files or skill.kind is SkillKind.SKILL):
        return
    linked = [os.path.normpath(name) for _, name in links(skill.body)]
    needed = [path.parent.resolve() / name for name in (*STANDARD_FOLDERS, *linked, *named_files(plan.suite.skill))]
    for submodule in old.unavailable:
        if any(place.is_relative_to(submodule) or submodule.is_relative_to(place) for place in needed):
            raise _no_submodule(ref, old, submodule)
    folder, privacy = plan.suite.skill_path.parent, Privacy(plan.suite.skill_path)
    # Neither skill would get an ignored reference, so the gate would miss every change to it.
    names = [*(name for name in linked if name.startswith("reference")), *named_files(skill)]
    references = dict.fromkeys(folder / name for name in names if is_document(name))
    if ignored := list(filter(privacy.ignores, references)):
        raise InputError(
            f"--skillopt-baseline: the skill's files as they were at {ref} cannot be had, since git ignores "
            f"{one_line(', '.join(map(str, ignored)), 300)}. Commit them, or take out the skill's links to them."
        )


def _with_todays_submodules(skill: Skill, path: Path, today: Skill, old: Snapshot) -> Skill:
    """A submodule that the skill does not name, and whose commit is not here, is the same for both skills."""
    folder = path.parent.resolve()
    lacking = (name for name in today.files if any(map((folder / name).is_relative_to, old.unavailable)))
    return replace(skill, files={**skill.files, **{name: today.files[name] for name in lacking}})


def _no_submodule(ref: str, old: Snapshot, submodule: Path) -> InputError:
    name = submodule.relative_to(old.folder).as_posix()
    return InputError(
        f"--skillopt-baseline: the skill's files as they were at {ref} cannot be had, since that commit of the "
        f"submodule {name} is not here. Fetch its history (in CI, submodules: true with fetch-depth: 0), "
        "or use --skillopt-record, which stores the files."
    )
