"""From a skill to a suite that is ready to train. Nothing is written until the models have answered."""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path
from typing import Any

import yaml

from pytest_skillopt.agents.sandbox import chosen_sandbox
from pytest_skillopt.agents.tools import TOOLS
from pytest_skillopt.cli.asking import Questions, yes_or_no
from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.commands.grow import MOST_ITEMS
from pytest_skillopt.cli.project import find_skills, say, suite_to_fill
from pytest_skillopt.cli.setup import accounts
from pytest_skillopt.core.desktop import PYTEST
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.drafting import STARTER_ITEMS, adding_to, grow, runs_commands, stored, target_of, writes_tasks
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.suites.config import CONFIG_FILE, config_in, load_settings
from pytest_skillopt.suites.layout import skill_in
from pytest_skillopt.suites.native import GROWN_FILE

_ANSWERS = {True: "yes", False: "no", None: None}
CONFIG_NOTE = """\
# Keys stay in the environment, never in this file.
"""
#: Only for a folder that has no items: an items.json would be read in place of those that it has.
ITEMS_NOTE = """\
# Items that you write go in items.json beside it, and drafted ones are in grown.json:
#   [{"id": "refund-1", "prompt": "Can I return this?", "checks": [{"type": "contains", "value": "30 days"}]}]
"""


def set_up(options: argparse.Namespace) -> Result:
    questions = Questions(take_recommended=options.yes or options.json)
    skill = _choose_skill(options.skill, questions)
    read_skill(skill)
    folder = questions.ask(
        "Where should the suite go?", options.suite, relative(skill.parent), lambda text: _folder(text, skill)
    )
    with project_config([folder]) as config:
        return _Wizard(options, questions, skill, folder, load_registry(config, [folder])).run()


def _choose_skill(given: Path, questions: Questions) -> Path:
    found = [relative(path) for path in find_skills(given.resolve())]
    if not found:
        raise InputError(f"no skill in {given}. Name a Markdown file, or a folder with a SKILL.md.")
    if len(found) > 1 and not questions.interactive:
        raise InputError(f"there are {len(found)} skills here. Name one: {command_line(*found[:20])}")
    numbered = {str(number): path for number, path in enumerate(found, 1)}

    def read(answer: str) -> Path:
        if (path := numbered.get(answer, answer)) not in found:
            raise InputError(f"give a number from 1 to {len(found)}.")
        return Path(path).absolute().parent.resolve() / Path(path).name

    if len(found) > 1:
        say("\n".join(f"  {number}. {path}" for number, path in numbered.items()))
    return questions.ask("Which skill?", found[0] if len(found) == 1 else None, "1", read)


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


def _whole_number(answer: str) -> int:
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


