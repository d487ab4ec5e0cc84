"""A plan is one suite's job, fixed before any call is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pytest_skillopt.agents.user import user_calls
from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.execution.job import Job


@dataclass(frozen=True)
class Plan:
    """One suite's job: its skill, items, models and output folder."""

    mode: Literal["train", "eval"]
    suite: Suite
    #: The first skill in training; the skill under test in evaluation.
    skill: Skill
    skill_path: Path
    #: The items that take part, by split.
    splits: Mapping[str, tuple[Item, ...]]
    output: Path
    overrides: tuple[str, ...]
    #: The training run that wrote the skill under test.
    source_run: Path | None = None
    #: Only some of the items were selected.
    partial: bool = False
    #: The item id and index of each check that was left out, though its item takes part.
    deselected: frozenset[tuple[str, int]] = frozenset()
    notes: tuple[str, ...] = ()
    #: By role. Empty until `roles.with_models`, since collecting needs none.
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    agent: str = ""
    allow_exec: bool = False
    #: A part of a trained skill, which is judged as that skill was, with no search.
    picked: Skill | None = None
    #: must_pass items that test what is not being trained, the body or the description. Only the result is run on them.
    aside: tuple[Item, ...] = ()
    #: The search leaves enough of the budget for the final report.
    keeps_back: bool = True

    @property
    def kind(self) -> str:
        """Ends the name of the run's folder."""
        return "pick" if self.picked else self.mode

    @property
    def items(self) -> list[Item]:
        return [item for items in self.splits.values() for item in items]

    @property
    def reported_split(self) -> str:
        """The split whose checks a training run reports as tests."""
        return "train" if self.suite.is_small else "test"

    def job(self, skill: Skill, item: Item, *, repeat: int, fresh: bool) -> Job:
        suite, models = self.suite, (self.models["target"], self.models.get("grader"))
        skill = replace(skill, kind=suite.skill.kind)
        job = Job(suite.name, suite.settings, self.agent, *models, skill, item, repeat, fresh, self.allow_exec)
        job = replace(job, user=self.models.get("user"))
        return replace(job, grading=suite.grading) if job.grader else job

    def rollout_calls(self, items: Iterable[Item], registry: Registry) -> dict[str, int]:
        """The most calls, by role, that one rollout of each item takes."""
        calls = {"target": 0, "grader": 0, "user": 0}
        for item in items:
            calls["target"] += registry.agents[item.agent or self.agent].most_calls(item, self.suite.settings)
            graded = graded_types(item, registry)
            calls["grader"] += len(
                {(check.type, check.turn) for check in item.checks if check.type in graded and not check.skip}
            )
            calls["user"] += user_calls(item, self.suite.settings)
        return calls


def only_items(splits: Mapping[str, Sequence[Item]], keep: Callable[[Item], bool]) -> dict[str, tuple[Item, ...]]:
    return {name: tuple(filter(keep, items)) for name, items in splits.items()}


def graded_types(item: Item, registry: Registry) -> set[str]:
    return {check.type for check in item.checks if not check.skip and registry.checks[check.type].uses_grader}
