"""Choosing the models for a folder's skillopt.yaml, and writing that file."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path

import yaml

from pytest_skillopt.cli.asking import Questions, yes_or_no
from pytest_skillopt.cli.project import say
from pytest_skillopt.cli.setup import accounts
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import redact
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.suites.config import CONFIG_FILE, config_in, load_settings

ANSWERS = {True: "yes", False: "no", None: None}
_CONFIG_NOTE = "# Keys stay in the environment, never in this file.\n"


def settings_with(folder: Path, models: Mapping[str, str]) -> Settings:
    return load_settings(folder, [f"model.{role}={name}" for role, name in models.items()])


def choose_models(
    options: argparse.Namespace, questions: Questions, folder: Path, registry: Registry
) -> dict[str, str]:
    """The target and the optimizer, once they have answered."""
    saved = load_settings(folder).model
    chosen: dict[str, str] = {}

    def choose(role: str, question: str, recommended: str) -> str:
        def read(answer: str) -> str:
            if redact(answer) != answer:
                raise InputError(
                    f"that {role} holds a key or password. Put it in the environment; write provider:model."
                )
            Providers(registry)[model_spec(role, settings_with(folder, {**chosen, role: answer}))]
            return answer

        return questions.ask(question, getattr(options, role), recommended, read)

    say("\n".join(accounts.describe_accounts()))
    asks_provider = options.connect is not False and not (options.target or saved.target)
    paid, paid_optimizer = accounts.paid_models(registry, ask=asks_provider)
    if paid and not (options.target or saved.target or options.yes or questions.interactive):
        raise InputError(f"no paid model is chosen for you. Pass --target PROVIDER:MODEL, or --yes for {paid}.")
    target = choose("target", "Which model follows the skill?", saved.target or paid or accounts.free_target())
    chosen["target"] = target
    # A dearer model is never picked for someone who has neither been asked nor said yes.
    consents = (options.yes or questions.interactive) and not saved.target
    stronger = saved.optimizer or (paid_optimizer if consents and target == paid else target)
    chosen["optimizer"] = choose("optimizer", "Which model edits it? A stronger one does better.", stronger)
    if questions.ask("Test the connection with one short call to each?", ANSWERS[options.connect], "yes", yes_or_no):
        accounts.try_models(registry, settings_with(folder, chosen), list(chosen), folder)
    return chosen


def unsaved(folder: Path, chosen: Mapping[str, str]) -> dict[str, str]:
    """The chosen models that the folder's settings do not name."""
    saved = load_settings(folder).model
    return {role: name for role, name in chosen.items() if name != (getattr(saved, role) or saved.target)}


def write_config(folder: Path, config: Mapping[str, object], note: str = "") -> None:
    """An empty one is not written, so that a file above goes on holding for the folder."""
    if existing := config_in(folder):
        say(f"Kept {existing} as it is.")
    elif config:
        with (folder / CONFIG_FILE).open("x", encoding="utf-8") as file:
            file.write(_CONFIG_NOTE + note + yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
        say(f"Wrote {folder / CONFIG_FILE}.")
