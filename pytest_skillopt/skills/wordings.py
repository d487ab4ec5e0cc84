"""Changes of a skill's text that mean nothing. A greedy model repeats itself, so a rerun needs one to be evidence."""

from __future__ import annotations

import re
from collections.abc import Callable

from pytest_skillopt.core.types import Skill

#: Gives the version of a skill that has this number.
Wording = Callable[[Skill, int], Skill]

_NOTES = ("", "draft", "no change", "checked", "tidy up later", "same as before", "ok")
_SPACINGS = ("\n\n", "\n", "\n\n\n")
#: Blank lines, or a fenced block, inside which they may matter.
_GAP = re.compile(r"^(?P<fence>`{3,}|~{3,}).*?^(?P=fence)|(?P<gap>\n(?:[ \t]*\n)+)", re.MULTILINE | re.DOTALL)


def as_it_is(skill: Skill, _: int) -> Skill:
    return skill


def with_comments(skill: Skill, number: int) -> Skill:
    """The skill with empty comments at its end. It still starts as it did, so a provider's prompt cache serves."""
    return skill.with_body(skill.body + "\n<!-- -->" * number) if number else skill


def restyled(skill: Skill, number: int) -> Skill:
    """The skill between two comments, with its paragraphs spaced anew.

    Comments at the end alone leave the effect of a title or of a lost blank line in every rerun, where it looks real.
    """
    spacing = _SPACINGS[number % len(_SPACINGS)]
    body = _GAP.sub(lambda found: spacing if found["gap"] else found[0], skill.body.strip("\n"))
    first, last = (_NOTES[number * step % len(_NOTES)] for step in (1, 3))
    return skill.with_body(f"<!-- {number} {first} -->{spacing}{body}{spacing}<!-- {last} {number} -->\n")
