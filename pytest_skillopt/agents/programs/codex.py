"""OpenAI Codex CLI."""

from __future__ import annotations

import glob
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.programs.agent_cli import AgentCli, installed_name
from pytest_skillopt.agents.programs.home import Home, merged, users_folder, users_settings
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.agents.programs.stream import ModelCall, Stream, texts
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Skill

_KEPT = """model model_provider* model_reasoning_* model_verbosity model_context_window model_auto_compact_*
    model_catalog_json oss_provider service_tier *_base_url forced_* cli_auth_credentials_store features windows
    web_search shell_environment_policy analytics feedback otel check_for_update_on_startup"""
_ONLY_BY_HAND = re.compile(rb"(?m)^[^#\n]*allow_implicit_invocation: *false")
_INJECTED = re.compile(r"<skill>\s*<name>(.*?)</name>")


class Codex(AgentCli):
    program = "codex"
    skills_folder = ".agents/skills"
    prefixes = ("CODEX_", "OPENAI_")
    withheld = ("CODEX_SQLITE_HOME",)
    maker = "openai"

    def read_settings(self) -> dict[str, Any]:
        """By file, since `--profile NAME` reads NAME.config.toml."""
        self._folder = users_folder("CODEX_HOME", "~/.codex")
        files = {path.name: users_settings(path, _KEPT) for path in sorted(self._folder.glob("*config.toml"))}
        if files.get("config.toml", {}).get("cli_auth_credentials_store") == "keyring" and not os.getenv(
            "CODEX_API_KEY"
        ):
            raise InputError(
                f"{self._folder / 'config.toml'}: Codex finds a keyring's sign-in only from your own folder, which "
                'rollouts stay out of. Set cli_auth_credentials_store = "file" and log in again, or set CODEX_API_KEY.'
            )
        return {"config.toml": {}, **files}

    def require(self, setup: Setup) -> None:
        setup.need_exec("Codex, which reads even a skill through its shell,")
        super().require(setup)

    def require_triggers(self, setup: Setup) -> None:
        super().require_triggers(setup)
        if self.settings["config.toml"].get("features", {}).get("omit_skill_descriptions", True):
            setup.warnings.append(
                "Codex shows the model only a skill's name, unless its feature omit_skill_descriptions is off. "
                "Trigger tests turn it off, so they hold for users who do too."
            )

    def manual_mark(self, skill: Skill) -> str:
        is_marked = _ONLY_BY_HAND.search(skill.files.get("agents/openai.yaml", b""))
        return "allow_implicit_invocation: false" if is_marked else ""

    def mention(self, skill: Skill) -> str:
        return f"${installed_name(skill)}" if self.manual_mark(skill) else installed_name(skill)

    def furnish(self, home: Home, task: Task | None) -> Mapping[str, str]:
        import tomli_w

        for name, own in self.settings.items():
            home.write(f".codex/{name}", tomli_w.dumps(merged(own, self._overrides(home, task))).encode())
        home.link(self._folder / "auth.json", ".codex/auth.json")
        home.copy(self._folder / ".env", ".codex/.env")
        return {"CODEX_HOME": str(home.root / ".codex")}

    def _overrides(self, home: Home, task: Task | None) -> dict[str, Any]:
        # It reads this folder wherever its own is. Unlike `Path.glob`, this follows links, as Codex does.
        personal = glob.glob(f"{glob.escape(str(Path.home()))}/.agents/skills/**/SKILL.md", recursive=True)  # noqa: PTH207
        # A snapshot of the shell would bring in the user's aliases and PATH.
        features = dict.fromkeys(("memories", "plugins", "apps", "shell_snapshot"), False)
        features["shell_tool"] = bool(task and task.allow_exec)
        if task and task.rivals is not None:
            features["omit_skill_descriptions"] = False
        return {
            "features": features,
            "skills": {
                "bundled": {"enabled": False},
                "config": [{"path": path, "enabled": False} for path in personal],
            },
            "mcp_servers": home.mcp_servers(
                required=True, startup_timeout_sec=60, default_tools_approval_mode="approve"
            ),
            "approval_policy": "never",
            "allow_login_shell": False,
            "default_permissions": "rollout",
            "permissions": {"rollout": self._permissions(home, task)},
        }

    def _permissions(self, home: Home, task: Task | None) -> dict[str, Any]:
        """Its ready-made sandboxes can read the whole disk, with the suite's checks and the other rollouts."""
        programs = (folder for folder in os.get_exec_path() if Path(folder).is_absolute() and Path(folder).is_dir())
        # It starts each command through itself, and npm puts that program in another package than the launcher.
        real = self._program.resolve()
        itself = next((up for up in reversed(real.parents) if up.name == "node_modules"), real.parent)
        readable = (":minimal", str(itself), sys.prefix, sys.base_prefix, *programs, *(task.readable if task else ()))
        mocked = [str(home.mocks.programs.parent)] if home.mocks.programs else []
        access = "write" if task and task.allow_exec else "read"
        own = dict.fromkeys((str(home.workspace.root), str(home.temp)), access)
        return {
            "filesystem": dict.fromkeys((*readable, *mocked), "read") | own,
            "network": {"enabled": bool(task and task.network)},
        }

    def arguments(self, home: Home, task: Task | None) -> Sequence[str]:
        return ["exec", "--json", "--skip-git-repo-check"]

    def hear(self, event: Mapping[str, Any], stream: Stream) -> None:
        if event.get("type") == "item.completed":
            _item(event["item"], stream)
        elif event.get("type") == "turn.completed":
            stream.ended, stream.error = True, ""  # An earlier error was one that it got over.
        elif event.get("type") in ("turn.failed", "error"):
            stream.error = event.get("error", event)["message"]

    def recall(self, home: Home, stream: Stream) -> None:
        for log in home.logs(".codex/sessions/**/*.jsonl"):
            is_subagent = bool(log) and log[0]["payload"].get("source") != "exec"
            for record in log:
                kind, payload = record["type"], record["payload"]
                if kind == "token_usage_record":
                    stream.model_calls[payload["response_id"]] = _model_call(payload["model"], payload["usage"])
                elif kind == "response_item" and payload.get("role") == "user":
                    stream.injected += (m[1] for text in texts(payload["content"]) if (m := _INJECTED.match(text)))
                elif is_subagent and (item := payload.get("item", {})).get("type") == "CommandExecution":
                    _item({**item, "type": "command_execution", "command": shlex.join(item["command"])}, stream)


def _model_call(model: str, usage: Mapping[str, int]) -> ModelCall:
    cache = usage["cached_input_tokens"], usage.get("cache_write_input_tokens", 0)
    return ModelCall(model, usage["input_tokens"], usage["output_tokens"], *cache)


def _item(item: Mapping[str, Any], stream: Stream) -> None:
    kind, key = item["type"], item.get("id")
    if kind == "agent_message":
        stream.say(item["text"])
    elif kind == "command_execution":
        if item.get("exit_code") and (said := item.get("aggregated_output", "")).startswith("bwrap: "):
            fix = "Add a folder that it lacks to agent.sandbox_readable, or run where bubblewrap works"
            raise Stopped(StopReason.BACKEND, f"Codex's sandbox can start no command ({one_line(said, 300)}). {fix}.")
        stream.call(key, kind, {"command": item["command"]})
        stream.result(key, item.get("aggregated_output", ""))
    elif kind == "mcp_tool_call":
        stream.call(key, item["tool"], item.get("arguments"))
        stream.result(key, item.get("result") or item.get("error") or "")
    elif kind in ("file_change", "web_search"):
        stream.call(key, kind, {name: item[name] for name in ("changes", "query") if name in item})
