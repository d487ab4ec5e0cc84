"""Rendering a run's record: for the terminal, a page, a pull request or a program."""

from pytest_skillopt.report.for_programs import account
from pytest_skillopt.report.pull_request import suite_summary
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.report.writing import render

__all__ = ["account", "render", "suite_summary", "summary"]
