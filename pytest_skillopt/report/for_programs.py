"""The JSON document that a command or a job gives to a program, and a finished run as it appears there."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pytest_skillopt.core.text import clip, from_here, printable_json, redact
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.report.terminal import summary
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import FORMAT, RunFolder

DOCUMENT_FORMAT = 1
FAILURES_SHOWN, ANSWER_CHARS = 20, 2000


def document(fields: Mapping[str, Any], *, exit_code: int | None, following: str, error: str = "") -> str:
    """`following` is the command to run next, if there is one."""
    whole = {
        "format": DOCUMENT_FORMAT,
        **fields,
        "exit_code": exit_code,
        "error": error or None,
        "next": following or None,
    }
    return printable_json(redact(json.dumps(whole, indent=2, default=str), lookalikes=False))


def account(record: RunRecord) -> dict[str, Any]:
    decision = record.decision
    return {
        "name": record.suite,
        "run": from_here(record.path),
        "report": from_here(record.path / "report.html"),
        "ship": {"decision": decision.ship, "answer": decision.answer, "reason": decision.reason},
        "summary": [line.strip() for line in summary(record, with_next=False)],
        "caveats": caveats(record),
        "failures": _failures(record.folder),
        "result": {"format": FORMAT, **record.as_json()},
        "next": decision.next,
    }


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
