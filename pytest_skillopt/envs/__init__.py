"""Benchmarks and question-and-answer tables, chosen by `env.name`: their readers, agents and checks."""

from pytest_skillopt.envs.alfworld import ALFWorld, Player, Won
from pytest_skillopt.envs.answers import Answer
from pytest_skillopt.envs.questions import DocVQA, LiveMathematicianBench, OfficeQA, SearchQA
from pytest_skillopt.envs.spreadsheetbench import Programmer, SpreadsheetBench, WorkbookCheck
from pytest_skillopt.envs.table import Table

READERS = (Table(), SearchQA(), DocVQA(), LiveMathematicianBench(), OfficeQA(), SpreadsheetBench(), ALFWorld())
AGENTS = {SpreadsheetBench.name: Programmer(), ALFWorld.name: Player()}
CHECKS = {"answer": Answer(), "workbook": WorkbookCheck(), "won": Won()}
