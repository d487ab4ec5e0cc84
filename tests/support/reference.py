"""Writes the manual's tables of flags, commands and keys from the code: python -m tests.support.reference"""

import argparse
import json
import re
from types import SimpleNamespace
from typing import Literal, get_args, get_origin

from pytest_skillopt.cli.main import make_parser
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.plugin.flags import add_flags
from pytest_skillopt.training.searches.race import RaceSearch
from tests.support.project import ROOT

RENEW = "python -m tests.support.reference"
#: A page is kept as it is down to this line.
MARK = f"<!-- The rest of this page is written from the code by: {RENEW} -->\n"
ROLE_KEY = re.compile(r"^model\.(target|optimizer|grader|user)_(?!timeout)")
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


def spelling(action):
    """An argument as it is typed, such as `--items N`."""
    value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
    if action.nargs in ("+", "*"):
        value += "..."
    if action.nargs in ("?", "*"):
        value = f"[{value}]"
    if not action.option_strings:
        return f"`{value}`"
    names = ", ".join(f"`{name}`" for name in action.option_strings)
    return names if action.nargs == 0 else f"{names[:-1]} {value}`"


def arguments(parser):
    rows = []
    for action in parser._actions:
        if action.dest != "help":
            meaning = re.sub(r"--[a-z-]+", r"`\g<0>`", action.help)
            rows.append([spelling(action), f"{meaning[0].upper()}{meaning[1:]}."])
    return table(["Argument", "Meaning"], rows)


def commands():
    flags = argparse.ArgumentParser()
    add_flags(SimpleNamespace(addoption=flags.add_argument))
    sections = [f"## pytest\n\n{arguments(flags)}"]
    (subcommands,) = make_parser()._subparsers._group_actions
    for name, parser in subcommands.choices.items():
        sections.append(f"## pytest-skillopt {name}\n\n{parser.description}\n\n{arguments(parser)}")
    return "\n".join(sections)


def default(field):
    if field.default in (None, "", (), [], {}):
        return ""
    return f"`{json.dumps(field.default)}`".replace('"', "")


def allowed(field):
    """The key's choices or bounds, as a sentence."""
    if get_origin(field.annotation) is Literal:
        return " One of " + ", ".join(f"`{choice}`" for choice in get_args(field.annotation)) + "."
    bounds = []
    for name, words in BOUNDS.items():
        bounds += [f"{words} {getattr(limit, name):,}" for limit in field.metadata if hasattr(limit, name)]
    notable = [bound for bound in bounds if bound not in ("above 0", "at least 0")]
    return f" {' and '.join(notable).capitalize()}." if notable else ""


def keys():
    sections = []
    for section, values in Settings():
        rows = {}
        for name, field in type(values).model_fields.items():
            key = ROLE_KEY.sub("model.ROLE_", f"{section}.{name}")
            assert field.description, f"{key} has no description"
            meaning = field.description + allowed(field)
            if key in RaceSearch.ignores and not meaning.startswith("Has no effect"):
                meaning += " Only the `skillopt` search reads it."
            rows[key] = [f"`{key}`", default(field), meaning]
        sections.append(f"## {section}\n\n{table(['Key', 'Default', 'Meaning'], rows.values())}")
    return "\n".join(sections)


PAGES = {ROOT / "docs/commands.md": commands, ROOT / "docs/configuration.md": keys}


def renewed(page):
    opening, _ = page.read_text(encoding="utf-8").split(MARK)
    return f"{opening}{MARK}\n{PAGES[page]()}"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page), encoding="utf-8", newline="\n")
