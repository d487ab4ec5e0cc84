"""Parsing the command line, and turning errors into exit codes."""

from __future__ import annotations

import argparse
import atexit
import gc
import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from typing import NoReturn, TextIO

import pytest

from pytest_skillopt import __version__
from pytest_skillopt.cli import commands
from pytest_skillopt.cli.commands import BAD_INPUT, STOPPED, Result
from pytest_skillopt.cli.project import say
from pytest_skillopt.core import desktop
from pytest_skillopt.core.errors import InputError, SkilloptError
from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.text import from_here, printable, redact, remember_secrets
from pytest_skillopt.report.for_programs import document


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        raise InputError(message)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pytest-skillopt", description="The work around a run. To train, use pytest --skillopt-train."
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.set_defaults(fields_on_error={})
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for found in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{found.name}")
        subcommand = subcommands.add_parser(found.name, help=module.__doc__, description=module.__doc__)
        subcommand.set_defaults(command=module.run)
        module.add_arguments(subcommand)
        subcommand.add_argument("--json", action="store_true", help="print the result and the next step as JSON")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # Python would look through every import for garbage as it exits.
    desktop.allow_open_files()
    desktop.allow_any_text()
    remember_secrets()
    words = sys.argv[1:] if arguments is None else list(arguments)
    try:
        code = _answer(words)
        sys.stdout.flush()
    except BrokenPipeError:  # A reader such as `head` has had enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return STOPPED
    return code


def _answer(words: list[str]) -> int:
    try:
        options = make_parser().parse_args(words)
    except InputError as error:
        _show(Result({}, exit_code=BAD_INPUT, error=str(error)), as_json="--json" in words)
        return BAD_INPUT
    options.command_line = ["pytest-skillopt", *words]
    options.show = partial(_show, as_json=options.json, out=sys.stdout)
    # With --json, standard output holds the document alone.
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        result = _run(options)
    if result:
        options.show(result)
    return result.exit_code if result else 0


def _run(options: argparse.Namespace) -> Result | None:
    """None from a command that has shown its result itself, before it went on working."""
    again, fields = join_words(options.command_line), options.fields_on_error
    try:
        result: Result | None = options.command(options)
    except BrokenPipeError:
        raise
    except (InputError, pytest.UsageError) as error:
        return Result(fields, exit_code=BAD_INPUT, error=from_here(error))
    except (SkilloptError, OSError) as error:
        return Result(fields, following=again, exit_code=STOPPED, error=from_here(error))
    except KeyboardInterrupt:
        return Result(fields, following=again, exit_code=STOPPED, error="interrupted")
    return result


def _show(result: Result, *, as_json: bool, out: TextIO | None = None) -> None:
    if as_json:
        text = document(result.fields, exit_code=result.exit_code, following=result.following, error=result.error)
        print(text, file=out, flush=True)
    else:
        say(*result.lines)
        if result.following and not result.error:
            say(f"next: {result.following}")
    if result.error:
        print(f"error: {printable(redact(result.error))}", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
