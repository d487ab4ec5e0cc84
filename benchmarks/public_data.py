"""Train on slices of public data, and score four prompts on items that training never saw.

python -m benchmarks.public_data --split val     while tuning; the test items are not even written out
python -m benchmarks.public_data                 the held-out table of docs/results.md
python -m benchmarks.public_data --target openai:MODEL --max-tokens 1024 --datasets gsm8k xquad
"""

import argparse
import csv
import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

import yaml
from scipy.stats import binomtest

from benchmarks.harness import run_pytest, uncached_calls
from pytest_skillopt.evidence.statistics import paired_interval, sign_test
from tests.support.project import ROOT, SHARED

SEED = 0
XQUAD_PASSAGE_CHARS = 650


@dataclass(frozen=True)
class Dataset:
    #: Gives rows of prompt and answer, and perhaps context and group.
    rows: Callable[[Path], list[dict]]
    skill: str
    #: Train, val and test items.
    sizes: tuple[int, int, int]
    max_tokens: int
    env: dict = field(default_factory=dict)


def banking(data: Path) -> list[dict]:
    with (data / "banking10.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    question = 'Which label from the list best matches "{}"'
    return [{"prompt": question.format(row["text"].strip()), "answer": row["category"]} for row in rows]


def bbh(task: str) -> Callable[[Path], list[dict]]:
    def rows(data: Path) -> list[dict]:
        examples = json.loads((data / "bbh" / f"{task}.json").read_text(encoding="utf-8"))["examples"]
        return [{"prompt": example["input"], "answer": example["target"]} for example in examples]

    return rows


def gsm8k(data: Path) -> list[dict]:
    return [{"prompt": row["question"], "answer": row["answer"]} for row in _lines(data / "gsm8k.jsonl")]


def xquad(data: Path) -> list[dict]:
    return [
        {"prompt": row["question"], "context": row["context"], "answer": row["answers"][0], "group": row["title"]}
        for row in _lines(data / "xquad-en.jsonl")
        if len(row["context"]) <= XQUAD_PASSAGE_CHARS
    ]


def _lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


DATASETS = {
    "banking10": Dataset(
        banking,
        "Classify the bank customer's message. Reply with one of these labels:\n\n{labels}",
        (60, 30, 80),
        14,
        {"answer_extractor": "label"},
    ),
    "sports_understanding": Dataset(
        bbh("sports_understanding"),
        "Decide whether the sentence about sport is plausible. Reply with yes or no.",
        (20, 24, 80),
        4,
    ),
    "boolean_expressions": Dataset(
        bbh("boolean_expressions"), "Evaluate the Boolean expression. Reply with True or False.", (20, 24, 80), 4
    ),
    "xquad": Dataset(
        xquad,
        "Answer the question from the passage. Reply with the shortest phrase that answers it.",
        (12, 12, 30),
        12,
        {"metric": "squad"},
    ),
    "date_understanding": Dataset(
        bbh("date_understanding"),
        "Work out the date. Reply with the letter of the right option.",
        (40, 30, 120),
        8,
        {"answer_extractor": "choice"},
    ),
    "gsm8k": Dataset(
        gsm8k,
        "Solve the problem. End with the answer as a number.",
        (60, 40, 200),
        256,
        {"answer_extractor": "last_number"},
    ),
}
PUBLISHED = ["banking10", "sports_understanding", "boolean_expressions"]


def split(rows: list[dict], sizes: tuple[int, int, int]) -> dict[str, list[dict]]:
    """Each prompt once, in a seeded order. Rows of one group stay in one split."""
    distinct = {}
    for number, row in enumerate(rows):
        distinct.setdefault((row.get("context"), row["prompt"]), {"id": f"row-{number}", **row})
    groups: dict[str, list[dict]] = {}
    for row in random.Random(SEED).sample(list(distinct.values()), len(distinct)):
        groups.setdefault(row.get("group", row["id"]), []).append(row)
    waiting, splits = iter(groups.values()), {}
    for name, size in zip(("train", "val", "test"), sizes, strict=True):
        taken: list[dict] = []
        while len(taken) < size and (group := next(waiting, None)):
            taken += group
        splits[name] = taken[:size]
    return splits


def few_shot(start: str, train: list[dict], length: int) -> str:
    """The starting skill, then train examples, each answer in turn, until it is at least that long."""
    by_answer: dict[str, list[dict]] = {}
    for row in train:
        by_answer.setdefault(row["answer"], []).append(row)
    text = start
    for row in filter(None, (row for turn in zip_longest(*by_answer.values()) for row in turn)):
        passage = f"{row['context']}\n" if "context" in row else ""
        text += f"\n{passage}Question: {row['prompt']}\nAnswer: {row['answer']}\n"
        if len(text) >= length:
            break
    return text


class Trial:
    """One dataset, run through pytest as a user would run it."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options, self.dataset = name, options, DATASETS[name]
        self.splits = split(self.dataset.rows(options.data), options.sizes or self.dataset.sizes)
        labels = "\n".join(f"- {label}" for label in sorted({row["answer"] for row in self.splits["train"]}))
        self.start = self.dataset.skill.format(labels=labels) + "\n"

    def train(self) -> tuple[str, int]:
        """The trained skill, and the calls that it takes with an empty cache."""
        run = self._pytest("--skillopt-train", str(self._suite("training", ["train", "val"])))
        return (run / "best_skill.md").read_text(encoding="utf-8"), uncached_calls(run)

    def score(self, prompt: str, text: str) -> dict[str, bool]:
        """Whether each item passed. Errored items are left out."""
        suite = self._suite("scoring", ["train", self.options.split])
        skill = suite.parent / f"{self.name}-{prompt.replace(' ', '-')}.md"
        skill.write_text(text, encoding="utf-8")
        run = self._pytest(f"--skillopt-eval={skill}", f"--skillopt-split={self.options.split}", str(suite))
        (file,) = run.glob("predictions/*")
        return {row["id"]: bool(row["hard"]) for row in _lines(file) if row["hard"] is not None}

    def _suite(self, purpose: str, splits: list[str]) -> Path:
        folder = self.options.output / purpose / self.name
        folder.mkdir(parents=True, exist_ok=True)
        for stale in folder.glob("*.jsonl"):
            stale.unlink()
        for name in splits:
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in self.splits[name]))
        model = {
            "target": self.options.target,
            "optimizer": self.options.optimizer or self.options.target,
            "target_max_tokens": self.options.max_tokens or self.dataset.max_tokens,
            "score_cut_off": True,  # As the other tools do.
        }
        config = {"model": model, "env": {"name": "table", **self.dataset.env}}
        (folder / "skillopt.yaml").write_text(yaml.safe_dump(config))
        (folder / "SKILL.md").write_text(self.start, encoding="utf-8")
        return folder

    def _pytest(self, *arguments: str) -> Path:
        """The run's folder."""
        (run,) = run_pytest(arguments, self.options.output / "runs", self.options.set)
        if json.loads((run / "result.json").read_text())["run_type"] != "live":
            self.options.scripted = True
        return run


def table_rows(trial: Trial) -> list[str]:
    trained, calls = trial.train()
    prompts = {
        "no skill": "",
        "starting skill": trial.start,
        "few-shot": few_shot(trial.start, trial.splits["train"], len(trained)),
        "trained": trained,
    }
    scores = {name: trial.score(name, text) for name, text in prompts.items()}
    rows = []
    for name, passed in scores.items():
        low, high = binomtest(sum(passed.values()), len(passed)).proportion_ci(method="wilson")
        cells = [
            trial.name if name == "no skill" else "",
            name,
            len(prompts[name]),
            f"{calls if name == 'trained' else 0} + {len(passed)}",
            f"{sum(passed.values())}/{len(passed)}",
            f"{sum(passed.values()) / len(passed):.0%} ({low:.0%} to {high:.0%})",
            "" if name == "trained" else lead(scores["trained"], passed),
        ]
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return rows


def lead(trained: dict[str, bool], other: dict[str, bool]) -> str:
    changes = [trained[key] - other[key] for key in trained if key in other]
    wins, losses = changes.count(1), changes.count(-1)
    low, high = paired_interval(wins, losses, len(changes))
    p_value = sign_test(wins, losses)
    word = "tie" if p_value >= 0.05 else "win" if wins > losses else "loss"
    return (
        f"{100 * (wins - losses) / len(changes):+.0f} ({100 * low:+.0f} to {100 * high:+.0f}), p {p_value:.2g}: {word}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=PUBLISHED)
    parser.add_argument("--target", default="local", help="provider:model (default: the embedded model)")
    parser.add_argument("--optimizer", help="default: the target")
    parser.add_argument("--split", choices=["val", "test"], default="test", help="the items to score")
    parser.add_argument("--sizes", nargs=3, type=int, metavar=("TRAIN", "VAL", "TEST"))
    parser.add_argument("--max-tokens", type=int, help="the longest answer (default: a few tokens, by dataset)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a config key")
    parser.add_argument("--data", type=Path, default=SHARED / "datasets")
    parser.add_argument("--output", type=Path, default=ROOT / "outputs" / "public_data")
    options = parser.parse_args()
    options.scripted = False
    try:
        trials = [Trial(name, options) for name in options.datasets]
    except OSError as error:
        parser.error(f"cannot read {error.filename}. docs/results.md says where to get it; name its folder with --data")
    print(f"Target {options.target}, optimizer {options.optimizer or options.target}, {options.split} split.\n")
    print("| Dataset | Prompt | Characters | Calls: train + score | Right | Score (95%) | Trained leads by (95%) |")
    print("|---|---|--:|--:|--:|---|---|")
    for trial in trials:
        print("\n".join(table_rows(trial)), flush=True)
    if options.scripted:
        print("\nA scripted model took part, so these figures prove mechanics only.")


if __name__ == "__main__":
    main()
