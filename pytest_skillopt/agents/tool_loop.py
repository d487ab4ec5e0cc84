"""The `tools` agent: the model works in a fresh folder, calling tools until it answers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from pytest_skillopt.agents.conversation import Conversation, require_conversation, user_turns, with_file_names
from pytest_skillopt.agents.sandbox import require_commands
from pytest_skillopt.agents.tools import TOOLS, Tool
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Attempt, SessionAgent, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.types import Check, Item, Rollout

#: The key of `Rollout.data` that lists the skill's own, unchanged files. They are not the target's work.
SKILLS_OWN = "skill_files"


class ToolLoop(SessionAgent):
    """Override `tools`, `workspace`, `instructions` or `opening` to make an environment of your own."""

    def tools(self, settings: Settings) -> Sequence[Tool]:
        return [TOOLS[name] for name in dict.fromkeys(settings.agent.tools)]

    def workspace(self, attempt: Attempt) -> AbstractContextManager[Workspace]:
        return fresh_workspace(attempt.skill.files, attempt.item.files)

    def instructions(self, attempt: Attempt) -> str:
        """The system prompt. The skill's references stay on disk, to be read when they are needed."""
        return attempt.skill.body.strip()

    def opening(self, attempt: Attempt) -> str:
        """The user's first message."""
        return with_file_names(user_turns(attempt.item)[0], attempt.item)

    def require(self, setup: Setup) -> None:
        if not setup.target.calls_tools:
            raise InputError(
                f"the suite needs tools, which the target {setup.target.spec} cannot call. "
                "Choose a hosted or compatible model, an agent CLI or command:PROGRAM."
            )
        require_conversation(setup)
        known = dict.fromkeys([*(tool.name for tool in self.tools(setup.settings)), *TOOLS])
        for item in setup.items:
            for check in item.checks:
                if unknown := [name for name in _tools_named(check) if name not in known]:
                    raise InputError(
                        f"{item.place}: the {check.type} check of item {item.id!r} names the tool {unknown[0]!r}, "
                        f"which the tool loop does not have. {nearest(unknown[0], known)}"
                    )
        if TOOLS["run"] in self.tools(setup.settings):
            require_commands(setup, "the run tool (agent.tools)")

    def most_calls(self, item: Item, settings: Settings) -> int:
        return settings.agent.max_turns * len(user_turns(item))

    @asynccontextmanager
    async def session(self, attempt: Attempt) -> AsyncIterator[Rollout]:
        tools = {tool.name: tool for tool in self.tools(attempt.settings)}
        conversation = Conversation(attempt, self.instructions(attempt), tools=[tool.schema for tool in tools.values()])
        with self.workspace(attempt) as workspace:
            for text in (self.opening(attempt), *user_turns(attempt.item)[1:]):
                conversation.say(text)
                if not await _work(conversation, tools, workspace, attempt):
                    limit = attempt.settings.agent.max_turns
                    conversation.steps.append(
                        {"role": "note", "content": f"stopped with no answer after {limit} turns"}
                    )
                    break
            yield replace(conversation.rollout(workspace.root), data={SKILLS_OWN: _untouched(workspace, attempt)})


def _untouched(workspace: Workspace, attempt: Attempt) -> list[str]:
    """The skill's own files that are still as they came."""
    found = []
    for name, content in attempt.skill.files.items():
        with suppress(Refused):
            if name not in attempt.item.files and workspace.read(name) == content:
                found.append(name)
    return found


async def _work(conversation: Conversation, tools: Mapping[str, Tool], workspace: Workspace, attempt: Attempt) -> bool:
    """Whether the model answered within its turns."""
    for _ in range(attempt.settings.agent.max_turns):
        calls = (await conversation.reply()).data.get("tool_calls")
        if not calls:
            return True
        for call in calls:
            result = clip(await _use(call, tools, workspace, attempt), attempt.settings.agent.max_output_chars)
            result = result.encode(errors="replace").decode()
            conversation.messages.append({"role": "tool", "id": call["id"], "content": result})
            conversation.steps.append({"tool": call["name"], "arguments": call["arguments"], "result": result})
    return False


async def _use(call: Mapping[str, Any], tools: Mapping[str, Tool], workspace: Workspace, attempt: Attempt) -> str:
    try:
        if (tool := tools.get(call["name"])) is None:
            raise Refused(f"there is no tool {call['name']!r}; use {', '.join(tools)}")
        return await tool.use(tool.checked(call["arguments"]), workspace, attempt) or "(nothing)"
    except Refused as refusal:
        return f"error: {refusal}"


def _tools_named(check: Check) -> Sequence[str]:
    if check.skip or check.type not in ("tool_called", "tool_not_called", "tool_order"):
        return ()
    return [check.value] if isinstance(check.value, str) else list(check.value)
