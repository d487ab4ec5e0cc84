"""What a change since a commit can affect, for `--skillopt-changed`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import NotRun, Suite
from pytest_skillopt.execution.plan import only_items
from pytest_skillopt.gate.git import Snapshot
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.suites.layout import skill_in
from pytest_skillopt.suites.rivals import among, is_trigger_test

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh")
#: These run a project's code outside the workspace, so they may read any of its files.
_OPEN_CHECKS = {"asserts", "python", "javascript", "transformed", "program"}


def changed_items(then: Suite, now: Suite) -> frozenset[str] | None:
    """The ids of those that were added, edited, moved or removed. None if all are run or judged in another way."""
    if (then.settings.model_dump(), then.grading.instructions) != (now.settings.model_dump(), now.grading.instructions):
        return None
    return frozenset(key for key, _ in _items(then) ^ _items(now))


def _items(suite: Suite) -> set[tuple[str, object]]:
    """Without their rivals, which are compared apart."""
    return {
        (item.id, (split, among(item, {}).fingerprint, item.must_pass, item.author_notes))
        for split, members in suite.splits.items()
        for item in members
    }


def has_changed(folder: Path, old: Snapshot) -> bool:
    """For a skill that has no suite."""
    now, earlier = skill_in(folder), old.of(folder)
    with suppress(InputError):
        if now and earlier and (then := skill_in(earlier)):
            old.add_shared_files(then)
            return read_skill(then).fingerprint != read_skill(now).fingerprint
    return True


def affected(
    plans: Sequence[EvalPlan], itemless: Sequence[Path], old: Snapshot, registry: Registry
) -> tuple[list[EvalPlan], list[NotRun]]:
    """The plans that the change reaches, cut to what it reaches, and the suites that it does not."""
    files = old.changed_files()
    homes = {*itemless, *(home for plan in plans for home in _homes(plan))}
    kept, not_run = [], []
    for plan in plans:
        same_skill = plan.baseline and plan.baseline.skill.fingerprint == plan.skill.fingerprint
        if not same_skill or plan.changed_items is None or _code_changed(plan, files, homes, registry):
            kept.append(plan)
        elif plan.changed_items or plan.baseline_rivals is not None:
            kept.append(_cut_down(plan, plan.changed_items))
        else:
            not_run.append(NotRun(plan.suite.name, plan.suite.root, "unaffected"))
    return kept, not_run


def _homes(plan: EvalPlan) -> list[Path]:
    """The folders that hold nothing but the suite or its skill. Any other prompt may lie among the project's code."""
    folders = (plan.suite.root.resolve(), plan.suite.skill_path.parent.resolve())
    return [folders[0], *filter(skill_in, folders[1:])]


def _code_changed(plan: EvalPlan, files: Sequence[Path], homes: set[Path], registry: Registry) -> bool:
    """What code reads cannot be told, so any file counts but the text and data of other skills."""
    root = plan.suite.root.resolve()
    if any(file.name == "conftest.py" and root.is_relative_to(file.parent) for file in files):
        return True
    if not _runs_project_code(plan, registry):
        return False
    others = {home for home in homes - set(_homes(plan)) if not root.is_relative_to(home)}
    return any(file.suffix in _CODE or others.isdisjoint(file.parents) for file in files)


def _runs_project_code(plan: EvalPlan, registry: Registry) -> bool:
    settings = plan.suite.settings
    models = (settings.model.target, settings.model.optimizer, settings.model.grader)
    providers = {name.partition(":")[0].strip().lower() for name in models}
    checks = {check.type for item in plan.items for check in item.checks if not check.skip}
    parts = [
        *(registry.providers.get(name) for name in providers),
        *(registry.agents.get(name) for name in {settings.agent.name, *(item.agent for item in plan.items)}),
        *(registry.checks.get(name) for name in checks),
    ]
    of_a_plugin = any(not part.__module__.startswith("pytest_skillopt.") for part in parts if part)
    reaches_out = settings.agent.mcp_servers or settings.agent.sandbox_readable or settings.agent.cli_args
    return of_a_plugin or bool(reaches_out or providers & {"command", "bridge"} or checks & _OPEN_CHECKS)


def _cut_down(plan: EvalPlan, changed: frozenset[str]) -> EvalPlan:
    """For the same skill on the same settings: the changed items, and the trigger tests if a neighbour has changed."""
    asked, new_rivals = plan.suite.settings.evaluation, plan.baseline_rivals is not None
    needs_all = plan.record_to or asked.min_score is not None or asked.measures_coverage or asked.compare
    splits = only_items(plan.splits, lambda item: item.id in changed or (new_rivals and is_trigger_test(item)))
    if needs_all or not any(splits.values()):
        return plan
    return replace(plan, splits=splits, notes=(*plan.notes, "only the items that the change can affect are run"))
