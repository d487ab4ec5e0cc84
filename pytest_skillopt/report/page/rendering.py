"""Filling the templates. Whatever goes into one is escaped, with its control characters spelt out."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_skillopt.core.paths import join_words
from pytest_skillopt.core.text import clip, count, one_line, printable
from pytest_skillopt.report import evaluation, grader, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.comparison import Comparison, final_skill
from pytest_skillopt.report.decision import decide
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.identity import as_typed, skill_version
from pytest_skillopt.report.page.answers import Answers, by_split, change_of, paired
from pytest_skillopt.report.page.candidates import race
from pytest_skillopt.report.page.coverage import coverage_view
from pytest_skillopt.report.page.curves import curves, interval_bar
from pytest_skillopt.report.page.diff import file_diffs, stored_versions
from pytest_skillopt.report.page.training_rows import training_rows
from pytest_skillopt.report.triggers import trigger_lines
from pytest_skillopt.runs.folder import MANIFEST, RESULT, SCORED_SKILL, SO_FAR, RunFolder

if TYPE_CHECKING:
    from jinja2 import Environment

_Record = Mapping[str, Any]


def run_page(run: RunFolder) -> str:
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    # These have places of their own.
    elsewhere = {wording.RUN_TYPES[result["run_type"]], *grader.grader_caveats(manifest)}
    shared = {
        "manifest": manifest,
        "result": result,
        "names": _names(run),
        "decision": decide(manifest, result),
        "caveats": [text for text in caveats(manifest, result) if text not in elsewhere],
        "diagnoses": diagnose(run),
        "triggers": trigger_lines(run),
        "coverage": coverage_view(run, result),
    }
    if result["mode"] == "train":
        return _render("train.html", **shared, **_training(run, manifest, result))
    return _render("eval.html", **shared, **_evaluation(run, manifest, result))


def _names(run: RunFolder) -> dict[str, str]:
    manifest = run.json(MANIFEST)
    return {
        "run": run.path.name,
        "suite": as_typed(run, manifest, manifest["suite_path"]),
        "skill": f"{as_typed(run, manifest, manifest['skill_path'])} {skill_version(manifest)}".strip(),
        "folder": join_words([as_typed(run, manifest, ".")]),
    }


def _training(run: RunFolder, manifest: _Record, result: _Record) -> dict[str, Any]:
    steps = run.json("history.json").get("steps", [])
    versions = stored_versions(run, "initial_skill.md", SCORED_SKILL)
    changed = any(before != after for before, after in versions.values())
    linked = {key for edit in result["edits"] for key in (*edit["fixed"], *edit["broke"])}
    answers = Answers(training_rows(run, steps, changed=changed), linked)
    # Version 0.1 could credit an edit with an item that fails under the exported skill.
    failing = {row.id for row in answers.still_failing}
    edits = [{**edit, "fixed": [key for key in edit["fixed"] if key not in failing]} for edit in result["edits"]]
    has_race = bool(steps and result["validation"])
    # The default search's steps are rivals and no sequence, so a line through them would mean nothing.
    has_curves = has_race and result.get("search") != "race"
    return {
        "steps": steps,
        "changed": changed,
        "held_out_so_far": len(run.predictions(("test_best" if changed else "test_initial") + SO_FAR)),
        "race": race(run, manifest, result, steps) if has_race else None,
        "curves": curves(result["validation"]["baseline"], steps) if has_curves else None,
        "diff": file_diffs(versions, Path(manifest["skill_path"]).name, edits),
        "answers": answers,
    }


def _evaluation(run: RunFolder, manifest: _Record, result: _Record) -> dict[str, Any]:
    gate, scored = result.get("gate") or {}, run.predictions("eval") or run.predictions("eval" + SO_FAR)
    rows = paired("scored", run.predictions("baseline"), scored, ("Baseline", "This skill"))
    if gate.get("baseline"):
        # The gate ran changed items again, so it knows better than one pair of answers.
        judged = {change["id"]: change for change in gate["changes"]}
        for row in rows:
            row.change = change_of(None, row.after.prediction)
            if change := judged.get(row.id):
                row.change, row.note = change["change"], evaluation.rates_sentence(change)
    versions = stored_versions(run, "baseline_skill.md", "skill.md") if gate.get("baseline") else {}
    return {
        "gate": gate,
        "skill": run.text("skill.md"),
        "diff": file_diffs(versions, Path(manifest["skill_path"]).name),
        "answers": Answers(rows),
    }


def comparison_page(comparison: Comparison) -> str:
    runs = (comparison.first, comparison.second)
    before, after = zip(*comparison.pairs, strict=True)
    return _render(
        "comparison.html",
        comparison=comparison,
        runs=[(_names(run), run.json(MANIFEST), run.json(RESULT)) for run in runs],
        caveats=comparison.caveats,
        diff=file_diffs({"": (final_skill(comparison.first), final_skill(comparison.second))}, "The skill's text"),
        answers=Answers(paired("shared", before, after, ("First run", "Second run"))),
    )


def asset(name: str, package: str = "pytest_skillopt.report.page") -> str:
    return (files(package) / "templates" / name).read_text(encoding="utf-8")


def content_policy(style: str, script: str) -> str:
    """Lets a page use this one style sheet and script, and fetch nothing."""
    hashes = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in (style, script))
    return "default-src 'none'; base-uri 'none'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'".format(
        *hashes
    )


def compile_template(name: str) -> None:
    """Ahead of its use, with those that it draws on: that takes a third of a second."""
    _environment().get_template(name)
    for other in re.findall(r'{%-? (?:extends|import|from|include) "([^"]+)"', asset(name)):
        compile_template(other)


def _render(template: str, **facts: Any) -> str:
    style, script = asset("theme.css") + asset("report.css"), asset("report.js")
    page = _environment().get_template(template)
    # Markup has no control characters, so one pass over the page does for all its texts.
    return printable(page.render(style=style, script=script, policy=content_policy(style, script), **facts))


@cache
def _environment() -> Environment:
    import jinja2

    loader = jinja2.FunctionLoader(asset)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    modules = {"wording": wording, "evaluation": evaluation, "grader": grader, "pruning": pruning}
    environment.globals.update(modules, small_suite=small_suite, interval_bar=interval_bar, by_split=by_split)
    environment.globals.update(clip=clip, count=count, one_line=one_line)
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    return environment
