"""Claude Code."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.processes import Finished
from pytest_skillopt.agents.programs.agent_cli import AgentCli, Stream
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.workspace import Workspace, fresh_workspace
from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.text import remember_secrets
from pytest_skillopt.core.types import Skill
from pytest_skillopt.models.http import api_key

KEY = "ANTHROPIC_API_KEY"
_ALWAYS = ("-p", "--output-format", "stream-json", "--verbose", "--no-session-persistence", "--strict-mcp-config")
_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
#: The part of the user's settings that signs in. The rest, such as hooks and permissions, would sway the rollouts.
_SIGN_IN = ("env", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "forceLoginMethod")
_NO_LOGIN = re.compile(r"(?i)not logged in|(invalid|missing) api key")
_ONLY_BY_HAND = re.compile(r"""(?im)^disable-model-invocation:[ \t]*["']?(true|yes|on)\b.*\n""")


class ClaudeCode(AgentCli):
    program = "claude"
    skills_folder = ".claude/skills"
    skill_tool = "Skill"

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._sign_in = _sign_in_settings()
        self._key = api_key(spec, KEY, required=False)
        # Claude Code prefers a key to a subscription, so a key that was not meant for it is held back at first.
        self._uses_key = bool(spec.api_key_env or os.environ.get("ANTHROPIC_BASE_URL"))

    def require(self, setup: Setup) -> None:
        super().require(setup)
        if self._key and not self.spec.api_key_env:
            when = "since ANTHROPIC_BASE_URL is set" if self._uses_key else "only if it has no login of its own"
            setup.warnings.append(f"{KEY} is set. Claude Code bills it {when}.")
        if _ONLY_BY_HAND.search(setup.skill.frontmatter):
            setup.warnings.append(
                "The skill has disable-model-invocation, so Claude Code would not load it unasked. "
                "It is tested without that line, as if the user had typed its slash command."
            )

    def require_triggers(self, setup: Setup) -> None:
        if _ONLY_BY_HAND.search(setup.skill.frontmatter):
            raise InputError(
                "the skill has disable-model-invocation, so Claude Code never picks it, and its trigger tests "
                "could say nothing. Remove that line from the frontmatter, or remove the trigger tests."
            )

    def frontmatter(self, skill: Skill) -> str:
        return _ONLY_BY_HAND.sub("", super().frontmatter(skill))

    def arguments(self, task: Task | None) -> Sequence[str]:
        common = [*_ALWAYS, "--setting-sources", "project"]
        if not task:
            return [*common, "--tools", ""]
        shell = ["Bash"] if task.allow_exec else ["--disallowedTools", "Bash"]
        return [*common, "--permission-mode", "acceptEdits", "--allowedTools", "Skill", *shell]

    def environment(self) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if name != KEY}
        if self._uses_key and self._key:
            variables[KEY] = self._key
        return variables

    async def execute(self, argv: Sequence[str], prompt: str, workspace: Workspace, **variables: str) -> Finished:
        with fresh_workspace() as outside:
            if self._sign_in:
                # In a file, since a command line is no place for a key.
                settings = outside.write("settings.json", json.dumps(self._sign_in).encode())
                argv = [argv[0], "--settings", str(settings), *argv[1:]]
            held_back = self._key and not self._uses_key
            finished = await super().execute(argv, prompt, workspace, **variables)
            if held_back and _has_no_login(finished):
                self._uses_key = True
                finished = await super().execute(argv, prompt, workspace, **variables)
        return finished

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        if event.get("type") in ("assistant", "user") and isinstance(blocks := event["message"]["content"], list):
            for block in blocks:
                if block["type"] == "text" and event["type"] == "assistant":
                    stream.say(block["text"])
                elif block["type"] == "tool_use":
                    stream.call(block["id"], block["name"], block["input"])
                elif block["type"] == "tool_result":
                    stream.result(block["tool_use_id"], block.get("content", ""))
        elif event.get("type") == "result":
            usage = event.get("usage") or {}
            stream.ended, stream.turns, stream.answer = True, event.get("num_turns") or 0, event.get("result") or ""
            stream.input_tokens = sum(usage.get(key) or 0 for key in _INPUT_TOKENS)
            stream.output_tokens = usage.get("output_tokens") or 0
            if isinstance(event.get("total_cost_usd"), int | float):
                stream.cost = event["total_cost_usd"]
            if event.get("is_error"):
                stream.error = stream.answer or str(event.get("errors") or event.get("subtype"))
            elif event.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"):
                stream.error = f"its reply was cut off ({event['stop_reason']})"


def _has_no_login(finished: Finished) -> bool:
    """Only its last words count: a tool's output earlier on may say anything."""
    last_line = finished.output.strip().rpartition("\n")[2]
    return finished.code != 0 and bool(_NO_LOGIN.search(last_line + finished.errors))


def _sign_in_settings() -> dict[str, Any]:
    path = Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser() / "settings.json"
    try:
        settings = json.loads(path.read_bytes())
        kept = {key: settings[key] for key in _SIGN_IN if key in settings}
        remember_secrets(variables=kept.get("env", {}))
    except (OSError, ValueError, TypeError, AttributeError):  # Claude Code could not sign in with it either.
        return {}
    return kept
