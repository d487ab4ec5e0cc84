"""An item's `vars`: reading them, and seeing that every placeholder gets a value."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.core.types import Item, Skill, SkillKind
from pytest_skillopt.formats.values import plain
from pytest_skillopt.skills.variables import VARS, filled_in, placeholders, sure_placeholders, vars_of
from pytest_skillopt.suites.problems import Problems

Splits = dict[str, tuple[Item, ...]]


def read_vars(given: Any) -> dict[str, Any]:
    """A table's cell holds them as JSON."""
    try:
        found = json.loads(given) if isinstance(given, str) else plain(given)
    except ValueError:
        found = given
    if not isinstance(found, dict | None):
        raise ValueError('"vars" must map names to values. Write {"company": "Tern Cycles"}')
    return found or {}


def with_vars_filled(item: Item, given: Mapping[str, Any]) -> Item:
    """The item with these vars, and with `{{ name }}` filled in its own texts."""
    if not given:
        return item

    def fill(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(fill, value))
        return filled_in(value, given) if isinstance(value, str) else value

    return replace(
        item,
        prompt=fill(item.prompt),
        context=fill(item.context),
        messages=tuple({**turn, "content": fill(turn["content"])} for turn in item.messages),
        checks=tuple(replace(check, value=fill(check.value)) for check in item.checks),
        extra={**{key: fill(v) if key in ("turns", "user") else v for key, v in item.extra.items()}, VARS: dict(given)},
    )


def with_every_var(splits: Splits, skill: Skill, path: Path, problems: Problems) -> Splits:
    """An item must give each placeholder that another gives. A drafted one takes the first value that it finds."""
    items = [item for split in splits.values() for item in split]
    first = {name: value for item in reversed(items) for name, value in vars_of(item).items()}
    if (
        items
        and (first or skill.kind is SkillKind.EMBEDDED)
        and (unfilled := sure_placeholders(skill.body) - first.keys())
    ):
        problems.warnings.append(
            f'{path}: no item\'s "vars" fill {", ".join(sorted(unfilled))}, so the target gets that as it is written.'
        )
    needed = {name: first[name] for name in sorted(placeholders(skill.body) & first.keys())}

    def completed(item: Item) -> Item:
        lacking = [name for name in needed if name not in vars_of(item)]
        if not lacking or item.agent not in ("", PREPARED) or all(check.skip for check in item.checks):
            return item
        if "written_by" not in item.extra:
            problems.errors.append(
                f'{item.place}: item {item.id!r} has no value for the placeholder {lacking[0]}. Add it to its "vars".'
            )
        return with_vars_filled(item, {**needed, **vars_of(item)})

    return {name: tuple(map(completed, split)) for name, split in splits.items()}
