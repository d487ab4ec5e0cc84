"""One module a subcommand: its docstring is the help, `add_arguments` and `run` the rest."""

import argparse

STOPPED, BAD_INPUT = 2, 4


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Messages about a key name pytest's flag, so that spelling works here too."""
    parser.add_argument(
        "--set", "--skillopt-set", action="append", default=[], metavar="KEY=VALUE", help="override a config key"
    )
