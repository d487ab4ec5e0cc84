"""What the dashboard reads from run folders."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.text import printable
from pytest_skillopt.dashboard.advice import for_the_page
from pytest_skillopt.jobs.live import LIVE, LOG
from pytest_skillopt.report import coverage, evaluation, pruning, wording
from pytest_skillopt.report.decision import decide
from pytest_skillopt.report.identity import skill_version
from pytest_skillopt.runs.folder import BEST_SKILL, MANIFEST, RESULT, RunFolder, stored_runs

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

    def text(self, name: str) -> str:
        return super().text(name) if self.holds(name) else ""

    def files(self, folder: str) -> dict[str, bytes]:
        return super().files(folder) if self.holds(folder) else {}

    def write(self, name: str, content: str | bytes) -> None:
        if not self.holds(name):
            raise InputError(f"{self.path / name} leads out of the run's folder. Remove the link.")
        super().write(name, content)

    def recorded_path(self, key: str) -> Path:
        return (self.path / str(self.json(MANIFEST)[key])).resolve()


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
            manifest, result = run.json(MANIFEST), run.json(RESULT)
            is_scripted = (result or run.json(LIVE)).get("run_type", "live") != "live"
            return {
                **known,
                "mode": manifest["mode"],
                "started": manifest["started"],
                "suite_id": relative(run.recorded_path("suite_path")),
                "skill": relative(run.recorded_path("skill_path")),
                "skill_version": skill_version(manifest),
                "models": manifest["models"],
                "status": result.get("status") or ("running" if running else "killed"),
                "verdict": _verdict(result),
                "headline": printable(_headline(result)),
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
        live, result = run.json(LIVE), run.json(RESULT)
        states = {key: state.replace("_", "-") for key, state in live.get("items", {}).items()}
        if brief["status"] != "running":
            states = {key: "queued" if state == "running" else state for key, state in states.items()}
        usage = live.get("usage_total", {})
        shown = set(sorted(states, key=lambda key: states[key] not in _NOTABLE)[:MOST_ITEMS])
        return {
            **brief,
            "message": for_the_page(printable(result.get("message", ""))),
            "decision": asdict(decide(run.json(MANIFEST), result)) if result else None,
            "has_report": bool(result),
            "phase": live.get("phase", ""),
            "best": _best(live),
            "items_of": _WHOSE_ITEMS.get(live.get("items_of", ""), live.get("items_of", "")),
            "spent": f"{wording.total_calls(usage)}, {wording.total_cost(usage)}",
            "counts": Counter(states.values()),
            "items": [(printable(key), state) for key, state in states.items() if key in shown],
            "log": printable("\n".join(run.text(LOG).split("\n")[-MOST_LOG_LINES:])),
        }


def _best(live: Mapping[str, Any]) -> str:
    if not live.get("best"):
        return ""
    return wording.passed(live["best"]) + (", the first skill" if live.get("best_is_first") else "")


def _verdict(result: Mapping[str, Any]) -> str:
    if gate := result.get("gate"):
        return "passing" if gate["passed"] and not coverage.failure(result) else "failing"
    return str(result["verdict"]) if result.get("held_out") else ""


def _headline(result: Mapping[str, Any]) -> str:
    if not result:
        return ""
    if result["mode"] == "train":
        return pruning.conclusion(result)[1]
    return next(iter(evaluation.summary_lines(result)), "")
