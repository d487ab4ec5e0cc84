"""Precision and recall of a run's trigger tests."""

from __future__ import annotations

from collections import Counter

from pytest_skillopt.core.types import Status
from pytest_skillopt.runs.folder import RunFolder

_SCORED = {"eval": "triggers", "test_initial": "held-out triggers before", "test_best": "held-out triggers after"}


def trigger_lines(run: RunFolder) -> list[str]:
    """None for a run with no trigger tests. Errored queries count in neither figure."""
    lines = []
    for name, label in _SCORED.items():
        if '"triggers"' not in run.text(f"predictions/{name}.jsonl"):
            continue  # Parsing a large run's answers for nothing takes a second.
        checks = (check for row in run.predictions(name) for check in row["evidence"] if check["type"] == "triggers")
        seen = Counter((check["expected"].startswith("picks"), check["status"]) for check in checks)
        right, missed, wrong = seen[True, Status.PASSED], seen[True, Status.FAILED], seen[False, Status.FAILED]
        if seen:
            lines.append(f"{label}: precision {_share(right, right + wrong)}, recall {_share(right, right + missed)}")
    return lines


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2f} ({part} of {whole})" if whole else "undefined (0 of 0)"
