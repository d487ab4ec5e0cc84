"""The `evaluation` section."""

from __future__ import annotations

from typing import Literal

from pydantic import field_validator

from pytest_skillopt.core.settings.base import Section, key


class EvaluationSettings(Section):
    use_gate: bool = key(
        True,
        "If false, training goes on from every candidate, better or not. The best-scoring one is still the result.",
    )
    gate_metric: Literal["hard", "soft", "mixed"] = key(
        "hard",
        "The score by which training chooses: `hard` (items that pass every check), `soft` (the share of checks "
        "passed) or `mixed`. A small suite's default is `mixed`.",
    )
    gate_mixed_weight: float = key(0.5, "The weight of the soft score in `mixed`.", ge=0, le=1)
    max_error_rate: float = key(
        0.2,
        "Training stops when more than this share of the items that it scores together end in an error.",
        ge=0,
        le=1,
    )
    min_score: float | None = key(None, "The key for `--skillopt-min-score`.", ge=0, le=1)
    max_token_increase: float | None = key(None, "The key for `--skillopt-max-token-increase`, in percent.", ge=0)
    repeats: int = key(1, "The key for `--skillopt-repeats`.", ge=1, le=100)
    grader_sees_skill: bool = key(
        True, "Show [the grader](grader.md#what-the-grader-sees) the suite's skill and its files."
    )
    compare: tuple[str, ...] = key(
        (), "The key for `--skillopt-compare`: a list of `no-skill` and further target models."
    )
    coverage: bool = key(False, "The key for `--skillopt-cov`.")
    coverage_fail_under: float | None = key(None, "The key for `--skillopt-cov-fail-under`, in percent.", ge=0, le=100)

    @property
    def measures_coverage(self) -> bool:
        return self.coverage or self.coverage_fail_under is not None

    @field_validator("compare", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str) else value
