"""Finding the failure that `grow --from-failure` names: an item that failed in a run, or a pasted answer."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import digest, one_line, redact
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.report.wording import unmet
from pytest_skillopt.runs.loading import runs_of
from pytest_skillopt.suites.splits import family_of

#: A run's predictions, those of its last skill first.
_PREDICTIONS = ("eval", "suite_best", "val_best", "suite_initial", "val_initial")


@dataclass(frozen=True)
class Failure:
    #: The new items join this family, and so stay in one split.
    family: str
    answer: str
    prompt: str = ""
    #: What was wrong with the answer, if that is known.
    fault: str = ""


def find_failure(given: str, why: str, suite: Suite, output: Path) -> Failure:
    """`given` is an item's id, a file, or "-" for standard input."""
    for split, items in suite.splits.items():
        for item in items:
            if item.id == given and split == "test":
                raise InputError(
                    f"{given} is held out, so the optimizer may not see it. Name a train or validation item, or move "
                    "this one to the train split."
                )
            if item.id == given:
                return _of_item(item, why, suite, output)
    if given != "-" and not os.path.isfile(given):  # noqa: PTH113
        ids = [item.id for item in suite.items]
        raise InputError(
            f"--from-failure {one_line(given, 60)}: no item has that id, and it is no file. To paste a bad answer, "
            f"write - and give it on standard input. {nearest(given[:80], ids)}".strip()
        )
    text = (sys.stdin.read() if given == "-" else read_text(Path(given))).strip()
    if not text:
        raise InputError(f"--from-failure {given}: it is empty. Give the bad answer, with its request if you have it.")
    return Failure(f"failure-{digest(text)[:6]}", redact(text), fault=why)


def _of_item(item: Item, why: str, suite: Suite, output: Path) -> Failure:
    rows = (row for run in runs_of(suite.root, output) for name in _PREDICTIONS for row in run.predictions(name))
    for row in rows:
        if row["id"] == item.id and row["status"] == "failed":
            fault = "\n".join(filter(None, [f"It did not meet: {unmet(row)}", item.author_notes, why]))
            return Failure(family_of(item), row["predicted_answer"], item.transcript, fault)
    raise InputError(f"{item.id} has not failed in any run in {output}. Run --skillopt-eval first, or pass --output.")
