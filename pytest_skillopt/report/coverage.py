"""Coverage in words and tables, for the terminal and the reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_skillopt.core.paths import join_words, relative
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.report.markup import aligned, bullets, plain, table
from pytest_skillopt.report.wording import some
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.next_step import flags_of, grow_uncovered
from pytest_skillopt.runs.of_evaluation import CoverageRecord, Section
from pytest_skillopt.runs.of_training import Cut

ROWS_SHOWN, NAMES_SHOWN, ITEMS_A_ROW = 60, 12, 3
MEANINGS = {
    "needed": "an item fails without it",
    "harmful": "an item passes only without it",
    "redundant": "another part covers for it, and both cannot go",
    "untested": "no item notices when it is gone",
    "unclear": "its effect could not be told from noise, or the run ended first",
}
OTHER_SKILL = "the commands below work on the suite's own skill, so promote or copy this one first"
#: The rows that a long table keeps first.
_URGENCY = ("harmful", "redundant", "unclear", "untested", "needed")


def headline(coverage: CoverageRecord) -> str:
    share = f"{'' if coverage.complete else 'at least '}{coverage.percent:g}%"
    tokens = f"{coverage.needed_tokens:,} of about {coverage.tokens:,} tokens"
    return f"coverage: {share} of the skill is needed by {count(coverage.items, 'item')} ({tokens})"


def failure(record: RunRecord) -> str:
    """Why coverage fails the run, or ""."""
    coverage = record.coverage
    if not coverage or not coverage.under_minimum or not record.is_complete:
        return ""
    return f"coverage fails: {coverage.percent:g}% is under the minimum of {coverage.fail_under:g}%"


def place(section: Cut) -> str:
    return f"{section.file}:{line_range(section)}"


def line_range(section: Cut) -> str:
    first, last = section.lines
    return str(first) if first == last else f"{first}-{last}"


def findings(coverage: CoverageRecord, most: int | None = NAMES_SHOWN) -> list[str]:
    lines = []
    if idle := coverage.pass_without_skill:
        names = some([one_line(key, 80) for key in idle], most)
        lines.append(f"passing with no skill, and so testing nothing of it: {names}")
    unguarded = [section for section in coverage.sections if section.changed and section.state != "needed"]
    if unguarded:
        names = some([f"{one.title} ({place(one)}, {one.state})" for one in unguarded], most)
        lines.append(f"changed since the baseline, and needed by no test: {names}")
    return lines


class Group(NamedTuple):
    """The parts in one state."""

    state: str
    #: Where its bar starts and how wide it is, as shares of the skill's tokens.
    start: float
    share: float
    indexes: list[int]


def groups(coverage: CoverageRecord) -> Iterator[Group]:
    """Each state that occurs, the most urgent first."""
    start = 0.0
    for state in _URGENCY:
        if indexes := [index for index, section in enumerate(coverage.sections) if section.state == state]:
            share = sum(coverage.sections[index].tokens for index in indexes) / (coverage.tokens or 1)
            yield Group(state, start, share, indexes)
            start += share


def terminal_lines(record: RunRecord) -> list[str]:
    coverage = record.coverage
    if not coverage:
        return []
    shown = _most_urgent(coverage.sections, ROWS_SHOWN)
    rows = [["Part", "Lines", "Tokens", "State", "Items"]]
    file = coverage.sections[0].file
    for section in shown:
        if section.file != file:
            file = section.file
            rows.append([one_line(f"in {file}:", 80), "", "", "", ""])
        rows.append([one_line(section.title, 44), line_range(section), *_cells(coverage, section, ITEMS_A_ROW)])
    lines = [headline(coverage), *(f"  {line}" for line in aligned(rows, "<>><<"))]
    if left_out := len(coverage.sections) - len(shown):
        lines.append(f"  and {count(left_out, 'more part')} in the report")
    return lines + findings(coverage)


def commands(record: RunRecord, start: Path = Path()) -> dict[str, str]:
    """By purpose, those that act on an evaluation's coverage, with its suite, split and models."""
    manifest, coverage = record.manifest, record.coverage
    if not coverage or not coverage.complete or record.mode != "eval":
        return {}
    states = {section.state for section in coverage.sections}
    suite, found = relative(record.suite_path, start), {}
    if "untested" in states:
        found["draft items for the untested parts"] = grow_uncovered(manifest, suite)
    if states & {"harmful", "redundant"}:
        flags = flags_of(manifest)
        found["drop the harmful and redundant parts"] = [
            "pytest",
            "--skillopt-train",
            suite,
            "--skillopt-prune",
            *flags,
        ]
    return {purpose: join_words(words) for purpose, words in found.items()}


def advice(record: RunRecord) -> list[str]:
    lines = [f"to {purpose}: {command}" for purpose, command in commands(record).items()]
    return [OTHER_SKILL, *lines] if lines and record.coverage and not record.coverage.suites_own_skill else lines


def markdown_blocks(record: RunRecord, most: int | None) -> list[str]:
    coverage = record.coverage
    if not coverage:
        return []
    shown = _most_urgent(coverage.sections, most)
    rows = [[section.title, place(section), *_cells(coverage, section, NAMES_SHOWN)] for section in shown]
    left_out = len(coverage.sections) - len(shown)
    return [
        f"**{plain(failure(record))}**" if failure(record) else "",
        f"**{plain(headline(coverage))}**",
        table(["Part", "Lines", "Tokens", "State", "Items"], rows),
        f"{left_out} more are in report.md." if left_out else "",
        bullets(findings(coverage, most)),
    ]


def _most_urgent(sections: Sequence[Section], most: int | None) -> list[Section]:
    """In the order of the text."""
    kept = sorted(range(len(sections)), key=lambda index: _URGENCY.index(sections[index].state))[:most]
    return [sections[index] for index in sorted(kept)]


def _cells(coverage: CoverageRecord, section: Section, most: int) -> list[str]:
    notes = [some([one_line(key, 40) for key in section.items], most)]
    if section.state == "redundant":
        others = [one_line(coverage.sections[index].title, 30) for index in section.covered_by]
        notes.append(f"(covered by {some(others, 2)})")
    if section.state == "needed" and section.harms:
        notes.append(f"(but breaks {some([one_line(key, 40) for key in section.harms], most)})")
    return [f"{section.tokens:,}", section.state, " ".join(notes)]
