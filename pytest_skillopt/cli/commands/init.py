"""Set up a suite for a skill, or for every skill under a folder."""

from __future__ import annotations

import argparse
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from pytest_skillopt.cli.asking import Questions
from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.project import find_skills, say
from pytest_skillopt.cli.setup.repository import set_up_all
from pytest_skillopt.cli.setup.wizard import set_up
from pytest_skillopt.cli.setup.workflow import SOME_ACTION, action_name, write_workflow
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.text import from_here
from pytest_skillopt.execution.options import Options
from pytest_skillopt.formats.private import Privacy
from pytest_skillopt.plugin.registry import project_config
from pytest_skillopt.suites.config import load_settings
from pytest_skillopt.suites.layout import outermost

ALL = "all"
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
        "--workflow",
        nargs="?",
        const=SOME_ACTION,
        type=action_name,
        metavar="ACTION",
        help=f"also write a GitHub workflow that gates with this Action, such as {SOME_ACTION}",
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
    if options.agent_skill:
        return _install(options.agent_skill, replace=options.yes)
    questions, root = Questions(take_recommended=options.yes or options.json), options.skill.resolve()
    skills = _choose_skills(root, options, questions)
    result = set_up_all(options, questions, root, skills) if skills[1:] else set_up(options, questions, skills[0])
    folder = root if skills[1:] else Path(result.fields["suite"]).resolve()
    _ignore_runs(folder, skills[0])
    if not options.workflow:
        return result
    allow_exec = "--skillopt-allow-exec" in result.following
    path = write_workflow(folder, options.workflow, load_settings(folder), allow_exec=allow_exec)
    following = result.following
    if following.startswith("pytest --skillopt-train "):  # Whoever asks for a gate wants a baseline first.
        following = following.replace("--skillopt-train", "--skillopt-eval", 1) + " --skillopt-record"
    return replace(result, fields={**result.fields, "workflow": from_here(path)}, following=following)


def _ignore_runs(suite: Path, skill: Path) -> None:
    """Runs hold every prompt and answer, and do not belong in a commit."""
    with project_config([suite]) as config:
        output = Options(config.rootpath, root_is_guessed=not config.inipath).output_for(skill.parent)
    is_in_git = any((folder / ".git").exists() for folder in output.parents)
    if is_in_git and not Privacy(skill).ignores(output / "run"):
        rules = output.with_name(".gitignore")
        before = rules.read_bytes() if rules.is_file() else b""
        end = b"\r\n" if b"\r\n" in before else b"\n"
        with rules.open("ab") as file:
            file.write(end * bool(before and not before.endswith(b"\n")) + f"/{output.name}/".encode() + end)
        say(f"Added {output.name}/ to {rules}.")


def _choose_skills(root: Path, options: argparse.Namespace, questions: Questions) -> list[Path]:
    """One skill, or all of them."""
    found = find_skills(root)
    if not found:
        raise InputError(f"no skill in {options.skill}. Name a Markdown file, or a folder with a SKILL.md.")
    choices = {str(number): [skill] for number, skill in enumerate(found, 1)}
    if not options.suite and len(outermost(found)) > 1:
        choices[ALL] = outermost(found)
    elif len(found) > 1 and not questions.interactive:
        raise InputError(f"there are {len(found)} skills here. Name one: {command_line(*found[:20])}")
    choices |= {relative(skill): [skill] for skill in found}

    def read(answer: str) -> list[Path]:
        if answer not in choices:
            raise InputError(f"give a number from 1 to {len(found)}{f', or {ALL}' * (ALL in choices)}.")
        return choices[answer]

    if len(found) > 1 and questions.interactive:
        say("\n".join(f"  {number}. {relative(skill)}" for number, skill in enumerate(found, 1)))
    given = relative(found[0]) if len(found) == 1 else None
    return questions.ask("Which skill?", given, ALL if ALL in choices else "1", read)


def _install(skills: Path, *, replace: bool) -> Result:
    text = files("pytest_skillopt.cli.setup").joinpath("agent_skill", "SKILL.md").read_bytes()
    path = skills.expanduser().resolve() / "pytest-skillopt" / "SKILL.md"
    if path.is_file() and path.read_bytes() != text and not replace:
        raise InputError(f"{path} differs from this release's. Pass --yes to replace it.")
    write_atomically(path, text)
    return Result({"agent_skill": from_here(path)}, [f"Wrote {path}."], "pytest-skillopt check")
