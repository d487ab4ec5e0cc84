"""Promotion from the page: exactly what was shown, to a listed suite's own skill, and never by force."""

from __future__ import annotations

import threading
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import command_line, relative
from pytest_skillopt.core.text import digest, from_here, printable
from pytest_skillopt.dashboard.runs import ConfinedRun
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.gate import Promotion
from pytest_skillopt.report import pruning
from pytest_skillopt.report.caveats import caveats
from pytest_skillopt.runs import load_manifest

_one_at_a_time = threading.Lock()


def promotion_for(run: ConfinedRun, suites: Suites) -> Promotion:
    """A run may have come with a cloned repository, so its word is not taken for which files to read or replace."""
    manifest = load_manifest(run)
    name = relative(run.at(manifest.suite_path))
    if name not in suites.folders() or suites.load(name).skill_path.resolve() != run.at(manifest.skill_path):
        raise InputError("this run's skill is not that of a suite which is listed here.")
    if link := next((path for path in run.path.rglob("*") if path.is_symlink()), None):
        raise InputError(f"{link} is a link, which the dashboard does not follow.")
    return Promotion(run, suites.load(name, manifest.overrides))


def _files(promotion: Promotion) -> list[str]:
    return [printable(relative(path)) for path in (*promotion.paths, promotion.baseline_path)]


def preview(promotion: Promotion) -> dict[str, Any]:
    record, lost = promotion.record, promotion.newly_failing()
    evidence = [
        ": ".join(pruning.conclusion(record)),
        *([f"held-out items that newly fail: {', '.join(lost)}"] if lost else []),
        *caveats(record),
    ]
    return {
        "files": _files(promotion),
        "scripts": [printable(f"{name} ({state})") for name, state in promotion.scripts().items()],
        "diff": printable(promotion.diff()),
        "evidence": [printable(from_here(line)) for line in evidence],
        "objections": [printable(from_here(line)) for line in promotion.objections()],
        "forced": command_line("pytest-skillopt", "promote", promotion.run.path, "--force"),
        "shown": _fingerprint(promotion),
    }


def _fingerprint(promotion: Promotion) -> str:
    return digest(promotion.current.fingerprint, promotion.best.fingerprint, promotion.diff())


def promote(run: ConfinedRun, suites: Suites, shown: object) -> None:
    with _one_at_a_time:
        promotion = promotion_for(run, suites)
        if shown != _fingerprint(promotion):
            raise InputError("nothing was changed: the files are no longer as they were shown. Press Promote again.")
        if objections := promotion.objections():
            raise InputError(f"not promoted: {'; '.join(objections)}.")
        if not promotion.is_done:
            promotion.carry_out()
