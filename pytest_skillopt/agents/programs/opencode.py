"""opencode."""

from __future__ import annotations

import json
import os
import re
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.agents.programs.home import Home, merged, settings_in, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.programs.stream import ModelCall, Stream
from pytest_skillopt.core.errors import CallError, InputError

_KEPT = "model small_model provider enabled_providers disabled_providers agent.build.model agent.build.variant"
_QUIET = {"share": "disabled", "autoupdate": False, "snapshot": False}
_NO_INSTALL = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}


class Opencode(AgentCli):
    program = "opencode"
    skills_folder = ".agents/skills"
    skill_tool = "skill"
    withheld = ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_PERMISSION", "OPENCODE_AUTO_SHARE")

    def read_settings(self) -> dict[str, Any]:
        folder = users_folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
        files = [folder / name for name in ("config.json", "opencode.json", "opencode.jsonc")]
        files += [Path(named).absolute()] if (named := os.getenv("OPENCODE_CONFIG")) else []
        for more in filter(None, (str(Path.home() / ".opencode"), os.getenv("OPENCODE_CONFIG_DIR"))):
            files += [Path(more, name).absolute() for name in ("opencode.json", "opencode.jsonc")]
        try:
            inline = settings_in(os.getenv("OPENCODE_CONFIG_CONTENT", ""), _KEPT)
        except ValueError as error:
            raise InputError(f"OPENCODE_CONFIG_CONTENT is not a JSON object ({error}). Fix or unset it.") from None
        return merged(*map(_settings, files), inline)

    def model_choice(self) -> Any:
        """With none in its settings, it takes the one that the user last chose."""
        last = users_settings(users_folder("XDG_STATE_HOME", "~/.local/state") / "opencode/model.json", "recent")
        return self.settings, None if self.spec.name or "model" in self.settings else last.get("recent", [])[:1]

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        home.link(users_folder("XDG_DATA_HOME", "~/.local/share") / "opencode/auth.json", "data/opencode/auth.json")
        home.copy(users_folder("XDG_STATE_HOME", "~/.local/state") / "opencode/model.json", "state/opencode/model.json")
        # Or it would download its library for plugins on every run, though it loads none.
        home.write("config/opencode/package-lock.json", json.dumps(_NO_INSTALL).encode())
        (home.root / "config/opencode/node_modules").mkdir()
        skills = {"paths": [str(home.workspace.root / self.skills_folder)]}
        home.write("config/opencode/opencode.json", json.dumps(self.settings).encode())
        # These beat an opencode.json among the item's files too.
        mocks = {"type": "local", "command": home.mocks.server, "timeout": 60_000}
        servers = dict.fromkeys(home.mcp_servers(), mocks)
        overrides = {"permission": _permissions(task), "skills": skills, "mcp": servers, **_QUIET}
        return {
            **{f"XDG_{kind.upper()}_HOME": str(home.root / kind) for kind in ("config", "data", "state")},
            "OPENCODE_CONFIG_CONTENT": json.dumps(overrides),
            "OPENCODE_DB": str(home.root / "sessions.db"),
            "OPENCODE_DISABLE_EXTERNAL_SKILLS": "true",
            # Where it looks for ~/.opencode and ~/.claude. A new HOME would hide a cloud's sign-in as well.
            "OPENCODE_TEST_HOME": str(home.root),
        }

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        return ["run", "--pure", "--format", "json", "--title", "rollout"]  # It would pay a model for a title.

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        kind = event.get("type")
        if kind == "text":
            stream.say(event["part"]["text"])
        elif kind == "tool_use":
            _tool(event["part"], stream)
        elif kind == "step_finish":
            stream.turns, stream.ended = stream.turns + 1, True
            stream.error = "its reply was cut off" if event["part"]["reason"] == "length" else ""
        elif kind == "error":
            stream.error = event["error"].get("data", {}).get("message") or event["error"]["name"]

    def recall(self, home: Home, stream: Stream) -> None:
        if not (path := home.root / "sessions.db").exists():
            return
        try:
            with closing(sqlite3.connect(path)) as database:
                has_parts = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'part'").fetchone()
                rows = database.execute("SELECT id, data FROM part ORDER BY id").fetchall() if has_parts else []
        except sqlite3.Error as error:
            raise CallError(f"its session is not in the form that this release reads ({error})") from None
        cost = 0.0
        for key, data in rows:
            part = {"id": key, **json.loads(home.without_paths(data))}
            if part["type"] == "tool":
                _tool(part, stream)
            elif part["type"] == "step-finish":
                used, cache = part["tokens"], part["tokens"]["cache"]
                sent, received = used["input"] + cache["read"] + cache["write"], used["output"] + used["reasoning"]
                stream.model_calls[key] = ModelCall("", sent, received, cache["read"], cache["write"])
                cost += part["cost"]
        stream.cost = cost or None  # It gives 0 for a model whose price it does not know.


def _settings(path: Path) -> dict[str, Any]:
    """`{file:NAME}` stands for a file's text, such as a key, and NAME is relative to the settings."""
    folder = json.dumps(f"{path.parent}{os.sep}")[1:-1]
    text = re.sub(r"\{file:(?![~/]|\w:)", lambda match: match[0] + folder, json.dumps(users_settings(path, _KEPT)))
    return dict(json.loads(text))


def _permissions(task: Task | None) -> dict[str, str]:
    """None is left at "ask", since a refusal ends its run."""
    if not task:
        return {"*": "deny"}
    outside = dict.fromkeys(("external_directory", "webfetch", "websearch"), "deny")
    return {"read": "allow", "edit": "allow", "bash": "allow" if task.allow_exec else "deny", **outside}


def _tool(part: Mapping[str, Any], stream: Stream) -> None:
    state = part["state"]
    stream.call(part["id"], part["tool"], state.get("input"))
    stream.result(part["id"], state.get("output") or state.get("error") or "", succeeded=state["status"] == "completed")
