"""How well a grader agrees with the user's labels, and training it to agree more."""

from pytest_skillopt.calibration.improving import FEWEST_LABELS
from pytest_skillopt.calibration.job import Calibration, calibrate
from pytest_skillopt.calibration.labels import LABELS_FILE, Case, add_label, read_labels
from pytest_skillopt.calibration.picking import TO_MARK, pick, rubrics_of, unmarked

__all__ = [
    "FEWEST_LABELS",
    "LABELS_FILE",
    "TO_MARK",
    "Calibration",
    "Case",
    "add_label",
    "calibrate",
    "pick",
    "read_labels",
    "rubrics_of",
    "unmarked",
]
