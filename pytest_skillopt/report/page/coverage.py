"""What the page needs to colour a skill's text by coverage."""

from __future__ import annotations

from typing import Any

from pytest_skillopt.report.coverage import MEANINGS, findings, headline, line_range
from pytest_skillopt.runs import RunRecord
from pytest_skillopt.runs.folder import COVERAGE_TEXTS


def coverage_view(record: RunRecord) -> dict[str, Any] | None:
    coverage = record.coverage
    if not coverage:
        return None
    parts = []
    for section, text in zip(coverage.sections, record.folder.json(COVERAGE_TEXTS).get("texts", []), strict=False):
        parts.append({**dict(section), "text": text.rstrip(), "range": line_range(section)})
    shares, start = [], 0.0
    for state, meaning in MEANINGS.items():
        share = 100 * sum(section.tokens for section in coverage.sections if section.state == state) / coverage.tokens
        if share:
            shares.append({"state": state, "meaning": meaning, "start": start, "share": share})
        start += share
    return {"headline": headline(coverage), "findings": findings(coverage, None), "parts": parts, "shares": shares}
