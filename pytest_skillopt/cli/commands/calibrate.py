"""Mark stored answers yourself, and see how well the grader agrees with you."""

from __future__ import annotations

import argparse
import asyncio
import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import Any

from pytest_skillopt.calibration import (
    FEWEST_LABELS,
    LABELS_FILE,
    TO_MARK,
    Calibration,
    Case,
    StoredAnswers,
    add_label,
    calibrate,
    pick,
    read_labels,
)
from pytest_skillopt.cli.asking import answer
from pytest_skillopt.cli.commands import STOPPED, Result, add_overrides, overrides_of
from pytest_skillopt.cli.project import open_project, say
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.events import Event
from pytest_skillopt.core.paths import command_line
from pytest_skillopt.core.text import clip, count, from_here
from pytest_skillopt.plugin.flags import positive
from pytest_skillopt.runs.manifest import TRUSTED_KAPPA

STEP_CHARS = 2000
_REPLIES = {"p": "pass", "y": "pass", "yes": "pass", "f": "fail", "n": "fail", "no": "fail", "s": "skip", "q": "quit"}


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
    if options.improve and len(options.grader) > 1:
        raise InputError("--improve trains the instructions for one grader. Pass --grader once.")
    if options.mark and (options.json or options.mark < 0):
        raise InputError("--mark takes a number of answers to ask about, and --json asks nothing. Change one.")
    grader = options.grader[0] if len(options.grader) == 1 else None
    overrides = overrides_of(options, optimizer=options.optimizer, grader=grader)
    with open_project(options.path, overrides) as project:
        root, chosen = project.suite.root, replace(project.options(options), concurrency=options.concurrency)
        listeners = [] if options.json else [_PhaseTeller()]
        how = options.grader, dict(options.price), options.improve, options.force, listeners
        asked = Calibration(project.suite, project.registry, chosen, *how)
        labels = read_labels(root)
        candidates = StoredAnswers(project.suite, asked.output).unmarked(labels)
        if candidates and _to_mark(options):
            _mark(root, pick(candidates, labels, _to_mark(options)))
            labels = read_labels(root)
        result, lines = asyncio.run(calibrate(asked, labels))
    waiting = len({graded.case.key for graded in candidates} - {label.case.key for label in labels})
    if not result["labels"]:
        lines.insert(0, _nothing_to_measure(root, waiting))
    result = {"suite": from_here(root), **result, "unmarked": waiting}
    return Result(result, lines, _next(result, root, options, overrides), STOPPED if result.get("stopped") else 0)


def _to_mark(options: argparse.Namespace) -> int:
    if options.mark is not None:
        return int(options.mark)
    has_other_work = options.json or options.improve or len(options.grader) > 1
    return TO_MARK if sys.stdin.isatty() and sys.stdout.isatty() and not has_other_work else 0


def _nothing_to_measure(root: Path, waiting: int) -> str:
    how = "Run the suite, which needs grader checks, to store answers that you can mark"
    if waiting:
        how = f"Mark some of the {count(waiting, 'stored answer')} at a terminal or in the dashboard"
    return f"There are no labels to measure with. {how}, or write {root / LABELS_FILE}."


def _next(result: Mapping[str, Any], root: Path, options: argparse.Namespace, overrides: Sequence[str]) -> str:
    flags = [f"--set={override}" for override in overrides]
    if options.output:
        flags.append(f"--output={options.output}")
    again = ["pytest-skillopt", "calibrate", root, *flags]
    if result["labels"] < FEWEST_LABELS and result["unmarked"]:
        return command_line(*again)
    is_weak = result["kappa"] is not None and result["kappa"] < TRUSTED_KAPPA
    if is_weak and result["labels"] >= FEWEST_LABELS and not options.improve and len(options.grader) < 2:
        return command_line(*again, "--improve")
    flags = [flag.replace("--", "--skillopt-", 1) for flag in flags]
    if not result["labels"]:
        flags.append("--skillopt-split=all")
    if result.get("cheapest"):
        names = [record["grader"] for record in result["graders"]]
        flags.append(f"--skillopt-grader={list(dict.fromkeys(options.grader))[names.index(result['cheapest'])]}")
    return command_line("pytest", "--skillopt-eval", root, *flags)


class _PhaseTeller:
    """Says once what the search is doing, however many candidates it does that to."""

    _last = ""

    def __call__(self, event: Event) -> None:
        if event.kind == "phase" and event.data.get("items") and event.data["name"] != self._last:
            self._last = event.data["name"]
            say(f"  {self._last}")


def _mark(folder: Path, cases: Sequence[Case]) -> None:
    """Each mark is saved at once, so stopping loses none."""
    say(f"{count(len(cases), 'answer')} to mark. The grader's verdicts are hidden, so that they cannot sway you.")
    marked = 0
    for number, case in enumerate(cases, 1):
        say("", f"===== {number} of {len(cases)}", *_shown(case))
        reply = _ask()
        if reply == "quit":
            break
        if reply != "skip":
            add_label(folder, case, passed=reply == "pass")
            marked += 1
    say("", f"Added {count(marked, 'label')} to {folder / LABELS_FILE}.")


def _shown(case: Case) -> list[str]:
    steps = [clip(json.dumps(step, ensure_ascii=False), STEP_CHARS) for step in case.steps]
    parts = {
        "Prompt": case.prompt,
        "Steps": "\n".join(steps),
        **{f"File {name}": text for name, text in case.files_written.items()},
        "Answer": case.answer or "(none)",
        "Rubric": case.rubric,
    }
    return [f"{name}:\n{indent(text, '  | ', lambda _: True)}" for name, text in parts.items() if text]


def _ask() -> str:
    while True:
        try:
            typed = answer("Does the answer meet the rubric? [p]ass, [f]ail, [s]kip or [q]uit: ").strip().lower()
        except EOFError:
            return "quit"
        if typed in _REPLIES or typed in _REPLIES.values():
            return _REPLIES.get(typed, typed)
