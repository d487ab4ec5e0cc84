"""Turn the corrections in your agent's transcripts into items, for you to review."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_skillopt.cli.commands import Result, add_overrides
from pytest_skillopt.plugin.flags import positive

LIMIT = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="transcripts, or folders of them; nothing else is read")
    add("--suite", type=Path, default=Path(), metavar="DIR", help="the suite or skill (default: the one here)")
    add("--dry-run", action="store_true", help="print what would be sent, and call no model")
    add("--limit", type=positive(int), default=LIMIT, metavar="N", help=f"the most turns to send (default: {LIMIT})")
    add("--every-turn", action="store_true", help="also consider turns with no sign of a correction or of the skill")
    add("--optimizer", metavar="PROVIDER:MODEL", help="the model that writes the items (default: the suite's)")
    add_overrides(parser)
    add("--max-calls", type=positive(int), metavar="N", help="make no more model calls than this")
    add("--max-cost", type=positive(float), metavar="USD", help="spend no more than this")


def run(options: argparse.Namespace) -> Result:
    from pytest_skillopt.cli.harvesting import run_harvest

    return run_harvest(options)
