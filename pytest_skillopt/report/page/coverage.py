"""What the page needs to colour a skill's text by coverage."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_skillopt.report.coverage import COVERAGE_TEXTS, MEANINGS, findings, headline, line_range
from pytest_skillopt.runs.folder import RunFolder


def coverage_view(run: RunFolder, result: Mapping[str, Any]) -> dict[str, Any] | None:
    coverage = result.get("coverage")
    if not coverage:
        return None
    texts = run.json(COVERAGE_TEXTS).get("texts", [])
    parts = []
    for section, text in zip(coverage["sections"], texts, strict=False):
        parts.append({**section, "text": text.rstrip(), "range": line_range(section)})
    shares, start = [], 0.0
    for state, meaning in MEANINGS.items():
        share = 100 * sum(part["tokens"] for part in parts if part["state"] == state) / coverage["tokens"]
        if share:
            shares.append({"state": state, "meaning": meaning, "start": start, "share": share})
        start += share
    return {"headline": headline(coverage), "findings": findings(coverage, None), "parts": parts, "shares": shares}
