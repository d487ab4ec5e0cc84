"""Writing a run's reports from its record."""

from __future__ import annotations

from pytest_skillopt.report import markdown
from pytest_skillopt.report.page.rendering import run_page
from pytest_skillopt.runs import RunRecord


def render(record: RunRecord) -> None:
    try:
        record.folder.write("report.html", run_page(record))
    finally:  # It is small enough to fit a disk that the page does not, and it lists the page.
        record.folder.write("report.md", markdown.report(record))
