"""Start, watch, stop and resume runs in a browser."""

from __future__ import annotations

import argparse
import webbrowser
from importlib.util import find_spec
from pathlib import Path

from pytest_skillopt.cli.commands import Result
from pytest_skillopt.cli.project import output_folder
from pytest_skillopt.core.errors import InputError

PORT = 8766


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", type=Path, metavar="PATH", help="suites, or folders of suites (default: this folder)")
    add("--port", type=int, default=PORT, help=f"the port on 127.0.0.1; 0 picks a free one (default: {PORT})")
    add("--output", type=Path, metavar="DIR", help="where runs go (default: outputs/ under pytest's rootdir)")
    add("--open", action="store_true", help="show the dashboard in a browser")


def run(options: argparse.Namespace) -> None:
    if not (find_spec("flask") and find_spec("waitress")):
        raise InputError('the dashboard needs its extra. In a checkout, run: pip install ".[ui]"')
    if not 0 <= options.port < 2**16:
        raise InputError(f"--port {options.port} is no port. Choose one from 0 to 65535.")
    from pytest_skillopt.dashboard.app import serve

    paths = [path.resolve() for path in options.paths] or [Path.cwd()]

    def announce(url: str) -> None:
        if options.json:
            options.show(Result({"url": url}))
        else:
            print(f"The dashboard is at {url}\nCtrl-C closes it. Jobs that it started go on.", flush=True)
        if options.open:
            webbrowser.open(url)

    serve(paths, output_folder(options.output), options.port, announce)
