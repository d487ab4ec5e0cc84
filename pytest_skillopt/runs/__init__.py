"""A run's record and folder, and the decision on it."""

from pytest_skillopt.runs.decision import decide
from pytest_skillopt.runs.loading import load_manifest, load_run, load_steps, suite_of
from pytest_skillopt.runs.manifest import Manifest
from pytest_skillopt.runs.record import Decision, RunRecord

__all__ = ["Decision", "Manifest", "RunRecord", "decide", "load_manifest", "load_run", "load_steps", "suite_of"]
