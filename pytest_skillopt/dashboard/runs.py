"""What the dashboard reads from run folders."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import count, printable
from pytest_skillopt.dashboard.advice import for_the_page
from pytest_skillopt.jobs.live import LIVE, LOG, earlier_usage
from pytest_skillopt.report import coverage, evaluation, pruning, wording
from pytest_skillopt.runs import RunRecord, load_manifest, load_run
from pytest_skillopt.runs.folder import BEST_SKILL, RESULT, RunFolder, stored_runs

MOST_RUNS, MOST_ITEMS, MOST_LOG_LINES = 200, 400, 500
#: When there are too many items to show, these are the last to be left out.
_NOTABLE = ("running", "timeout", "judge-error", "error", "failed")
#: For the phases whose names do not say which skill is being run.
_WHOSE_ITEMS = {
    "evaluate": "the skill under test",
    "rollout": "the current skill on train",
    "slow update": "the current skill on train",
    "trying drafts": "several drafts on train",
    "last pass": "the best skill with edits taken out, on validation",
    "first heat": "several candidates on validation",
    "validation": "one of the skills in a race, on validation",
}
#: What a file of the wrong shape raises.
DAMAGE = (InputError, LookupError, TypeError, ValueError, AttributeError)


class ConfinedRun(RunFolder):
    """A run whose files never lead out of its folder, whatever links it holds."""

    @property
    def id(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def holds(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path.resolve())

    def backups(self) -> list[Path]:
        """One for each time that it was promoted, oldest first."""
        return sorted(self.path.glob("backups/*")) if self.holds("backups") else []

    def has(self, name: str) -> bool:
        return self.holds(name) and super().has(name)

    def text(self, name: str) -> str:
        return super().text(name) if self.holds(name) else ""

    def files(self, folder: str) -> dict[str, bytes]:
        return super().files(folder) if self.holds(folder) else {}

    def write(self, name: str, content: str | bytes) -> None:
        if not self.holds(name):
            raise InputError(f"{self.path / name} leads out of the run's folder. Remove the link.")
        super().write(name, content)


class Runs:
    def __init__(self, output: Path) -> None:
        self.output = output
        self._probing = threading.Lock()

    def by_id(self) -> dict[str, ConfinedRun]:
        """Newest first. An id from the browser is only ever looked up here."""
        inside = (run.path for run in stored_runs(self.output) if run.path.resolve().is_relative_to(self.output))
        return {run.id: run for run in map(ConfinedRun, inside)}

    def is_running(self, run: ConfinedRun) -> bool:
        # A run with a result is left alone: a command that came to resume it must not find it claimed.
        if (run.path / RESULT).exists():
            return False
        with self._probing, suppress(OSError):
            if not run.claim():
                return True
            run.release()
        return False

    def listing(self) -> list[dict[str, Any]]:
        return [self.brief(run) for run in list(self.by_id().values())[:MOST_RUNS]]

    def brief(self, run: ConfinedRun) -> dict[str, Any]:
        known = {"id": run.id, "suite": run.path.parent.name}
        try:
            running = self.is_running(run)
            manifest, record = load_manifest(run), load_run(run) if run.has(RESULT) else None
            is_scripted = (record.run_type if record else run.json(LIVE).get("run_type", "live")) != "live"
            return {
                **known,
                "mode": manifest.mode,
                "started": manifest.started,
                "suite_id": relative(run.at(manifest.suite_path)),
                "skill": relative(run.at(manifest.skill_path)),
                "skill_version": manifest.skill_version,
                "models": manifest.models,
                "status": record.status if record else ("running" if running else "killed"),
                "verdict": _verdict(record) if record else "",
                "headline": printable(_headline(record)) if record else "",
                "scripted": is_scripted,
                "label": wording.SCRIPTED if is_scripted else "",
                "has_best": (run.path / BEST_SKILL).is_file(),
            }
        except DAMAGE:
            return {**known, "status": "damaged", "headline": "Its files cannot be read by this release."}

    def detail(self, run: ConfinedRun) -> dict[str, Any]:
        brief = self.brief(run)
        if brief["status"] == "damaged":
            return brief
        live, record = run.json(LIVE), load_run(run) if run.has(RESULT) else None
        states = {key: state.replace("_", "-") for key, state in live.get("items", {}).items()}
        if brief["status"] != "running":
            states = {key: "queued" if state == "running" else state for key, state in states.items()}
        usage = earlier_usage(run)
        unanswered = sum(used.unanswered for used in usage.values())
        shown = set(sorted(states, key=lambda key: states[key] not in _NOTABLE)[:MOST_ITEMS])
        return {
            **brief,
            "message": for_the_page(printable(record.message if record else _failures(live, usage))),
            "coverage": coverage.headline(record.coverage) if record and record.coverage else "",
            "promotions": len(run.backups()),
            "decision": record.decision.as_json() if record else None,
            "has_report": bool(record),
            "phase": live.get("phase", ""),
            "best": _best(live),
            "items_of": _WHOSE_ITEMS.get(live.get("items_of", ""), live.get("items_of", "")),
            "spent": f"{wording.total_calls(usage)}, {wording.total_cost(usage)}",
            "unanswered": wording.unanswered(unanswered) if unanswered else "",
            "counts": Counter(states.values()),
            "items": [(printable(key), state) for key, state in states.items() if key in shown],
            "log": printable("\n".join(run.text(LOG).split("\n")[-MOST_LOG_LINES:])),
        }


def _failures(live: Mapping[str, Any], usage: Mapping[str, Usage]) -> str:
    if not (error := live.get("last_error")):
        return ""
    failed = count(sum(used.failed for used in usage.values()), "call")
    return f"{failed} failed so far, and each is tried a few times more. In the last, {error}"


def _best(live: Mapping[str, Any]) -> str:
    whose = ", the first skill" if live.get("best_is_first") else ""
    return wording.passed(Score.model_validate(live["best"])) + whose if live.get("best") else ""


def _verdict(record: RunRecord) -> str:
    if record.gate:
        return "passing" if record.gate.passed and not coverage.failure(record) else "failing"
    return record.verdict if record.held_out else ""


def _headline(record: RunRecord) -> str:
    if record.mode == "train":
        return pruning.conclusion(record)[1]
    return next(iter(evaluation.summary_lines(record)), "")
