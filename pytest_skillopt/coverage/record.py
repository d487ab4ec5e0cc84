"""Coverage as a run stores it: `coverage` in result.json, and the text that the HTML report colours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pytest_skillopt.core.types import Outcome, Skill
from pytest_skillopt.coverage.measuring import Coverage, State
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.report.coverage import COVERAGE_TEXTS
from pytest_skillopt.skills.parts import Part, parts_of


async def measure_and_record(
    run: Run,
    coverage: Coverage,
    known: Iterable[Outcome] = (),
    *,
    minimum: float | None = None,
    earlier: Skill | None = None,
) -> None:
    """Measure coverage, and put it in the run's result.

    A run that stops early still records what it found. `earlier` is the baseline's skill.
    """
    try:
        await coverage.measure(known)
    finally:
        record = _record(coverage, run.plan.skill_path.name, minimum, earlier)
        run.result["coverage"] = {**record, "suites_own_skill": run.plan.skill == run.plan.suite.skill}
        run.folder.write_json(COVERAGE_TEXTS, {"texts": [part.text for part in coverage.parts]})
    if not coverage.finished:
        run.caveats.append(
            f"Coverage ended at its limit of {coverage.trials.rollouts:,} rollouts, so some parts are unclear. "
            "Too many items flip from one run to the next; --skillopt-repeats names them."
        )


def _record(coverage: Coverage, skill_file: str, minimum: float | None, earlier: Skill | None) -> dict[str, Any]:
    total = sum(part.tokens for part in coverage.parts)
    needed = sum(part.tokens for part in coverage.having(State.NEEDED))
    percent = round(100 * needed / total, 1) if total else 0.0
    unchanged = {_words(part) for part in parts_of(earlier)} if earlier else None
    sections = []
    for part in coverage.parts:
        changed = None if unchanged is None else _words(part) not in unchanged
        where = {"file": part.file or skill_file, "title": part.title, "lines": part.lines, "tokens": part.tokens}
        sections.append({**where, **_evidence(coverage, part), "changed": changed})
    return {
        "percent": percent,
        "tokens": total,
        "needed_tokens": needed,
        "items": len(coverage.items),
        "complete": coverage.finished,
        "fail_under": minimum,
        "under_minimum": minimum is not None and percent < minimum,
        "pass_without_skill": coverage.pass_without_skill,
        "sections": sections,
    }


def _evidence(coverage: Coverage, part: Part) -> dict[str, Any]:
    covers = {cover: ids for cover, ids in coverage.covers.items() if part in cover}
    items = {
        State.NEEDED: coverage.needed_by[part],
        State.HARMFUL: coverage.harms[part],
        State.REDUNDANT: list(dict.fromkeys(key for ids in covers.values() for key in ids)),
        State.UNCLEAR: coverage.doubts[part],
        State.UNTESTED: [],
    }
    others = {coverage.parts.index(other) for cover in covers for other in cover if other != part}
    state = coverage.state(part)
    return {"state": state, "items": items[state], "harms": coverage.harms[part], "covered_by": sorted(others)}


def _words(part: Part) -> str:
    """A part that was only moved or wrapped anew has not changed."""
    return " ".join(part.text.split())
