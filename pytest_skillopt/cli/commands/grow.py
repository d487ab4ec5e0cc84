"""Draft more items for a suite with the optimizer model, for you to review."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_skillopt.cli.commands import Result, add_overrides
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here
from pytest_skillopt.plugin.flags import positive

if TYPE_CHECKING:
    from pytest_skillopt.core.extensions import Registry
    from pytest_skillopt.core.suite import Suite
    from pytest_skillopt.execution.options import Options

ITEMS, ITEMS_A_FAILURE, MOST_ITEMS = 40, 5, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", type=Path, default=Path(), metavar="PATH", help="a suite or a skill (default: the one here)")
    add(
        "--items",
        type=positive(int),
        metavar="N",
        help=f"how many to add (default: {ITEMS}; {ITEMS_A_FAILURE} for a failure)",
    )
    add("--from-failure", metavar="ID|FILE|-", help="draft items like a failed item, or like a bad answer in a file")
    add("--why", default="", metavar="TEXT", help="with --from-failure: what was wrong with the answer")
    add("--optimizer", metavar="PROVIDER:MODEL", help="the model that drafts them (default: the suite's)")
    add("--uncovered", action="store_true", help="draft items for the parts of the skill that no item needs")
    add("--split", choices=("train", "val", "test", "all"), help="with --uncovered: the split to cover (default: test)")
    add("--target", metavar="PROVIDER:MODEL", help="with --uncovered: the model that follows the skill")
    add("--allow-exec", action="store_true", help="with --uncovered: permit commands and model-written code to run")
    add("--output", type=Path, metavar="DIR", help="with --from-failure or --uncovered: the folder of runs")
    add_overrides(parser)
    add("--max-calls", type=positive(int), metavar="N", help="make no more model calls than this")
    add("--max-cost", type=positive(float), metavar="USD", help="spend no more than this")


def run(options: argparse.Namespace) -> Result:
    from pytest_skillopt.cli.calling import open_project
    from pytest_skillopt.core.paths import command_line
    from pytest_skillopt.drafting.failures import find_failure
    from pytest_skillopt.drafting.growing import grow
    from pytest_skillopt.execution.options import Limits, Options

    if options.why and not options.from_failure:
        raise InputError("--why describes a failure. Name one with --from-failure.")
    if options.uncovered and options.from_failure:
        raise InputError("--uncovered and --from-failure are separate ways to draft. Pass one of them.")
    wanted = options.items or (ITEMS_A_FAILURE if options.from_failure else ITEMS)
    if wanted > MOST_ITEMS:
        raise InputError(f"--items {options.items} is over the limit of {MOST_ITEMS:,}. Review those, then grow again.")
    overrides = list(options.set)
    if options.optimizer:
        overrides.append(f"model.optimizer={options.optimizer}")
    if options.target:
        overrides.append(f"model.target={options.target}")
    if not options.uncovered and (options.split or options.target or options.allow_exec):
        raise InputError("--split, --target and --allow-exec go with --uncovered.")
    with open_project(options.path, overrides) as project:
        config, registry, suite = project.config, project.registry, project.suite
        limits = Limits(options.max_calls, options.max_cost)
        places = Options(config.rootpath, options.output, root_is_guessed=not config.inipath)
        if options.uncovered:
            choices = replace(places, overrides=tuple(overrides), limits=limits, allow_exec=options.allow_exec)
            return _grow_uncovered(suite, registry, wanted, choices, options)
        models = suite.settings.model
        if not (models.optimizer or models.target):
            raise InputError("no model is set to draft with. Pass --optimizer, or run pytest-skillopt init.")
        failure = None
        if options.from_failure:
            failure = find_failure(options.from_failure, options.why, suite, places.output_for(suite.skill_path.parent))
        added = grow(suite, registry, wanted, limits, failure)
    target = [] if models.target else [f"--skillopt-target={models.optimizer}"]
    return _result(suite, added, command_line("pytest", "--skillopt-train", suite.root, *target))


def _result(suite: Suite, added: list[dict[str, Any]], following: str) -> Result:
    from pytest_skillopt.suites.native import GROWN_FILE

    fields = {"suite": from_here(suite.root), "file": from_here(suite.root / GROWN_FILE), "items": added}
    return Result(fields, following=following)


def _grow_uncovered(
    suite: Suite, registry: Registry, wanted: int, choices: Options, options: argparse.Namespace
) -> Result:
    from pytest_skillopt.core.paths import command_line
    from pytest_skillopt.coverage.uncovered import grow_uncovered

    if not any(suite.splits.values()):
        raise InputError(f"{suite.root} has no items yet, so nothing is covered. Run grow without --uncovered first.")
    if not suite.settings.model.target:
        raise InputError("--uncovered tries each item on the target, and none is set. Pass --target PROVIDER:MODEL.")
    command = tuple(options.command_line)
    added = grow_uncovered(suite.root, options.split, wanted, replace(choices, command=command), registry)
    flags = [f"--skillopt-set={text}" for text in options.set]
    for name in ("split", "target", "output"):
        if value := getattr(options, name):
            flags.append(f"--skillopt-{name}={value}")
    if options.allow_exec:
        flags.append("--skillopt-allow-exec")
    return _result(suite, added, command_line("pytest", "--skillopt-eval", suite.root, "--skillopt-cov", *flags))
