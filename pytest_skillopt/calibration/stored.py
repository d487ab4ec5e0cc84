"""The answers that a suite's runs had graded, and what those verdicts already say of the grader."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pytest_skillopt.calibration.labels import Case, Label
from pytest_skillopt.calibration.measuring import Judged, figures
from pytest_skillopt.calibration.wording import agreement_line
from pytest_skillopt.checks.grader import ON_ABSENCE, ON_THE_WHOLE, RUBRIC_PREFIX
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Status
from pytest_skillopt.runs import Manifest, load_manifest
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.runs.loading import runs_of
from pytest_skillopt.suites.grading import read_agreements

LATEST_RUNS = 20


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


class StoredAnswers:
    """The graded answers of the suite's latest runs, for rubrics that it still has."""

    def __init__(self, suite: Suite, output: Path) -> None:
        self._suite, self._output = suite, output
        self._graded: dict[str, Graded] = {}
        #: Of the newest run that graded any. Its grader is the one in question.
        self.latest: Manifest | None = None
        #: That grader's newest verdict on each answer.
        self._verdicts: dict[str, bool] = {}
        rubrics = rubrics_of(suite)
        for run in islice(runs_of(suite.root, output), LATEST_RUNS):
            manifest = load_manifest(run)
            # A gate's baseline may have a grader of its own, and answers do not say which one judged them.
            graders = {name for role, name in manifest.models.items() if role.endswith("grader")}
            for case, passed, doubtful in _graded_in(run):
                if case.rubric not in rubrics:
                    continue
                self.latest = self.latest or manifest
                graded = self._graded.setdefault(case.key, Graded(case))
                graded.verdicts.add(passed)
                graded.doubtful |= doubtful
                if graders == {self.latest.models.get("grader")}:
                    self._verdicts.setdefault(case.key, passed)

    def unmarked(self, labels: Sequence[Label]) -> list[Graded]:
        marked = {label.case.key for label in labels}
        return [graded for key, graded in self._graded.items() if key not in marked]

    def agreement(self, labels: Sequence[Label]) -> str:
        """In words, from stored verdicts and so for nothing. It is "" until one of them has a label."""
        suite = self._suite
        learned = read_agreements(suite.root).learned_from if suite.grading.instructions else ()
        usable = (label for label in labels if label.case.key in self._verdicts and label.case.key not in learned)
        judged = [Judged(label, self._verdicts[label.case.key], "") for label in usable]
        if not (judged and self.latest):
            return ""
        grader = self.latest.models["grader"]
        return agreement_line({"grader": grader, "scripted": grader.startswith("scripted"), **figures(judged)})

    def calibrate_command(self) -> str:
        """With the settings that the latest run's flags gave, since those may be what chose its grader."""
        flags = [f"--set={text}" for text in (self.latest.overrides if self.latest else ())]
        if self._output != Path.cwd() / "outputs":
            flags.append(f"--output={relative(self._output)}")
        return command_line("pytest-skillopt", "calibrate", self._suite.root, "--mark=0", *flags)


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
