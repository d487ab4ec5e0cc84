"""The closing summary in the terminal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.text import count, from_here, one_line, printable
from pytest_skillopt.evidence.repeats import shows_a_gain
from pytest_skillopt.report import coverage, evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.triggers import trigger_lines
from pytest_skillopt.runs.folder import BEST_SKILL, MANIFEST, RESULT, RunFolder

EDITS_SHOWN = 12


def summary(run: RunFolder) -> list[str]:
    """The headline, then indented details."""
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    lines = _training(result) if result["mode"] == "train" else evaluation.summary_lines(result)
    if result["message"]:
        lines.insert(0, f"{result['status']}: {result['message']}")
    if result["mode"] == "eval":
        lines += [*coverage.terminal_lines(result), *coverage.advice(run)]
    lines += trigger_lines(run)
    lines += [f"diagnosis: {found}" for found in diagnose(run)]
    lines += [f"caveat: {text}" for text in caveats(manifest, result)]
    for role, used in result["usage"].items():
        if used["calls"] or used["cached"]:
            lines.append(wording.usage_sentence(role, used))
    lines.append(f"report: {run.path / 'report.html'} (and report.md)")
    if result["status"] != "completed":
        first = "mend the cause, then " if wording.needs_mending(result) else ""
        lines.append(f"next: {first}run the same command again to go on from here")
    elif result["mode"] == "train":
        lines.append(f"next: pytest {join_words([from_here(f'--skillopt-eval={run.path / BEST_SKILL}')])}")
        is_better = result["verdict"] == "improved" or shows_a_gain(result) or pruning.shows_no_loss(result)
        if is_better and result["run_type"] != "mechanics":
            lines.append(f"to ship it: pytest-skillopt promote {join_words([from_here(run.path)])}")
    headline, *details = (printable(from_here(line)) for line in lines)
    return [f"{result['suite']}: {headline}", *(f"  {line}" for line in details)]


def _training(result: Mapping[str, Any]) -> list[str]:
    if result.get("prune"):
        return [": ".join(pruning.conclusion(result)), *small_suite.figure_lines(result), *pruning.details(result)]
    lines, edits = [f"{result['verdict']}: {wording.verdict_sentence(result)}"], result["edits"]
    lines += small_suite.figure_lines(result)
    if result.get("on_suite"):
        lines.append(f"training {wording.ENDINGS.get(result['stop_reason'], 'ended early')}")
    elif validation := result["validation"]:
        before, after = wording.passed(validation["baseline"]), wording.passed(validation["best"])
        ending = wording.ENDINGS.get(result["stop_reason"], "ended early")
        lines.append(f"validation went from {before} to {after}; training {ending}")
    if edits:
        lines.append(f"{count(len(edits), 'edit')} kept:")
    for edit in edits[:EDITS_SHOWN]:
        place = f" in {edit['file']}" if edit.get("file") else ""
        lines.append(f"  {edit['op']}{place}: {one_line(wording.edit_text(edit), 80)} ({wording.edit_effect(edit, 3)})")
    if len(edits) > EDITS_SHOWN:
        lines.append(f"  and {len(edits) - EDITS_SHOWN} more in the report")
    return lines + small_suite.dispute_lines(result)
