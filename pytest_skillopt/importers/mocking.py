"""Other tools' mocked MCP servers as an item's mocks."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_skillopt.agents.mocks import MOCKS
from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.patterns import search
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.suites.mock_specs import merged, read_mocks

#: A mock's keys other than its name, by its server and its tool.
ServerTools = Mapping[tuple[str, str], Mapping[str, Any]]


def with_mocks(
    item: Item, tools: ServerTools, spell: Callable[[str, str], Iterable[str]], commands: Sequence[Any] = ()
) -> Item:
    """A tool goes by its own name unless two servers share that. `spell` gives its names in the other tool's checks."""
    shared = Counter(tool for _, tool in tools)
    names = {key: re.sub(r"[^\w-]", "_", key[1] if shared[key[1]] == 1 else "-".join(key)) for key in tools}
    mocks = read_mocks([*({**tools[key], "tool": names[key]} for key in tools), *commands], item.place)
    if not (mocks := merged(mocks, item.id)):
        return item
    ours = {spelling: names[key] for key in tools for spelling in spell(*key)}
    checks = tuple(_renamed(check, ours) for check in item.checks)
    return replace(item, checks=checks, extra={**item.extra, MOCKS: mocks})


def _renamed(check: Check, ours: Mapping[str, str]) -> Check:
    if "calls" not in check.options:
        return check
    calls = []
    for call in check.options["calls"]:
        if call.get("name") in ours:
            call = {**call, "name": ours[call["name"]]}
        elif pattern := call.get("name_regex"):
            with suppress(ValueError, TimeoutError):  # The check's own validation names a bad regex.
                meant = [f"^{name}$" for spelling, name in ours.items() if search(translated(pattern), spelling)]
                call = {**call, "name_regex": "|".join([pattern, *meant])}
        calls.append(call)
    return replace(check, options={**check.options, "calls": calls})
