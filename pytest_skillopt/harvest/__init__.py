"""Turning real conversations into items and trigger tests: `survey` finds the turns, and `harvest` has them written."""

from pytest_skillopt.harvest import plugin
from pytest_skillopt.harvest.files import FILES
from pytest_skillopt.harvest.harvesting import Harvest, harvest
from pytest_skillopt.harvest.scanning import Survey, survey

__all__ = ["FILES", "Harvest", "Survey", "harvest", "plugin", "survey"]
