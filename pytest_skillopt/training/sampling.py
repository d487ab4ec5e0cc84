"""Which train items to roll out or show first."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os.path import commonprefix
from typing import TypeVar

from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.skills.answer_tables import words
from pytest_skillopt.skills.references import text_files

T = TypeVar("T")

#: Fewer prompts than this may begin alike by chance.
FRAMED_PROMPTS = 4


def in_turn(groups: Iterable[Sequence[T]]) -> list[T]:
    """The first of each group, then the second of each, and so on."""
    return [member for turn in zip_longest(*groups) for member in turn if member is not None]


def varied(items: Sequence[Item], seed: object) -> list[Item]:
    """The items in a seeded order that gets to each expected answer before it repeats one."""
    groups: dict[str, list[Item]] = {}
    for item in random.Random(str(seed)).sample(items, len(items)):
        groups.setdefault(repr([check.value for check in item.checks]), []).append(item)
    return in_turn(groups.values())


def frame(prompts: Sequence[str]) -> tuple[str, str]:
    """The words that all prompts begin and end with. They come from a template, and are no part of any one item."""
    if len(set(prompts)) < FRAMED_PROMPTS:
        return "", ""
    start, end = commonprefix(list(prompts)), commonprefix([text[::-1] for text in prompts])  # noqa: RUF071
    return re.sub(r"\w+$", "", start), re.sub(r"\w+$", "", end)[::-1]


def quoted(skill: Skill, items: Sequence[Item]) -> set[str]:
    """The ids of the items whose prompts stand in the skill. They may pass by that alone."""
    start, end = frame([item.prompt for item in items])
    text = words(" ".join([skill.body, *text_files(skill).values()]))
    prompts = {item.id: words(item.prompt.removeprefix(start).removesuffix(end)) for item in items}
    return {key for key, prompt in prompts.items() if prompt.strip() and prompt in text}
