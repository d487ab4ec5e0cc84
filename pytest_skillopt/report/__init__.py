"""Rendering a run's record: for the terminal, a page, a pull request or a program."""

from pytest_skillopt.report import markdown
from pytest_skillopt.report.comparison import compare_runs
from pytest_skillopt.report.for_programs import account
from pytest_skillopt.report.markdown import suite_summary
from pytest_skillopt.report.overview import Overview
from pytest_skillopt.report.page.rendering import comparison_page, index_page, run_page
from pytest_skillopt.report.terminal import event_line, summary
from pytest_skillopt.runs import RunRecord

__all__ = [
    "Overview",
    "account",
    "compare_runs",
    "comparison_page",
    "event_line",
    "index_page",
    "render",
    "run_page",
    "suite_summary",
    "summary",
]


def render(record: RunRecord) -> None:
    """Write report.html and report.md into the run's folder."""
    try:
        record.folder.write("report.html", run_page(record))
    finally:  # It is small enough to fit a disk that the page does not, and it lists the page.
        record.folder.write("report.md", markdown.report(record))
