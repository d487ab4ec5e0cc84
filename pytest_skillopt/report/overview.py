"""A whole command in one table: a row for each skill, with totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from pytest_skillopt.core.suite import NotRun
from pytest_skillopt.core.text import count, from_here, one_line
from pytest_skillopt.evidence.effort import Effort
from pytest_skillopt.report import evaluation, pruning, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.markdown import suite_summary
from pytest_skillopt.report.markup import aligned, plain, table
from pytest_skillopt.runs import RunRecord

#: With more skills than this, those that need no attention have only their row.
SHOWN_IN_FULL = 3
CAVEATS_SHOWN, NAME_CHARS, RESULT_CHARS = 4, 40, 48


class Row(NamedTuple):
    skill: str
    decision: str = ""
    score: str = ""
    tokens: str = ""
    turns: str = ""
    calls: str = ""
    cost: str = ""
    result: str = ""


HEADER = Row("Skill", "Ship", "Passed", "Tokens/task", "Turns/task", "Calls", "Cost", "Result")


@dataclass(frozen=True)
class Overview:
    #: The worst first.
    records: Sequence[RunRecord]
    #: By name, why each suite that left no record stopped.
    stopped: Mapping[str, str] = field(default_factory=dict)
    not_run: Sequence[NotRun] = ()

    @property
    def rows(self) -> list[Row]:
        left = sorted(self.not_run, key=lambda one: (one.reason == "unaffected", not one.changed, one.name))
        return [
            *(Row(name, "unsure", result=f"stopped: {from_here(why)}") for name, why in self.stopped.items()),
            *(Row(one.suite, one.decision.ship, *_figures([one]), _result(one)) for one in self.records),
            *(Row(one.name, "not run", result=_why_not(one)) for one in left),
        ]

    @property
    def short_rows(self) -> list[Row]:
        """For one screen: many skills that were left out for one reason share a row."""
        groups = self._not_run_groups(SHOWN_IN_FULL + 1)
        shared = [Row(count(len(names), "skill"), "not run", result=why) for why, names in groups.items()]
        return [*(row for row in self.rows if row.result not in groups), *shared]

    def not_run_lines(self, fewest: int = SHOWN_IN_FULL + 1) -> list[str]:
        """The names behind each shared row."""
        return [f"not run ({why}): {', '.join(names)}" for why, names in self._not_run_groups(fewest).items()]

    def _not_run_groups(self, fewest: int) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for skill in sorted(self.not_run, key=lambda one: (not one.changed, one.name)):
            groups.setdefault(_why_not(skill), []).append(skill.name)
        return {why: names for why, names in groups.items() if len(names) >= fewest}

    @property
    def total(self) -> Row:
        decisions = Counter(row.decision for row in self.rows)
        tally = [f"{decisions[word]} {word}" for word in ("no", "unsure", "yes", "not run") if decisions[word]]
        return Row("Total", "", *_figures(self.records), ", ".join(tally))

    @property
    def is_one_suite(self) -> bool:
        """Its own summary then says all that the table would."""
        return len(self.records) + len(self.stopped) == 1 and not self.not_run

    @property
    def in_full(self) -> list[RunRecord]:
        are_few = len(self.records) + len(self.not_run) <= SHOWN_IN_FULL
        return [one for one in self.records if are_few or _needs_reading(one)]

    @property
    def in_brief(self) -> list[RunRecord]:
        shown = {one.suite for one in self.in_full}
        return [one for one in self.records if one.suite not in shown]

    def terminal_table(self) -> list[str]:
        rows = (HEADER, *self.short_rows, self.total)
        fitted = [
            r._replace(skill=one_line(r.skill, NAME_CHARS), result=one_line(r.result, RESULT_CHARS)) for r in rows
        ]
        return aligned(fitted, "<<>>>>>")

    def brief_caveats(self) -> list[str]:
        """Of the suites that have only a row."""
        lines = [f"caveat for {line}" for line in shared_caveats(self.in_brief)]
        more = [f"{count(len(rest), 'more caveat')} in the reports"] if (rest := lines[CAVEATS_SHOWN:]) else []
        return [one_line(line, 300) for line in (*lines[:CAVEATS_SHOWN], *more)]

    def markdown(self) -> str:
        blocks = [table(HEADER, self.rows if self.is_one_suite else [*self.short_rows, self.total])]
        blocks += map(plain, self.not_run_lines())
        blocks += [f"### {plain(name)}: stopped\n\n{plain(from_here(why))}" for name, why in self.stopped.items()]
        blocks += map(suite_summary, self.in_full)
        if brief := self.in_brief:
            blocks += map(plain, self.brief_caveats())
            blocks += [f"<details><summary>{count(len(brief), 'skill')} that passed</summary>"]
            blocks += [*map(suite_summary, brief), "</details>"]
        return "\n\n".join(block.strip() for block in blocks) + "\n"


def shared_caveats(records: Sequence[RunRecord]) -> list[str]:
    """One that several suites have is said once."""
    whose: dict[str, list[str]] = {}
    for record in records:
        for text in caveats(record):
            whose.setdefault(text, []).append(record.suite)
    return [f"{wording.some(names, 2)}: {from_here(text)}" for text, names in whose.items()]


def _needs_reading(record: RunRecord) -> bool:
    """Something is wrong, or the command asked for more than a row holds."""
    gate = record.gate
    if not gate or record.exit_code or record.decision.ship == "no":
        return True
    return bool(gate.drifted or gate.accepted or record.comparison or record.coverage or record.repeats)


def _why_not(skill: NotRun) -> str:
    if skill.reason == "unaffected":
        return "the change cannot affect it"
    return "changed, but it has no tests" if skill.changed else "it has no tests"


def _result(record: RunRecord) -> str:
    if not record.is_complete:
        return f"{record.status}: {from_here(record.message)}"
    return evaluation.in_brief(record) if record.mode == "eval" else pruning.conclusion(record)[0]


def _figures(records: Sequence[RunRecord]) -> tuple[str, str, str, str, str]:
    """Those of one suite, or of several together. A figure from before shows only if each suite has one."""
    passed = _passed([score for score in map(_scores, records) if score])
    efforts = [record.effort for record in records if record.effort]
    usage = {f"{record.suite} {role}": used for record in records for role, used in record.usage.items()}
    calls = f"{sum(used.calls for used in usage.values()):,}"
    cost = wording.total_cost(usage).removeprefix("cost ")
    return passed, _effort(efforts, "tokens", ",.0f"), _effort(efforts, "turns", ".1f"), calls, cost


class _Passed(NamedTuple):
    """In items, however many answers each has."""

    before: float | None
    after: float
    items: int


def _scores(record: RunRecord) -> _Passed | None:
    if record.score:
        items = record.score.items // (record.repeats.k if record.repeats else 1)
        baseline = record.gate and record.gate.baseline
        return _Passed(baseline.score.share * items if baseline else None, record.score.share * items, items)
    if figure := record.held_out or record.on_suite:
        # A share weighs families alike, and one answer to each item is simply counted.
        before, after = (figure.items * side.passed / side.items for side in (figure.baseline, figure.best))
        return _Passed(before, after, figure.items)
    return None


def _passed(scores: Sequence[_Passed]) -> str:
    if not scores:
        return ""
    before, items = [one.before for one in scores if one.before is not None], sum(one.items for one in scores)
    sides = [*([sum(before)] if len(before) == len(scores) else []), sum(one.after for one in scores)]
    return " → ".join(f"{wording.items_passed(side)}/{items}" for side in sides)


def _effort(efforts: Sequence[Effort], measure: str, spec: str) -> str:
    known = [one for one in efforts if getattr(one.best, measure) is not None]
    if not known:
        return ""
    sides = [[getattr(side, measure, None) for side in (one.baseline, one.best)] for one in known]
    means = [fmean(side, [one.items for one in known]) for side in zip(*sides, strict=True) if None not in side]
    return " → ".join(dict.fromkeys(format(mean, spec) for mean in means))
