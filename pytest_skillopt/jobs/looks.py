"""Counting the runs that have already looked at the same held-out items.

Each look is another chance for noise to pass the test, so the p-value of the last alone says too little.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, digest
from pytest_skillopt.core.types import Item, Skill, Verdict
from pytest_skillopt.evidence import Comparison
from pytest_skillopt.evidence.statistics import ALPHA
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.loading import finished_runs
from pytest_skillopt.runs.record import Looks
from pytest_skillopt.runs.trained_skill import final_skill


def note_looks(run: Run, skill: Skill, items: Sequence[Item]) -> None:
    """Add `looks` to a record that has its `held_out`, with a caveat if this look is not the first."""
    record, earlier, comparisons = run.record, 0, set()
    assert record.held_out
    for other in finished_runs(run.plan.output, run.plan.suite.name):
        compared = other.verdict is not Verdict.UNCHANGED
        if other.held_out and (compared or other.mode == "train") and _scored_most(other.folder, items):
            earlier += 1
            if compared:
                comparisons.add(_comparison(final_skill(other.folder), other.held_out))
    if record.verdict is not Verdict.UNCHANGED:
        comparisons.add(_comparison(skill.text, record.held_out))
    own = record.held_out.delta.p_value
    # Bonferroni's correction.
    record.looks = Looks(
        earlier=earlier, comparisons=len(comparisons), p_value=min(1.0, own * max(len(comparisons), 1))
    )
    if earlier:
        run.caveats.append(_caveat(record.verdict, record.looks, own))


def _scored_most(run: RunFolder, items: Sequence[Item]) -> bool:
    """Adding an item or editing a check does not make a split new."""
    try:
        predictions = run.predictions("test_best") or run.predictions("eval")
    except (InputError, OSError):  # A run that cannot be read cannot be counted.
        return False
    known = {text for prediction in predictions for text in (prediction["item_hash"], prediction["prompt"]) if text}
    return 2 * sum(item.fingerprint in known or item.transcript in known for item in items) >= len(items)


def _comparison(skill_text: str, held_out: Comparison) -> str:
    """The same skill with the same results, as from the cache, had no second chance."""
    return digest(skill_text.strip("\ufeff"), held_out.items, held_out.delta.fixed, held_out.delta.broken)


def _caveat(verdict: Verdict, looks: Looks, own: float) -> str:
    opening = f"{count(looks.earlier, 'earlier run')} looked at these held-out items"
    if verdict is Verdict.UNCHANGED or own == 1:
        return f"{opening}. This one claims no gain, so it has no p-value to correct."
    if looks.comparisons == 1:
        return f"{opening}, but none tried another skill or got other results, so p = {own:.2g} stands."
    sentence = (
        f"{opening}, and each look is another chance for luck. Allowing for {looks.comparisons} different "
        f"comparisons, p = {own:.2g} becomes {looks.p_value:.2g}"
    )
    if verdict is Verdict.IMPROVED and looks.p_value >= ALPHA:
        return f"{sentence}, so this gain could be noise. Confirm it on new test items."
    return f"{sentence}."
