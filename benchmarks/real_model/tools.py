"""Training one task with each tool. None is given the test rows, and each returns its best skill."""

import json
import os
import subprocess
from argparse import Namespace
from pathlib import Path

import yaml

from benchmarks.real_model.acting import write_items
from benchmarks.real_model.tasks import Task
from benchmarks.trainers import CONCURRENCY, PYTEST
from pytest_skillopt import load_run
from pytest_skillopt.runs.folder import BEST_FOLDER
from tests.support.server import ModelServer

HERE = Path(__file__).parent
#: A relayed optimizer, or a target on one core, can take this long.
TIMEOUT_SECONDS = 3600
#: Texts by path.
Skill = dict[str, str]


def environment(folder: Path, server: ModelServer) -> dict[str, str]:
    """Nothing else is passed on, so that no tool sees a real key."""
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    return {**kept, "HOME": str(folder), **server.environment}


def _run(command: list, folder: Path, server: ModelServer, **variables: str) -> None:
    with (folder / "output.log").open("wb") as log:
        given = environment(folder, server) | variables
        subprocess.run(list(map(str, command)), cwd=folder, env=given, stdout=log, stderr=log, check=True)


def write_suite(task: Task, folder: Path, options: Namespace) -> Path:
    """The config and the items' files, with no skill and no items."""
    suite = folder / "suite"
    (suite / "skill").mkdir(parents=True)
    config = {
        "model": {
            "target": "openai:target",
            "optimizer": "openai:optimizer",
            "target_max_tokens": task.max_tokens,
            "score_cut_off": True,
            "optimizer_timeout": TIMEOUT_SECONDS,
        },
        "env": {"skill_init": "skill/SKILL.md", "exec_timeout": TIMEOUT_SECONDS}
        | ({} if task.acts else {"name": "table", "metric": "squad"}),
        "agent": {"tools": ["run"], "max_turns": options.max_turns} if task.acts else {},
        "train": {"seed": options.seed},
    }
    (suite / "skillopt.yaml").write_text(yaml.safe_dump(config))
    for name, data in task.files.items():
        (suite / name).parent.mkdir(exist_ok=True)
        (suite / name).write_bytes(data)
    return suite


def ours(task: Task, folder: Path, server: ModelServer, options: Namespace, rollouts: int, *settings: str) -> Skill:
    suite = write_suite(task, folder, options)
    for name in ("train", "val"):
        write_items(suite / (f"{name}/items.jsonl" if task.acts else f"{name}.jsonl"), task.splits[name])
    (suite / "skill" / "SKILL.md").write_text(task.skill, encoding="utf-8")
    settings = (f"train.max_rollouts={rollouts}", *settings, *options.set)
    flags = [*(f"--skillopt-set={setting}" for setting in settings), *["--skillopt-allow-exec"] * task.acts]
    _run([*PYTEST, "--skillopt-train", "suite", f"--rootdir={folder}", *flags], folder, server)
    (result,) = folder.glob("**/outputs/*/*/result.json")
    return {name: data.decode() for name, data in load_run(result.parent).folder.files(BEST_FOLDER).items()}


def papers_loop(task: Task, folder: Path, server: ModelServer, options: Namespace, rollouts: int) -> Skill:
    return ours(task, folder, server, options, rollouts, "train.search=skillopt")


def skillopt(task: Task, folder: Path, server: ModelServer, options: Namespace, _: int) -> Skill:
    """It has epochs, and no budget."""
    python, checkout = options.skillopt
    # It insists on a test split, and is told not to score it.
    for name, source in (("train", "train"), ("val", "val"), ("test", "val")):
        items = [{"id": r["id"], "question": r["prompt"], "answers": [r["answer"]]} for r in task.splits[source]]
        (folder / name).mkdir()
        (folder / name / "items.json").write_text(json.dumps(items))
    (folder / "skill.md").write_text(task.skill, encoding="utf-8")
    settings = {
        "model.target": "target",
        "model.optimizer": "optimizer",
        "train.train_size": len(task.splits["train"]),
        "train.seed": options.seed,
        "train.num_epochs": options.skillopt_epochs,
        "evaluation.eval_test": "false",
        "env.workers": CONCURRENCY,
        "env.exec_timeout": TIMEOUT_SECONDS,
        "env.skill_init": folder / "skill.md",
        "env.split_dir": folder,
        "env.out_root": folder / "out",
    }
    command = [python, HERE / "skillopt_job.py", checkout / "scripts/train.py"]
    command += ["--config", checkout / "configs/searchqa/default.yaml"]
    command += ["--cfg-options", *(f"{key}={value}" for key, value in settings.items())]
    _run(command, folder, server, AZURE_OPENAI_ENDPOINT=f"{server.url}/v1", AZURE_OPENAI_AUTH_MODE="openai_compatible")
    return {"SKILL.md": (folder / "out/best_skill.md").read_text(encoding="utf-8")}


def gepa(task: Task, folder: Path, server: ModelServer, options: Namespace, rollouts: int) -> Skill:
    job = {"skill": task.skill, "seed": options.seed, "concurrency": CONCURRENCY, "budget": rollouts}
    job |= {name: task.splits[name] for name in ("train", "val")}
    if task.acts:
        job |= {"pytest": PYTEST, "suite": str(write_suite(task, folder, options))}
    (folder / "job.json").write_text(json.dumps(job))
    _run([options.gepa, HERE / "gepa_job.py"], folder, server, LITELLM_LOCAL_MODEL_COST_MAP="True")
    return {"SKILL.md": (folder / "best_skill.md").read_text(encoding="utf-8")}
