"""How a page ends: what to do next, with commands for the folder that the run was started in."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import join_words, relative
from pytest_skillopt.report import coverage, wording
from pytest_skillopt.runs import RunRecord, load_run
from pytest_skillopt.runs.folder import BEST_SKILL
from pytest_skillopt.runs.next_step import flags_of, for_grow, next_step
from pytest_skillopt.runs.of_evaluation import LOWER_SCORE, Gate
from pytest_skillopt.runs.trained_skill import final_skill, run_holding

#: By a word of the decision's command, what that command is for.
_PURPOSES = {
    "--skillopt-record": "Record these results as the baseline that later edits are judged against",
    "--skillopt-train": "Let training mend the skill",
    "init": "Choose a real model",
    "grow": "Draft more items, since only they can show a gain or a weakness",
}


class NextStep(NamedTuple):
    purpose: str
    command: str


def working_folder(record: RunRecord) -> Path:
    return record.folder.at(record.manifest.working_folder)


def next_steps(record: RunRecord) -> list[NextStep]:
    """At least one, the most useful first."""
    ships = record.mode == "train" and record.decision.ship == "yes"
    steps = [_promotion(record)] if ships else []
    if not record.is_complete:
        purpose = "Mend the cause, then go on from here" if wording.needs_mending(record) else "Go on from here"
        return [*steps, _step(purpose, *record.manifest.command)]
    if record.manifest.measured and record.manifest.measured.is_weak:
        steps.append(_calibration(record, "Train the grader on your labels", "--improve"))
    if record.gate:
        steps += _of_a_red_gate(record, record.gate) if not record.gate.passed else _of_a_trained_skill(record)
    start = working_folder(record)
    words = next_step(record, ships=ships, start=start)
    if "--uncovered" not in words:  # Coverage's own commands follow.
        steps += [_step(purpose, *words) for word, purpose in _PURPOSES.items() if word in words][:1]
    steps += [NextStep(purpose.capitalize(), command) for purpose, command in coverage.commands(record, start).items()]
    if not record.coverage and (ships or not steps):
        steps.append(_step("See which parts of the skill the tests need", *scoring(record), "--skillopt-cov"))
    if record.manifest.grader and not record.manifest.measured:
        steps.append(_calibration(record, "Mark some answers, to measure the grader"))
    return steps or [_step("Check the skill again after any edit", *scoring(record))]


def scoring(record: RunRecord) -> list[str]:
    """The command that scores the skill which the run ended with."""
    start, skill = working_folder(record), record.path / BEST_SKILL if record.mode == "train" else record.skill_path
    flags = flags_of(record.manifest)
    return ["pytest", f"--skillopt-eval={relative(skill, start)}", relative(record.suite_path, start), *flags]


def _step(purpose: str, *words: str) -> NextStep:
    return NextStep(purpose, join_words(words))


def _promotion(record: RunRecord) -> NextStep:
    run = relative(record.path, working_folder(record))
    return _step("Put the new skill in the place of yours", "pytest-skillopt", "promote", run)


def _calibration(record: RunRecord, purpose: str, *more: str) -> NextStep:
    suite = relative(record.suite_path, working_folder(record))
    flags = for_grow(flags_of(record.manifest), "grader", "optimizer", "set", "output")
    return _step(purpose, "pytest-skillopt", "calibrate", suite, *more, *flags)


def _of_a_red_gate(record: RunRecord, gate: Gate) -> list[NextStep]:
    command = record.manifest.command
    accepted = [f"--skillopt-accept={key}" for key in (*gate.weakened, *[LOWER_SCORE] * bool(gate.not_recorded))]
    if gate.model_changed and not gate.regressions:
        return []
    steps = [_step("Mend what failed, then run the gate again", *command)]
    return steps + ([_step("Lower the bar, if you meant to", *command, *accepted)] if accepted else [])


def _of_a_trained_skill(record: RunRecord) -> list[NextStep]:
    with suppress(InputError):
        if record.decision.ship == "yes" and (run := run_holding(record.skill_path)):
            trained = load_run(run)
            is_unedited = final_skill(run) == final_skill(record.folder)
            if is_unedited and trained.decision.ship == "yes" and working_folder(trained) == working_folder(record):
                return [_promotion(trained)]
    return []
