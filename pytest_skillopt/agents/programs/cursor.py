"""Cursor CLI."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.mocks import SERVER_NAME, Served
from pytest_skillopt.agents.programs.agent_cli import AgentCli, installed_name
from pytest_skillopt.agents.programs.home import Home, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.programs.stream import Stream
from pytest_skillopt.agents.workspace import Workspace
from pytest_skillopt.core.extensions import Setup

#: Under the home folder. Cursor documents no way to keep these out.
_PERSONAL = (".cursor/skills", ".agents/skills", ".claude/skills", ".codex/skills")


class Cursor(AgentCli):
    program = "cursor-agent"
    skills_folder = ".cursor/skills"
    hides_manual_skills = True

    def read_settings(self) -> dict[str, Any]:
        return users_settings(users_folder("CURSOR_CONFIG_DIR", "~/.cursor") / "cli-config.json", "model")

    def require(self, setup: Setup) -> None:
        super().require(setup)
        folders = (Path("~", folder, installed_name(setup.skill)) for folder in _PERSONAL)
        if twin := next((folder for folder in folders if folder.expanduser().is_dir()), None):
            setup.warnings.append(f"`{self.program}` also sees {twin}, and may follow it in place of the candidate.")

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        return ["-p", "--output-format", "stream-json", "--trust", *(["--approve-mcps"] if home.mocks.server else [])]

    @contextmanager
    def home(self, workspace: Workspace, mocks: Served) -> Iterator[Home]:
        """It takes an MCP server only from the workspace, where checks must not find the file."""
        with super().home(workspace, mocks) as home, ExitStack() as afterwards:
            if servers := home.mcp_servers():
                path = workspace.write(".cursor/mcp.json", json.dumps({"mcpServers": servers}).encode())
                afterwards.callback(path.unlink, missing_ok=True)
            yield home

    def settings_files(self, task: Task | None) -> Mapping[str, bytes]:
        """Its only flag for permissions grants them all, so they go in the project's settings."""
        wanted = {"Read(**)": bool(task), "Write(**)": bool(task), "Shell(*)": bool(task and task.allow_exec)}
        wanted |= {f"Mcp({SERVER_NAME}:*)": True} if task and task.mocks else {}
        rules = {
            "allow": [rule for rule in wanted if wanted[rule]],
            "deny": [rule for rule in wanted if not wanted[rule]],
        }
        return {".cursor/cli.json": json.dumps({"permissions": rules}).encode()}

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        kind = event.get("type")
        if kind == "assistant":
            stream.say("".join(block.get("text", "") for block in event["message"]["content"]), continues=True)
        elif kind == "tool_call":
            calls = {
                key: call for key, call in event["tool_call"].items() if key.endswith("ToolCall") or key == "function"
            }
            for key, call in calls.items():
                if event["subtype"] == "started":
                    name = call.get("name") or key.removesuffix("ToolCall")
                    stream.call(event["call_id"], name, call.get("args", call.get("arguments")))
                else:
                    stream.result(event["call_id"], call.get("result", ""))
        elif kind == "result":
            stream.ended = True
            if event.get("is_error"):
                stream.error = event.get("result") or "it reported an error"
