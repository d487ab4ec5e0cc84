"""From what `--skillopt-eval` names to plans that have their baselines and models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.execution.options import Options
from pytest_skillopt.gate.baseline_files import with_comparable_files
from pytest_skillopt.gate.baseline_models import with_baseline_models
from pytest_skillopt.gate.baselines import with_baselines, with_commit
from pytest_skillopt.gate.changes import affected, has_changed
from pytest_skillopt.gate.commit_baseline import folders_of, require_no_lost_suite
from pytest_skillopt.gate.comparison import with_other_targets
from pytest_skillopt.gate.git import snapshot
from pytest_skillopt.gate.neighbours import with_blind_spots, with_neighbours
from pytest_skillopt.gate.plan import EvalPlan, plan_evaluation
from pytest_skillopt.gate.subject import Subject, find_subject, without_untested
from pytest_skillopt.suites.baseline import BASELINE_FILE, baseline_of
from pytest_skillopt.suites.loading import suite_names


def plan_gates(
    options: Options, plugins: Callable[[Sequence[Path]], Registry]
) -> tuple[list[EvalPlan], Registry, list[NotRun]]:
    """`plugins` gives the registry, with what the conftest.py files of those suites add."""
    subject = find_subject(options.gate.skill or "", options.paths, options, plugins(()))
    registry = plugins(subject.folders)
    plans, not_run = plans_for(without_untested(subject, options, registry), options, registry)
    return plans, registry, not_run


def plans_for(subject: Subject, options: Options, registry: Registry) -> tuple[list[EvalPlan], list[NotRun]]:
    """The plans with their baselines, and what is not to be run."""
    plans = plan_evaluation(subject, options, registry)
    tested = {plan.suite.skill_path.parent.resolve() for plan in plans}  # A suite may lie apart from its skill.
    subject = replace(subject, itemless=[folder for folder in subject.itemless if folder.resolve() not in tested])
    for folder in subject.itemless:
        if baseline_of(folder).is_file():
            raise InputError(f"{folder} has a {BASELINE_FILE} but no items. Restore them, or delete the baseline.")
    names = suite_names(subject.itemless)
    untested = [NotRun(name, folder, "no_tests") for name, folder in zip(names, subject.itemless, strict=True)]
    if (ref := options.gate.commit) is None:
        return _finished(plans, subject, options, registry), untested
    if not ref:
        raise InputError("--skillopt-baseline git: names no commit. Write git:REF, such as git:origin/main.")
    folders = [folder for plan in plans for folder in folders_of(plan)]
    with snapshot(ref, list(dict.fromkeys([*folders, *subject.itemless]))) as old:
        require_no_lost_suite(subject, old, options, registry)
        plans = _finished(with_commit(plans, ref, old, registry), subject, options, registry)
        plans, unaffected = affected(plans, subject.itemless, old, registry) if options.gate.changed else (plans, [])
        return plans, [*unaffected, *(replace(one, changed=has_changed(one.folder, old)) for one in untested)]


def _finished(plans: Sequence[EvalPlan], subject: Subject, options: Options, registry: Registry) -> list[EvalPlan]:
    plans = [with_neighbours(with_comparable_files(plan), registry) for plan in with_baselines(plans, options)]
    return with_blind_spots(plans, subject.itemless)


def with_gate_models(plan: EvalPlan, options: Options, registry: Registry) -> EvalPlan:
    """With the targets to compare, and the baseline's own models."""
    return with_baseline_models(with_other_targets(plan, options, registry), options, registry)
