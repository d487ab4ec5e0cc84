"""Train public tasks with each tool against one real target, and score the skills on rows that no tool was given.

python -m benchmarks.real_model --url URL --target MODEL --optimizer MODEL --tasks TASK... --tools TOOL...

Every call passes through a counting server on loopback. Finished trainings and scores are kept in --output,
so the same command goes on where it stopped. BENCHMARK_API_KEY holds the key, if the URL needs one.
"""

import argparse
import json
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import openai

from benchmarks.harness import print_table
from benchmarks.real_model import tools
from benchmarks.real_model.acting import roll_out
from benchmarks.real_model.scoring import is_right
from benchmarks.real_model.tasks import SOURCES, TUNING, Task
from benchmarks.trainers import CONCURRENCY, PYTEST
from pytest_skillopt.core.text import digest
from tests.support.project import ROOT, SHARED
from tests.support.server import Call, ModelServer, Raw

US, HALF, FIRST = "ours", "ours-half", "starting-skill"
TOOLS = {US: tools.ours, HALF: tools.ours, "skillopt": tools.skillopt, "gepa": tools.gepa, "paper": tools.papers_loop}


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def _asker(self, task: Task, run: str) -> Callable[[str, list, list | None], dict]:
        """Whatever else a tool puts in a request is dropped, so that all meet the same two models."""
        options = self._options
        client = openai.OpenAI(
            base_url=options.url.format(run=run, max_tokens=task.max_tokens),
            api_key=os.environ.get("BENCHMARK_API_KEY", "none"),
            timeout=tools.TIMEOUT_SECONDS,
        )

        def ask(role: str, messages: list, offered: list | None = None) -> dict:
            more = {"max_tokens": task.max_tokens, "temperature": 0} if role == "target" else {}
            more |= {"tools": offered} if offered else {}
            return client.chat.completions.create(model=getattr(options, role), messages=messages, **more).to_dict()

        return ask

    def _server(self, task: Task, run: str) -> ModelServer:
        ask = self._asker(task, run)
        return ModelServer(lambda call: Raw(200, ask(call.model, call.body["messages"], call.body.get("tools"))))

    def _budget(self, task: Task, tool: str) -> int:
        """Microsoft SkillOpt's count of rollouts, where it has been run."""
        record = self._options.output / task.name / "skillopt" / "trained.json"
        whole = json.loads(record.read_text())["rollouts"] if record.exists() else self._options.rollouts[task.acts]
        return whole // 2 if tool == HALF else whole

    def train(self, task: Task, tool: str) -> dict:
        if tool == FIRST:
            return {"skill": {"SKILL.md": task.skill}, "rollouts": 0, "optimizer": 0}
        folder = self._options.output / task.name / tool
        record = folder / "trained.json"
        if not record.exists():
            shutil.rmtree(folder, ignore_errors=True)  # Its cached replies would spoil the count.
            folder.mkdir(parents=True)
            # Numbers, so that whoever answers a relayed request cannot tell which tool asks.
            with self._server(task, f"run{list(TOOLS).index(tool)}-{list(SOURCES).index(task.name)}") as server:
                skill = TOOLS[tool](task, folder, server, self._options, self._budget(task, tool))
            rollouts = sum(map(_starts_a_rollout, server.calls_to("target")))
            counts = {"rollouts": rollouts, "optimizer": len(server.calls_to("optimizer"))}
            record.write_text(json.dumps({"skill": skill, **counts}))
        return json.loads(record.read_text())

    def score(self, task: Task, skill: tools.Skill) -> list[tuple[bool, int]]:
        """For each row, whether it passed and the tokens that it took."""
        rows = task.splits[self._options.split]
        record = self._options.output / task.name / f"score-{digest(skill, rows)[:16]}.json"
        if not record.exists():
            scores = self._acted(task, skill, rows) if task.acts else self._labelled(task, skill, rows)
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(scores))
        return json.loads(record.read_text())

    def _labelled(self, task: Task, skill: tools.Skill, rows: list[dict]) -> list[tuple[bool, int]]:
        ask, system = self._asker(task, "scoring"), {"role": "system", "content": skill["SKILL.md"].strip()}

        def one(row: dict) -> tuple[bool, int]:
            reply = ask("target", [system, {"role": "user", "content": row["prompt"]}], None)
            text = reply["choices"][0]["message"]["content"] or ""
            return is_right(text, row["answer"]), reply["usage"]["total_tokens"]

        with ThreadPoolExecutor(CONCURRENCY) as pool:
            return list(pool.map(one, rows))

    def _acted(self, task: Task, skill: tools.Skill, rows: list[dict]) -> list[tuple[bool, int]]:
        with TemporaryDirectory() as scratch, self._server(task, "scoring") as server:
            suite = tools.write_suite(task, Path(scratch), self._options)
            predictions = roll_out(list(PYTEST), suite, skill, rows, tools.environment(Path(scratch), server))
        return [(bool(row["hard"]), row.get("tokens", 0)) for row in predictions]

    def row(self, task: Task, tool: str) -> tuple:
        result = self.train(task, tool)
        passed, tokens = zip(*self.score(task, result["skill"]), strict=True)
        counts = result["rollouts"], result["optimizer"]
        return task.name, tool, f"{100 * fmean(passed):.1f}", *counts, round(fmean(tokens)), len(result["skill"])


def _starts_a_rollout(call: Call) -> bool:
    return all(message["role"] != "assistant" for message in call.body["messages"])


def _arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()  # Resolving a link would lead out of a virtual environment.

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="a compatible base URL, which may hold {run} and {max_tokens}")
    parser.add_argument("--target", default="target", help="the target model's name there")
    parser.add_argument("--optimizer", default="optimizer", help="the optimizer model's name there")
    parser.add_argument("--tasks", nargs="+", choices=SOURCES, default=[name for name in SOURCES if name != TUNING])
    parser.add_argument("--tools", nargs="+", choices=[FIRST, *TOOLS], default=[FIRST, US])
    parser.add_argument("--rollouts", type=int, nargs=2, default=(192, 80), metavar=("LABELLING", "WITH_TOOLS"))
    parser.add_argument("--skillopt", type=path, nargs=2, metavar=("PYTHON", "CHECKOUT"), help="Microsoft SkillOpt")
    parser.add_argument("--skillopt-epochs", type=int, default=2)
    parser.add_argument("--gepa", type=path, metavar="PYTHON", help="a Python that has gepa and litellm")
    parser.add_argument("--split", choices=["val", "test"], default="test", help="the rows to score; val while tuning")
    parser.add_argument("--max-turns", type=int, default=1, help="the target's replies on a task with tools")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one of our settings")
    parser.add_argument("--data", type=path, default=SHARED / "datasets")
    parser.add_argument("--output", type=path, default=ROOT / "outputs" / "real_model")
    return parser.parse_args()


def main() -> None:
    options = _arguments()
    benchmark = Benchmark(options)
    runs = list(product([SOURCES[name].load(name, options.data) for name in options.tasks], options.tools))
    # All at once, so that the target works for one run while another waits for the optimizer.
    with ThreadPoolExecutor(len(runs)) as pool:
        rows = list(pool.map(lambda run: benchmark.row(*run), runs))
    print_table(("Task", "Skill", options.split, "Rollouts", "Optimizer calls", "Tokens a task", "Files"), rows)


if __name__ == "__main__":
    main()
