"""Mark stored answers yourself, and see how well the grader agrees with you."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

from pytest_skillopt.cli.commands import Result, add_overrides
from pytest_skillopt.plugin.flags import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", nargs="?", type=Path, default=Path(), metavar="SUITE", help="the suite (default: the one here)")
    add("--mark", type=int, metavar="N", help="how many answers to mark first (default: 20 at a terminal, else 0)")
    add("--grader", action="append", default=[], metavar="PROVIDER:MODEL", help="repeat it to compare graders")
    add("--price", action="append", default=[], type=_price, metavar="GRADER=IN,OUT", help="dollars a million tokens")
    add("--improve", action="store_true", help="train the grader's instructions on the labels")
    add("--force", action="store_true", help="with --improve: take a gain even if it could be noise")
    add("--optimizer", metavar="PROVIDER:MODEL", help="the model that rewrites them (default: the suite's)")
    add_overrides(parser)
    add("--output", type=Path, metavar="DIR", help="where the runs are (default: outputs/ under pytest's rootdir)")
    add("--concurrency", type=positive(int), default=16, metavar="N", help="model calls in flight (default: 16)")
    add("--max-calls", type=positive(int), metavar="N", help="make no more model calls than this")
    add("--max-cost", type=positive(float), metavar="USD", help="spend no more than this")


def _price(text: str) -> tuple[str, tuple[float, float]]:
    grader, _, prices = text.rpartition("=")
    try:
        sent, received = map(float, prices.split(","))
    except ValueError:
        sent = received = math.nan
    if not (grader and 0 <= sent < math.inf and 0 <= received < math.inf):
        raise argparse.ArgumentTypeError(f"{text!r} is no price. Write it as compatible:MODEL=0.15,0.6")
    return grader, (sent, received)


def run(options: argparse.Namespace) -> Result:
    from pytest_skillopt.cli.calibrating import mark_and_calibrate

    return mark_and_calibrate(options)
