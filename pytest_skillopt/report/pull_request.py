"""A run in a few lines of Markdown, for a pull request or a CI job's page."""

from __future__ import annotations

from pytest_skillopt.core.text import from_here
from pytest_skillopt.report import evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.markup import bullets, fenced, plain
from pytest_skillopt.runs import RunRecord

STATES = {0: "passed", 1: "failed"}


def suite_summary(record: RunRecord) -> str:
    state = STATES.get(record.exit_code, "stopped")
    if record.exit_code == 0 and record.score and not record.score.passed:
        state = "nothing passes, though the gate holds"
    blocks = [f"### {plain(record.suite)}: {state}", plain(wording.decision_line(record.decision))]
    if record.message:
        blocks += ["The run stopped early, so it decides nothing.", fenced(from_here(record.message))]
    if record.mode == "eval":
        blocks += evaluation.markdown_summary(record)
    else:
        blocks.append("**{}**: {}.".format(*map(plain, pruning.conclusion(record))))
        blocks.append(bullets(small_suite.figure_lines(record)))
    models, usage = wording.models_named(record.manifest), wording.usage_lines(record.usage)
    blocks += [
        bullets(f"Caveat: {from_here(text)}" for text in caveats(record)),
        plain(". ".join([f"Models: {models}", f"Usage: {'; '.join(usage) or 'no calls'}."])),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
