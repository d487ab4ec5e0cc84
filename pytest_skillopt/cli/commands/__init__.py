"""One module a subcommand: its docstring is the help, `add_arguments` and `run` the rest."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

STOPPED, BAD_INPUT = 2, 4


@dataclass(frozen=True)
class Result:
    """What a subcommand ends with."""

    #: What --json prints.
    fields: Mapping[str, Any]
    #: The same, for a person.
    lines: Sequence[str] = ()
    #: The command to run next, if there is one.
    following: str = ""
    exit_code: int = 0
    #: Why the command refused, where the fields are still of use.
    error: str = ""


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Messages about a key name pytest's flag, so that spelling works here too."""
    parser.add_argument(
        "--set", "--skillopt-set", action="append", default=[], metavar="KEY=VALUE", help="override a config key"
    )


def overrides_of(options: argparse.Namespace, **models: str | None) -> list[str]:
    """What --set gives, then the model that a flag chose for each of these roles."""
    return [*options.set, *(f"model.{role}={name}" for role, name in models.items() if name)]
