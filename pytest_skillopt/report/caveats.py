"""What a reader must know before trusting a run, and its grader."""

from __future__ import annotations

from pytest_skillopt.core.text import count
from pytest_skillopt.report.small_suite import NOT_HELD_OUT
from pytest_skillopt.report.wording import RUN_TYPES, percent
from pytest_skillopt.runs import Manifest, RunRecord
from pytest_skillopt.runs.manifest import Measured
from pytest_skillopt.suites.advice import FEWEST_WINS

_RISKS = {
    "target": "the target model, which may favour its own answers",
    "optimizer": "the optimizer model, which may write a skill to its own taste",
}


def caveats(record: RunRecord) -> list[str]:
    found, manifest, held_out = [], record.manifest, record.held_out
    if record.run_type != "live":
        found.append(RUN_TYPES[record.run_type])
    if record.partial:
        found.append("Only the selected items were scored, so this is not the suite's score.")
    found += grader_caveats(manifest)
    if record.mode == "train" and manifest.small:
        found.append(NOT_HELD_OUT)
    elif record.mode == "train" and not manifest.items["test"]:
        found.append("The suite has no test split, and validation scores flatter the skill that they chose.")
    if held_out and held_out.unscored:
        found.append(f"{count(held_out.unscored, 'held-out item')} errored or could not run, and are left out.")
    if record.mode == "train" and held_out and held_out.items < FEWEST_WINS:
        found.append(f"A verdict needs at least {FEWEST_WINS} held-out items. Add more to the test split.")
    elif record.mode == "train" and held_out and 0 < held_out.families < FEWEST_WINS:
        found.append(f"A verdict needs held-out items of at least {FEWEST_WINS} families or conversations.")
    scored = ("test",) if record.mode == "train" and not manifest.small else tuple(manifest.items)
    if written := sum(manifest.model_written.get(split, 0) for split in scored):
        total, kind = sum(manifest.items[split] for split in scored), "held-out" if scored == ("test",) else "scored"
        found.append(
            f"{written:,} of {total:,} {kind} items are model-written, so they may not be what your users ask."
        )
    return [*found, *record.caveats]


def agreement_words(measured: Measured) -> str:
    """Such as `90% of 40 labels (kappa 0.80, 95% interval 0.61 to 0.99), with 3 false passes and 1 false fail`."""
    kappa = "no kappa, since every verdict is the same"
    if measured.kappa is not None and measured.kappa_ci95:
        low, high = measured.kappa_ci95
        kappa = f"kappa {measured.kappa:.2f}, 95% interval {low:.2f} to {high:.2f}"
    passes = measured.false_passes
    errors = f"{passes:,} false pass{'' if passes == 1 else 'es'} and {count(measured.false_fails, 'false fail')}"
    if measured.ungraded:
        errors += f", and gave no verdict on {count(measured.ungraded, 'more label')}"
    return f"{percent(measured.agreement)} of {count(measured.labels, 'label')} ({kappa}), with {errors}"


def grader_caveats(manifest: Manifest) -> list[str]:
    if not manifest.grader:
        return []
    found = [_agreement(manifest.grader.measured)]
    if risks := [risk for role, risk in _RISKS.items() if role in manifest.grader.also]:
        found.append(f"The grader is {', and '.join(risks)}. Set --skillopt-grader.")
    return found


def _agreement(measured: Measured | None) -> str:
    if not measured:
        return "The grader's agreement with you has not been measured. The calibrate command measures it."
    sentence = f"The grader agreed with {agreement_words(measured)}."
    if measured.scripted:
        return f"{sentence} It is scripted, so that proves the mechanics only."
    if measured.is_weak:
        return f"{sentence} That is too little to rely on. Try another grader, or train it with calibrate --improve."
    return sentence
