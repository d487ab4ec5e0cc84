"""Comparing two skills on items, and telling an effect from noise."""

from pytest_skillopt.evidence.comparison import Comparison, Finding, Kinship, compare, paired
from pytest_skillopt.evidence.confirming import confirm, fails, passes
from pytest_skillopt.evidence.regression import judge

__all__ = ["Comparison", "Finding", "Kinship", "compare", "confirm", "fails", "judge", "paired", "passes"]
