"""Count calls and planted junk in two simulated worlds. It proves mechanics only. See docs/results.md.

In the steady world an edit changes only the items that it is about. In the noisy one, every change of the skill's
text also flips a seeded 10% of items, as on a real greedy model: the same text always gets the same answer.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from benchmarks.harness import print_table
from benchmarks.simulation import SIZES, Models, Task
from benchmarks.trainers import write_our_suite
from pytest_skillopt.execution.options import GateOptions
from pytest_skillopt.skills.document import parse_skill
from tests.support.in_process import evaluate, train
from tests.support.server import Call

NO_LATENCY = {"target": (0, 0), "optimizer": (0, 0)}
MUST_PASS = {"train": 1, "val": 1, "test": 20}


def _replier(models: Models) -> Callable[[str, str, str], str]:
    def reply(role: str, system: str, user: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return models(Call("", {}, {"model": role, "messages": messages}))

    return reply


def guard_in_world(folder: Path, seed: int, *, noisy: bool) -> dict[str, float]:
    """Two rules that must hold: a harmless edit is green, and a trained skill's must_pass failures are all known."""
    task = Task(seed)
    reply, suite = _replier(Models(task, seed, NO_LATENCY, noisy=noisy)), write_our_suite(folder, task)
    evaluate(suite, reply, gate=GateOptions(record=True))
    (suite / "SKILL.md").write_text((suite / "SKILL.md").read_text() + "\nVersion 2\n")
    is_red = evaluate(suite, reply).exit_code

    for split, marked in MUST_PASS.items():
        items = json.loads((suite / split / "items.json").read_text())
        items[:marked] = [{**item, "must_pass": True} for item in items[:marked]]
        (suite / split / "items.json").write_text(json.dumps(items))
    trained = train(suite, reply, f"train.seed={seed}")
    body = parse_skill(trained.skill).body.strip()
    system = next(request.system for _, request in reversed(trained.calls) if request.system.strip() == body)
    firsts = [ticket for split, marked in MUST_PASS.items() for ticket in task.splits[split][:marked]]
    failing = {f"t{one.number}" for one in firsts if one.code not in reply("target", system, one.question)}
    unseen = failing - set(trained.result.get("must_pass_failed", ()))
    return {"Harmless edit red": is_red, "Fails a must_pass item": len(failing), "Of those, unseen": len(unseen)}


def train_in_world(folder: Path, seed: int, *settings: str, noisy: bool) -> dict[str, float]:
    task = Task(seed)
    models = Models(task, seed, NO_LATENCY, noisy=noisy)

    trained = train(write_our_suite(folder, task), _replier(models), f"train.seed={seed}", *settings)
    calls, splits = Counter(role for role, _ in trained.calls), Counter(models.rolled_out)
    return {
        "Score": task.held_out_score(trained.skill),
        "Junk lines": len(task.junk(trained.skill)),
        "Target calls": calls["target"],
        **{split.capitalize(): splits[split] for split in SIZES},
        "Optimizer calls": calls["optimizer"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[1, 20], metavar=("FIRST", "LAST"))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one of our settings")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for world in ("steady", "noisy"):
            runs = [
                train_in_world(Path(scratch, world, str(seed)), seed, *options.set, noisy=world == "noisy")
                | guard_in_world(Path(scratch, world, f"{seed}-guard"), seed, noisy=world == "noisy")
                for seed in range(options.seeds[0], options.seeds[1] + 1)
            ]
            rows.append([world, *(f"{fmean(run[name] for run in runs):.3g}" for name in runs[0])])
    print_table(["World", *runs[0]], rows)


if __name__ == "__main__":
    main()
