"""Scoring a skill, guarding it against its baseline, and promoting a trained one."""

from pytest_skillopt.gate.job import gate
from pytest_skillopt.gate.plan import NO_SKILL, EvalPlan
from pytest_skillopt.gate.planning import plan_gates, with_gate_models
from pytest_skillopt.gate.promotion import Promotion, refusal
from pytest_skillopt.gate.trust import stored_overrides, suite_beside

__all__ = [
    "NO_SKILL",
    "EvalPlan",
    "Promotion",
    "gate",
    "plan_gates",
    "refusal",
    "stored_overrides",
    "suite_beside",
    "with_gate_models",
]
