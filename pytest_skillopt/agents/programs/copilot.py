"""GitHub Copilot CLI."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.agents.programs.home import Home, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.programs.stream import ModelCall, Stream

_KEPT = "model effortLevel reasoningEffort contextTier autoTier subagents sandbox autoUpdate* proxy* storeToken*"
#: Who is signed in, and the token where there is no keychain. Older versions spell these with underscores.
_SIGN_IN = "*ogged*[Uu]ser* *[Tt]oken*"
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")


class Copilot(AgentCli):
    program = "copilot"
    skills_folder = ".github/skills"
    skill_tool = "skill"
    hides_manual_skills = True
    prefixes = ("COPILOT_",)
    withheld = ("COPILOT_CUSTOM_INSTRUCTIONS_DIRS", "COPILOT_SKILLS_DIRS", "COPILOT_ALLOW_ALL")

    def read_settings(self) -> dict[str, Any]:
        folder = users_folder("COPILOT_HOME", "~/.copilot")
        self._sign_in = users_settings(folder / "config.json", _SIGN_IN)
        self._providers = users_settings(folder / "providers.json", "*")
        return users_settings(folder / "config.json", _KEPT) | users_settings(folder / "settings.json", _KEPT)

    def model_choice(self) -> Any:
        return self.settings, self._providers

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        home.write(".copilot/config.json", json.dumps(self._sign_in).encode())
        home.write(".copilot/settings.json", json.dumps(self.settings).encode())
        if self._providers:
            home.write(".copilot/providers.json", json.dumps(self._providers).encode())
        home.write(".copilot/mcp-config.json", json.dumps({"mcpServers": home.mcp_servers(tools=["*"])}).encode())
        return {"COPILOT_HOME": str(home.root / ".copilot")}

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        wanted = {"write": bool(task), "shell": bool(task and task.allow_exec)}
        wanted |= dict.fromkeys(home.mcp_servers(), True)
        rules = (f"--{'allow' if allowed else 'deny'}-tool={tool}" for tool, allowed in wanted.items())
        # The last two keep the rollout out of the user's GitHub account, and its session out of their history there.
        return ["--output-format", "json", "--no-ask-user", *rules, "--disable-builtin-mcps", "--no-remote-export"]

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        kind, data = event.get("type"), event.get("data") or {}
        if kind == "assistant.message":
            stream.turns, stream.error = stream.turns + 1, ""
            stream.say(data.get("content") or "")
        elif kind == "tool.execution_start":
            stream.call(data["toolCallId"], data["toolName"], data.get("arguments"))
        elif kind == "tool.execution_complete":
            result = (data.get("result") or {}).get("content") or data.get("error") or ""
            stream.result(data["toolCallId"], result, succeeded=data["success"])
        elif kind == "session.error":
            stream.error = data["message"]
        elif kind == "result":
            stream.ended = True

    def recall(self, home: Home, stream: Stream) -> None:
        for log in home.logs(".copilot/session-state/*/events.jsonl"):
            for event in log:
                if event["type"] == "session.usage_record":
                    usage = event["data"]["usage"]
                    stream.model_calls[event["id"]] = ModelCall(usage["model"], *(usage.get(n, 0) for n in _COUNTS))
                elif event["type"] == "skill.invoked":
                    stream.injected.append(event["data"]["name"])
