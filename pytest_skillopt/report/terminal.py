"""A run in the terminal: a line for each event, which its log has too, and the closing summary."""

from __future__ import annotations

from pytest_skillopt.core.events import Event
from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count, from_here, one_line, printable
from pytest_skillopt.report import coverage, evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import BEST_SKILL
from pytest_skillopt.runs.of_training import Step

EDITS_SHOWN = 12


def event_line(event: Event) -> str:
    """The line for an event that deserves one, else ""."""
    data, line = event.data, ""
    scored_on = "the suite" if data.get("small_suite") else "validation"
    if event.kind == "start":
        models = ", ".join(f"{role} {name}" for role, name in data["models"].items())
        line = f"{data['mode']} with {models}" + ("" if data["run_type"] == "live" else f" ({wording.SCRIPTED})")
    elif event.kind == "note":
        line = data["text"]
    elif event.kind == "best":
        line = f"the {data['skill']} skill passes {wording.passed(Score.model_validate(data))} on {scored_on}"
    elif event.kind == "step":
        step = Step.model_validate(data)
        own = f"{wording.passed(step.raced)} on {scored_on}, " if step.raced and step.raced.items else ""
        tried: str = step.action if step.edits else "no usable edit"
        if step.edits and step.reason and not own:
            tried += f" ({step.reason})"
        if step.blamed:
            tried = f"{count(len(step.blamed), 'edit')} taken out"
        line = f"{step.title}: {own}{tried}, best on {scored_on} {wording.passed(step.best)}"
    elif event.kind == "finish" and data["message"]:
        line = f"{data['status']} ({data['stop_reason']})"
    return printable(from_here(line))


def summary(record: RunRecord, *, with_next: bool = True) -> list[str]:
    """The headline, then indented details."""
    lines = _training(record) if record.mode == "train" else evaluation.summary_lines(record)
    if record.message:
        lines.insert(0, f"{record.status}: {record.message}")
    if record.mode == "eval":
        lines += [*coverage.terminal_lines(record), *coverage.advice(record)]
    else:
        lines += wording.effort_lines(record.effort)
    lines += wording.trigger_lines(record.folder)
    lines += [f"diagnosis: {found}" for found in diagnose(record)]
    lines += [f"caveat: {text}" for text in caveats(record)]
    lines += wording.usage_lines(record.usage)
    lines += [f"report: {record.path / 'report.html'} (and report.md)", wording.decision_line(record.decision)]
    lines += _next(record) if with_next else []
    headline, *details = (printable(from_here(line)) for line in lines)
    return [f"{record.suite}: {headline}", *(f"  {line}" for line in details)]


def _next(record: RunRecord) -> list[str]:
    lines = []
    if not record.is_complete:
        first = "mend the cause, then " if wording.needs_mending(record) else ""
        lines.append(f"next: {first}run the same command again to go on from here")
    elif record.mode == "train":
        lines.append(f"next: pytest {join_words([from_here(f'--skillopt-eval={record.path / BEST_SKILL}')])}")
    if record.mode == "train" and record.decision.ship == "yes":
        lines.append(f"to ship it: pytest-skillopt promote {join_words([from_here(record.path)])}")
    return lines


def _training(record: RunRecord) -> list[str]:
    lines, edits = [": ".join(pruning.conclusion(record)), *small_suite.figure_lines(record)], record.edits
    if record.prune:
        return lines + pruning.details(record)
    if record.on_suite:
        lines.append(f"training {wording.ending(record)}")
    elif validation := record.validation:
        before, after = wording.passed(validation.baseline), wording.passed(validation.best)
        lines.append(f"validation went from {before} to {after}; training {wording.ending(record)}")
    if edits:
        lines.append(f"{count(len(edits), 'edit')} kept:")
    for edit in edits[:EDITS_SHOWN]:
        place = f" in {edit.file}" if edit.file else ""
        lines.append(f"  {edit.op}{place}: {one_line(edit.text, 80)} ({wording.edit_effect(edit, 3)})")
    if len(edits) > EDITS_SHOWN:
        lines.append(f"  and {len(edits) - EDITS_SHOWN} more in the report")
    return lines + small_suite.dispute_lines(record)
