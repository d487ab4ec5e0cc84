"""Rollouts with tools, the same for every trainer. It imports only the standard library, so a peer's Python can."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path


def write_items(path: Path, items: list[dict]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(item) + "\n" for item in items), encoding="utf-8")


def roll_out(pytest: list[str], suite: Path, skill: dict[str, str], items: list[dict], environment: dict) -> list[dict]:
    """Each item's prediction. `suite` holds the config and the items' files, and `skill` gives texts by path."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(suite, Path(scratch, "suite")))
        for name, text in skill.items():
            (copy / "skill" / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / "skill" / name).write_text(text, encoding="utf-8")
        write_items(copy / "items.jsonl", list({item["id"]: item for item in items}.values()))
        command = [*pytest, "--skillopt-eval", "suite", "--skillopt-split=all", "--skillopt-allow-exec"]
        ended = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, check=False)
        if ended.returncode > 1:
            raise RuntimeError(ended.stdout + ended.stderr)
        (predictions,) = Path(scratch).glob("**/outputs/*/*/predictions/*.jsonl")
        found = {row["id"]: row for row in map(json.loads, predictions.read_text(encoding="utf-8").splitlines())}
    return [found[item["id"]] for item in items]
