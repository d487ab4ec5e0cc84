"""A run in Markdown: report.md, and a few lines for a pull request or a CI job's page."""

from __future__ import annotations

from pytest_skillopt.core.text import from_here, one_line
from pytest_skillopt.evidence import Comparison
from pytest_skillopt.report import changes, coverage, evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.markup import bullets, fenced, plain, table
from pytest_skillopt.runs import RunRecord, load_steps
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.loading import load_refusals
from pytest_skillopt.runs.of_training import BeforeAndAfter

TEXT_CHARS = 200
ARTIFACTS = {
    "best_skill.md": "the chosen skill",
    "best_skill": "the chosen skill with its files",
    "variations.json": "the model-written variations of the suite's items",
    "initial_skill.md": "the skill that training began with",
    "skill.md": "the skill that was scored",
    "diff.patch": "the change from the first skill to the chosen one",
    "report.html": "this report with curves and every answer, for a browser",
    "result.json": "these results, for programs",
    "history.json": "every step",
    "steps": "each step's candidate, patch and train answers",
    "predictions": "each scored answer with its evidence",
    "artifacts": "the files that those answers made",
    "manifest.json": "the command, versions, models, seeds and hashes",
    "config.yaml": "every setting",
}


def report(record: RunRecord) -> str:
    run, manifest = record.folder, record.manifest
    trained = record.mode == "train"
    target = [
        f"Suite: {manifest.suite} ({', '.join(f'{n} {split}' for split, n in manifest.items.items())} items)",
        *(f"{role.capitalize()} model: {name}" for role, name in manifest.models.items()),
        f"Started: {manifest.started}",
    ]
    usage = [wording.usage_sentence(role, used) for role, used in record.usage_total.items()]
    sections = {
        "Target": [bullets(target)],
        "Run Type": [f"**{record.run_type}**. {wording.RUN_TYPES[record.run_type]}", bullets(usage)],
        "Results": _training_results(record) if trained else evaluation.markdown_results(record),
        **({"Triggers": [bullets(figures)]} if (figures := wording.trigger_lines(run)) else {}),
        **({"Diagnosis": [bullets(map(str, found))]} if (found := diagnose(record)) else {}),
        "Selected Candidate": _candidate(record) if trained else ["The skill was scored as it is."],
        **({"Rejected Candidates": [rejected]} if (rejected := _rejected(run)) else {}),
        **({"Tests That May Be Wrong": _disputes(record)} if record.wrong_tests else {}),
        "Artifacts": [
            "\n".join(f"- `{name}`: {what}" for name, what in ARTIFACTS.items() if (run.path / name).exists())
        ],
        "Caveats": [bullets(caveats(record)) or "None."],
    }
    blocks = [f"# {plain(record.suite)}: {'training' if trained else 'evaluation'} report"]
    blocks.append(f"**{plain(wording.decision_line(record.decision))}**")
    if record.message:
        blocks += [f"**This run {record.status} early.**", fenced(record.message)]
    for title, parts in sections.items():
        blocks += [f"## {title}", *parts]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _training_results(record: RunRecord) -> list[str]:
    run = record.folder
    figures: dict[str, Comparison | BeforeAndAfter | None] = {
        "Held-out": record.held_out,
        "Validation": record.validation,
    }
    if record.on_suite:
        figures = {"Suite's own items": record.on_suite, "Model-written variations": record.variations}
    rows = []
    for name, scores in figures.items():
        if scores and scores.best.items:
            rows.append(_score_row(f"{name} hard", scores.baseline.share, scores.best.share))
            rows.append(_score_row(f"{name} soft", scores.baseline.credit, scores.best.credit))
    items = [
        (after["id"], wording.item_state(before), wording.item_state(after), wording.unmet(after))
        for before, after in zip(run.predictions("test_initial"), run.predictions("test_best"), strict=False)
    ]
    return [
        "**{}**: {}.".format(*pruning.conclusion(record)),
        bullets([*small_suite.figure_lines(record), *wording.effort_lines(record.effort)]),
        table(["Score", "Before", "After", "Change"], rows) if rows else "",
        table(["Held-out item", "Before", "After", "Still unmet"], items) if items else "",
        _repeated_items(run),
    ]


def _score_row(name: str, before: float, after: float) -> list[str]:
    return [name, f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}"]


def _repeated_items(run: RunFolder) -> str:
    """A small suite's items, with how many of their repeats passed."""
    first, best = (changes.by_id(run.predictions(name)) for name in ("suite_initial", "suite_best"))
    rows = [(key, _passes(first[key]), _passes(best[key]), wording.unmet(changes.worst(best[key]))) for key in best]
    return table(["Item", "Before", "After", "Unmet in its worst answer"], rows) if first and best else ""


def _passes(tries: changes.Tries) -> str:
    return (
        f"{changes.passes(tries)} (soft {wording.soft(changes.credit(tries))})" if changes.scored(tries) else "errored"
    )


def _rejected(run: RunFolder) -> str:
    """Each candidate that lost, and each edit that a guard kept out of a candidate."""
    rows = []
    for step in load_steps(run):
        if step.action == "rejected":
            text = " / ".join(edit.text for edit in step.edits)
            rows.append((step.title, step.reason or "it did no better on validation", one_line(text, TEXT_CHARS)))
        for refusal in load_refusals(run, step):
            rows.append((step.title, f"an edit was refused: {refusal.reason}", one_line(refusal.edit.text, TEXT_CHARS)))
    return table(["Candidate", "Why", "Text"], rows) if rows else ""


def _disputes(record: RunRecord) -> list[str]:
    rows = [(entry.id, entry.check or "all", entry.reason) for entry in record.wrong_tests]
    return [
        "The optimizer holds that these cannot be passed, or should not be. They counted for nothing when a skill was "
        "chosen, and still count in the gate. Mend or remove them if it is right.",
        table(["Item", "Check", "Its reason"], rows),
    ]


def _candidate(record: RunRecord) -> list[str]:
    run = record.folder
    if record.prune:
        diff = fenced(run.text("diff.patch"), "diff") if record.prune.is_shorter else ""
        return [bullets(pruning.details(record, None)), diff, *coverage.markdown_blocks(record, None)]
    story = wording.training_story(record, load_steps(run))
    if not record.edits:
        return [story]
    rows = []
    for edit in record.edits:
        op = f"{edit.op} in {edit.file}" if edit.file else edit.op
        rows.append((edit.step, op, edit.text, wording.edit_effect(edit)))
    return [story, table(["Step", "Edit", "Text", "Items"], rows), fenced(run.text("diff.patch"), "diff")]


def suite_summary(record: RunRecord) -> str:
    state = {0: "passed", 1: "failed"}.get(record.exit_code, "stopped")
    if record.exit_code == 0 and record.score and not record.score.passed:
        state = "nothing passes, though the gate holds"
    blocks = [f"### {plain(record.suite)}: {state}", plain(wording.decision_line(record.decision))]
    if record.message:
        blocks += ["The run stopped early, so it decides nothing.", fenced(from_here(record.message))]
    if record.mode == "eval":
        blocks += evaluation.markdown_summary(record)
    else:
        blocks.append("**{}**: {}.".format(*map(plain, pruning.conclusion(record))))
        blocks.append(bullets([*small_suite.figure_lines(record), *wording.effort_lines(record.effort)]))
    models, usage = wording.models_named(record.manifest), wording.usage_lines(record.usage)
    blocks += [
        bullets(f"Caveat: {from_here(text)}" for text in caveats(record)),
        plain(". ".join([f"Models: {models}", f"Usage: {'; '.join(usage) or 'no calls'}."])),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
