"""Draft more items for a suite with the optimizer model, for you to review."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.cli.commands import Result, add_overrides, overrides_of
from pytest_skillopt.cli.project import open_project, say
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.text import from_here
from pytest_skillopt.coverage import grow_uncovered
from pytest_skillopt.drafting import find_failure, grow, stored
from pytest_skillopt.plugin.flags import positive
from pytest_skillopt.suites.native import GROWN_FILE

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
    add("--allow-exec", action="store_true", help="permit commands and model-written code to run, in a sandbox")
    add("--output", type=Path, metavar="DIR", help="with --from-failure or --uncovered: the folder of runs")
    add_overrides(parser)
    add("--max-calls", type=positive(int), metavar="N", help="make no more model calls than this")
    add("--max-cost", type=positive(float), metavar="USD", help="spend no more than this")


def run(options: argparse.Namespace) -> Result:
    if options.why and not options.from_failure:
        raise InputError("--why describes a failure. Name one with --from-failure.")
    if options.uncovered and options.from_failure:
        raise InputError("--uncovered and --from-failure are separate ways to draft. Pass one of them.")
    wanted = options.items or (ITEMS_A_FAILURE if options.from_failure else ITEMS)
    if wanted > MOST_ITEMS:
        raise InputError(f"--items {options.items} is over the limit of {MOST_ITEMS:,}. Review those, then grow again.")
    if not options.uncovered and (options.split or options.target):
        raise InputError("--split and --target go with --uncovered.")
    overrides = overrides_of(options, optimizer=options.optimizer, target=options.target)
    with open_project(options.path, overrides, adds_to=[GROWN_FILE]) as project:
        registry, suite, models = project.registry, project.suite, project.suite.settings.model
        choices = replace(project.options(options), allow_exec=options.allow_exec, command=tuple(options.command_line))
        if options.uncovered:
            added = grow_uncovered(suite, options.split, wanted, choices, registry, say)
            following = ["--skillopt-eval", suite.root, "--skillopt-cov", *_as_pytest_flags(options)]
        elif models.optimizer or models.target:
            given, output = options.from_failure, choices.output_for(suite.skill_path.parent)
            failure = find_failure(given, options.why, suite, output) if given else None
            added = grow(suite, registry, wanted, choices.limits, say, failure, allow_exec=options.allow_exec)
            target = [] if models.target else [f"--skillopt-target={models.optimizer}"]
            following = ["--skillopt-train", suite.root, *target, *["--skillopt-allow-exec"] * options.allow_exec]
        else:
            raise InputError("no model is set to draft with. Pass --optimizer, or run pytest-skillopt init.")
    paths = {"suite": from_here(suite.root), "file": from_here(suite.root / GROWN_FILE)}
    return Result({**paths, "items": list(map(stored, added))}, following=command_line("pytest", *following))


def _as_pytest_flags(options: argparse.Namespace) -> list[str]:
    flags = [f"--skillopt-set={text}" for text in options.set]
    for name in ("split", "target", "output"):
        if value := getattr(options, name):
            flags.append(f"--skillopt-{name}={value}")
    if options.allow_exec:
        flags.append("--skillopt-allow-exec")
    return flags
