"""`promote --pick`: asking about each change, and scoring the ones that were chosen."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.errors import Stopped, StopReason
from pytest_skillopt.core.text import printable
from pytest_skillopt.core.types import Skill
from pytest_skillopt.gate.promotion import Promotion
from pytest_skillopt.plugin.api import Choices, evaluate
from pytest_skillopt.report import wording
from pytest_skillopt.runs.folder import PICKED_FOLDER, RunFolder, suite_of
from pytest_skillopt.runs.trained_skill import SKILL_FILE, write_folder
from pytest_skillopt.skills.edits import unified_diff
from pytest_skillopt.skills.hunks import hunks, with_hunks


def pick(promotion: Promotion, agreed: Callable[[str], bool]) -> Skill:
    """The user's skill with the changes that they agree to."""
    current, chosen = promotion.current, []
    offered = hunks(current, promotion.best)
    for number, hunk in enumerate(offered, 1):
        print(printable(unified_diff(current, with_hunks(current, [hunk]), promotion.skill_path.name)))
        if agreed(f"Take change {number} of {len(offered)}?"):
            chosen.append(hunk)
    return with_hunks(current, chosen)


def score(promotion: Promotion, picked: Skill, choices: Choices) -> list[str]:
    """Score the picked skill beside the first one, on the run's models and items. Gives the objections to it."""
    run, on_suite = promotion.run, promotion.result.get("on_suite")
    write_folder(run, PICKED_FOLDER, picked, promotion.skill_path)
    say("Scoring the chosen changes with the run's models.")
    choices = {**choices, "output": run.path.parent.parent}
    if on_suite:
        choices["settings"] = {"evaluation.repeats": on_suite["repeats"]}
    skill, first = run.path / PICKED_FOLDER / SKILL_FILE, run.path / "initial_skill.md"
    scored = evaluate(skill, suite_of(run), baseline=first, **choices)
    say(*(wording.usage_sentence(role, usage) for role, usage in scored.data["usage"].items()))
    if scored.data["status"] != "completed":
        raise Stopped(StopReason.BACKEND, f"nothing was changed, since the scoring stopped: {scored.data['message']}")
    promotion.take(picked, RunFolder(scored.folder))
    before, after = scored.data["gate"]["baseline"]["score"], scored.data["score"]
    kind = "the suite's own items" if on_suite else "the held-out items"
    say(f"With the chosen changes, on {kind}: {_change(before, after)}.", f"report: {scored.folder / 'report.html'}")
    if not scored.ok:
        return ["the chosen changes fail the gate"]
    if (after["hard"], after["soft"]) <= (before["hard"], before["soft"]):
        return ["the chosen changes score no better than the first skill"]
    return []


def _change(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    return (
        f"answers passed went from {wording.passed(before)} to {wording.passed(after)}, "
        f"and checks from {before['soft']:.0%} to {after['soft']:.0%}"
    )
