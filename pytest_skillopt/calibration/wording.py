"""A calibration's results as lines for the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.calibration.measuring import TOLERANCE
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.report.caveats import agreement_words
from pytest_skillopt.report.wording import dollars
from pytest_skillopt.runs import Decision
from pytest_skillopt.runs.manifest import TRUSTED_KAPPA, Measured

Record = Mapping[str, Any]
RUBRICS_SHOWN, DISAGREEMENTS_SHOWN = 20, 10


def _agreement(record: Record) -> str:
    return agreement_words(Measured.model_validate(record))


def agreement_line(record: Record) -> str:
    line = f"{record['grader']} agrees with {_agreement(record)}."
    return f"{line} The grader was scripted, so this proves the mechanics only." if record["scripted"] else line


def measured_lines(record: Record) -> list[str]:
    return [agreement_line(record), "", *_rubric_table(record["rubrics"]), *_disagreements(record["disagreements"])]


def _figures(record: Record) -> str:
    kappa = "-"
    if record["kappa"] is not None:
        low, high = record["kappa_ci95"]
        kappa = f"{record['kappa']:.2f} ({low:.2f} to {high:.2f})"
    errors = f"{record['false_passes']:>10}  {record['false_fails']:>10}"
    return f"{record['labels']:>6}  {record['agreement']:>5.0%}  {kappa:<22}{errors}"


_HEADINGS = f"labels  agree  {'kappa (95% interval)':<22}false pass  false fail"


def _rubric_table(rubrics: Sequence[Record]) -> list[str]:
    worst_first = sorted(rubrics, key=lambda rubric: -rubric["false_passes"] - rubric["false_fails"])
    lines = [f"{_HEADINGS}  rubric"]
    lines += [f"{_figures(rubric)}  {one_line(rubric['rubric'], 55)}" for rubric in worst_first[:RUBRICS_SHOWN]]
    if len(rubrics) > RUBRICS_SHOWN:
        lines.append(f"and {count(len(rubrics) - RUBRICS_SHOWN, 'more rubric')}, which --json lists")
    return lines


def _disagreements(disagreements: Sequence[Record]) -> list[str]:
    lines = []
    for one in disagreements[:DISAGREEMENTS_SHOWN]:
        lines += ["", f"{one['kind']} at {one['place']}"]
        shown = {"rubric": one["rubric"], "prompt": one["prompt"], "answer": one["answer"], "grader": one["evidence"]}
        lines += [f"  {name}: {one_line(text, 200)}" for name, text in shown.items()]
    if len(disagreements) > DISAGREEMENTS_SHOWN:
        lines.append(f"and {count(len(disagreements) - DISAGREEMENTS_SHOWN, 'more disagreement')}, which --json lists")
    return [*lines, ""]


def comparison_lines(records: Sequence[Record], agreeing: Sequence[Record], cheapest: Record | None) -> list[str]:
    lines = [f"{_HEADINGS}  {'1,000 verdicts':>14}  grader"]
    for record in records:
        missing = f" (no verdict on {record['ungraded']:,})" if record["ungraded"] else ""
        scripted = " (mechanics only)" if record["scripted"] else ""
        lines.append(
            f"{_figures(record)}  {dollars(record['cost_per_1000']):>14}  {record['grader']}{missing}{scripted}"
        )
    rule = f"a kappa of {TRUSTED_KAPPA} or more, within {TOLERANCE * 100:.0f} points of the best"
    unpriced = ", ".join(record["grader"] for record in agreeing if record["cost_per_1000"] is None)
    if cheapest:
        lines.append(f"The cheapest that agrees ({rule}) is {cheapest['grader']}.")
    if unpriced:
        lines.append(f"These agree ({rule}) and have no known price: {unpriced}. Pass --price.")
    if not agreeing:
        lines.append(f"None agrees ({rule}). Try --improve, or make the rubrics more exact.")
    return lines


def improvement_lines(record: Record, decision: Decision) -> list[str]:
    sizes = record["splits"]
    lines = [
        f"Trained the instructions on {sizes['train']:,} labels, chose with {sizes['val']:,} and held out "
        f"{sizes['test']:,}.",
        f"  before: {_agreement(record['before'])}",
    ]
    if record["verdict"] == "unchanged":
        return [*lines, "The search found no better instructions, so nothing was changed."]
    lines.append(f"  after:  {_agreement(record['after'])}")
    if record["after"]["agreement"] <= record["before"]["agreement"]:
        return [*lines, f"That is no better, so nothing was changed. The instructions tried are in {record['run']}."]
    if not record["adopted"]:
        return [*lines, f"{decision.reason} So nothing was changed. Mark more answers, or pass --force."]
    return [*lines, f"Wrote {record['instructions']}. Read it. The earlier text and a report are in {record['run']}."]
