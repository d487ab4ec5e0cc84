"""The one rule for "should I ship this?". Whatever shows an answer, or acts on one, takes it from here."""

from __future__ import annotations

from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.evidence import Comparison, Finding
from pytest_skillopt.evidence.statistics import ALPHA
from pytest_skillopt.runs.next_step import next_step
from pytest_skillopt.runs.of_evaluation import Gate
from pytest_skillopt.runs.of_training import Pruning, Savings
from pytest_skillopt.runs.record import Decision, RunRecord

_NOT_PROVEN = "Not on this evidence"
_READ_WHAT_BROKE = "Yes, but read what broke"


def decide(record: RunRecord) -> Decision:
    decision = _of_training(record) if record.mode == "train" else _of_evaluation(record)
    scorers = record.manifest.scoring_models.values()
    if record.run_type == "mechanics" or any(name.startswith("scripted") for name in scorers):
        reason = "Its scores come from a scripted model, which proves mechanics only. Run it on a real one."
        decision = _unsure("This run cannot say", reason)
    elif decision.ship == "yes" and record.manifest.measured and record.manifest.measured.is_weak:
        doubt = "But the grader behind these scores often disagrees with you."
        decision = _unsure("Check the grader first", *decision.reasons, doubt)
    decision.next = join_words(next_step(record, ships=decision.ship == "yes")) or None
    return decision


def _yes(reason: str, answer: str = "Yes") -> Decision:
    return Decision(ship="yes", answer=answer, reasons=[reason])


def _no(reason: str) -> Decision:
    return Decision(ship="no", answer="No", reasons=[reason])


def _unsure(answer: str, *reasons: str) -> Decision:
    return Decision(ship="unsure", answer=answer, reasons=list(reasons))


def _of_training(record: RunRecord) -> Decision:
    figure = record.held_out or record.on_suite
    if not figure and not record.is_complete:
        return _unsure("Not yet", "The run ended before it could compare the two skills.")
    if (record.prune and not record.prune.is_shorter) or (figure and figure.finding is Finding.UNCHANGED):
        if not record.is_complete:
            return _unsure("Nothing to ship yet", "The run ended before a candidate beat the first skill.")
        return _unsure("Nothing to ship", "The skill is as it was.")
    if failed := record.must_pass_failed:
        return _no(f"The new skill fails {_must_pass(failed)}, so CI would fail.")
    if unscored := record.must_pass_unscored:
        return _unsure(_NOT_PROVEN, f"It could not be scored on {_must_pass(unscored)}.")
    if record.prune:
        return _of_pruning(record, record.prune)
    if record.held_out:
        return _on_held_out_items(record, record.held_out)
    if record.on_suite:
        return _on_a_small_suite(record, record.on_suite)
    return _unsure(_NOT_PROVEN, "No held-out item could be compared. The caveats say why.")


def _must_pass(keys: list[str]) -> str:
    return f"{count(len(keys), 'must_pass item')} ({one_line(', '.join(keys), 200)})"


def _of_pruning(record: RunRecord, prune: Pruning) -> Decision:
    if prune.no_worse and record.held_out:
        return _yes("It is shorter, and held-out items rule out a loss beyond your margin.", _even_so(record.held_out))
    if record.verdict is Verdict.WORSE:
        return _no("The shorter skill does worse on items that pruning never saw.")
    return _unsure(_NOT_PROVEN, "It is shorter, but a loss is not ruled out.")


def _even_so(held_out: Comparison) -> str:
    return _READ_WHAT_BROKE if held_out.delta.broken else "Yes"


def _on_held_out_items(record: RunRecord, held_out: Comparison) -> Decision:
    if held_out.finding is Finding.LOSS:
        return _no("The new skill does worse on items that training never saw.")
    gains, looks = held_out.finding is Finding.GAIN, record.looks
    if gains and not (looks and looks.p_value >= ALPHA):
        return _yes("The new skill does better on items that training never saw.", _even_so(held_out))
    savings = _clear_savings(record)
    if savings and savings.no_worse and savings.saving.p_value * (looks.comparisons if looks else 1) < ALPHA:
        reason = f"The new skill is cheaper on items that training never saw{_takes(record)}. {_kept_score(held_out)}"
        return _yes(reason, _even_so(held_out))
    if gains or (savings and savings.no_worse):
        reason = "It did better, but these held-out items have been tried so often that it could be luck."
        return _unsure("Confirm it on new items first", reason)
    if savings:
        return _unsure(_NOT_PROVEN, f"It is cheaper{_takes(record)}. But it lost on some items, so it may be worse.")
    return _unsure(_NOT_PROVEN, "The change on items that training never saw could be noise.")


