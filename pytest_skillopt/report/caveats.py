"""What a reader must know before trusting a run."""

from __future__ import annotations

from pytest_skillopt.core.text import count
from pytest_skillopt.report.grader import grader_caveats
from pytest_skillopt.report.small_suite import NOT_HELD_OUT
from pytest_skillopt.report.wording import RUN_TYPES
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.suites.advice import FEWEST_WINS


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
