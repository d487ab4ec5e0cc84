"""Training, evaluating and promoting from a script. It takes the same road as the flags, without reporting tests."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.events import Listener
from pytest_skillopt.core.types import SPLITS, Skill, Verdict
from pytest_skillopt.execution.background import run_in_background
from pytest_skillopt.execution.options import GateOptions, Limits, Options
from pytest_skillopt.gate import Promotion, refusal, stored_overrides, suite_beside
from pytest_skillopt.jobs.dispatch import carry_out_one
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.models.specs import ROLES
from pytest_skillopt.planning.plans import planned_job, read_plans, ready
from pytest_skillopt.plugin.options import as_usage_errors, read_options
from pytest_skillopt.plugin.registry import load_registry, project_config
from pytest_skillopt.runs import RunRecord, load_manifest
from pytest_skillopt.runs.finding import find_run
from pytest_skillopt.runs.folder import BEST_SKILL, RESULT, RunFolder
from pytest_skillopt.suites.loading import inspect_suite
from pytest_skillopt.training import with_picked


class Choices(TypedDict, total=False):
    """Most are the `--skillopt-*` flag of the same name."""

    target: str
    optimizer: str
    grader: str
    user: str
    output: str | PathLike[str]
    concurrency: int
    max_calls: int
    max_cost: float
    max_time: float
    no_cache: bool
    allow_exec: bool
    accept: Sequence[str]
    #: Values by dotted key, as for --skillopt-set.
    settings: Mapping[str, Any]
    #: Objects or modules with `pytest_skillopt_*` hooks, besides those that pytest finds.
    plugins: Sequence[object]
    on_event: Listener


@dataclass(frozen=True)
class Result:
    """How one suite's job ended."""

    record: RunRecord

    @property
    def folder(self) -> Path:
        """The run's, with its reports."""
        return self.record.path

    @property
    def exit_code(self) -> int:
        """What pytest would exit with."""
        return self.record.exit_code

    @property
    def data(self) -> Mapping[str, Any]:
        """All of result.json."""
        return self.record.folder.json(RESULT)

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def verdict(self) -> Verdict | None:
        """None for an evaluation."""
        return self.record.verdict if self.record.mode == "train" else None

    @property
    def best_skill(self) -> Path | None:
        """None for an evaluation."""
        return self.folder / BEST_SKILL if self.record.mode == "train" else None

    @property
    def score(self) -> float | None:
        """The share of items that pass: the best skill's on the held-out split, or the evaluated skill's."""
        held_out = self.record.held_out
        score = held_out.best if held_out and self.best_skill else self.record.score
        return score.hard if score else None


def train(suite: str | PathLike[str], **choices: Unpack[Choices]) -> Result:
    """As `pytest --skillopt-train SUITE`. Raises `InputError` for bad input; a run that stops early is returned."""
    return Result(run_job(suite, GateOptions(), choices))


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
    if split not in (None, *SPLITS, "all"):
        raise InputError(f"split={split!r} names no split. Write train, val, test or all.")
    if "" in (skill, baseline):  # An unset variable must not switch the gate off.
        raise InputError("the skill or the baseline is empty. Name a file.")
    if min_score is not None:
        choices["settings"] = {**choices.get("settings", {}), "evaluation.min_score": min_score}
    return Result(
        run_job(suite, GateOptions(os.fspath(skill), split, os.fspath(baseline) if baseline else None), choices)
    )


def promote(run: RunRecord | str | PathLike[str], *, force: bool = False) -> list[Path]:
    """As `pytest-skillopt promote --yes`. Gives the files to commit, and raises `InputError` where that refuses."""
    promotion = promotion_of(run.folder if isinstance(run, RunRecord) else find_run(os.fspath(run), None), force=force)
    if (objections := promotion.objections()) and not force:
        raise InputError(refusal(objections))
    paths = [*promotion.paths, promotion.baseline_path]
    if not promotion.is_done:
        promotion.carry_out()
    return paths


