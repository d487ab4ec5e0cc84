"""Which skills an agent loaded, going by what its tool calls gave back and not by what they asked for."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pytest_skillopt.agents.programs.stream import Stream, Use, texts

#: Reading half of a body's lines loads it, and so does reading this many: agents page through a long file.
ENOUGH_LINES = 50


def loaded(stream: Stream, bodies: Mapping[str, str], skill_tool: str) -> list[str]:
    """`bodies` holds each installed skill's, by name."""
    found = set(stream.injected)
    for use in stream.uses.values():
        if use.tool != skill_tool:
            found.update(_read(use, bodies))
        elif use.succeeded:
            found.update(texts(use.arguments))
    return [name for name in bodies if name in found]


def _read(use: Use, bodies: Mapping[str, str]) -> list[str]:
    asked, shown = " ".join(texts(use.arguments)), "\n".join(texts(use.result))
    named = [name for name in bodies if re.search(rf"[/\\]{re.escape(name)}(?![\w-])", asked)]
    headed = [name for name in bodies if re.search(rf"""name: *["']?{re.escape(name)}["']?\s""", shown)]
    looked_at = {*named, *headed}
    if len(looked_at) > 1:  # A look over several is how an agent chooses. It picks only those that it asks for in full.
        looked_at = set() if re.search(r"\b(head|grep|rg)\b", f"{use.tool} {asked}") else set(named)
    return [name for name in looked_at if _shows(shown, bodies[name])]


def _shows(shown: str, body: str) -> bool:
    """Line by line, since tools number the lines."""
    lines = [line.strip() for line in body.splitlines() if line.strip()]
    return sum(line in shown for line in lines) >= min(max(len(lines) / 2, 1), ENOUGH_LINES)
