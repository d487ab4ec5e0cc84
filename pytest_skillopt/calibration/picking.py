"""Choosing the stored answers whose marks would teach most about the grader."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pytest_skillopt.calibration.labels import Case, Label
from pytest_skillopt.checks.grader import ON_ABSENCE, ON_THE_WHOLE, RUBRIC_PREFIX
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Status
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.loading import runs_of

LATEST_RUNS = 20
#: How many answers are offered at a sitting.
TO_MARK = 20


@dataclass
class Graded:
    case: Case
    #: Each verdict that a grader has given on it.
    verdicts: set[bool] = field(default_factory=set)
    #: A pass that no quote backs, or a verdict against all of the item's other checks.
    doubtful: bool = False

    @property
    def group(self) -> tuple[str, bool]:
        return self.case.rubric, True in self.verdicts


def rubrics_of(suite: Suite) -> set[str]:
    items = suite.items
    return {check.value for item in items for check in item.checks if check.type == "grader" and not check.skip}


def unmarked(suite: Suite, output: Path, labels: Sequence[Label]) -> list[Graded]:
    """The graded answers of the suite's latest runs, for rubrics that it still has, less those already marked."""
    rubrics = rubrics_of(suite)
    marked = {label.case.key for label in labels}
    found: dict[str, Graded] = {}
    for run in islice(runs_of(suite.root, output), LATEST_RUNS):
        for case, passed, doubtful in _graded_in(run):
            if case.rubric in rubrics and case.key not in marked:
                graded = found.setdefault(case.key, Graded(case))
                graded.verdicts.add(passed)
                graded.doubtful |= doubtful
    return list(found.values())


def pick(candidates: Sequence[Graded], labels: Sequence[Label], number: int) -> list[Case]:
    """First those graded both ways. Then as many passes as failures, spread over the rubrics, doubtful ones first."""
    verdicts = Counter(label.passed for label in labels)
    groups = Counter((label.case.rubric, label.passed) for label in labels)
    prompts = Counter(label.case.prompt for label in labels)
    left = {graded.case.key: graded for graded in candidates}

    def urgency(key: str) -> tuple[object, ...]:
        graded = left[key]
        balance = (verdicts[graded.group[1]], groups[graded.group])
        return -len(graded.verdicts), *balance, not graded.doubtful, prompts[graded.case.prompt], key

    picked: dict[str, Case] = {}
    while left and len(picked) < number:
        key = min(left, key=urgency)
        graded = left.pop(key)
        verdicts[graded.group[1]] += 1
        groups[graded.group] += 1
        prompts[graded.case.prompt] += 1
        picked[key] = graded.case
    # In the order of their hashes, since the order of picking would give the verdicts away.
    return [picked[key] for key in sorted(picked)]


def _graded_in(run: RunFolder) -> Iterator[tuple[Case, bool, bool]]:
    for path in sorted(run.path.glob("predictions/*.jsonl")):
        for row in run.predictions(path.stem):
            scored = [check for check in row["evidence"] if check["status"] in (Status.PASSED, Status.FAILED)]
            work = tuple(row.get("trajectory", ())), row.get("files_written", {})
            # A rollout that gave no answer fails its checks with no word from the grader.
            if not (row["predicted_answer"] or any(work)):
                continue
            for check in scored:
                if check["type"] != "grader":
                    continue
                rubric = check["expected"].removeprefix(RUBRIC_PREFIX)
                case = Case(row["prompt"], row["predicted_answer"], rubric, *work)
                alone = len(scored) > 1 and sum(other["status"] == check["status"] for other in scored) == 1
                unquoted = check["evidence"].rstrip(")").endswith((ON_ABSENCE, ON_THE_WHOLE))
                yield case, check["status"] == Status.PASSED, alone or unquoted
