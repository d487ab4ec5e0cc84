"""Training the grader's instructions as a skill, with the labels as its suite."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_skillopt.calibration.labels import Label
from pytest_skillopt.calibration.measuring import CaseGrader, Judged, Measurement
from pytest_skillopt.checks.grader_request import HOW_TO_JUDGE
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError, Stopped
from pytest_skillopt.core.events import Listener
from pytest_skillopt.core.extensions import Agent, Attempt, CheckType, Registry
from pytest_skillopt.core.grading import INSTRUCTIONS_FILE, Grading
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import digest, redact
from pytest_skillopt.core.types import SPLITS, Check, CheckResult, Item, Rollout, Skill, Status
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import Roles
from pytest_skillopt.jobs.dispatch import carry_out_one
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import BEST_SKILL, RunFolder
from pytest_skillopt.training import train

SHARES = {"train": 0.3, "val": 0.2, "test": 0.5}
FEWEST_LABELS, FEWEST_IN_A_SPLIT = 20, 3
_NAME = "grader under test"
#: The optimizer takes what it edits for an ordinary skill unless it is told otherwise.
_NOTE = (
    "The text that you edit tells a grader how to judge an answer by a rubric. The grader should agree with a person's "
    "marks on answers and rubrics that you have not seen. Its reply format is set elsewhere: say nothing about it."
)

Splits = Mapping[str, Sequence[Label]]


@dataclass(frozen=True)
class Improvement:
    record: RunRecord
    instructions: str
    #: Both on the held-out labels.
    before: Measurement
    after: Measurement


def split_labels(labels: Sequence[Label], suite: Suite, learned: Collection[str]) -> dict[str, list[Label]]:
    """The labels of one prompt stay together. Those of the suite's own held-out items never reach the optimizer."""
    held_out = {item.transcript for item in suite.splits["test"]}
    by_prompt: dict[str, list[Label]] = {}
    for label in labels:
        by_prompt.setdefault(label.case.prompt, []).append(label)
    splits: dict[str, list[Label]] = {split: [] for split in SPLITS}
    free = []
    for prompt in sorted(by_prompt, key=lambda prompt: digest(suite.settings.env.split_seed, prompt)):
        group = by_prompt[prompt]
        named = "test" if prompt in held_out else next((label.split for label in group if label.split), "")
        if named:
            splits[named] += group
        else:
            free.append(group)
    for group in free:
        choices = ("train", "val") if any(label.case.key in learned for label in group) else SPLITS
        splits[min(choices, key=lambda split: len(splits[split]) / SHARES[split])] += group
    splits["test"] = [label for label in splits["test"] if label.case.key not in learned]
    if len(labels) < FEWEST_LABELS or min(map(len, splits.values())) < FEWEST_IN_A_SPLIT:
        sizes = ", ".join(f"{len(splits[split]):,} {split}" for split in SPLITS)
        fix = "Mark more with pytest-skillopt calibrate."
        if 2 * sum(label.case.prompt in held_out for label in labels) > len(labels):
            fix = f"Those of test items are always held out, so first evaluate with --skillopt-split all. {fix}"
        raise InputError(
            f"--improve needs {FEWEST_LABELS} labels, on enough prompts to put {FEWEST_IN_A_SPLIT} in each split, "
            f"and these give {sizes}. {fix}"
        )
    return splits


class _GraderUnderTest(Agent):
    def __init__(self, cases: CaseGrader, labels: Sequence[Label]) -> None:
        self._cases = cases
        self._labels = {label.case.key: label for label in labels}

    async def run(self, attempt: Attempt) -> Rollout:
        label = self._labels[attempt.item.id]
        judged = await self._cases.judge(label, attempt.target, attempt.skill.body.strip(), attempt.repeat)
        return Rollout(f"{_word(judged.passed)}: {judged.evidence}")


class _Agrees(CheckType):
    def describe(self, check: Check) -> str:
        return f"the verdict is {_word(check.value)}, as the person marked it"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        agrees = rollout.answer.startswith(_word(check.value))
        return CheckResult(Status.PASSED if agrees else Status.FAILED)


def _word(passed: bool) -> str:
    return "PASS" if passed else "FAIL"


def _item(label: Label) -> Item:
    shown = json.dumps(label.case.fields(), ensure_ascii=False, indent=1)
    notes = f"The person's reason: {label.reason}\n{_NOTE}" if label.reason else _NOTE
    return Item(label.case.key, shown, (Check(_NAME, label.passed),), notes=notes, place=label.place)


def _plan(suite: Suite, splits: Splits, options: Options, registry: Registry) -> Plan:
    optimizer = suite.settings.optimizer.model_copy(update={"max_skill_chars": None})
    settings = suite.settings.model_copy(update={"agent": AgentSettings(), "optimizer": optimizer})
    skill = Skill(f"{suite.grading.instructions or HOW_TO_JUDGE}\n")
    items = {split: tuple(map(_item, splits[split])) for split in SPLITS}
    name = f"{suite.name}-grader"
    # A run needs its first skill as a file, and the suite may have none yet.
    path = options.output_for() / name / INSTRUCTIONS_FILE
    write_atomically(path, skill.encode())
    trained = Suite(name, suite.root, path, skill, items, settings)
    roles = Roles(registry, settings, suite.root, options.limits)
    models = {"target": roles["grader"].spec, "optimizer": roles["optimizer"].spec}
    return Plan(
        "train", trained, skill, path, items, options.output_for(), options.overrides, models=models, agent=_NAME
    )


async def improve(
    suite: Suite, splits: Splits, options: Options, registry: Registry, listeners: Sequence[Listener]
) -> Improvement:
    """Changes no file of the suite. Raises `Stopped` if the run ends before the held-out labels are judged."""
    agent = _GraderUnderTest(CaseGrader(suite), [label for labels in splits.values() for label in labels])
    registry = replace(registry, agents={**registry.agents, _NAME: agent}, checks={**registry.checks, _NAME: _Agrees()})
    plan = _plan(suite, splits, options, registry)
    session = Session(options, registry, listeners)
    record = await carry_out_one(plan, session, train)
    run = record.folder
    instructions = run.text(BEST_SKILL).strip()
    spec = plan.models["target"]
    verdicts = [_verdicts(run, name, splits["test"]) for name in ("test_initial", "test_best")]
    # Only the labels that both judged, so that the two figures can be compared.
    both = [key for key in verdicts[0] if key in verdicts[1]]
    if not both:
        raise Stopped(record.stop_reason, record.message or "no held-out label got a verdict.")
    ungraded, scripted = len(splits["test"]) - len(both), session.providers[spec].scripted
    before, after = (
        Measurement(grading.name(redact(str(spec))), [judged[key] for key in both], ungraded, scripted)
        for grading, judged in zip((suite.grading, Grading(instructions)), verdicts, strict=True)
    )
    return Improvement(record, instructions, before, after)


def _verdicts(run: RunFolder, name: str, labels: Sequence[Label]) -> dict[str, Judged]:
    by_key = {label.case.key: label for label in labels}
    verdicts = {}
    for row in run.predictions(name):
        word, _, evidence = row["predicted_answer"].partition(": ")
        if word in ("PASS", "FAIL"):
            verdicts[row["id"]] = Judged(by_key[row["id"]], word == "PASS", evidence)
    return verdicts
