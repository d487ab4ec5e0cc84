"""The sentences that the terminal and the reports share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.core.text import count
from pytest_skillopt.evidence.statistics import ALPHA

#: The one label of a run in which any model was scripted. A run on real models has none.
SCRIPTED = "scripted: mechanics only"
RUN_TYPES = {
    "live": "Every model was real.",
    "mechanics": f"{SCRIPTED.capitalize()}. Every model gave canned replies, so this run says nothing of the skill.",
    "mixed": f"{SCRIPTED.capitalize()}. Some models gave canned replies, so their part in this run proves nothing.",
}
ENDINGS = {
    "finished": "took every step",
    "validation_perfect": "stopped because validation is perfect",
    "only_slips_left": "stopped because what still fails on validation passed when run again",
    "nothing_to_learn": "stopped because little fails on validation, and no train item like it fails",
    "patience": "stopped because validation had stopped improving",
}
_ON_SUITE = {
    "gain": "the skill does better on the items that it was trained on, which is not held-out evidence",
    "loss": "the skill does worse on the items that it was trained on",
    "unclear": "the edits show no clear gain on the items that they were trained on",
    "unchanged": "no edit was kept",
}


def passed(score: Mapping[str, Any]) -> str:
    share = f" ({score['hard']:.0%})" if score["items"] else ""
    bound = "up to " if score.get("trusted") else ""  # Version 0.1 counted some items as passed without running them.
    return f"{bound}{score['passed']} of {score['items']}{share}"


def points(change: float) -> str:
    return f"{100 * change:+.0f}" if abs(change) >= 0.01 or not change else f"{100 * change:+.1f}"


def some(names: Sequence[str], most: int | None) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if most and len(names) > most else "")


def skipped_checks(result: Mapping[str, Any]) -> str:
    """What follows any score that leaves checks out."""
    checks = result.get("checks") or {}
    return f" ({checks['skipped']:,} of {checks['total']:,} checks skipped)" if checks.get("skipped") else ""


def verdict_sentence(result: Mapping[str, Any], kind: str = "held-out") -> str:
    return _verdict_sentence(result, kind) + skipped_checks(result)


def _verdict_sentence(result: Mapping[str, Any], kind: str) -> str:
    held_out = result["held_out"]
    if held_out is None and result.get("on_suite"):
        return _ON_SUITE[result["on_suite"]["finding"]]
    if held_out is None:
        return "no held-out comparison was made, so no gain is claimed"
    if result["verdict"] == "unchanged":
        return f"no edit was kept; the first skill passes {passed(held_out['best'])} held-out items"
    delta = held_out["delta"]
    low, high = map(points, delta["ci95"])
    sentence = (
        f"{kind} items passed went from {passed(held_out['baseline'])} to {passed(held_out['best'])}: "
        f"{points(delta['hard'])} points, 95% interval {low} to {high}, p = {delta['p_value']:.2g}"
    )
    if result["verdict"] != "inconclusive":
        return sentence
    if reason := why_the_interval_is_not_enough(held_out):
        sentence += f". {reason}"
    if needed := held_out["items_to_settle"]:
        return f"{sentence}. That could be noise; about {needed:,} {kind} items would settle it"
    return f"{sentence}. No more items were fixed than broken"


def why_the_interval_is_not_enough(held_out: Mapping[str, Any]) -> str:
    """For an inconclusive verdict whose interval leaves out zero, which would seem to contradict it. Else ""."""
    delta = held_out["delta"]
    low, high = delta["ci95"]
    if low <= 0 <= high:
        return ""
    opening = f"The interval lies {'above' if low > 0 else 'below'} zero, but"
    if errors := held_out.get("errors_as_losses"):
        return f"{opening} it leaves out {count(errors['items'], 'item')} that errored with the best skill only"
    if delta["p_value"] < ALPHA:  # Only the gate overrules the test.
        return f"{opening} it is of one pass, and running the changed items again did not confirm it"
    changed = count(delta["fixed"] + delta["broken"], "changed item")
    return f"{opening} with only {changed} it is a rough guide: the exact test decides, and needs p under {ALPHA}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if cost else "$0"


def usage_sentence(role: str, usage: Mapping[str, Any]) -> str:
    failed = f", {usage['failed']} failed" if usage["failed"] else ""
    cost = dollars(usage["cost"])
    tokens = f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
    return f"{role} {count(usage['calls'], 'call')} ({usage['cached']:,} more from the cache{failed}), {tokens}, {cost}"


def total_calls(usage: Mapping[str, Mapping[str, Any]]) -> str:
    calls, failed = (sum(used[key] for used in usage.values()) for key in ("calls", "failed"))
    return count(calls, "call") + (f" ({failed:,} failed)" if failed else "")


def total_cost(usage: Mapping[str, Mapping[str, Any]]) -> str:
    costs = [used["cost"] for used in usage.values()]
    return dollars(None if None in costs else sum(costs))


def needs_mending(result: Mapping[str, Any]) -> bool:
    """Whether a run that ended early would only end the same way again."""
    return result["stop_reason"] not in ("interrupted", "budget_calls", "budget_cost", "budget_time")


def training_story(result: Mapping[str, Any], steps: Sequence[Mapping[str, Any]]) -> str:
    accepted = sum(step["action"] == "accepted" for step in steps)
    ending = ENDINGS.get(result["stop_reason"], "ended early")
    story = f"Training {ending}, with {accepted} of {len(steps)} steps accepted."
    if not result["edits"]:
        return f"{story} The first skill is still the best."
    if result["removed"]:
        story += f" It took out {count(len(result['removed']), 'edit')} that did harm or that validation did not miss."
    return story


def step_name(step: Mapping[str, Any]) -> str:
    if step.get("name"):
        return f"step {step['step']}, {step['name']}"
    # Version 0.1 gave its steps no names.
    kinds = {"slow_update": " (slow update)", "regate": f" (step {step.get('of_step')} gated again)"}
    return f"step {step['step']}{kinds.get(step['kind'], '')}"


def edit_text(edit: Mapping[str, Any]) -> str:
    return str(edit["target"] if edit["op"] == "delete" else edit["content"]).strip()


def edit_effect(edit: Mapping[str, Any], most: int | None = None) -> str:
    if not edit["fixed"]:
        return "not measured on its own"
    # Version 0.1 credited an edit with what its whole step fixed.
    return f"{'fixed' if edit['proven'] else 'its step fixed'} {some(edit['fixed'], most)}"


def item_state(prediction: Mapping[str, Any]) -> str:
    partly = prediction["status"] == "failed" and prediction["soft"]
    return f"failed (soft {prediction['soft']:.2f})" if partly else str(prediction["status"])


def unmet(prediction: Mapping[str, Any]) -> str:
    failed = (check["expected"] for check in prediction["evidence"] if check["status"] == "failed")
    return str(prediction["error"] or "; ".join(failed))
