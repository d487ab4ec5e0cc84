"""Training one task with each tool. None is given the test rows, and each returns its best skill."""

import json
import os
import subprocess
from argparse import Namespace
from pathlib import Path

import yaml

from benchmarks.real_model.tasks import Task
from benchmarks.trainers import CONCURRENCY, PYTEST
from tests.support.server import ModelServer

HERE = Path(__file__).parent
#: A relayed optimizer, or a target on one core, can take this long.
TIMEOUT_SECONDS = 3600
#: GEPA has no default budget. It gets so many calls for each train and validation row.
GEPA_CALLS_A_ROW = 3


def _run(command: list, folder: Path, server: ModelServer, **variables: str) -> None:
    # Nothing else is passed on, so that no tool sees a real key.
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **server.environment, **variables}
    with (folder / "output.log").open("wb") as log:
        subprocess.run(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log, check=True)


def ours(task: Task, folder: Path, server: ModelServer, options: Namespace) -> str:
    suite = folder / "suite"
    suite.mkdir()
    for name in ("train", "val"):
        (suite / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in task.splits[name]))
    (suite / "SKILL.md").write_text(task.skill, encoding="utf-8")
    config = {
        "model": {
            "target": "openai:target",
            "optimizer": "openai:optimizer",
            "target_max_tokens": options.max_tokens,
            "score_cut_off": True,
        },
        "env": {"name": "table", "metric": "squad", "exec_timeout": TIMEOUT_SECONDS},
        "train": {"seed": options.seed},
    }
    (suite / "skillopt.yaml").write_text(yaml.safe_dump(config))
    settings = [f"--skillopt-set={setting}" for setting in options.set]
    _run([*PYTEST, "--skillopt-train", "suite", f"--rootdir={folder}", *settings], folder, server)
    (best,) = folder.glob("outputs/*/*/best_skill.md")
    return best.read_text(encoding="utf-8")


def skillopt(task: Task, folder: Path, server: ModelServer, options: Namespace) -> str:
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
    return (folder / "out/best_skill.md").read_text(encoding="utf-8")


def gepa(task: Task, folder: Path, server: ModelServer, options: Namespace) -> str:
    job = {"skill": task.skill, "seed": options.seed, "concurrency": CONCURRENCY}
    for name in ("train", "val"):
        job[name] = [{"input": r["prompt"], "answer": r["answer"], "additional_context": {}} for r in task.splits[name]]
    job["budget"] = GEPA_CALLS_A_ROW * (len(job["train"]) + len(job["val"]))
    (folder / "job.json").write_text(json.dumps(job))
    _run([options.gepa, HERE / "gepa_job.py"], folder, server, LITELLM_LOCAL_MODEL_COST_MAP="True")
    return (folder / "best_skill.md").read_text(encoding="utf-8")


TOOLS = {"pytest-skillopt": ours, "SkillOpt": skillopt, "GEPA": gepa}
