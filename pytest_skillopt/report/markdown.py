"""report.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from pytest_skillopt.core.text import one_line
from pytest_skillopt.report import coverage, evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.markup import bullets, fenced, plain, table
from pytest_skillopt.report.triggers import trigger_lines
from pytest_skillopt.runs.folder import MANIFEST, RESULT, RunFolder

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
    "manifest.json": "the command, versions, models, seeds and hashes",
    "config.yaml": "every setting",
}


def render(run: RunFolder) -> str:
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    trained = result["mode"] == "train"
    target = [
        f"Suite: {manifest['suite']} ({', '.join(f'{n} {split}' for split, n in manifest['items'].items())} items)",
        *(f"{role.capitalize()} model: {name}" for role, name in manifest["models"].items()),
        f"Started: {manifest['started']}",
    ]
    usage = [wording.usage_sentence(role, used) for role, used in result["usage_total"].items()]
    sections = {
        "Target": [bullets(target)],
        "Run Type": [f"**{result['run_type']}**. {wording.RUN_TYPES[result['run_type']]}", bullets(usage)],
        "Results": _training_results(run, result) if trained else evaluation.markdown_results(run, result),
        **({"Triggers": [bullets(figures)]} if (figures := trigger_lines(run)) else {}),
        **({"Diagnosis": [bullets(map(str, found))]} if (found := diagnose(run)) else {}),
        "Selected Candidate": _candidate(run, result) if trained else ["The skill was scored as it is."],
        **({"Rejected Candidates": [rejected]} if (rejected := _rejected(run)) else {}),
        **({"Tests That May Be Wrong": _disputes(result)} if result.get("wrong_tests") else {}),
        "Artifacts": [
            "\n".join(f"- `{name}`: {what}" for name, what in ARTIFACTS.items() if (run.path / name).exists())
        ],
        "Caveats": [bullets(caveats(manifest, result)) or "None."],
    }
    blocks = [f"# {plain(result['suite'])}: {'training' if trained else 'evaluation'} report"]
    if result["message"]:
        blocks += [f"**This run {result['status']} early.**", fenced(result["message"])]
    for title, parts in sections.items():
        blocks += [f"## {title}", *parts]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _training_results(run: RunFolder, result: Mapping[str, Any]) -> list[str]:
    figures = {"Held-out": result["held_out"], "Validation": result["validation"]}
    if result.get("on_suite"):
        figures = {"Suite's own items": result["on_suite"], "Model-written variations": result["variations"]}
    rows = [
        (f"{name} {metric}", f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}")
        for name, scores in figures.items()
        if scores and scores["best"]["items"]
        for metric in ("hard", "soft")
        for before, after in [(scores["baseline"][metric], scores["best"][metric])]
    ]
    items = [
        (after["id"], wording.item_state(before), wording.item_state(after), wording.unmet(after))
        for before, after in zip(run.predictions("test_initial"), run.predictions("test_best"), strict=False)
    ]
    return [
        "**{}**: {}.".format(*pruning.conclusion(result)),
        bullets(small_suite.figure_lines(result)),
        table(["Score", "Before", "After", "Change"], rows) if rows else "",
        table(["Held-out item", "Before", "After", "Still unmet"], items) if items else "",
        _repeated_items(run),
    ]


def _repeated_items(run: RunFolder) -> str:
    """A small suite's items, with how many of their repeats passed."""
    by_id: dict[str, tuple[list[Any], list[Any]]] = {}
    for before, after in zip(run.predictions("suite_initial"), run.predictions("suite_best"), strict=False):
        first, best = by_id.setdefault(after["id"], ([], []))
        first.append(before)
        best.append(after)
    rows = []
    for key, (first, best) in by_id.items():
        worst = min(best, key=lambda row: 1 if row["soft"] is None else row["soft"])
        rows.append((key, _passes(first), _passes(best), wording.unmet(worst)))
    return table(["Item", "Before", "After", "Unmet in its worst answer"], rows) if rows else ""


def _passes(predictions: Sequence[Mapping[str, Any]]) -> str:
    scored = [row for row in predictions if row["hard"] is not None]
    if not scored:
        return "errored"
    return f"{sum(row['hard'] == 1 for row in scored)} of {len(scored)} (soft {fmean(r['soft'] for r in scored):.2f})"


def _rejected(run: RunFolder) -> str:
    """Each candidate that lost, and each edit that a guard kept out of a candidate."""
    rows = []
    for step in run.json("history.json").get("steps", []):
        name = wording.step_name(step)
        if step["action"] == "rejected":
            text = " / ".join(map(wording.edit_text, step["edits"]))
            rows.append((name, step.get("reason") or "it did no better on validation", one_line(text, TEXT_CHARS)))
        for report in run.json(f"steps/step_{step['step']:04d}/patch_reports.json").get("reports", []):
            if not report["applied"]:
                text = wording.edit_text(report["edit"])
                rows.append((name, f"an edit was refused: {report['reason']}", one_line(text, TEXT_CHARS)))
    return table(["Candidate", "Why", "Text"], rows) if rows else ""


def _disputes(result: Mapping[str, Any]) -> list[str]:
    rows = [(entry["id"], entry["check"] or "all", entry["reason"]) for entry in result["wrong_tests"]]
    return [
        "The optimizer holds that these cannot be passed, or should not be. They counted for nothing when a skill was "
        "chosen, and still count in the gate. Mend or remove them if it is right.",
        table(["Item", "Check", "Its reason"], rows),
    ]


def _candidate(run: RunFolder, result: Mapping[str, Any]) -> list[str]:
    if result.get("prune"):
        diff = fenced(run.text("diff.patch"), "diff") if pruning.is_shorter(result) else ""
        return [bullets(pruning.details(result, None)), diff, *coverage.markdown_blocks(result, None)]
    story = wording.training_story(result, run.json("history.json").get("steps", []))
    if not result["edits"]:
        return [story]
    rows = []
    for edit in result["edits"]:
        op = f"{edit['op']} in {edit['file']}" if edit.get("file") else edit["op"]
        rows.append((edit["step"], op, wording.edit_text(edit), wording.edit_effect(edit)))
    return [story, table(["Step", "Edit", "Text", "Validation items"], rows), fenced(run.text("diff.patch"), "diff")]