def promotion_of(run: RunFolder, *, force: bool = False) -> Promotion:
    folder = suite_beside(run)
    with project_config([folder]) as config:
        suite, problems = inspect_suite(folder, load_registry(config, [folder]), load_manifest(run).overrides)
        promotion = Promotion(run, suite)
    if problems.errors and not force:
        raise InputError(refusal([f"must_pass items cannot be checked until this is mended ({problems.errors[0]})"]))
    return promotion


def run_job(
    suite: str | PathLike[str] | None,
    gate: GateOptions,
    choices: Choices,
    *,
    like: RunFolder | None = None,
    picked: Skill | None = None,
) -> RunRecord:
    """One suite's job, with the project's plugins. The flags of the run that it is `like` yield to the choices."""
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; there are: {', '.join(Choices.__annotations__)}")
    paths = [Path(suite).resolve()] if suite else []
    if paths and not paths[0].exists():
        raise InputError(f"{suite}: no such file or folder. Name a suite.")
    try:
        with project_config(paths) as config, as_usage_errors():
            for plugin in choices.get("plugins", ()):
                config.pluginmanager.register(plugin)
            options = _options(read_options(config), gate, choices)
            if like:
                stored = stored_overrides(like, options, load_registry(config, ()))
                options = replace(options, overrides=(*stored, *options.overrides))
            options = replace(options, command=_command(options))
            plans, registry, not_run = read_plans(options, partial(load_registry, config))
            if not plans:
                raise InputError(f"{not_run[0].folder}: the skill has no items. Add items.json or evals/evals.json.")
            if len(plans) > 1:
                raise InputError(f"that names {len(plans)} suites. Name one at a time, such as {plans[0].suite.root}.")
            plan = ready(with_picked(plans[0], picked) if picked else plans[0], options, registry)
            session = Session(options, registry, [lambda event: config.hook.pytest_skillopt_event(event=event)])
            session.listeners += [choices["on_event"]] if "on_event" in choices else []
            return run_in_background(lambda: carry_out_one(plan, session, planned_job))
    except pytest.UsageError as error:
        raise InputError(str(error)) from None


def _options(project: Options, gate: GateOptions, choices: Choices) -> Options:
    """The project's options, with those that the call gives in their place."""
    for name in ("concurrency", "max_calls", "max_cost", "max_time"):
        value = choices.get(name)
        if value is not None and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise InputError(f"{name}={value!r} must be a number above 0.")
    roles = {f"model.{role}": choices.get(role) for role in ROLES if choices.get(role)}
    settings = [
        f"{key}={value if isinstance(value, str | PathLike) else json.dumps(value)}"
        for key, value in {**choices.get("settings", {}), **roles}.items()
    ]
    limits, output = project.limits, choices.get("output")
    return replace(
        project,
        gate=replace(gate, accept=(*project.gate.accept, *choices.get("accept", ()))),
        output=Path(output).expanduser().resolve() if output else project.output,
        overrides=(*project.overrides, *settings),
        concurrency=choices.get("concurrency") or project.concurrency,
        limits=Limits(
            choices.get("max_calls") or limits.calls,
            choices.get("max_cost") or limits.cost,
            choices.get("max_time") or limits.seconds,
        ),
        use_cache=project.use_cache and not choices.get("no_cache"),
        allow_exec=project.allow_exec or choices.get("allow_exec", False),
    )


def _command(options: Options) -> tuple[str, ...]:
    """The command that does the same, for the run's manifest and its next step."""
    gate, limits = options.gate, options.limits
    values: dict[str, object] = {
        "eval": gate.skill,
        "split": gate.split,
        "baseline": gate.baseline,
        "output": options.output,
    }
    values |= {"max-calls": limits.calls, "max-cost": limits.cost, "max-time": limits.seconds}
    switches = {"train": gate.skill is None, "no-cache": not options.use_cache, "allow-exec": options.allow_exec}
    return (
        "pytest",
        *(f"--skillopt-{name}" for name, is_on in switches.items() if is_on),
        *(f"--skillopt-{name}={value}" for name, value in values.items() if value is not None),
        *(f"--skillopt-set={text}" for text in options.overrides),
        *map(str, options.paths),
    )
