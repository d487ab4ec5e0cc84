"""Gemini CLI."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.agents.programs.home import Home, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.programs.stream import ModelCall, Stream, texts

_KEPT = "security model modelConfigs billing tools.sandbox* privacy telemetry general.enableAutoUpdate*"
_VARIABLE_FILES = (".gemini/.env", ".env")
_SIGN_IN = (".gemini/oauth_creds.json", ".gemini/google_accounts.json", ".gemini/gemini-credentials.json")


class Gemini(AgentCli):
    program = "gemini"
    skills_folder = ".gemini/skills"
    instructions_file = "GEMINI.md"
    skill_tool = "activate_skill"
    prefixes = ("GEMINI_", "GOOGLE_")
    maker = "google"

    def read_settings(self) -> dict[str, Any]:
        self._folder = users_folder("GEMINI_CLI_HOME", "~")
        return users_settings(self._folder / ".gemini/settings.json", _KEPT)

    def model_choice(self) -> Any:
        files = [path for name in _VARIABLE_FILES if (path := self._folder / name).is_file()]
        return self.settings, [
            line for path in files for line in path.read_bytes().splitlines() if b"GEMINI_MODEL" in line
        ]

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        settings = {**self.settings, "mcpServers": home.mcp_servers(trust=True)}
        home.write(".gemini/settings.json", json.dumps(settings).encode())
        for name in (*_SIGN_IN, *_VARIABLE_FILES):
            home.copy(self._folder / name, name)
        # It reads no skill from a folder that it does not trust.
        return {"GEMINI_CLI_HOME": str(home.root), "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_SYSTEM_MD": "false"}

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        if not task:
            return ["--output-format", "stream-json"]
        allowed = "activate_skill,run_shell_command" if task.allow_exec else "activate_skill"
        return ["--output-format", "stream-json", "--approval-mode", "auto_edit", "--allowed-tools", allowed]

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        kind = event.get("type")
        if kind == "message" and event["role"] == "assistant":
            stream.say(event["content"], continues=bool(event.get("delta")))
        elif kind == "tool_use":
            stream.call(event["tool_id"], event["tool_name"], event.get("parameters"))
        elif kind == "tool_result":
            result = event.get("output") or event.get("error") or ""
            stream.result(event["tool_id"], result, succeeded=event["status"] == "success")
        elif kind == "result":
            stream.ended = True
            for model, used in (event.get("stats") or {}).get("models", {}).items():
                stream.model_calls[model] = _model_call(
                    model, used["input_tokens"], used["total_tokens"], used["cached"]
                )
            if event.get("status") != "success":
                stream.error = (event.get("error") or {}).get("message") or "it reported an error"

    def recall(self, home: Home, stream: Stream) -> None:
        """It prints what a user would be shown of each result, which for a file that it read is nothing."""
        # A message is written again each time that it grows.
        messages = {m["id"]: m for log in home.logs(".gemini/tmp/*/chats/**/*.jsonl") for m in log if "id" in m}
        for key, message in messages.items():
            for call in message.get("toolCalls", ()):
                stream.call(call["id"], call["name"], call.get("args"))
                answers = [part.get("functionResponse", {}).get("response") for part in call.get("result") or ()]
                stream.result(call["id"], "\n".join(texts(answers)), succeeded=call["status"] == "success")
            if used := message.get("tokens"):
                _count(key, _model_call(message["model"], used["input"], used["total"], used["cached"]), stream)


def _model_call(model: str, sent: int, total: int, cached: int) -> ModelCall:
    """Its own count of the output leaves out the thinking."""
    return ModelCall(model, sent, total - sent, cached)


def _count(key: str, call: ModelCall, stream: Stream) -> None:
    """A price depends on the size of each call, so each is taken out of its model's total. The router's stay there."""
    stream.model_calls[key] = call
    if rest := stream.model_calls.get(call.model):
        stream.model_calls[call.model] = ModelCall(
            call.model,
            rest.input_tokens - call.input_tokens,
            rest.output_tokens - call.output_tokens,
            rest.cache_read_tokens - call.cache_read_tokens,
        )