def _clear_savings(record: RunRecord) -> Savings | None:
    return record.savings if record.savings and record.savings.saving.is_clear else None


def _takes(record: RunRecord) -> str:
    """Such as `: for each task, tokens went from 9,100 to 2,300 and turns from 5.0 to 1.2`."""
    effort, parts = record.effort, list[str]()
    for name, spec in (("tokens", ",.0f"), ("turns", ".1f")):
        if effort and (before := getattr(effort.baseline, name, None)) and (after := getattr(effort.best, name)):
            parts.append(f"{name}{'' if parts else ' went'} from {before:{spec}} to {after:{spec}}")
    return f": for each task, {' and '.join(parts)}" if parts else ""


def _kept_score(held_out: Comparison) -> str:
    if held_out.delta.broken:
        return "They rule out a loss beyond your margin."
    return f"It passes as many of those {held_out.items:,}."


def _on_a_small_suite(record: RunRecord, on_suite: Comparison) -> Decision:
    variations = record.variations
    findings = [figure.finding for figure in (on_suite, variations) if figure]
    if Finding.LOSS in findings:
        return _no("The new skill does worse on the suite's items or on their variations.")
    broke = any(figure and figure.delta.broken for figure in (on_suite, variations))
    gains, yes = Finding.GAIN in findings, _READ_WHAT_BROKE if broke else "Yes, on a small suite's evidence"
    if gains and (not variations or _carries_over(on_suite, variations)):
        return _yes("It shows a gain, but no item of yours was held out.", yes)
    savings, varied = _clear_savings(record), record.savings_on_variations
    if savings and not (savings.no_worse and (not varied or varied.no_worse)):
        return _unsure(_NOT_PROVEN, f"It is cheaper{_takes(record)}. But it lost on some items, so it may be worse.")
    if savings and (not varied or (varied.saving.compared and varied.saving.matters)):
        return _yes(f"It is cheaper and no worse{_takes(record)}. But no item of yours was held out.", yes)
    if gains or savings:
        what = "gain" if gains else "saving"
        reason = f"Its {what} does not show on variations of the items, so it may have learnt them by heart."
        return _unsure(_NOT_PROVEN, reason)
    return _unsure(_NOT_PROVEN, "The change on this small suite could be noise. More train.repeats may settle it.")


def _carries_over(on_suite: Comparison, variations: Comparison) -> bool:
    """Under six families can never prove a gain, so it is enough that they show half of the suite's."""
    if variations.finding is Finding.GAIN:
        return True
    delta = variations.delta
    return not variations.errors_as_losses and delta.hard >= 0 and 2 * delta.soft >= on_suite.delta.soft


def _why_red(gate: Gate) -> str:
    if gate.model_changed:
        return "The baseline's own skill fails much of what it passed, so the model or the agent has changed."
    if gate.weakened:
        return "A must_pass item was weakened or deleted, and nobody has accepted that."
    if gate.not_recorded:
        return "It does far worse than the recorded baseline."
    if gate.too_many_tokens and not gate.regressions:
        return "Its tasks take more tokens than your limit allows."
    return "Some checks fail." if gate.plain else "CI would fail on this skill."


def _of_evaluation(record: RunRecord) -> Decision:
    gate, score = record.gate, record.score
    if gate and not gate.passed:
        return _no(_why_red(gate))
    if not (gate and score and record.is_complete):
        return _unsure("Not yet", "The run ended before it could judge the skill.")
    if record.coverage and record.coverage.under_minimum:
        return _no("Too little of the skill is tested, so CI would fail.")
    if record.partial:
        return _unsure(_NOT_PROVEN, "Only a selection of the suite was run.")
    if not score.passed:
        return _no("No item passes.")
    return _of_a_green_gate(gate, score)


def _of_a_green_gate(gate: Gate, score: Score) -> Decision:
    if gate.drifted:
        return _unsure("Check the model first", "Nothing regressed, but the baseline's own skill no longer passes.")
    if gate.baseline:
        return _yes("No regression from the baseline was confirmed.")
    if score.passed == score.items:
        return _yes("Every item that was scored passes.")
    if gate.min_score is not None:
        return _yes("The score meets your minimum.")
    return _unsure("Nothing to compare with yet", "Later runs are judged against this one.")