class _Wizard:
    def __init__(
        self, options: argparse.Namespace, questions: Questions, skill: Path, folder: Path, registry: Registry
    ) -> None:
        self._options, self._questions, self._registry = options, questions, registry
        self._skill, self._folder = skill, folder
        self._chosen: dict[str, str] = {}
        self._added: list[dict[str, Any]] = []
        self._allow_exec = bool(options.allow_exec)

    def _settings(self, **models: str) -> Settings:
        return load_settings(self._folder, [f"model.{role}={name}" for role, name in (self._chosen | models).items()])

    def run(self) -> Result:
        _whole_number(self._options.items or "0")
        self._choose_models()
        given = _ANSWERS[self._options.connect]
        if self._questions.ask("Test the connection with one short call to each?", given, "yes", yes_or_no):
            accounts.try_models(self._registry, self._settings(), list(self._chosen), self._folder)
        self._write_config(self._ask_to_run_code())
        saved = load_settings(self._folder).model
        unsaved = {role: name for role, name in self._chosen.items() if name != (getattr(saved, role) or saved.target)}
        if self._fill():
            return self._dry_run([f"--skillopt-{role}={name}" for role, name in unsaved.items()])
        say("The suite has no items yet. Write some in items.json, or draft them:")
        flags = [f"--optimizer={self._chosen['optimizer']}"] if unsaved else []
        flags += ["--allow-exec"] * self._allow_exec
        return Result(self._fields(), following=command_line("pytest-skillopt", "grow", self._folder, *flags))

    def _fields(self) -> dict[str, Any]:
        paths = {"skill": self._skill, "suite": self._folder, "config": config_in(self._folder)}
        return {**{name: from_here(path) for name, path in paths.items()}, "models": self._chosen, "items": self._added}

    def _choose_models(self) -> None:
        options, saved = self._options, self._settings().model
        say("\n".join(accounts.describe_accounts()))
        asks_provider = options.connect is not False and not (options.target or saved.target)
        paid, paid_optimizer = accounts.paid_models(self._registry, ask=asks_provider)
        if paid and not (options.target or saved.target or options.yes or self._questions.interactive):
            raise InputError(f"no paid model is chosen for you. Pass --target PROVIDER:MODEL, or --yes for {paid}.")
        self._choose("target", "Which model follows the skill?", saved.target or paid or accounts.free_target())
        target = self._chosen["target"]
        # A dearer model is never picked for someone who has neither been asked nor said yes.
        consents = (options.yes or self._questions.interactive) and not saved.target
        stronger = paid_optimizer if consents and target == paid else target
        self._choose("optimizer", "Which model edits it? A stronger one does better.", saved.optimizer or stronger)

    def _choose(self, role: str, question: str, recommended: str) -> None:
        def read(answer: str) -> str:
            if redact(answer) != answer:
                raise InputError(
                    f"that {role} holds a key or password. Put it in the environment; write provider:model."
                )
            Providers(self._registry)[model_spec(role, self._settings(**{role: answer}))]
            return answer

        self._chosen[role] = self._questions.ask(question, getattr(self._options, role), recommended, read)

    def _suite(self, *more: str) -> Suite:
        overrides = [f"model.{role}={name}" for role, name in self._chosen.items()]
        return suite_to_fill(self._folder, self._registry, [*overrides, *more])

    def _ask_to_run_code(self) -> bool:
        """Whether a new suite's target is to get a shell. No file can hold the consent, so each command needs it."""
        skill = [f"env.skill_init={self._skill}"] * (skill_in(self._folder) != self._skill)
        self._folder.mkdir(parents=True, exist_ok=True)
        suite = self._suite(*skill)
        settings, target = suite.settings, target_of(suite, self._registry, allow_exec=True)
        drafter = Providers(self._registry)[model_spec("optimizer", settings)]
        wants_a_shell = "run" in target.tools or runs_commands(suite.skill)
        if not (target.acts and wants_a_shell and writes_tasks(drafter, settings)):
            return False
        agreed = self._options.yes or self._questions.interactive
        question = "The skill runs commands. May model-written code run here, in a sandbox, to test it?"
        recommended = "yes" if agreed and _is_confined(settings.agent) else "no"
        self._allow_exec = self._questions.ask(question, _ANSWERS[self._options.allow_exec], recommended, yes_or_no)
        return self._allow_exec and not target.is_program

    def _write_config(self, shell: bool) -> None:
        if existing := config_in(self._folder):
            say(f"Kept {existing} as it is.")
            return
        config: dict[str, dict[str, object]] = {"model": {**self._chosen}}
        if shell:
            config["agent"] = {"tools": list(TOOLS)}
        has_items = any(reader.claims(self._folder) for reader in self._registry.readers)
        note = CONFIG_NOTE if has_items else CONFIG_NOTE + ITEMS_NOTE
        if skill_in(self._folder) != self._skill:
            config["env"] = {"skill_init": Path(relative(self._skill, self._folder)).as_posix()}
        with (self._folder / CONFIG_FILE).open("x", encoding="utf-8") as file:
            file.write(note + yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        say(f"Wrote {self._folder / CONFIG_FILE}.")

    def _fill(self) -> bool:
        """Whether the suite has items."""
        has = sum(map(len, self._suite().splits.values()))
        question = f"The suite has {has or 'no'} items. How many should the optimizer draft now?"
        if wanted := self._questions.ask(
            question, self._options.items, str(0 if has else STARTER_ITEMS), _whole_number
        ):
            with adding_to(self._folder, [GROWN_FILE], say):
                added = grow(self._suite(), self._registry, wanted, Limits(), say, allow_exec=self._allow_exec)
                self._added = list(map(stored, added))
        return bool(has or wanted)

    def _dry_run(self, flags: list[str]) -> Result:
        arguments = ["--skillopt-train", relative(self._folder), *flags, *["--skillopt-allow-exec"] * self._allow_exec]
        say("\nThe plan, with no model called:")
        command = [*PYTEST, *arguments, "--skillopt-dry-run", "-qq", "--color=no", "-p", "no:cacheprovider"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        say((done.stdout + done.stderr).strip())
        more = command_line("pytest-skillopt", "grow", self._folder, *["--allow-exec"] * self._allow_exec)
        say(f"\nFor more items: {more}")
        fields = {**self._fields(), "plan": (done.stdout + done.stderr).strip().splitlines()}
        return Result(fields, following=command_line("pytest", *arguments), exit_code=done.returncode)
