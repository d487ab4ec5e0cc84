"""Train on a slice of SpreadsheetBench Verified, and print the held-out change and the effort.

    python -m benchmarks.spreadsheets spreadsheetbench_verified_400 SkillOpt/data/spreadsheetbench_id_split \\
        --into sheets --url http://127.0.0.1:8000/v1 --target MODEL --optimizer MODEL

The slice is the first tasks of each of the SkillOpt paper's splits. The same command resumes a run that stopped. It
needs LibreOffice Calc, and runs model-written programs in the sandbox.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from benchmarks.trainers import PYTEST
from pytest_skillopt import load_run
from pytest_skillopt.core.types import SPLITS
from pytest_skillopt.envs.spreadsheetbench import SpreadsheetBench

#: A relayed model can take this long.
TIMEOUT_SECONDS = 3600


def write_suite(suite: Path, options: argparse.Namespace) -> None:
    """With copies of its tasks' workbooks, since a suite reads nothing outside its project."""
    rows = {str(row["id"]): row for row in json.loads((options.data / "dataset.json").read_bytes())}
    suite.mkdir(parents=True, exist_ok=True)
    for split, size in zip(SPLITS, options.sizes, strict=True):
        listed = json.loads((options.split / split / "items.json").read_bytes())[:size]
        chosen = [rows[str(entry["id"])] for entry in listed]
        (suite / f"{split}.json").write_text(json.dumps(chosen, indent=1))
        for folder in (row["spreadsheet_path"] for row in chosen):
            shutil.copytree(options.data / folder, suite.parent / "data" / folder, dirs_exist_ok=True)
    shutil.copyfile(options.skill, suite / "SKILL.md")
    config = {
        "env": {"name": "spreadsheetbench", "data_root": "../data", "split_dir": ".", "exec_timeout": TIMEOUT_SECONDS},
        "model": {"optimizer_timeout": TIMEOUT_SECONDS},
    }
    (suite / "skillopt.yaml").write_text(yaml.safe_dump(config))


def figures(folder: Path) -> list[str]:
    run = load_run(folder)
    lines = [f"run: {folder} ({run.status}, {run.run_type})"]
    if held_out := run.held_out:
        before, after = held_out.baseline, held_out.best
        lines.append(f"held out: {before.passed} of {before.items} -> {after.passed} of {after.items}, {run.verdict}")
    if run.effort and run.effort.baseline:
        then, now = run.effort.baseline, run.effort.best
        lines.append(f"a rollout: {then.tokens} -> {now.tokens} tokens, {then.turns} -> {now.turns} turns")
    return lines + [f"{role}: {usage.calls} calls" for role, usage in run.usage_total.items()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, help="the folder with dataset.json")
    add("split", type=Path, help="the folder whose train/, val/ and test/ list the paper's ids")
    add("--into", type=Path, required=True, help="where the suite and its runs go")
    add("--sizes", type=int, nargs=3, default=(12, 8, 20), metavar=("TRAIN", "VAL", "TEST"))
    add("--url", required=True, help="a Chat Completions endpoint")
    add("--target", required=True, metavar="MODEL")
    add("--optimizer", required=True, metavar="MODEL")
    add("--skill", type=Path, default=SpreadsheetBench.defaults["env.skill_init"], help="default: the built-in one")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting, as --skillopt-set")
    options = parser.parse_args()
    home = options.into.resolve()
    write_suite(home / "sheets", options)
    (home / "pytest.ini").touch()
    flags = [f"--skillopt-{role}=compatible:{getattr(options, role)}@{options.url}" for role in ("target", "optimizer")]
    flags += [f"--skillopt-set={setting}" for setting in options.set]
    code = subprocess.run([*PYTEST, "--skillopt-train", "sheets", "--skillopt-allow-exec", *flags], cwd=home).returncode
    if code != 4 and (results := sorted(home.glob("outputs/sheets/*-train/result.json"))):
        print("\n".join(figures(results[-1].parent)))
    return code


if __name__ == "__main__":
    sys.exit(main())
