"""Training and evaluating from a script. It takes the same road as the flags, without reporting tests."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pytest

from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.events import Listener
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.execution.background import run_in_background
from pytest_skillopt.jobs.dispatch import carry_out
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.planning.plans import planned_job
from pytest_skillopt.plugin.planning import as_usage_errors, make_plans, read_options
from pytest_skillopt.plugin.registry import project_config
from pytest_skillopt.runs.folder import BEST_SKILL, RESULT, RunFolder


class Choices(TypedDict, total=False):
    """Most are the `--skillopt-*` flag of the same name."""

    target: str
    optimizer: str
    grader: str
    output: str | PathLike[str]
    concurrency: int
    max_calls: int
    max_cost: float
    max_time: float
    no_cache: bool
    allow_exec: bool
    #: Values by dotted key, as for --skillopt-set.
    settings: Mapping[str, Any]
    #: Objects or modules with `pytest_skillopt_*` hooks, besides those that pytest finds.
    plugins: Sequence[object]
    on_event: Listener


@dataclass(frozen=True)
class Result:
    """How one suite's job ended."""

    #: The run's folder, with its reports.
    folder: Path
    #: What pytest would exit with.
    exit_code: int
    #: All of result.json.
    data: Mapping[str, Any]

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def verdict(self) -> Verdict | None:
        """None for an evaluation."""
        return Verdict(self.data["verdict"]) if self.data["mode"] == "train" else None

    @property
    def best_skill(self) -> Path | None:
        """None for an evaluation."""
        return self.folder / BEST_SKILL if self.data["mode"] == "train" else None

    @property
    def score(self) -> float | None:
        """The share of items that pass: the best skill's on the held-out split, or the evaluated skill's."""
        scores = (self.data.get("held_out") or {}).get("best") if self.best_skill else self.data.get("score")
        return scores["hard"] if scores else None


def train(suite: str | PathLike[str], **choices: Unpack[Choices]) -> Result:
    """As `pytest --skillopt-train SUITE`. Raises `InputError` for bad input; a run that stops early is returned."""
    return _carry_out(suite, {"train": True}, choices)


def evaluate(
    skill: str | PathLike[str],
    suite: str | PathLike[str] | None = None,
    *,
    split: Literal["train", "val", "test", "all"] | None = None,
    baseline: str | PathLike[str] | None = None,
    min_score: float | None = None,
    **choices: Unpack[Choices],
) -> Result:
    """As `pytest --skillopt-eval SKILL [SUITE]`."""
    return _carry_out(suite, {"eval": skill, "split": split, "baseline": baseline, "min_score": min_score}, choices)


def _carry_out(suite: str | PathLike[str] | None, job: Mapping[str, object], choices: Choices) -> Result:
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; there are: {', '.join(Choices.__annotations__)}")
    paths = [Path(suite).resolve()] if suite else []
    if paths and not paths[0].exists():
        raise InputError(f"{suite}: no such file or folder. Name a suite.")
    try:
        with project_config(paths, _flags(job, choices)) as config, as_usage_errors():
            for plugin in choices.get("plugins", ()):
                config.pluginmanager.register(plugin)
            options = read_options(config)
            plans, registry = make_plans(config, options)
            if len(plans) > 1:
                raise InputError(f"that names {len(plans)} suites. Name one at a time, such as {plans[0].suite.root}.")
            session = Session(options, registry, [lambda event: config.hook.pytest_skillopt_event(event=event)])
            session.listeners += [choices["on_event"]] if "on_event" in choices else []
            run_in_background(lambda: carry_out(plans, session, planned_job))
    except pytest.UsageError as error:
        raise InputError(str(error)) from None
    (conclusion,) = session.conclusions
    if not conclusion.folder:
        raise Stopped(StopReason.STORAGE, conclusion.message)
    return Result(conclusion.folder, conclusion.exit_code, RunFolder(conclusion.folder).json(RESULT))


def _flags(job: Mapping[str, object], choices: Choices) -> list[str]:
    """The command line that a call's keyword arguments stand for."""
    flags = []
    for name, value in {**job, **choices}.items():
        if name in ("settings", "plugins", "on_event") or value is None or value is False:
            continue
        flag = f"--skillopt-{name.replace('_', '-')}"
        flags.append(flag if value is True else f"{flag}={value}")
    for key, value in choices.get("settings", {}).items():
        text = value if isinstance(value, str | PathLike) else json.dumps(value)
        flags.append(f"--skillopt-set={key}={text}")
    return flags
