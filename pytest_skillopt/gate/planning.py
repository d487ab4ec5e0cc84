"""From what `--skillopt-eval` names to plans that have their baselines and models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.execution.options import Options
from pytest_skillopt.gate.baseline_files import with_comparable_files
from pytest_skillopt.gate.baseline_models import with_baseline_models
from pytest_skillopt.gate.baselines import with_baselines
from pytest_skillopt.gate.comparison import with_other_targets
from pytest_skillopt.gate.plan import EvalPlan, find_subject, plan_evaluation


def plan_gates(options: Options, plugins: Callable[[Sequence[Path]], Registry]) -> tuple[list[EvalPlan], Registry]:
    """`plugins` gives the registry, with what the conftest.py files of those suites add."""
    subject = find_subject(options.gate.skill or "", options.paths, options, plugins(()))
    registry = plugins(subject.folders)
    plans = with_baselines(plan_evaluation(subject, options, registry), subject, options, registry)
    return list(map(with_comparable_files, plans)), registry


def with_gate_models(plan: EvalPlan, options: Options, registry: Registry) -> EvalPlan:
    """With the targets to compare, and the baseline's own models."""
    return with_baseline_models(with_other_targets(plan, options, registry), options, registry)
