"""A test whose provider is promptfoo's simulated user."""

from __future__ import annotations

from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.formats.values import as_text, field, map_leaves, mark_read, plain, text_at
from pytest_skillopt.importers.agent_checks import whole_number
from pytest_skillopt.importers.promptfoo.cases import Case, Config
from pytest_skillopt.importers.promptfoo.templates import Variables
from pytest_skillopt.suites.messages import Chat, read_chat

#: promptfoo's own default.
MAX_TURNS = 10


def conversation(config: Config, case: Case, variables: Variables, system: str) -> tuple[Chat, dict[str, Any]]:
    """How it opens, and the item's user. With no first message of its own, the user opens."""
    settings = field(case.simulated_user, "config")
    mark_read(settings, "stateful")  # It only says what each request repeats.
    brief = variables.render(text_at(settings, "instructions") or "{{instructions}}").strip()
    if not brief:
        raise Unrunnable("its simulated user has no instructions")
    written = variables.values.get("initialMessages") or config.inline(field(settings, "initialMessages"), case.place)
    messages = map_leaves(plain(written), lambda leaf: variables.render(leaf) if isinstance(leaf, str) else leaf)
    try:
        before = read_chat(messages or [], "any")
    except ValueError as error:
        raise Unrunnable(f"its initialMessages cannot be sent: {error}") from None
    earlier, prompt = before.earlier, ""
    if earlier and earlier[-1]["role"] == "user":
        earlier, prompt = earlier[:-1], as_text(earlier[-1]["content"])
    turns = whole_number(field(settings, "maxTurns") or MAX_TURNS, "maxTurns") - (not prompt)
    context = "\n\n".join(filter(None, (system, before.system)))
    return Chat(earlier, prompt, context, ""), {"brief": brief, "max_turns": max(turns, 0), "as_transcript": True}
