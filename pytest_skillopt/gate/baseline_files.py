"""Giving a baseline's skill its files by the rules that today's skill gets its own, so that the two compare."""

from __future__ import annotations

import re
import shutil
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import SkillKind
from pytest_skillopt.gate.plan import EvalPlan
from pytest_skillopt.gate.unstored_files import with_every_file
from pytest_skillopt.skills.folder import with_files, without_private
from pytest_skillopt.skills.references import named_files
from pytest_skillopt.suites.baseline import Baseline, read_baseline, write_baseline

#: Format 1 held none of these, even if the skill named them.
_NEVER_STORED = re.compile(r"(?i)(train|val|validation|dev|tests?|tasks|outputs)/.*|(.*/)?(test_[^/]*\.py|\..*)")


def with_comparable_files(plan: EvalPlan) -> EvalPlan:
    if not plan.baseline:
        return plan
    baseline = with_every_file(plan.baseline, plan.suite)
    skill = without_private(replace(baseline.skill, kind=plan.suite.skill.kind), plan.suite.skill_path)
    if skill.left_out:
        plan = plan.warned(
            f"The baseline ({baseline.source}) holds {one_line(', '.join(skill.left_out), 300)}, which git ignores or "
            "which looks like a key. No model gets it. Record the baseline again, and replace any key that was shared."
        )
    if skill.kind is SkillKind.INSTRUCTIONS and (imported := named_files(skill)) != skill.files:
        # Format 1 held every file that it mentions, and its results were scored with them.
        skill, baseline = replace(skill, files=imported), replace(baseline, tallies={})
    baseline = replace(baseline, skill=skill)
    return replace(plan, baseline=baseline if baseline.whole else _completed(baseline, plan.suite))


def _completed(baseline: Baseline, suite: Suite) -> Baseline:
    """A baseline of format 1, with today's copy of each file that it could not have held.

    A file that it would have held, and lacks, is new, and so part of the change.
    """
    if not suite.settings.env.references:
        return baseline
    today = with_files(baseline.skill, suite.skill_path)  # It may name a shared file that today's skill does not.
    shared = {name: data for name, data in today.files.items() if name in today.shared}
    own = {name: data for name, data in suite.skill.files.items() if name not in suite.skill.shared}
    whole = replace(baseline.skill, files={**own, **shared, **baseline.skill.files})
    new = {name for name in named_files(whole) if name not in today.shared and not _NEVER_STORED.fullmatch(name)}
    files = {name: data for name, data in whole.files.items() if name in baseline.skill.files or name not in new}
    if files == baseline.skill.files:
        return baseline
    # An item may have failed for want of those files, and a stored failure would hide a regression.
    tallies = {key: tally for key, tally in baseline.tallies.items() if tally.passed == tally.runs}
    return replace(baseline, skill=replace(whole, files=files), tallies=tallies)


def back_up_baseline(path: Path, copy: Path, skill_path: Path) -> None:
    """An earlier release may have stored a key in it, which the copy leaves out."""
    try:
        baseline = read_baseline(path)
    except InputError:
        shutil.copy2(path, copy)
        return
    skill = without_private(baseline.skill, skill_path)
    if skill.left_out:
        write_baseline(copy, replace(baseline, skill=skill))
    else:
        shutil.copy2(path, copy)
