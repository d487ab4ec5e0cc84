"""Writing a run's reports from its stored results."""

from __future__ import annotations

from pytest_skillopt.report import markdown
from pytest_skillopt.report.page.rendering import run_page
from pytest_skillopt.runs.folder import RunFolder


def write_reports(run: RunFolder) -> None:
    try:
        run.write("report.html", run_page(run))
    finally:  # It is small enough to fit a disk that the page does not, and it lists the page.
        run.write("report.md", markdown.render(run))
