"""The `tools` agent: the model works in a fresh folder, calling tools until it answers."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from pytest_skillopt.agents.conversation import Conversation, require_conversation, user_turns, with_file_names
from pytest_skillopt.agents.mocks import MOCKS, Mocks, mocks_of
from pytest_skillopt.agents.mocks.recording import RECORDED, real_servers
from pytest_skillopt.agents.mocks.tools import mocked_tools
from pytest_skillopt.agents.sandbox import require_commands
from pytest_skillopt.agents.tools import TOOLS, Offered, Tool, carry_out
from pytest_skillopt.agents.user import TURN_CHECKS, USER, User, most_turns
from pytest_skillopt.agents.workspace import Refused, Workspace, fresh_workspace
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Attempt, SessionAgent, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Rollout, SkillKind
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.skills.invoking import loaded_body

#: The key of `Rollout.data` that lists the skill's own, unchanged files. They are not the target's work.
SKILLS_OWN = "skill_files"
WITH_TOOLS = "Choose a hosted or compatible model, an agent CLI or command:PROGRAM."


class ToolLoop(SessionAgent):
    """Override `tools`, `workspace`, `instructions` or `opening` to make an environment of your own."""

    supports = (MOCKS, USER, TURN_CHECKS)

    def tools(self, settings: Settings) -> Sequence[Tool]:
        return [TOOLS[name] for name in dict.fromkeys(settings.agent.tools)]

    def workspace(self, attempt: Attempt) -> AbstractContextManager[Workspace]:
        return fresh_workspace(attempt.skill.files, attempt.item.files)

    def instructions(self, attempt: Attempt) -> str:
        """The system prompt. The skill's references stay on disk, to be read when they are needed."""
        skill, body = attempt.skill, loaded_body(attempt.skill, attempt.item)
        return system_prompt(skill, body) if skill.kind is SkillKind.INSTRUCTIONS else body

    def opening(self, attempt: Attempt) -> str:
        """The user's first message."""
        return with_file_names(user_turns(attempt.item)[0], attempt.item)

    def names(self, item: Item, settings: Settings) -> list[str]:
        """What the target can call on this item: tools, and mocked commands."""
        mocks = Mocks(mocks_of(item))
        through_run = [*mocks.commands, "run"] if mocks.commands else []
        return [*(tool.name for tool in self.tools(settings)), *mocks.tools, *through_run]

    def _has_shell(self, item: Item, settings: Settings, allow_exec: bool) -> bool:
        """A mocked command brings the shell with it, where that is permitted and the suite has not chosen tools."""
        may_add = allow_exec and "tools" not in settings.agent.model_fields_set
        return TOOLS["run"] in self.tools(settings) or (may_add and bool(Mocks(mocks_of(item)).commands))

    def require(self, setup: Setup) -> None:
        if not setup.target.calls_tools:
            raise InputError(f"the suite needs tools, which the target {setup.target.spec} cannot call. {WITH_TOOLS}")
        require_conversation(setup)
        if servers := setup.settings.agent.mcp_servers:
            setup.need_exec("agent.mcp_servers")
            setup.warnings.append("The target calls real MCP servers, which have your environment and no sandbox.")
        # A server's tools are not known until it starts.
        for item in () if servers else setup.items:
            known = dict.fromkeys([*self.names(item, setup.settings), *TOOLS])
            for check in item.checks:
                if unknown := [name for name in _tools_named(check) if name not in known]:
                    raise InputError(
                        f"{item.place}: the {check.type} check of item {item.id!r} names the tool {unknown[0]!r}, "
                        f"which the tool loop does not have. {nearest(unknown[0], known)}"
                    )
        if any(self._has_shell(item, setup.settings, setup.allow_exec) for item in setup.items):
            require_commands(setup, "the run tool (agent.tools)")

    def most_calls(self, item: Item, settings: Settings) -> int:
        return settings.agent.max_turns * most_turns(item, settings)

    @asynccontextmanager
    async def session(self, attempt: Attempt) -> AsyncIterator[Rollout]:
        async with AsyncExitStack() as stack:
            workspace = stack.enter_context(self.workspace(attempt))
            servers = await stack.enter_async_context(real_servers(attempt.settings.agent))
            tools = {tool.name: tool.offered(workspace, attempt) for tool in self.tools(attempt.settings)}
            tools |= servers.tools
            shell = self._has_shell(attempt.item, attempt.settings, attempt.allow_exec)
            tools |= mocked_tools(Mocks(mocks_of(attempt.item)), workspace, attempt, shell=shell)
            conversation = Conversation(attempt, self.instructions(attempt), tools=[t.schema for t in tools.values()])

            def so_far() -> Rollout:
                data = {SKILLS_OWN: _untouched(workspace, attempt), RECORDED: servers.recorded()}
                return replace(conversation.rollout(workspace.root), data=data)

            user = User(attempt)
            text: str | None = self.opening(attempt)
            while text is not None:
                conversation.say(text)
                if not await _work(conversation, tools, attempt):
                    note = f"stopped with no answer after {attempt.settings.agent.max_turns} turns"
                    conversation.steps.append({"role": "note", "content": note})
                    await user.hear(so_far())
                    break
                text = await user.answer(so_far())
            yield so_far()


def _untouched(workspace: Workspace, attempt: Attempt) -> list[str]:
    """The skill's own files that are still as they came."""
    found = []
    for name, content in attempt.skill.files.items():
        with suppress(Refused):
            if name not in attempt.item.files and workspace.read(name) == content:
                found.append(name)
    return found


async def _work(conversation: Conversation, tools: Mapping[str, Offered], attempt: Attempt) -> bool:
    """Whether the model answered within its turns."""
    settings = attempt.settings.agent
    for _ in range(settings.max_turns):
        calls = (await conversation.reply()).data.get("tool_calls")
        if not calls:
            return True
        for call in calls:
            steps = await carry_out(call, tools, settings.max_output_chars)
            conversation.messages.append({"role": "tool", "id": call["id"], "content": steps[0]["result"]})
            conversation.steps += steps
    return False


def _tools_named(check: Check) -> Sequence[str]:
    if check.skip or check.type not in ("tool_called", "tool_not_called", "tool_order"):
        return ()
    return [check.value] if isinstance(check.value, str) else list(check.value)
