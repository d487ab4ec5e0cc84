"""How often an item passed with one skill, and what it took."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from pytest_skillopt.core.results import Score
from pytest_skillopt.core.types import Outcome, Status, mean_scores
from pytest_skillopt.evidence.designs import Answer
from pytest_skillopt.evidence.statistics import Rate


@dataclass(frozen=True)
class Tally:
    """How often one item passed with one skill."""

    runs: int
    passed: int
    #: Passes for each check; None for one that did not run.
    checks: tuple[int | None, ...]
    soft: float = 0.0
    #: The mean of its rollouts. None where that is not known.
    tokens: float | None = None
    turns: float | None = None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Tally:
        scored = [outcome for outcome in outcomes if outcome.scored]
        checks: list[int | None] = []
        for results in zip(*(outcome.results for outcome in scored), strict=True):
            statuses = [result.status for result in results]
            checks.append(None if Status.SKIPPED in statuses else statuses.count(Status.PASSED))
        passed = sum(outcome.status is Status.PASSED for outcome in scored)
        soft = sum(outcome.soft for outcome in scored) / max(len(scored), 1)
        tokens, turns = (known_mean(getattr(one.rollout, name) for one in scored) for name in ("tokens", "turns"))
        return cls(len(scored), passed, tuple(checks), soft, tokens, turns)

    def __add__(self, other: Tally) -> Tally:
        runs = self.runs + other.runs
        checks = []
        for ours, theirs in zip(self.checks, other.checks, strict=False):
            checks.append(None if ours is None or theirs is None else ours + theirs)
        soft = (self.soft * self.runs + other.soft * other.runs) / max(runs, 1)
        tokens = _pooled((self.tokens, self.runs), (other.tokens, other.runs))
        turns = _pooled((self.turns, self.runs), (other.turns, other.runs))
        return Tally(runs, self.passed + other.passed, tuple(checks), soft, tokens, turns)

    def check(self, index: int) -> Rate:
        passes = self.checks[index] if index < len(self.checks) else None
        return Rate(0, 0) if passes is None else Rate(passes, self.runs)

    @property
    def rate(self) -> Rate:
        return Rate(self.passed, self.runs)

    @property
    def answer(self) -> Answer | None:
        """All its runs as one."""
        return Answer(self.rate.share, self.soft) if self.runs else None

    @property
    def ran(self) -> list[int]:
        """The indexes of the checks that ran."""
        return [index for index, passes in enumerate(self.checks) if passes is not None]

    @property
    def rates(self) -> list[Rate]:
        """The item's rate, then each check's."""
        return [self.rate, *map(self.check, range(len(self.checks)))]

    @property
    def has_effort(self) -> bool:
        return bool(self.tokens or self.turns)

    @property
    def wavers(self) -> bool:
        return any(0 < rate.passed < rate.runs for rate in self.rates)


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _pooled(*means: tuple[float | None, int]) -> float | None:
    known = [(mean, runs) for mean, runs in means if mean is not None and runs]
    return sum(mean * runs for mean, runs in known) / sum(runs for _, runs in known) if known else None


def score(tallies: Iterable[Tally]) -> Score:
    """Counting every run."""
    total = sum(tallies, Tally(0, 0, ()))
    if not total.runs:
        return mean_scores(())
    return Score(hard=total.rate.share, soft=round(total.soft, 12), passed=total.passed, items=total.runs)


def score_by_item(tallies: Sequence[Tally]) -> Score:
    """Each item weighs the same, however often it was run. `passed` and `items` count runs."""
    found, ran = score(tallies), [tally for tally in tallies if tally.runs]
    if ran:
        found.hard = round(fmean(tally.rate.share for tally in ran), 12)
    return found
