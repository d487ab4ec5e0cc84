"""From a skill to a suite that is ready to train. Nothing is written until the models have answered."""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.sandbox import chosen_sandbox
from pytest_skillopt.agents.tools import TOOLS
from pytest_skillopt.cli.asking import Questions, yes_or_no
from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.commands.grow import MOST_ITEMS
from pytest_skillopt.cli.project import say, suite_to_fill
from pytest_skillopt.cli.setup.choosing import ANSWERS, choose_models, unsaved, write_config
from pytest_skillopt.core.desktop import PYTEST
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here
from pytest_skillopt.drafting import STARTER_ITEMS, adding_to, grow, runs_commands, stored, target_of, writes_tasks
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.suites.config import config_in, configs_for, load_settings
from pytest_skillopt.suites.layout import skill_in
from pytest_skillopt.suites.native import GROWN_FILE

#: Only for a folder that has no items: an items.json would be read in place of those that it has.
ITEMS_NOTE = """\
# Items that you write go in items.json beside it, and drafted ones are in grown.json:
#   [{"id": "refund-1", "prompt": "Can I return this?", "checks": [{"type": "contains", "value": "30 days"}]}]
"""


def set_up(options: argparse.Namespace, questions: Questions, skill: Path) -> Result:
    read_skill(skill)
    folder = questions.ask(
        "Where should the suite go?", options.suite, relative(skill.parent), lambda text: _folder(text, skill)
    )
    with project_config([folder]) as config:
        registry = load_registry(config, [folder])
        whole_number(options.items or "0")
        chosen = choose_models(options, questions, folder, registry)
        return Wizard(options, questions, skill, folder, registry, chosen).run()


def _folder(answer: str, skill: Path) -> Path:
    folder = Path(answer).expanduser().resolve()
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Name a folder.")
    if not skill.resolve().is_relative_to(project_root(folder)):
        raise InputError(f"a suite in {folder} could not read the skill. Name a folder in the skill's project.")
    if config_in(folder):
        named = load_settings(folder).env.skill_init
        if (own := folder / named if named else skill_in(folder)) is None or own.resolve() != skill.resolve():
            raise InputError(f"the suite in {folder} is not this skill's. Name another folder (--suite).")
    return folder


def whole_number(answer: str) -> int:
    if not (answer.isdecimal() and len(answer) < 9 and int(answer) <= MOST_ITEMS):
        raise InputError(f"the number of items must be from 0 to {MOST_ITEMS}.")
    return int(answer)


def _is_confined(settings: AgentSettings) -> bool:
    """Whether there is a sandbox that no file of the suite has widened."""
    if settings.sandbox_network or settings.sandbox_readable:
        return False
    try:
        return bool(chosen_sandbox(settings))
    except InputError as error:
        say(str(error))
        return False


class Wizard:
    """Sets up one skill's suite, once the models are chosen."""

    def __init__(
        self,
        options: argparse.Namespace,
        questions: Questions,
        skill: Path,
        folder: Path,
        registry: Registry,
        chosen: dict[str, str],
    ) -> None:
        self._options, self._questions, self._registry = options, questions, registry
        self._skill, self.folder, self._chosen = skill, folder, chosen
        self.added: list[dict[str, Any]] = []
        self.allow_exec = bool(options.allow_exec)

    def run(self) -> Result:
        self.write_config(self._chosen if unsaved(self.folder, self._chosen) else {})
        flagged = unsaved(self.folder, self._chosen)
        if self._fill():
            return self._dry_run([f"--skillopt-{role}={name}" for role, name in flagged.items()])
        say("The suite has no items yet. Write some in items.json, or draft them:")
        flags = [f"--optimizer={self._chosen['optimizer']}"] if flagged else []
        flags += ["--allow-exec"] * self.allow_exec
        return Result(self._fields(), following=command_line("pytest-skillopt", "grow", self.folder, *flags))

    def _fields(self) -> dict[str, Any]:
        paths = {"skill": self._skill, "suite": self.folder, "config": configs_for(self.folder)[-1]}
        return {**{name: from_here(path) for name, path in paths.items()}, "models": self._chosen, "items": self.added}

    def _suite(self, *more: str) -> Suite:
        overrides = [f"model.{role}={name}" for role, name in self._chosen.items()]
        return suite_to_fill(self.folder, self._registry, [*overrides, *more])

    def _ask_to_run_code(self) -> bool:
        """Whether a new suite's target is to get a shell. No file can hold the consent, so each command needs it."""
        skill = [f"env.skill_init={self._skill}"] * (skill_in(self.folder) != self._skill)
        self.folder.mkdir(parents=True, exist_ok=True)
        suite = self._suite(*skill)
        settings, target = suite.settings, target_of(suite, self._registry, allow_exec=True)
        drafter = Providers(self._registry)[model_spec("optimizer", settings)]
        wants_a_shell = "run" in target.tools or runs_commands(suite.skill)
        if not (target.acts and wants_a_shell and writes_tasks(drafter, settings)):
            return False
        agreed = self._options.yes or self._questions.interactive
        question = "The skill runs commands. May model-written code run here, in a sandbox, to test it?"
        recommended = "yes" if agreed and _is_confined(settings.agent) else "no"
        self.allow_exec = self._questions.ask(question, ANSWERS[self._options.allow_exec], recommended, yes_or_no)
        return self.allow_exec and not target.is_program

    def write_config(self, models: dict[str, str]) -> None:
        """With only what no file above the suite says."""
        config: dict[str, object] = {"model": models} if models else {}
        if self._ask_to_run_code():
            config["agent"] = {"tools": list(TOOLS)}
        if skill_in(self.folder) != self._skill:
            config["env"] = {"skill_init": Path(relative(self._skill, self.folder)).as_posix()}
        has_items = any(reader.claims(self.folder) for reader in self._registry.readers)
        write_config(self.folder, config, "" if has_items else ITEMS_NOTE)

    def _fill(self) -> bool:
        """Whether the suite has items."""
        has = sum(map(len, self._suite().splits.values()))
        question = f"The suite has {has or 'no'} items. How many should the optimizer draft now?"
        if wanted := self._questions.ask(question, self._options.items, str(0 if has else STARTER_ITEMS), whole_number):
            self.draft(wanted)
        return bool(has or wanted)

    def draft(self, wanted: int) -> None:
        with adding_to(self.folder, [GROWN_FILE], say):
            added = grow(self._suite(), self._registry, wanted, Limits(), say, allow_exec=self.allow_exec)
            self.added = list(map(stored, added))

    def _dry_run(self, flags: list[str]) -> Result:
        arguments = ["--skillopt-train", relative(self.folder), *flags, *["--skillopt-allow-exec"] * self.allow_exec]
        say("\nThe plan, with no model called:")
        command = [*PYTEST, *arguments, "--skillopt-dry-run", "-qq", "--color=no", "-p", "no:cacheprovider"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        say((done.stdout + done.stderr).strip())
        more = command_line("pytest-skillopt", "grow", self.folder, *["--allow-exec"] * self.allow_exec)
        say(f"\nFor more items: {more}")
        fields = {**self._fields(), "plan": (done.stdout + done.stderr).strip().splitlines()}
        return Result(fields, following=command_line("pytest", *arguments), exit_code=done.returncode)
