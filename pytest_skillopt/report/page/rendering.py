"""Filling the templates. Whatever goes into one is escaped, with its control characters spelt out."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from pytest_skillopt.core.paths import join_words, relative
from pytest_skillopt.core.text import clip, count, one_line, printable
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.report import coverage, evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats, grader_caveats
from pytest_skillopt.report.comparison import TwoRuns
from pytest_skillopt.report.diagnosis import diagnose
from pytest_skillopt.report.next_steps import next_steps, scoring, working_folder
from pytest_skillopt.report.overview import HEADER, Overview, shared_caveats
from pytest_skillopt.report.page.answers import Answers, by_split, effort
from pytest_skillopt.report.page.curves import curves, interval_bar
from pytest_skillopt.report.page.diff import file_diffs, stored_versions
from pytest_skillopt.report.page.previews import Previews
from pytest_skillopt.report.page.rows import candidate_rows, evaluation_rows, row_of, training_rows
from pytest_skillopt.runs import RunRecord, load_steps
from pytest_skillopt.runs.folder import COVERAGE_TEXTS, INITIAL_SKILL, SCORED_SKILL, SO_FAR
from pytest_skillopt.runs.loading import load_refusals


def run_page(record: RunRecord, *, served: bool = False) -> str:
    """A page that is `served` cannot link into the run's folder."""
    # These have places of their own.
    elsewhere = {wording.RUN_TYPES[record.run_type], *grader_caveats(record.manifest)}
    return _render(
        f"{record.mode}.html",
        manifest=record.manifest,
        result=record,
        names=_names(record),
        caveats=[text for text in caveats(record) if text not in elsewhere],
        diagnoses=diagnose(record),
        previews=Previews([record.path], served=served),
        next_steps={"": next_steps(record)},
        working_folder=working_folder(record),
        triggers=wording.trigger_lines(record.folder),
        **(_training(record) if record.mode == "train" else _evaluation(record)),
    )


def _names(record: RunRecord) -> dict[str, str]:
    manifest = record.manifest

    def as_typed(path: str) -> str:
        """A path that is recorded from the run's folder, as seen from where the command ran."""
        return relative(os.path.normpath(record.path / path), os.path.normpath(record.path / manifest.working_folder))

    return {
        "run": record.path.name,
        "suite": as_typed(manifest.suite_path),
        "skill": f"{as_typed(manifest.skill_path)} {manifest.skill_version}".strip(),
        "folder": join_words([as_typed(".")]),
    }


def _training(record: RunRecord) -> dict[str, Any]:
    run, steps = record.folder, load_steps(record.folder)
    versions = stored_versions(run, INITIAL_SKILL, SCORED_SKILL)
    changed = any(before != after for before, after in versions.values())
    linked = {key for edit in record.edits for key in (*edit.fixed, *edit.broke)}
    return {
        "steps": steps,
        "changed": changed,
        "scoring": join_words(scoring(record)),
        "contrasts": candidate_rows(run, steps),
        "held_out_so_far": len(run.predictions(("test_best" if changed else "test_initial") + SO_FAR)),
        "diff": file_diffs(versions, record.skill_path.name, record.edits),
        "answers": Answers(training_rows(run, steps, changed=changed), linked),
    }


def _evaluation(record: RunRecord) -> dict[str, Any]:
    run, gate = record.folder, record.gate
    versions = stored_versions(run, "baseline_skill.md", "skill.md") if gate and gate.baseline else {}
    return {
        "gate": gate,
        "skill": run.text("skill.md"),
        "diff": file_diffs(versions, record.skill_path.name),
        "answers": Answers(evaluation_rows(record)),
    }


def comparison_page(comparison: TwoRuns) -> str:
    runs, sides = (comparison.first, comparison.second), ("First run", "Second run")
    is_worse = comparison.shared.verdict is Verdict.WORSE
    return _render(
        "comparison.html",
        comparison=comparison,
        runs=[(_names(run), run) for run in runs],
        caveats=comparison.caveats,
        previews=Previews([comparison.second.path, comparison.first.path]),
        diff=file_diffs(comparison.versions, comparison.second.skill_path.name),
        answers=Answers([row_of("shared", before, after, sides) for before, after in comparison.pairs]),
        next_steps={f"From the {'first' if is_worse else 'second'} run": next_steps(runs[not is_worse])},
    )


def index_page(overview: Overview, folder: Path) -> str:
    """A whole command, with links from `folder` to each suite's report."""
    links = {record.suite: quote(relative(record.path / "report.html", folder)) for record in overview.records}
    return _render(
        "index.html",
        overview=overview,
        header=HEADER,
        links=links,
        caveats=shared_caveats(overview.records),
        next_steps={record.suite: next_steps(record)[:1] for record in overview.in_full or overview.records[:1]},
    )


def asset(name: str, package: str = "pytest_skillopt.report.page") -> str:
    return (files(package) / "templates" / name).read_text(encoding="utf-8")


def content_policy(style: str, script: str) -> str:
    """Lets a page use this one style sheet and script, and fetch nothing."""
    digests = (hashlib.sha256(text.encode()).digest() for text in (style, script))
    styles, scripts = (f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return f"default-src 'none'; base-uri 'none'; img-src data:; style-src {styles}; script-src {scripts}"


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
def _environment() -> jinja2.Environment:
    loader = jinja2.FunctionLoader(asset)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    modules = (coverage, evaluation, pruning, small_suite, wording)
    functions = (by_split, clip, count, curves, effort, grader_caveats, interval_bar, load_refusals, one_line, pairwise)
    environment.globals.update({each.__name__.rpartition(".")[2]: each for each in (*modules, *functions)})
    environment.globals["COVERAGE_TEXTS"] = COVERAGE_TEXTS
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    return environment
