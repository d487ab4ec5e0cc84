"""What `--skillopt-train` is to do with each suite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Skill
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan, only_items
from pytest_skillopt.skills.description import MOST_CHARS, Description
from pytest_skillopt.suites.loading import load_suites, require_trainable
from pytest_skillopt.training.search import search_of


def plan_training(folders: Sequence[Path], options: Options, registry: Registry) -> list[Plan]:
    plans = []
    for whole in load_suites(folders, registry, options.overrides, allow_exec=options.allow_exec):
        of_description = whole.settings.agent.train_description
        suite = _for_description(whole) if of_description else _for_body(whole)
        must_pass = whole.must_pass_items
        aside = tuple(item for item in must_pass if (item.agent == "trigger") != of_description)
        require_trainable(suite)
        suite = _with_size_warning(_for_few_items(suite))
        output = options.output_for(suite.skill_path.parent)
        plan = Plan("train", suite, suite.skill, suite.skill_path, suite.splits, output, options.overrides)
        plans.append(replace(plan, aside=aside))
    return plans


def _for_few_items(suite: Suite) -> Suite:
    """A few items with many checks each rarely pass whole, so passing more of their checks counts too."""
    evaluation = suite.settings.evaluation
    if not suite.is_small or "gate_metric" in evaluation.model_fields_set:
        return suite
    mixed = evaluation.model_copy(update={"gate_metric": "mixed"})
    return replace(suite, settings=suite.settings.model_copy(update={"evaluation": mixed}))


def _with_size_warning(suite: Suite) -> Suite:
    limit, size = suite.settings.optimizer.max_skill_chars, len(suite.skill.body)
    if limit is None or limit > size:
        return suite
    warning = (
        f"optimizer.max_skill_chars is {limit:,} and the skill already has {size:,} characters, so every edit that "
        "lengthens it is refused. Raise the limit, or remove it."
    )
    return replace(suite, warnings=(*suite.warnings, warning))


def _for_body(suite: Suite) -> Suite:
    splits = only_items(suite.splits, lambda item: item.agent != "trigger")
    if not any(splits.values()):
        raise InputError(
            f"{suite.root}: trigger tests can train only the description, which changes the frontmatter. "
            "Allow that with --skillopt-set agent.train_description=true."
        )
    return replace(suite, splits=splits)


def _for_description(suite: Suite) -> Suite:
    splits = only_items(suite.splits, lambda item: item.agent == "trigger")
    if not any(splits.values()):
        raise InputError(f"{suite.root}: agent.train_description needs trigger tests. Set env.name=triggers.")
    optimizer = suite.settings.optimizer
    # The slow update's marked block has no place in a description.
    limits = {"max_skill_chars": min(optimizer.max_skill_chars or MOST_CHARS, MOST_CHARS), "use_slow_update": False}
    settings = suite.settings.model_copy(update={"optimizer": optimizer.model_copy(update=limits)})
    return replace(suite, skill=Description.of(suite.skill), splits=splits, settings=settings)


def with_picked(plan: Plan, picked: Skill) -> Plan:
    """The plan to judge chosen changes. A file in the folder that the suite keeps from its target stays so."""
    home, given = plan.skill_path.parent, plan.skill.files
    files = {name: data for name, data in picked.files.items() if name in given or not (home / name).exists()}
    return replace(plan, picked=replace(picked, files=files))


def with_search(plan: Plan, registry: Registry) -> Plan:
    """Refuses an unknown search, and notes the keys that are set though the search does not use them."""
    settings = plan.suite.settings
    name = settings.train.search
    unused = []
    for key in search_of(plan.suite, registry).ignores:
        section, _, field = key.partition(".")
        if field in getattr(settings, section).model_fields_set:
            unused.append(key)
    if not unused:
        return plan
    return replace(plan, notes=(*plan.notes, f"train.search {name} does not use {', '.join(unused)}"))
