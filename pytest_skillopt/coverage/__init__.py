"""Which parts of a skill its items need, and a shorter skill that keeps them."""

from pytest_skillopt.coverage.pruning import prune
from pytest_skillopt.coverage.record import measure
from pytest_skillopt.coverage.uncovered import grow_uncovered
from pytest_skillopt.coverage.work import evaluation_rollouts, pruning_estimate, require_parts

__all__ = ["evaluation_rollouts", "grow_uncovered", "measure", "prune", "pruning_estimate", "require_parts"]
