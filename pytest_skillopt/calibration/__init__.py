"""How well a grader agrees with the user's labels, and training it to agree more."""

from pytest_skillopt.calibration.improving import FEWEST_LABELS
from pytest_skillopt.calibration.job import Calibration, calibrate
from pytest_skillopt.calibration.labels import LABELS_FILE, Case, add_label, read_labels, remove_label
from pytest_skillopt.calibration.picking import TO_MARK, pick
from pytest_skillopt.calibration.stored import StoredAnswers, rubrics_of

__all__ = [
    "FEWEST_LABELS",
    "LABELS_FILE",
    "TO_MARK",
    "Calibration",
    "Case",
    "StoredAnswers",
    "add_label",
    "calibrate",
    "pick",
    "read_labels",
    "remove_label",
    "rubrics_of",
]
