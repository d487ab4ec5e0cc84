"""Setting up every skill under a folder, with one skillopt.yaml for them all."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from pytest_skillopt.cli.asking import Questions
from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.project import say
from pytest_skillopt.cli.setup.choosing import choose_models, unsaved, write_config
from pytest_skillopt.cli.setup.wizard import Wizard, whole_number
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.text import count, from_here
from pytest_skillopt.drafting import STARTER_ITEMS
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.report.wording import some
from pytest_skillopt.suites.config import configs_for
from pytest_skillopt.suites.discovery import find_suites
from pytest_skillopt.suites.loading import inspect_suite, lacks_tests

NAMES_SHOWN = 20


def set_up_all(options: argparse.Namespace, questions: Questions, root: Path, skills: Sequence[Path]) -> Result:
    whole_number(options.items or "0")
    if apart := next((skill for skill in skills if not root.is_relative_to(project_root(skill.parent))), None):
        raise InputError(f"{apart} is a project of its own, so no file in {root} holds for it. Run init there.")
    with project_config([root]) as config:
        found = find_suites([root], load_registry(config).readers)
        registry = load_registry(config, found)
        chosen = choose_models(options, questions, root, registry)
        write_config(root, {"model": chosen} if unsaved(root, chosen) else {})
        suites = [folder for folder in found if not lacks_tests(folder, registry, ())]
        tested = {inspect_suite(folder, registry)[0].skill_path.resolve() for folder in suites}
        bare = [skill for skill in skills if skill.resolve() not in tested]
        say(f"{len(skills) - len(bare)} of the {len(skills)} skills have tests.")
        wanted = _items_for_each(options, questions, len(bare)) if bare else 0
        wizards = [Wizard(options, questions, skill, skill.parent, registry, chosen) for skill in bare if wanted]
        for wizard in wizards:
            say(f"\n{wizard.folder.name}:")
            wizard.write_config({})
            wizard.draft(wanted)
    untested = [] if wanted else [skill.parent for skill in bare]
    if untested:
        say(f"No tests yet: {some([folder.name for folder in untested], NAMES_SHOWN)}. Draft some with init --items N.")
    fields = {
        "config": from_here(configs_for(root)[-1]),
        "models": chosen,
        "suites": [from_here(folder) for folder in (*suites, *(wizard.folder for wizard in wizards))],
        "untested": list(map(from_here, untested)),
        "items": [item for wizard in wizards for item in wizard.added],
    }
    if not fields["suites"]:
        return Result(fields, following=command_line("pytest-skillopt", "init", root, f"--items={STARTER_ITEMS}"))
    flags = [f"--skillopt-{role}={name}" for role, name in unsaved(root, chosen).items()]
    flags += ["--skillopt-allow-exec"] * any(wizard.allow_exec for wizard in wizards)
    return Result(fields, following=command_line("pytest", "--skillopt-eval", root, *flags, "--skillopt-dry-run"))


def _items_for_each(options: argparse.Namespace, questions: Questions, skills: int) -> int:
    """Drafting for many skills costs many calls, so it takes a person's yes."""
    recommended = STARTER_ITEMS if options.yes or questions.interactive else 0
    question = f"How many items should the optimizer draft for each skill that has none ({count(skills, 'skill')})?"
    return questions.ask(question, options.items, str(recommended), whole_number)
