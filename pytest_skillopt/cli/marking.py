"""Marking answers in the terminal."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from pytest_skillopt.calibration import LABELS_FILE, Case, add_label
from pytest_skillopt.cli.asking import answer
from pytest_skillopt.cli.project import say
from pytest_skillopt.core.text import clip, count

STEP_CHARS = 2000
_REPLIES = {"p": "pass", "y": "pass", "yes": "pass", "f": "fail", "n": "fail", "no": "fail", "s": "skip", "q": "quit"}


def mark(folder: Path, cases: Sequence[Case]) -> None:
    """Each mark is saved at once, so stopping loses none."""
    say(f"{count(len(cases), 'answer')} to mark. The grader's verdicts are hidden, so that they cannot sway you.")
    marked = 0
    for number, case in enumerate(cases, 1):
        say("", f"===== {number} of {len(cases)}", *_shown(case))
        reply = _ask()
        if reply == "quit":
            break
        if reply != "skip":
            add_label(folder, case, passed=reply == "pass")
            marked += 1
    say("", f"Added {count(marked, 'label')} to {folder / LABELS_FILE}.")


def _shown(case: Case) -> list[str]:
    steps = [clip(json.dumps(step, ensure_ascii=False), STEP_CHARS) for step in case.steps]
    parts = {
        "Prompt": case.prompt,
        "Steps": "\n".join(steps),
        **{f"File {name}": text for name, text in case.files_written.items()},
        "Answer": case.answer or "(none)",
        "Rubric": case.rubric,
    }
    return [f"{name}:\n{indent(text, '  | ', lambda _: True)}" for name, text in parts.items() if text]


def _ask() -> str:
    while True:
        try:
            typed = answer("Does the answer meet the rubric? [p]ass, [f]ail, [s]kip or [q]uit: ").strip().lower()
        except EOFError:
            return "quit"
        if typed in _REPLIES or typed in _REPLIES.values():
            return _REPLIES.get(typed, typed)
