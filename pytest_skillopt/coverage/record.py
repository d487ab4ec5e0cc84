"""Coverage as a run stores it: `coverage` in result.json, and the text that the HTML report colours."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pytest_skillopt.core.types import Outcome, Skill
from pytest_skillopt.coverage.measuring import Coverage, State
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.folder import COVERAGE_TEXTS
from pytest_skillopt.runs.of_evaluation import CoverageRecord, Section
from pytest_skillopt.skills.parts import Part, parts_of


async def measure(
    run: Run, known: Iterable[Outcome], *, minimum: float | None = None, earlier: Skill | None = None
) -> Coverage:
    """The coverage of the run's skill by its items. `known` are their outcomes, and `earlier` the baseline's skill."""
    coverage = Coverage(run, run.plan.items)
    with recording(run, coverage, minimum, earlier):
        await coverage.measure(known)
    return coverage


@contextmanager
def recording(
    run: Run, coverage: Coverage, minimum: float | None = None, earlier: Skill | None = None
) -> Iterator[None]:
    """Put the coverage in the run's record, as far as it has got if the run stops."""
    try:
        yield
    finally:
        run.record.coverage = _record(run.plan, coverage, minimum, earlier)
        run.folder.write_json(COVERAGE_TEXTS, {"texts": [part.text for part in coverage.parts]})
    if not coverage.finished:
        run.caveats.append(
            f"Coverage ended at its limit of {coverage.trials.rollouts:,} rollouts, so some parts are unclear. "
            "Too many items flip from one run to the next; --skillopt-repeats names them."
        )


def _record(plan: Plan, coverage: Coverage, minimum: float | None, earlier: Skill | None) -> CoverageRecord:
    total = sum(part.tokens for part in coverage.parts)
    needed = sum(part.tokens for part in coverage.having(State.NEEDED))
    percent = round(100 * needed / total, 1) if total else 0.0
    unchanged = {_words(part) for part in parts_of(earlier)} if earlier else None
    return CoverageRecord(
        percent=percent,
        tokens=total,
        needed_tokens=needed,
        items=len(coverage.items),
        complete=coverage.finished,
        fail_under=minimum,
        under_minimum=minimum is not None and percent < minimum,
        pass_without_skill=coverage.pass_without_skill,
        sections=[_section(coverage, part, plan.skill_path.name, unchanged) for part in coverage.parts],
        suites_own_skill=plan.skill == plan.suite.skill,
    )


def _section(coverage: Coverage, part: Part, skill_file: str, unchanged: set[str] | None) -> Section:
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
    return Section(
        file=part.file or skill_file,
        title=part.title,
        lines=part.lines,
        tokens=part.tokens,
        state=state,
        items=items[state],
        harms=coverage.harms[part],
        covered_by=sorted(others),
        changed=None if unchanged is None else _words(part) not in unchanged,
    )


def _words(part: Part) -> str:
    """A part that was only moved or wrapped anew has not changed."""
    return " ".join(part.rule.split())
