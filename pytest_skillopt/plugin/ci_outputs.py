"""What a CI system shows: each suite's scores in the JUnit file, and a Markdown summary for a pull request."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import pytest

from pytest_skillopt.core import private_pytest
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.plugin.nodes import CONCLUSIONS
from pytest_skillopt.report import suite_summary
from pytest_skillopt.report.markup import plain
from pytest_skillopt.runs import RunRecord


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    conclusions = sorted(config.stash.get(CONCLUSIONS, {}).values(), key=lambda one: (-one.exit_code, one.suite))
    if junit := private_pytest.junit_report(config):
        for conclusion in conclusions:
            for name, value in _scores(conclusion.record).items() if conclusion.record else ():
                junit.add_global_property(f"{conclusion.suite}.{name}", str(value))
    if conclusions:
        _publish(conclusions, config.option.skillopt_summary, os.environ.get("GITHUB_STEP_SUMMARY"))


def _scores(record: RunRecord) -> dict[str, object]:
    score, baseline = (record.held_out.best, record.held_out.baseline) if record.held_out else (None, None)
    if record.gate and record.gate.baseline:
        baseline = record.gate.baseline.score
    figures: dict[str, object] = {"status": record.status, "run_type": record.run_type, "verdict": record.verdict}
    figures.update(record.score or score or {})
    figures.update({f"baseline_{name}": value for name, value in baseline or ()})
    known = {name: value for name, value in figures.items() if value is not None}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in known.items()}


def _publish(conclusions: Sequence[Conclusion], file: str | None, step_summary: str | None) -> None:
    if not (file or step_summary):
        return
    text = redact("\n".join(map(_markdown, conclusions)), lookalikes=False)
    try:
        if file:
            write_atomically(Path(file).expanduser(), text)
        if step_summary:
            with Path(step_summary).open("a", encoding="utf-8", errors="replace") as shared:
                shared.write(f"\n{text}")
    except OSError as error:  # The gate has decided, and its exit code must stand.
        print(f"\nwarning: cannot write the summary to {error.filename} ({error.strerror})", file=sys.stderr)


def _markdown(conclusion: Conclusion) -> str:
    if conclusion.record:
        return suite_summary(conclusion.record)
    return f"### {plain(conclusion.suite)}: stopped\n\n{plain(from_here(conclusion.message))}\n"
