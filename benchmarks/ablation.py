"""Train with each mechanism switched off in turn.

python -m benchmarks.ablation                  the simulated task; proves mechanics only
python -m benchmarks.ablation --model local    the bike shop and a slice of BANKING77, on a real model
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean

import yaml

from benchmarks.harness import run_pytest, uncached_calls
from benchmarks.public_data import DATASETS, split
from tests.support import hidden_rules
from tests.support.project import EXAMPLES, SHARED, write_suite

BANKING_SIZES = (24, 20, 30)
VARIANTS = {
    "everything on": [],
    "no blame": ["optimizer.use_blame=false"],
    "no shrink": ["optimizer.use_shrink=false"],
    "no early stop": ["train.early_stop=false"],
    "no slow update": ["optimizer.use_slow_update=false"],
    "no quick gate": ["evaluation.quick_gate=false"],
    "whole batches": ["gradient.end_batch_early=false"],
}
# A provider in the suite's conftest.py, so that the simulation needs no server.
CONFTEST = """
from pytest_skillopt import Provider, Reply
from tests.support.hidden_rules import HiddenRules

class Simulated(Provider):
    scripted = free = True

    async def complete(self, request):
        seed, noise = self.spec.name.split("/")
        task = HiddenRules(clutter=True, noise=float(noise), seed=seed)
        return Reply(task.reply(self.spec.role, request.system, request.messages[-1]["content"]))

def pytest_skillopt_providers():
    return {"simulated": Simulated}
"""


def _measured(run: Path) -> dict:
    result, skill = json.loads((run / "result.json").read_text()), (run / "best_skill.md").read_text()
    return {
        "first skill": result["held_out"]["baseline"]["hard"],
        "held-out": result["held_out"]["best"]["hard"],
        "calls": uncached_calls(run),
        "edits": len(result["edits"]),
        "harmful": skill.count(hidden_rules.HARMFUL),
        "useless": skill.count(hidden_rules.USELESS),
    }


def ablate(suites: Path, output: Path, settings: list[str], columns: list[str]) -> None:
    print(f"| Variant | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, changes in VARIANTS.items():
        runs = [_measured(run) for run in run_pytest(["--skillopt-train", str(suites)], output, [*settings, *changes])]
        means = (f"{fmean(run[column] for run in runs):.{0 if column == 'calls' else 2}f}" for column in columns)
        print(f"| {name} | {' | '.join(means)} |", flush=True)


def bike_shop_suite(folder: Path, seed: int) -> Path:
    """Half of its train items move to validation, which is otherwise too small for the quick gate."""
    shop = EXAMPLES / "bike-shop"
    items = {name: json.loads((shop / name / "items.json").read_text()) for name in ("train", "val", "test")}
    moved = [item for item in items["train"] if item["id"].endswith("-2")]
    items |= {"train": [item for item in items["train"] if item not in moved], "val": items["val"] + moved}
    config = yaml.safe_load((shop / "skillopt.yaml").read_text())
    config["train"]["seed"] = seed
    return write_suite(folder, items, (shop / "SKILL.md").read_text(), **config)


def banking_suite(data: Path, folder: Path) -> Path:
    """From rows that benchmarks.public_data leaves alone, since the one-line optimizer was tuned on its rows."""
    dataset = DATASETS["banking10"]
    rows = dataset.rows(data)
    taken = {row["prompt"] for part in split(rows, dataset.sizes).values() for row in part}
    labels = "\n".join(f"- {label}" for label in sorted({row["answer"] for row in rows}))
    return write_suite(
        folder,
        split([row for row in rows if row["prompt"] not in taken], BANKING_SIZES),
        dataset.skill.format(labels=labels) + "\n",
        env={"name": "table", **dataset.env},
        model={"target_max_tokens": dataset.max_tokens},
        train={"num_epochs": 2},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", help="provider:model, as target and optimizer")
    parser.add_argument("--data", type=Path, default=SHARED / "datasets", help="the folder that holds banking10.csv")
    parser.add_argument("--seeds", type=int, default=20, help="for the simulated task and the bike shop")
    parser.add_argument("--output", type=Path, default=Path("outputs/ablation"), help="keeps a real model's replies")
    options = parser.parse_args()
    if options.model:
        output = options.output.resolve()
        for seed in range(options.seeds):
            bike_shop_suite(output / f"bike-shop-{options.seeds}" / f"seed-{seed}", seed)
        for suites in (output / f"bike-shop-{options.seeds}", banking_suite(options.data, output / "banking10")):
            print(f"\n{suites.name}")
            columns = ["first skill", "held-out", "calls", "edits"]
            ablate(suites, output / "runs", [f"model.target={options.model}"], columns)
        return
    for noise in (0, 0.05, 0.15):
        print(f"\nSimulated (mechanics only), {noise:.0%} of answers flipped, mean of {options.seeds} seeds")
        with tempfile.TemporaryDirectory() as scratch:
            suites = Path(scratch, "suites")
            for seed in range(options.seeds):
                config = {"model": {"target": f"simulated:{seed}/{noise}"}, "train": {"seed": seed}}
                write_suite(suites / f"seed-{seed}", hidden_rules.splits(10, 5, 5), **config)
            (suites / "conftest.py").write_text(CONFTEST)
            ablate(suites, Path(scratch, "outputs"), [], ["held-out", "calls", "harmful", "useless"])


if __name__ == "__main__":
    main()
