"""Why a run fell short, and the setting to change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count
from pytest_skillopt.evidence import Finding
from pytest_skillopt.report.wording import passed, points, some, units, why_the_interval_is_not_enough
from pytest_skillopt.runs import RunRecord, load_steps
from pytest_skillopt.runs.folder import INITIAL_SKILL, SCORED_SKILL
from pytest_skillopt.runs.of_training import FAILS_MUST_PASS, Step

CEILING = 0.95
#: A train gain this large should show on validation, by at least this share.
TRAIN_GAIN, CARRIED_SHARE = 0.2, 1 / 3
PAIRED_ITEMS = 4
#: An item is suspect once it has failed so often and never passed.
TRIES = 3
GROWTH_FACTOR, GROWTH_CHARS, GROWTH_STEPS = 1.5, 1000, 3


@dataclass(frozen=True)
class Diagnosis:
    title: str
    evidence: str
    remedy: str
    #: The ids of the items that it is about.
    items: Sequence[str] = ()

    def __str__(self) -> str:
        names = f" {some(self.items, 5)}." if self.items else ""
        return f"{self.title}: {self.evidence}{names} {self.remedy}"


@dataclass(frozen=True)
class _Training:
    record: RunRecord
    steps: list[Step]
    #: The first and the best skill's validation scores.
    first: Score
    best: Score

    def having(self, action: str) -> list[Step]:
        return [step for step in self.steps if step.action == action]


def diagnose(record: RunRecord) -> list[Diagnosis]:
    if record.mode != "train":
        # What passed with the baseline is no fault of the test.
        return [] if record.verdict == "worse" else _nothing_passes(record.score)
    if not (validation := record.validation) or not validation.baseline.items:
        return []
    training = _Training(record, load_steps(record.folder), validation.baseline, validation.best)
    symptoms = (_at_the_ceiling, _every_step_rejected, _only_train_is_up, _never_passing, _noise, _keeps_growing)
    return [found for symptom in symptoms if (found := symptom(training))]


def _nothing_passes(score: Score | None) -> list[Diagnosis]:
    if not score or score.passed or score.items < TRIES:
        return []
    remedy = "Suspect the test: read the answers beside their checks. If the checks are right, try --skillopt-train."
    return [Diagnosis("Nothing passes", f"All {score.items:,} items failed.", remedy)]


def _at_the_ceiling(training: _Training) -> Diagnosis | None:
    if training.first.share < CEILING:
        return None
    return Diagnosis(
        "Already at the ceiling",
        f"The first skill passes {passed(training.first)} validation items, so no edit can show much of a gain.",
        "Add harder items (pytest-skillopt grow), or train for a smaller model with --skillopt-target.",
    )


def _every_step_rejected(training: _Training) -> Diagnosis | None:
    if not training.steps or training.having("accepted") or training.first.share >= CEILING:
        return None
    if not training.record.is_complete:  # A stop drops the candidates that were still being scored.
        return None
    if not (rejected := training.having("rejected")):
        return Diagnosis(
            "No usable edit",
            f"The optimizer offered nothing that could be tried in {count(len(training.steps), 'step')}.",
            "Choose a stronger --skillopt-optimizer. Each step's patch_reports.json says what was refused.",
        )
    if barred := [step for step in rejected if step.reason.startswith(FAILS_MUST_PASS)]:
        return Diagnosis(
            "Every step was rejected",
            f"{len(barred)} of {count(len(rejected), 'candidate')} broke a must_pass item, which no gain makes up for.",
            "See that the must_pass items agree with the others, or choose a stronger --skillopt-optimizer.",
        )
    evidence = f"{count(len(rejected), 'candidate')} did no better on validation than the first skill."
    if any(step.fixed and step.broken for step in rejected):
        remedy = "They broke as much as they fixed: add validation items, or choose a stronger --skillopt-target."
    elif any(step.validation and step.validation.credit > training.first.credit for step in rejected):
        remedy = "Some passed more checks but no more items: set evaluation.gate_metric=soft to count that."
    else:
        remedy = "Choose a stronger --skillopt-optimizer, and see that train items cover what validation asks."
    return Diagnosis("Every step was rejected", evidence, remedy)


def _only_train_is_up(training: _Training) -> Diagnosis | None:
    steps = [step for step in training.steps if step.kind == "step" and step.train.items]
    if len(steps) < 2 or not training.having("accepted"):
        return None
    third = max(len(steps) // 3, 1)
    # Steps choose their items, so only those that were tried both early and late can be compared.
    early, late = _train_passes(training, steps[:third]), _train_passes(training, steps[-third:])
    if len(both := early.keys() & late.keys()) < PAIRED_ITEMS:
        return None
    train_gain = sum(late[key] - early[key] for key in both) / len(both)
    gain = training.best.share - training.first.share
    if train_gain < TRAIN_GAIN or gain >= CARRIED_SHARE * train_gain or training.best.share >= CEILING:
        return None
    return Diagnosis(
        "Train is up while validation is flat",
        f"Train moved {points(train_gain)} points and validation {points(gain)}, so the edits fit single items.",
        "Add varied train items, so that a change must explain more failures.",
    )


def _train_passes(training: _Training, steps: list[Step]) -> dict[str, bool]:
    digests = (training.record.folder.json(f"steps/{step.key}/trajectory_digest.json") for step in steps)
    scored = (item for digest in digests for item in digest.get("items", []) if item["status"] in ("passed", "failed"))
    return {item["id"]: item["status"] == "passed" for item in scored}


def _never_passing(training: _Training) -> Diagnosis | None:
    # The same skill failing again says nothing of the test, nor does a run that had not got to the item.
    if not training.record.is_complete or all(step.action == "skipped" for step in training.steps):
        return None
    if not (suspects := [*_hopeless(training, "train"), *_hopeless(training, "val")]):
        return None
    return Diagnosis(
        "Some items never pass",
        f"{count(len(suspects), 'item')} failed with each of {TRIES} or more skills:",
        "Suspect the test: read their checks, and run pytest-skillopt check. If they are right, try a stronger "
        "--skillopt-target.",
        suspects,
    )


def _hopeless(training: _Training, split: str) -> list[str]:
    """The items that the best skill fails, that enough different skills were run on, and that none passed."""
    run = training.record.folder
    skills = {"initial": run.text(INITIAL_SKILL), "best": run.text(SCORED_SKILL)}
    for step in training.steps:
        skills[step.key] = run.text(f"steps/{step.key}/candidate_skill.md")
    # Candidates with the same text share their answers, so they are one try.
    failed_by: defaultdict[str, set[str]] = defaultdict(set)
    ever_passed = set()
    for name, text in skills.items():
        for prediction in run.predictions(f"{split}_{name}"):
            if prediction["status"] == "failed":
                failed_by[prediction["id"]].add(text)
            elif prediction["status"] == "passed":
                ever_passed.add(prediction["id"])
    failing = [row["id"] for row in run.predictions(f"{split}_best") if row["status"] == "failed"]
    return [key for key in failing if len(failed_by[key]) >= TRIES and key not in ever_passed]


def _noise(training: _Training) -> Diagnosis | None:
    held_out = training.record.held_out
    # Errors, and not noise, are the cause of the second kind. A caveat says so.
    if not held_out or held_out.finding is not Finding.UNCLEAR or held_out.errors_as_losses:
        return None
    low, high = map(points, held_out.delta.ci95)
    needed = held_out.items_to_settle
    more = f"Bring the test split to about {needed:,} {units(held_out)}" if needed else "Add validation and test items"
    evidence = f"On {count(held_out.items, 'held-out item')} the change may be anywhere from {low} to {high} points."
    if why_the_interval_is_not_enough(held_out):
        delta = held_out.delta
        evidence = (
            f"Noise alone could have fixed {delta.fixed:,} held-out {units(held_out)} and broken {delta.broken:,}."
        )
    return Diagnosis(
        "Noise is above the gain",
        evidence,
        f"{more} (pytest-skillopt grow), and set model.target_temperature=0 if the model allows it.",
    )


def _keeps_growing(training: _Training) -> Diagnosis | None:
    sizes = [step.skill_chars for step in training.having("accepted")][-GROWTH_STEPS:]
    first, best = len(training.record.folder.text(INITIAL_SKILL)), len(training.record.folder.text(SCORED_SKILL))
    rising = len(sizes) == GROWTH_STEPS and sizes == sorted(set(sizes))
    if not rising or best < max(first * GROWTH_FACTOR, first + GROWTH_CHARS):
        return None
    return Diagnosis(
        "The skill keeps growing",
        f"It went from {first:,} to {best:,} characters, and every call pays for them.",
        f"Set optimizer.max_skill_chars={(first + best) // 200 * 100} and keep optimizer.use_shrink on.",
    )
