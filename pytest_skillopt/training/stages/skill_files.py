"""Which of a skill's files a request to the optimizer holds."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterable, Mapping

from pytest_skillopt.core.text import clip
from pytest_skillopt.core.types import Outcome, Skill
from pytest_skillopt.skills.document import as_files
from pytest_skillopt.skills.references import is_document, paths_from

#: Files that nothing points to are sent only while the whole stays under this many characters.
UNNAMED_CHARS = 20_000
LISTED = 30


def files_shown(skill: Skill, texts: Mapping[str, str], outcomes: Iterable[Outcome], room: int) -> str:
    """First those that failures touched, then those that other rollouts did, then those that the skill names."""
    steps = {False: "", True: ""}
    for outcome in outcomes:
        steps[bool(outcome.hard)] += json.dumps(outcome.rollout.trajectory, ensure_ascii=False, default=str)
    called = {passed: set(re.findall(r"[\w.-]+", text)) for passed, text in steps.items()}
    named = paths_from(skill.body, "")

    def signs(name: str) -> tuple[bool, ...]:
        base, is_named = posixpath.basename(name), name in named
        failed, passed = base in called[False], base in called[True]
        # A listing of the folder touches every file, so being named as well comes first.
        return failed and is_named, failed, passed and is_named, is_named, is_document(name), passed

    shown, used = dict[str, str](), 0
    for name in sorted(texts, key=signs, reverse=True):
        left = (room if any(signs(name)) else min(room, UNNAMED_CHARS)) - used
        if len(texts[name]) <= left or (not shown and signs(name)[1]):
            shown[name] = clip(texts[name], left)
            used += len(shown[name])
    others = sorted((name for name in texts if name not in shown), key=signs, reverse=True)
    more = f" and {len(others) - LISTED:,} more" if others[LISTED:] else ""
    note = f"Not shown: {', '.join(others[:LISTED])}{more}" if others else ""
    return "\n\n".join(filter(None, (as_files(shown), note)))
