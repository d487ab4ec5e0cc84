"""Gate harmless and harmful edits of a labelling skill on a real model.

python -m benchmarks.real_gate compatible:MODEL@URL --tasks banking10    while tuning
python -m benchmarks.real_gate compatible:MODEL@URL                      the table of docs/results.md
"""

import argparse
import csv
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.edits import HARMFUL, HARMLESS, TASKS, skill
from benchmarks.harness import print_table, run_pytest
from pytest_skillopt import load_run
from tests.support.project import ROOT, SHARED

COSTLY_POINTS = 15


@dataclass(frozen=True)
class Gated:
    harmless: bool
    points_lost: float
    red: bool
    #: An item that passed at first now fails, so a gate that asks the same text again would be red.
    flipped: bool
    reruns: int


def write_suite(folder: Path, task: str, data: Path, size: int) -> str:
    """Gives the skill's text."""
    with (data / f"{task}.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    items = [
        {"id": str(number), "prompt": row["text"], "checks": [{"type": "regex", "value": _opens_with(row["category"])}]}
        for number, row in enumerate(random.Random(0).sample(rows, size))
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "items.json").write_text(json.dumps(items), encoding="utf-8")
    return skill(task, sorted({row["category"] for row in rows}))


def _opens_with(label: str) -> str:
    return rf"^\W*{label.rstrip('?')}(?![\w-])"


def gate_edits(task: str, options: argparse.Namespace) -> Iterator[Gated]:
    folder = options.output / "suites" / task
    first = write_suite(folder, task, options.data, options.items)
    settings = [f"model.target={options.target}", "model.target_temperature=0", "env.exec_timeout=1800"]

    def gate(text: str, *flags: str) -> Path:
        (folder / "SKILL.md").write_text(text, encoding="utf-8")
        return run_pytest(
            [f"--skillopt-eval={folder}", "--skillopt-concurrency=128", *flags], options.output, settings
        )[0]

    before = load_run(gate(first, "--skillopt-record")).score
    for name, edit in (HARMLESS | HARMFUL).items():
        assert edit(first) != first, name
        run = load_run(gate(edit(first)))
        reruns = sum(len(run.folder.predictions(f"reruns_{side}")) for side in ("baseline", "eval"))
        changes = [f"{one.id} {one.change} ({one.before}, now {one.after})" for one in run.gate.changes]
        print(f"{task}, {name}: {before.passed} to {run.score.passed}, {run.decision.ship};", *changes, flush=True)
        lost = round(100 * (before.hard - run.score.hard), 6)
        yield Gated(name in HARMLESS, lost, bool(run.exit_code), bool(run.held_out.delta.broken), reruns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", metavar="PROVIDER:MODEL")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["clinc-home", "clinc-work"])
    parser.add_argument("--items", type=int, default=30)
    parser.add_argument("--data", type=Path, default=SHARED / "datasets")
    parser.add_argument("--output", type=Path, default=ROOT / "outputs" / "real-gate")
    options = parser.parse_args()
    rows = []
    for task in options.tasks:
        gated = list(gate_edits(task, options))
        harmful = [one for one in gated if not one.harmless]
        groups = {
            "Harmless": [one for one in gated if one.harmless],
            f"Harmful, by {COSTLY_POINTS} points or more": [one for one in harmful if one.points_lost >= COSTLY_POINTS],
            "Harmful, by less": [one for one in harmful if one.points_lost < COSTLY_POINTS],
        }
        for name, group in groups.items():
            if group:
                counts = (sum(one.flipped for one in group), sum(one.red for one in group))
                rows.append([task, name, len(group), *counts, median(one.reruns for one in group)])
    print_table(["Task", "Edits", "Count", "Flip a passing item", "Red", "Reruns, median"], rows)


if __name__ == "__main__":
    main()
