"""The sentences that the terminal and the reports share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import StopReason
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count
from pytest_skillopt.core.types import Status
from pytest_skillopt.evidence import Comparison, Finding
from pytest_skillopt.evidence.comparison import Delta
from pytest_skillopt.evidence.effort import Effort
from pytest_skillopt.evidence.statistics import ALPHA
from pytest_skillopt.runs import Decision, Manifest, RunRecord
from pytest_skillopt.runs.folder import Prediction, RunFolder
from pytest_skillopt.runs.of_training import EditRecord, Step

#: The one label of a run in which any model was scripted. A run on real models has none.
SCRIPTED = "scripted: mechanics only"
NO_CREDIT = "no fix was confirmed"
#: How the evidence of a check begins when there was no answer to judge.
NO_ANSWER = "no answer: "
RUN_TYPES = {
    "live": "Every model was real.",
    "mechanics": f"{SCRIPTED.capitalize()}. Every model gave canned replies, so this run says nothing of the skill.",
    "mixed": f"{SCRIPTED.capitalize()}. Some models gave canned replies, so their part in this run proves nothing.",
}
_ENDINGS = {
    "finished": "ran to the end of its budget",
    "validation_perfect": "stopped because validation is perfect",
    "nothing_to_learn": "stopped because the train items had nothing more to teach",
    "patience": "stopped because validation had stopped improving",
}
_ON_SUITE = {
    "gain": "the skill does better on the items that it was trained on, which is not held-out evidence",
    "loss": "the skill does worse on the items that it was trained on",
    "unclear": "the edits show no clear gain on the items that they were trained on",
    "unchanged": "no edit was kept",
}
_SCORED = {"eval": "triggers", "test_initial": "held-out triggers before", "test_best": "held-out triggers after"}


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    for digits in (0, 1):
        text = f"{100 * share:.{digits}f}"
        if float(text) not in (0, 100) or round(share, 9) in (0, 1):
            return f"{text}%"
    return "over 99.9%" if share > 0.5 else "under 0.1%"


def passed(score: Score, items: int = 0) -> str:
    """Give `items` where the score may count several answers to each."""
    if items and items != score.items:
        return f"{items_passed(score.share * items)} of {items} ({percent(score.share)}, over {score.items:,} answers)"
    share = f" ({percent(score.share)})" if score.items else ""
    return f"{score.passed} of {score.items}{share}"


def items_passed(number: float) -> str:
    """An item that passes some of its repeats counts in part."""
    return f"{number:.2f}".rstrip("0").rstrip(".")


def soft(credit: float) -> str:
    return f"{min(credit, 0.99) if round(credit, 9) < 1 else credit:.2f}"


def points(change: float) -> str:
    return f"{100 * change:+.0f}" if abs(change) >= 0.01 or not change else f"{100 * change:+.1f}"


def interval(delta: Delta) -> str:
    low, high = map(points, delta.ci95)
    return f"95% interval {low} to {high}"


def some(names: Sequence[str], most: int | None) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if most and len(names) > most else "")


def skipped_checks(record: RunRecord) -> str:
    """What follows any score that leaves checks out."""
    checks = record.checks
    return f" ({checks.skipped:,} of {checks.total:,} checks skipped)" if checks.skipped else ""


def verdict_sentence(record: RunRecord) -> str:
    sentence = "no held-out comparison was made, so no gain is claimed"
    if record.held_out:
        sentence = comparison_sentence(record.held_out, "held-out")
    elif record.on_suite:
        sentence = _ON_SUITE[record.on_suite.finding]
    return sentence + skipped_checks(record)


def comparison_sentence(held_out: Comparison, kind: str) -> str:
    if held_out.finding is Finding.UNCHANGED:
        return f"no edit was kept; the first skill passes {passed(held_out.best)} held-out items"
    delta, items = held_out.delta, held_out.items if held_out.repeats > 1 else 0
    before, after = passed(held_out.baseline, items), passed(held_out.best, items)
    sentence = (
        f"{kind} items passed went from {before} to {after}: "
        f"{points(delta.hard)} points, {interval(delta)}, p = {delta.p_value:.2g}"
    )
    if held_out.has_families:
        sentence += f" (each family or conversation counts once, which makes {held_out.families:,})"
    if held_out.finding is not Finding.UNCLEAR:
        return sentence
    if reason := why_the_interval_is_not_enough(held_out):
        sentence += f". {reason}"
    if needed := held_out.items_to_settle:
        return f"{sentence}. That could be noise; about {needed:,} {kind} {units(held_out)} would settle it"
    return f"{sentence}. No more items were fixed than broken"


def units(held_out: Comparison) -> str:
    """What a verdict counts."""
    return "families" if held_out.has_families else "items"


def why_the_interval_is_not_enough(held_out: Comparison) -> str:
    """For an inconclusive verdict whose interval leaves out zero, which would seem to contradict it. Else ""."""
    delta = held_out.delta
    low, high = delta.ci95
    if low <= 0 <= high:
        return ""
    opening = f"The interval lies {'above' if low > 0 else 'below'} zero, but"
    if errors := held_out.errors_as_losses:
        return f"{opening} it leaves out {count(errors.items, 'item')} that errored with the best skill only"
    if delta.p_value < ALPHA:  # Only the gate overrules the test.
        return f"{opening} it is of one pass, and running the changed items again did not confirm it"
    changed = count(delta.fixed + delta.broken, "changed item")
    return f"{opening} with only {changed} it is a rough guide: the exact test decides, and needs p under {ALPHA}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if cost else "$0"


def effort_lines(effort: Effort | None) -> list[str]:
    """None for a target that reports no tokens, such as a scripted one, unless its turns changed."""
    if not effort:
        return []
    before, now, parts = effort.baseline, effort.best, []
    if now.tokens:
        rise = effort.token_increase
        was = f" (was {before.tokens:,.0f}, {rise:+.0f}%)" if before and rise and round(rise) else ""
        parts.append(f"{now.tokens:,.0f} tokens{was}")
    turns_changed = bool(effort.delta and effort.delta.turns)
    if now.turns and (parts or turns_changed):
        parts.append(f"{now.turns:.1f} turns" + (f" (was {before.turns:.1f})" if before and turns_changed else ""))
    return [f"for each task: {', '.join(parts)}"] if parts else []


def usage_sentence(role: str, usage: Usage) -> str:
    failed = f", {usage.failed} failed" if usage.failed else ""
    cost = total_cost({role: usage})
    if usage.unanswered:
        cost += f" ({unanswered(usage.unanswered)})"
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    return f"{role} {count(usage.calls, 'call')} ({usage.cached:,} more from the cache{failed}), {tokens}, {cost}"


def total_calls(usage: Mapping[str, Usage]) -> str:
    calls, failed = (sum(used.calls for used in usage.values()), sum(used.failed for used in usage.values()))
    return count(calls, "call") + (f" ({failed:,} failed)" if failed else "")


def total_cost(usage: Mapping[str, Usage]) -> str:
    costs = [used.cost for used in usage.values()]
    known = None if None in costs else sum(filter(None, costs))
    if any(used.unanswered for used in usage.values()):
        return f"at least {dollars(known)}" if known else dollars(None)
    return dollars(known)


def unanswered(calls: int) -> str:
    return f"{count(calls, 'call')} ended with no reply, and may still be billed"


def needs_mending(record: RunRecord) -> bool:
    """Whether a run that ended early would only end the same way again."""
    return record.stop_reason is not StopReason.INTERRUPTED and not record.stop_reason.is_budget


def ending(record: RunRecord) -> str:
    return _ENDINGS.get(record.stop_reason, "ended early")


def training_story(record: RunRecord, steps: Sequence[Step]) -> str:
    accepted = sum(step.action == "accepted" for step in steps)
    story = f"Training {ending(record)}, with {accepted} of {len(steps)} steps accepted."
    if not record.edits:
        return f"{story} The first skill is still the best."
    if record.removed:
        story += f" It took out {count(len(record.removed), 'edit')} that did harm or that validation did not miss."
    return story


def edit_effect(edit: EditRecord, most: int | None = None) -> str:
    effects = [f"{word} {some(keys, most)}" for word, keys in (("fixed", edit.fixed), ("broke", edit.broke)) if keys]
    return "; ".join(effects) or NO_CREDIT


def item_state(prediction: Prediction) -> str:
    partly = prediction["status"] == "failed" and prediction["soft"]
    return f"failed (soft {soft(prediction['soft'] or 0)})" if partly else str(prediction["status"])


def no_answer(prediction: Prediction) -> str:
    """Why no check had an answer to judge, or ""."""
    if prediction["predicted_answer"] or prediction["trajectory"]:
        return ""
    causes = (check["evidence"] for check in prediction["evidence"] if check["evidence"].startswith(NO_ANSWER))
    return prediction["error"] or next(causes, "")


def unmet(prediction: Prediction) -> str:
    failed = (check["expected"] for check in prediction["evidence"] if check["status"] == "failed")
    return no_answer(prediction) or prediction["error"] or "; ".join(failed)


def why_it_failed(prediction: Prediction) -> str:
    """`unmet`, where no heading says what it is. Empty for a pass."""
    cause = unmet(prediction)
    return cause if not cause or no_answer(prediction) or prediction["error"] else f"unmet: {cause}"


def usage_lines(usage: Mapping[str, Usage]) -> list[str]:
    return [usage_sentence(role, used) for role, used in usage.items() if used.calls or used.cached]


def models_named(manifest: Manifest) -> str:
    return ", ".join(f"{role} {name}" for role, name in manifest.models.items())


def decision_line(decision: Decision) -> str:
    answer = "" if decision.answer.lower() == decision.ship else f"{decision.answer}. "
    return f"ship: {decision.ship}. {answer}{decision.reason}"


def trigger_lines(run: RunFolder) -> list[str]:
    """None for a run with no trigger tests. Errored queries count in neither figure."""
    lines = []
    for name, label in _SCORED.items():
        if '"triggers"' not in run.text(f"predictions/{name}.jsonl"):
            continue  # Parsing a large run's answers for nothing takes a second.
        checks = [check for row in run.predictions(name) for check in row["evidence"] if check["type"] == "triggers"]
        seen = Counter((check["expected"].startswith("picks"), check["status"]) for check in checks)
        right, missed, wrong = seen[True, Status.PASSED], seen[True, Status.FAILED], seen[False, Status.FAILED]
        if seen:
            lines.append(f"{label}: precision {_share(right, right + wrong)}, recall {_share(right, right + missed)}")
        lost = [check for check in checks if check["expected"].startswith("picks") and check["status"] == Status.FAILED]
        takers = Counter(check["evidence"].removeprefix("it picked ") for check in lost).most_common()
        if takers:
            lines.append(f"{label}: its requests went to {', '.join(f'{who} ({n})' for who, n in takers)}")
    return lines


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2f} ({part} of {whole})" if whole else "undefined (0 of 0)"
