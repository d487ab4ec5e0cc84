"""`python -m pytest_skillopt.action gate|comment`, with the variables that action.yml and the runner set."""

import sys

from pytest_skillopt.action.comment import comment
from pytest_skillopt.action.gate import gate
from pytest_skillopt.action.workflow import Workflow

sys.exit({"gate": gate, "comment": comment}[sys.argv[1]](Workflow.from_environment()))
