"""What a CI system shows: each suite's scores in the JUnit file, and a Markdown summary for a pull request."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_skillopt.core import private_pytest
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.jobs.findings import Conclusion
from pytest_skillopt.plugin.nodes import CONCLUSIONS
from pytest_skillopt.report.markup import plain
from pytest_skillopt.report.pull_request import suite_summary
from pytest_skillopt.runs.folder import RESULT, RunFolder


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    conclusions = sorted(config.stash.get(CONCLUSIONS, {}).values(), key=lambda one: (-one.exit_code, one.suite))
    if junit := private_pytest.junit_report(config):
        for conclusion in conclusions:
            for name, value in _scores(conclusion).items():
                junit.add_global_property(f"{conclusion.suite}.{name}", str(value))
    if conclusions:
        _publish(conclusions, config.option.skillopt_summary, os.environ.get("GITHUB_STEP_SUMMARY"))


def _scores(conclusion: Conclusion) -> dict[str, Any]:
    result = RunFolder(conclusion.folder).json(RESULT) if conclusion.folder else {}
    held_out = result.get("held_out") or {}
    gate = result.get("gate") or {}
    baseline = (gate.get("baseline") or {}).get("score") or held_out.get("baseline", {})
    figures = {name: result.get(name) for name in ("status", "run_type", "verdict")}
    figures.update(result.get("score") or held_out.get("best", {}))
    figures.update({f"baseline_{name}": value for name, value in baseline.items()})
    scores = {}
    for name, value in figures.items():
        if value is not None:
            scores[name] = round(value, 4) if isinstance(value, float) else value
    return scores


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
    if conclusion.folder:
        return suite_summary(RunFolder(conclusion.folder), conclusion.exit_code)
    return f"### {plain(conclusion.suite)}: stopped\n\n{plain(from_here(conclusion.message))}\n"
