"""Writes the manual's flags, keys, checks and Python API from the code: python -m tests.support.reference"""

import argparse
import dataclasses
import inspect
import json
import re
from collections import Counter, defaultdict
from types import SimpleNamespace
from typing import Literal, get_args, get_origin

import pytest_skillopt
from pytest_skillopt.checks.base import Not
from pytest_skillopt.cli.main import make_parser
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.plugin import builtin, hookspecs
from pytest_skillopt.plugin.flags import add_flags
from pytest_skillopt.training.searches.race import RaceSearch
from tests.support.project import ROOT

RENEW = "python -m tests.support.reference"
#: A page is kept as it is down to this line.
MARK = f"<!-- The rest of this page is written from the code by: {RENEW} -->\n"
ROLE_KEY = re.compile(r"^model\.(target|optimizer|grader|user)_(?!timeout)")
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
#: Several commands take each of these, with one meaning, so they are explained once.
SHARED_FLAGS = ("--set", "--max-calls", "--max-cost", "--json")
#: The sections of the page of checks, by the module of a check's class. The last has all the others.
CHECK_SECTIONS = {
    "On the answer": ("wording", "patterns", "structured", "markup", "measures", "grader"),
    "On what the agent did": ("actions", "spending"),
    "Made from other formats": None,
}


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    return "\n".join(lines) + "\n"


def spelt(names):
    return ", ".join(f"`{name}`" for name in names)


def summary(thing):
    """The first paragraph of its own docstring. A dataclass that has none is given its signature as one."""
    text = inspect.cleandoc(thing.__doc__ or "").partition("\n\n")[0].replace("\n", " ")
    assert text.endswith((".", "?")), f"{thing.__name__} has no docstring"
    return text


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


def argument_row(action):
    meaning = re.sub(r"--[a-z-]+", r"`\g<0>`", action.help)
    return spelling(action), f"{meaning[0].upper()}{meaning[1:]}."


def arguments(parser, shared=()):
    rows = [argument_row(action) for action in parser._actions if action.dest != "help"]
    text = table(["Argument", "Meaning"], [row for row in rows if row not in shared])
    also = [re.search(r"--[a-z-]+", row[0])[0] for row in rows if row in shared]
    return f"{text}\nAlso {spelt(also)}.\n" if also else text


def commands():
    flags = argparse.ArgumentParser()
    add_flags(SimpleNamespace(addoption=flags.add_argument))
    (subcommands,) = make_parser()._subparsers._group_actions
    actions = [action for parser in subcommands.choices.values() for action in parser._actions]
    uses = Counter(argument_row(action) for action in actions if set(action.option_strings) & set(SHARED_FLAGS))
    shared = [row for row, count in uses.items() if count > 1]
    sections = [
        f"## pytest\n\n{arguments(flags)}",
        f"## pytest-skillopt\n\nSeveral commands share these.\n\n{table(['Argument', 'Meaning'], shared)}",
    ]
    for name, parser in subcommands.choices.items():
        sections.append(f"## pytest-skillopt {name}\n\n{parser.description}\n\n{arguments(parser, shared)}")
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


def checks():
    kinds, names = builtin.pytest_skillopt_checks(), defaultdict(list)
    for name, kind in kinds.items():
        if not isinstance(kind, Not):
            names[type(kind)].append(name)
    sections = dict.fromkeys(CHECK_SECTIONS, "")
    for cls, same in names.items():
        module = cls.__module__.removeprefix("pytest_skillopt.checks.")
        title = next(title for title, modules in CHECK_SECTIONS.items() if not modules or module in modules)
        options = spelt(getattr(kinds[same[0]], "options", ()))
        sections[title] += f"- {spelt(same)}{f' ({options})' if options else ''}: {summary(cls)}\n"
    return "\n".join(f"## {title}\n\n{lines}" for title, lines in sections.items())


def stored_keys(annotation):
    """The keys of the record that an annotation names, alone or in a list, a mapping or a union."""
    if dataclasses.is_dataclass(annotation):
        return [field.name for field in dataclasses.fields(annotation)]
    if hasattr(annotation, "model_fields"):
        return list(annotation.model_fields)
    return [key for inner in get_args(annotation) for key in stored_keys(inner)]


def result_keys():
    by_shape = defaultdict(list)
    for name, field in pytest_skillopt.RunRecord.model_fields.items():
        if not field.exclude:
            by_shape[spelt(stored_keys(field.annotation))].append(name)
    return "".join(f"- {spelt(names)}{f': {inner}' if inner else ''}\n" for inner, names in by_shape.items())


def api():
    public = {name: getattr(pytest_skillopt, name) for name in [*pytest_skillopt.__all__, "skill_inputs"]}
    hooks = {name: hook for name, hook in vars(hookspecs).items() if name.startswith("pytest_skillopt_")}
    functions = classes = ""
    for name, thing in public.items():
        if inspect.isfunction(thing):
            taken = inspect.signature(thing).parameters.values()
            call = ", ".join("**" * (one.kind is one.VAR_KEYWORD) + one.name for one in taken)
            functions += f"- `{name}({call})`: {summary(thing)}\n"
        else:
            classes += f"- `{name}`: {summary(thing).partition('. ')[0].rstrip('.')}.\n"
    sections = {
        "Functions": functions,
        "Hooks": "".join(f"- `{name}`: {summary(hook)}\n" for name, hook in hooks.items()),
        "Classes": classes,
        "Keys of result.json": result_keys(),
    }
    return "\n".join(f"## {title}\n\n{text}" for title, text in sections.items())


PAGES = {
    ROOT / "docs/commands.md": commands,
    ROOT / "docs/configuration.md": keys,
    ROOT / "docs/checks.md": checks,
    ROOT / "docs/api.md": api,
}


def renewed(page):
    opening, _ = page.read_text(encoding="utf-8").split(MARK)
    return f"{opening}{MARK}\n{PAGES[page]()}"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page), encoding="utf-8", newline="\n")
