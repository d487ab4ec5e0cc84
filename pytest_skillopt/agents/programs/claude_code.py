"""Claude Code."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.processes import Finished
from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.agents.programs.home import Home, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task, Turn
from pytest_skillopt.agents.programs.stream import ModelCall, Stream
from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.models.http import api_key

KEY = "ANTHROPIC_API_KEY"
_ALWAYS = ("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence", "--strict-mcp-config")
_SIGN_IN = "env apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh forceLoginMethod"
#: The counts of one message, and of one model over the whole run.
_OF_MESSAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_OF_MODEL = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_NO_LOGIN = re.compile(r"(?i)not logged in|(invalid|missing) api key")


class ClaudeCode(AgentCli):
    program = "claude"
    skills_folder = ".claude/skills"
    instructions_file = "CLAUDE.md"
    skill_tool = "Skill"
    hides_manual_skills = True
    takes_commands = True
    prefixes = ("ANTHROPIC_", "CLAUDE_CODE_", "MAX_THINKING")
    # It refuses to start within another run of itself, which it tells by CLAUDECODE.
    withheld = (KEY, "CLAUDECODE")
    maker = "anthropic"

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._key = api_key(spec, KEY, required=False)
        # Claude Code prefers a key to a subscription, so a key that was not meant for it is held back at first.
        self._uses_key = bool(spec.api_key_env or os.environ.get("ANTHROPIC_BASE_URL"))

    def read_settings(self) -> dict[str, Any]:
        self._folder = users_folder("CLAUDE_CONFIG_DIR", "~/.claude")
        return users_settings(self._folder / "settings.json", _SIGN_IN)

    def require(self, setup: Setup) -> None:
        super().require(setup)
        if self._key and not self.spec.api_key_env:
            when = "since ANTHROPIC_BASE_URL is set" if self._uses_key else "only if it has no login of its own"
            setup.warnings.append(f"{KEY} is set. Claude Code bills it {when}.")

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        # Where the temporary folder is within the home folder, as on Windows, these would count as the project's.
        personal = [f"{self._folder.as_posix()}/**", *(f"{up.as_posix()}/CLAUDE*.md" for up in home.root.parents)]
        # In a file, since a command line is no place for a key.
        home.write("settings.json", json.dumps({**self.settings, "claudeMdExcludes": personal}).encode())
        home.write("mcp.json", json.dumps({"mcpServers": home.mcp_servers()}).encode())
        return {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        common = ["--settings", str(home.root / "settings.json"), *_ALWAYS, "--setting-sources", "project"]
        if not task:
            return [*common, "--tools", ""]
        shell = ["Bash"] if task.allow_exec else ["--disallowedTools", "Bash"]
        mocks = ["--mcp-config", str(home.root / "mcp.json")] if home.mocks.server else []
        allowed = ["Skill", *(f"mcp__{server}" for server in home.mcp_servers())]
        return [*common, *mocks, "--permission-mode", "acceptEdits", "--allowedTools", *allowed, *shell]

    def environment(self) -> dict[str, str]:
        variables = super().environment()
        if self._uses_key and self._key:
            variables[KEY] = self._key
        return variables

    async def execute(self, argv: Sequence[str], turn: Turn, **variables: str) -> Finished:
        held_back = self._key and not self._uses_key
        finished = await super().execute(argv, turn, **variables)
        if held_back and _has_no_login(finished):
            self._uses_key = True
            finished = await super().execute(argv, turn, **variables)
        return finished

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        if event.get("type") in ("assistant", "user"):
            _message(event["type"], event["message"], stream)
        elif event.get("type") == "result":
            stream.ended, stream.turns, stream.answer = True, event.get("num_turns") or 0, event.get("result") or ""
            if by_model := event.get("modelUsage"):  # Unlike `usage`, it counts subagents.
                stream.model_calls = {model: _model_call(model, used, _OF_MODEL) for model, used in by_model.items()}
            if isinstance(event.get("total_cost_usd"), int | float):
                stream.cost = event["total_cost_usd"]
            if event.get("is_error"):
                stream.error = stream.answer or str(event.get("errors") or event.get("subtype"))
            elif event.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"):
                stream.error = f"its reply was cut off ({event['stop_reason']})"


def _message(role: str, message: Mapping[str, Any], stream: Stream) -> None:
    if usage := message.get("usage"):  # All that there is to go by if the run is cut off.
        stream.model_calls[message["id"]] = _model_call(message["model"], usage, _OF_MESSAGE)
    for block in message["content"] if isinstance(message["content"], list) else ():
        if block["type"] == "text" and role == "assistant":
            stream.say(block["text"])
        elif block["type"] == "tool_use":
            stream.call(block["id"], block["name"], block["input"])
        elif block["type"] == "tool_result":
            stream.result(block["tool_use_id"], block.get("content", ""), succeeded=not block.get("is_error"))


def _model_call(model: str, usage: Mapping[str, Any], names: Sequence[str]) -> ModelCall:
    fresh, output, read, written = (usage.get(name) or 0 for name in names)
    return ModelCall(model, fresh + read + written, output, read, written)


def _has_no_login(finished: Finished) -> bool:
    """Only its last words count: a tool's output earlier on may say anything."""
    last_line = finished.output.strip().rpartition("\n")[2]
    return bool(finished.code) and bool(_NO_LOGIN.search(last_line + finished.errors))
