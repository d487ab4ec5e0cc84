"""Set up a suite for a skill, one question at a time."""

from __future__ import annotations

import argparse
from importlib.resources import files
from pathlib import Path

from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.setup.wizard import set_up
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here

SKILLS_FOLDER = Path(".claude", "skills")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("skill", nargs="?", type=Path, default=Path(), metavar="SKILL", help="a skill, or where to look for one")
    add("--suite", metavar="DIR", help="where the suite goes (default: the skill's folder)")
    add("--target", metavar="PROVIDER:MODEL", help="the model that follows the skill")
    add("--optimizer", metavar="PROVIDER:MODEL", help="the model that edits it and drafts items")
    add("--connect", action=argparse.BooleanOptionalAction, help="test each model with one short call (default: yes)")
    add("--items", metavar="N", help="how many items to draft now (default: 15 if the suite has none, else 0)")
    add(
        "--allow-exec",
        action=argparse.BooleanOptionalAction,
        help="for a skill that runs commands: permit model-written code to run, in a sandbox (default: ask)",
    )
    add(
        "--yes",
        "-y",
        action="store_true",
        help="ask nothing, and take each recommended answer: paid models, and code in a sandbox, too",
    )
    add(
        "--agent-skill",
        nargs="?",
        const=SKILLS_FOLDER,
        type=Path,
        metavar="DIR",
        help=f"only install the skill that teaches a coding agent this tool (default: in {SKILLS_FOLDER.as_posix()})",
    )


def run(options: argparse.Namespace) -> Result:
    return _install(options.agent_skill, replace=options.yes) if options.agent_skill else set_up(options)


def _install(skills: Path, *, replace: bool) -> Result:
    text = files("pytest_skillopt.cli.setup").joinpath("agent_skill", "SKILL.md").read_bytes()
    path = skills.expanduser().resolve() / "pytest-skillopt" / "SKILL.md"
    if path.is_file() and path.read_bytes() != text and not replace:
        raise InputError(f"{path} differs from this release's. Pass --yes to replace it.")
    write_atomically(path, text)
    return Result({"agent_skill": from_here(path)}, [f"Wrote {path}."], "pytest-skillopt check")
