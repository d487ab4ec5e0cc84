"""A run in a few lines of Markdown, for a pull request or a CI job's page."""

from __future__ import annotations

from pytest_skillopt.core.text import from_here
from pytest_skillopt.report import evaluation, pruning, small_suite, wording
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.markup import bullets, fenced, plain
from pytest_skillopt.runs.folder import MANIFEST, RESULT, RunFolder

STATES = {0: "passed", 1: "failed"}


def suite_summary(run: RunFolder, exit_code: int) -> str:
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    state = STATES.get(exit_code, "stopped")
    if exit_code == 0 and result["mode"] == "eval" and not result["score"]["passed"]:
        state = "nothing passes, though the gate holds"
    blocks = [f"### {plain(result['suite'])}: {state}"]
    if result["message"]:
        blocks += ["The run stopped early, so it decides nothing.", fenced(from_here(result["message"]))]
    if result["mode"] == "eval":
        blocks += evaluation.markdown_summary(result)
    elif "verdict" in result:
        blocks.append("**{}**: {}.".format(*map(plain, pruning.conclusion(result))))
        blocks.append(bullets(small_suite.figure_lines(result)))
    models = ", ".join(f"{role} {name}" for role, name in manifest["models"].items())
    usage = [
        wording.usage_sentence(role, use) for role, use in result["usage"].items() if use["calls"] or use["cached"]
    ]
    blocks += [
        bullets(f"Caveat: {from_here(text)}" for text in caveats(manifest, result)),
        plain(". ".join([f"Models: {models}", f"Usage: {'; '.join(usage) or 'no calls'}."])),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
