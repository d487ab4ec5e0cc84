"""Counting the runs that have already looked at the same held-out items.

Each look is another chance for noise to pass the test, so the p-value of the last alone says too little.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import count, digest
from pytest_skillopt.core.types import Item, Skill, Verdict
from pytest_skillopt.evidence.statistics import ALPHA
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import RESULT, SCORED_SKILL, RunFolder, stored_runs


def note_looks(run: Run, skill: Skill, items: Sequence[Item]) -> None:
    """Add `looks` to a result that has its `held_out`, with a caveat if this look is not the first."""
    held_out, earlier, comparisons = run.result["held_out"], 0, set()
    for other in stored_runs(run.plan.output, run.plan.suite.name):
        with suppress(InputError, OSError, KeyError, TypeError):  # A run that cannot be read cannot be counted.
            result = other.json(RESULT)
            compared = result["verdict"] != Verdict.UNCHANGED
            if result["held_out"] and (compared or result["mode"] == "train") and _scored_most(other, items):
                earlier += 1
                if compared:
                    comparisons.add(_comparison(other.text(SCORED_SKILL) or other.text("skill.md"), result["held_out"]))
    if run.result["verdict"] != Verdict.UNCHANGED:
        comparisons.add(_comparison(skill.text, held_out))
    p_value = min(1.0, held_out["delta"]["p_value"] * max(len(comparisons), 1))
    run.result["looks"] = {"earlier": earlier, "comparisons": len(comparisons), "p_value": p_value}
    if earlier:
        run.caveats.append(_caveat(run.result))


def _scored_most(run: RunFolder, items: Sequence[Item]) -> bool:
    """Adding an item or editing a check does not make a split new."""
    predictions = run.predictions("test_best") or run.predictions("eval")
    known = {prediction[key] for prediction in predictions for key in ("item_hash", "prompt") if prediction[key]}
    return 2 * sum(item.fingerprint in known or item.transcript in known for item in items) >= len(items)


def _comparison(skill_text: str, held_out: Mapping[str, Any]) -> str:
    """The same skill with the same results, as from the cache, had no second chance."""
    return digest(
        skill_text.strip("\ufeff"), held_out["items"], held_out["delta"]["fixed"], held_out["delta"]["broken"]
    )


def _caveat(result: Mapping[str, Any]) -> str:
    looks, own = result["looks"], result["held_out"]["delta"]["p_value"]
    opening = f"{count(looks['earlier'], 'earlier run')} looked at these held-out items"
    if result["verdict"] == Verdict.UNCHANGED:
        return f"{opening}. This one claims no gain, so it has no p-value to correct."
    if looks["comparisons"] == 1:
        return f"{opening}, but none tried another skill or got other results, so p = {own:.2g} stands."
    sentence = (
        f"{opening}, and each look is another chance for luck. Allowing for {looks['comparisons']} different "
        f"comparisons, p = {own:.2g} becomes {looks['p_value']:.2g}"
    )
    if result["verdict"] == Verdict.IMPROVED and looks["p_value"] >= ALPHA:
        return f"{sentence}, so this gain could be noise. Confirm it on new test items."
    return f"{sentence}."
