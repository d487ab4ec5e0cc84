"""A run's answer to "should I ship this?"."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pytest_skillopt.evidence.repeats import Finding, shows_a_gain
from pytest_skillopt.evidence.statistics import ALPHA
from pytest_skillopt.report.grader import is_unreliable
from pytest_skillopt.report.pruning import is_shorter, shows_no_loss

_Record = Mapping[str, Any]


@dataclass(frozen=True)
class Decision:
    tone: Literal["yes", "no", "unsure"]
    answer: str
    reason: str


def decide(manifest: _Record, result: _Record) -> Decision:
    if _has_scripted_scores(manifest, result):
        return Decision("unsure", "This run cannot say", "Its scores come from a scripted model. Run it on a real one.")
    decision = _of_training(result) if result["mode"] == "train" else _of_evaluation(result)
    if decision.tone == "yes" and is_unreliable(manifest):
        reason = f"{decision.reason} But the grader behind these scores often disagrees with you."
        return Decision("unsure", "Check the grader first", reason)
    return decision


def _has_scripted_scores(manifest: _Record, result: _Record) -> bool:
    scorers = (manifest["models"].get(role, "") for role in ("target", "grader"))
    return result["run_type"] == "mechanics" or any(name.startswith("scripted") for name in scorers)


def _of_training(result: _Record) -> Decision:
    if result.get("prune") and (result["held_out"] or result["status"] == "completed"):
        return _of_pruning(result)
    if result["held_out"]:
        return _on_held_out_items(result)
    if result.get("on_suite"):
        return _on_a_small_suite(result)
    if result["status"] != "completed":
        return Decision("unsure", "Not yet", "The run ended before it could compare the two skills.")
    return Decision("unsure", "Not on this evidence", "No held-out item could be compared. The caveats say why.")


def _of_pruning(result: _Record) -> Decision:
    if not is_shorter(result):
        return Decision("unsure", "Nothing to ship", "The skill is as it was.")
    if shows_no_loss(result):
        return Decision("yes", _yes(result), "It is shorter, and held-out items rule out a loss beyond your margin.")
    if result["verdict"] == "worse":
        return Decision("no", "No", "The shorter skill does worse on items that pruning never saw.")
    return Decision("unsure", "Not on this evidence", "It is shorter, but a loss is not ruled out.")


def _yes(result: _Record) -> str:
    return "Yes, but read what broke" if result["held_out"]["delta"]["broken"] else "Yes"


def _on_held_out_items(result: _Record) -> Decision:
    if result["verdict"] == "worse":
        return Decision("no", "No", "The new skill does worse on items that training never saw.")
    if result["verdict"] == "unchanged":
        return _unchanged(result)
    if result["verdict"] != "improved":
        return Decision("unsure", "Not on this evidence", "The change on items that training never saw could be noise.")
    if result.get("looks", {}).get("p_value", 0) >= ALPHA:
        reason = "It did better, but these held-out items have been tried so often that it could be luck."
        return Decision("unsure", "Confirm it on new items first", reason)
    return Decision("yes", _yes(result), "The new skill does better on items that training never saw.")


def _on_a_small_suite(result: _Record) -> Decision:
    findings = [figure["finding"] for key in ("on_suite", "variations") if (figure := result.get(key))]
    if Finding.UNCHANGED in findings:
        return _unchanged(result)
    if Finding.LOSS in findings:
        return Decision("no", "No", "The new skill does worse on the suite's items or on their variations.")
    if not shows_a_gain(result):
        return Decision("unsure", "Not on this evidence", "The change on this small suite could be noise.")
    return Decision("yes", "Yes, on a small suite's evidence", "It shows a gain, but no item of yours was held out.")


def _unchanged(result: _Record) -> Decision:
    if result["status"] != "completed":
        return Decision("unsure", "Nothing to ship yet", "The run ended before a candidate beat the first skill.")
    return Decision("unsure", "Nothing to ship", "The skill is as it was.")


def _of_evaluation(result: _Record) -> Decision:
    gate = result.get("gate")
    if gate and not gate["passed"]:
        return Decision("no", "No", "Some checks fail." if gate["plain"] else "CI would fail on this skill.")
    if not gate or result["status"] != "completed":
        return Decision("unsure", "Not yet", "The run ended before it could judge the skill.")
    if (result.get("coverage") or {}).get("under_minimum"):
        return Decision("no", "No", "Too little of the skill is tested, so CI would fail.")
    if result["partial"]:
        return Decision("unsure", "Not on this evidence", "Only a selection of the suite was run.")
    if not result["score"]["passed"]:
        return Decision("no", "No", "No item passes.")
    if gate["baseline"]:
        return Decision("yes", "Yes", "No regression from the baseline was confirmed.")
    if result["score"]["passed"] == result["score"]["items"]:
        return Decision("yes", "Yes", "Every item that was scored passes.")
    if gate["min_score"] is not None:
        return Decision("yes", "Yes", "The score meets your minimum.")
    return Decision("unsure", "Nothing to compare with yet", "Later runs are judged against this one.")
