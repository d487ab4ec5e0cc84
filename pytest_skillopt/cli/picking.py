"""`promote --pick`: asking about each change, and scoring the ones that were chosen."""

from __future__ import annotations

from collections.abc import Callable

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.text import printable
from pytest_skillopt.core.types import Skill
from pytest_skillopt.execution.options import GateOptions
from pytest_skillopt.gate import Promotion, suite_beside
from pytest_skillopt.plugin.api import Choices, promotion_of, run_job
from pytest_skillopt.report import wording
from pytest_skillopt.runs.folder import PICKED_FOLDER
from pytest_skillopt.runs.trained_skill import write_folder
from pytest_skillopt.skills.edits import unified_diff
from pytest_skillopt.skills.hunks import hunks, with_hunks
from pytest_skillopt.skills.links import needing


def pick(promotion: Promotion, agreed: Callable[[str], bool]) -> Skill:
    """The user's skill with the changes that they agree to."""
    current, chosen = promotion.current, []
    offered = hunks(current, promotion.best)
    for number, hunk in enumerate(offered, 1):
        print(printable(unified_diff(current, with_hunks(current, [hunk]), promotion.skill_path.name)))
        if agreed(f"Take change {number} of {len(offered)}?"):
            chosen.append(hunk)
    picked = with_hunks(current, chosen)
    for name in sorted({*current.files, *promotion.best.files} - picked.files.keys()):
        if users := needing(picked, name):
            raise InputError(
                f"nothing was changed, since {users[0]} would name {name}, which would not be there. "
                "Take both changes or neither."
            )
    return picked


def judged(promotion: Promotion, picked: Skill, choices: Choices) -> Promotion:
    """The promotion of the picked skill, once a run of its own has judged it as the whole was."""
    record = promotion.record
    write_folder(record.folder, PICKED_FOLDER, picked, promotion.skill_path)
    say("Scoring the chosen changes with the run's models.")
    choices = {**choices, "output": record.path.parent.parent}
    scored = run_job(suite_beside(record.folder), GateOptions(), choices, like=record.folder, picked=picked)
    say(*wording.usage_lines(scored.usage), f"report: {scored.path / 'report.html'}")
    if not scored.is_complete:
        raise Stopped(StopReason.BACKEND, f"nothing was changed, since the scoring stopped: {scored.message}")
    return promotion_of(scored.folder)
