"""A finished run as a program reads it: its result, whether to ship it, and the command to run next."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.core.paths import join_words, relative
from pytest_skillopt.core.text import clip, from_here
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.commands import carried_flags, for_grow, grow_uncovered
from pytest_skillopt.report.decision import Decision, decide
from pytest_skillopt.report.summary import summary
from pytest_skillopt.runs.folder import MANIFEST, RESULT, RunFolder, suite_of

FAILURES_SHOWN, ANSWER_CHARS = 20, 2000


def account(run: RunFolder) -> dict[str, Any]:
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    decision = decide(manifest, result)
    return {
        "name": result["suite"],
        "run": from_here(run.path),
        "report": from_here(run.path / "report.html"),
        "ship": {"decision": decision.tone, "answer": decision.answer, "reason": decision.reason},
        "summary": _summary(run),
        "caveats": caveats(manifest, result),
        "failures": _failures(run),
        "result": result,
        "next": join_words(_next(run, decision)) or None,
    }


def _summary(run: RunFolder) -> list[str]:
    """Without the terminal's own suggestions, since `next` holds the one for a program."""
    lines = [line.strip() for line in summary(run)]
    return [line for line in lines if not line.startswith(("next:", "to ship it:"))]


def _failures(run: RunFolder) -> list[dict[str, Any]]:
    """Of an evaluation only. What training held out is not for whoever edits the skill next."""
    failed = [prediction for prediction in run.predictions("eval") if not prediction["hard"]]
    return [
        {
            "id": prediction["id"],
            "status": prediction["status"],
            "prompt": clip(prediction["prompt"], ANSWER_CHARS),
            "answer": clip(prediction["predicted_answer"] or "", ANSWER_CHARS),
            "evidence": prediction["evidence"],
        }
        for prediction in failed[:FAILURES_SHOWN]
    ]


def _next(run: RunFolder, decision: Decision) -> list[str]:
    manifest, result = run.json(MANIFEST), run.json(RESULT)
    if result["status"] != "completed":
        return list(manifest["command"])
    suite, flags = relative(suite_of(run)), carried_flags(manifest["command"])
    if result["mode"] == "eval":
        return _after_evaluation(manifest, result, suite)
    if decision.tone == "yes":
        return ["pytest-skillopt", "promote", relative(run.path)]
    if result["run_type"] == "mechanics":
        return ["pytest-skillopt", "init", relative(Path(run.path, manifest["skill_path"]).resolve())]
    # Only more items can turn noise into evidence, or find failures to learn from.
    return ["pytest-skillopt", "grow", suite, *for_grow(flags, "set"), _drafter(manifest)]


def _drafter(manifest: Mapping[str, Any]) -> str:
    return f"--optimizer={manifest['models']['optimizer']}"


def _after_evaluation(manifest: Mapping[str, Any], result: Mapping[str, Any], suite: str) -> list[str]:
    flags = carried_flags(manifest["command"])
    gate, coverage = result["gate"], result.get("coverage")
    if not gate["passed"]:
        return ["pytest", "--skillopt-train", suite, *flags]
    if coverage and any(part["state"] == "untested" for part in coverage["sections"]):
        return grow_uncovered(manifest, suite)
    if not gate["baseline"] and not gate["recorded"]:
        return ["pytest", f"--skillopt-eval={suite}", "--skillopt-record", *flags]
    return []
