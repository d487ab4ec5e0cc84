"""The real agent CLIs that `.ci/agent-clis` installs, and a user who has one set up for a scripted model.

They run only where there is no network but loopback, in an empty environment with a new home and a dummy key.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.cli_server import CliServer
from tests.support.project import ROOT

PACKAGES = ROOT / ".agent-clis/node_modules"
PINNED = dict(re.findall(r"(?m)^ +(\S+)@([\d.]+)", (ROOT / ".ci/agent-clis").read_text()))
#: Within `PACKAGES`. opencode's launcher needs an install script, and opencode needs the `rg` that Codex brings.
PROGRAMS = {
    "codex": ".bin/codex",
    "gemini": ".bin/gemini",
    "copilot": ".bin/copilot",
    "opencode": "opencode-linux-*/bin/opencode",
    "rg": "@openai/codex-linux-*/vendor/*/codex-path/rg",
}
CLIS = ("codex", "gemini", "copilot", "opencode")
KEY = "dummy-key-for-tests"
#: In all of the user's own skills and instructions, none of which may reach a model.
DECOY = "DECOY"
_QUIET = {
    "COPILOT_OFFLINE": "true",
    "COPILOT_AUTO_UPDATE": "false",
    **{f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")},
}
_CODEX = """\
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
otel.metrics_exporter = "none"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
"""


def offline(folder):
    """The start of a command that runs its further words apart from this machine's network, variables and home."""
    manifests = {PACKAGES / name / "package.json": version for name, version in PINNED.items()}
    if not all(path.is_file() and json.loads(path.read_text())["version"] == pin for path, pin in manifests.items()):
        pytest.skip("needs the agent CLIs that .ci/agent-clis installs")
    tools = {name: shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") for name in ("unshare", "ip", "node")}
    private = [tools["unshare"], "--net", *([] if tools["unshare"] and os.getuid() == 0 else ["--map-root-user"])]
    if not all(tools.values()) or subprocess.run([*private, "true"], check=False).returncode:
        pytest.skip("needs `node`, `ip`, `unshare` and leave to make a network namespace")
    for name in ("bin", "home", "tmp"):
        (folder / name).mkdir()
    (folder / "bin/node").symlink_to(tools["node"])
    for name, pattern in PROGRAMS.items():
        (folder / "bin" / name).symlink_to(min(PACKAGES.glob(pattern)))
    own = {"HOME": "home", "TMPDIR": "tmp", "XDG_CACHE_HOME": "cache", "SKILLOPT_TEST_CLIS": "bin"}
    variables = {name: folder / part for name, part in own.items()} | _QUIET
    variables |= {"PATH": f"{folder / 'bin'}:{Path(sys.executable).parent}:/usr/bin:/bin", "LANG": "C.UTF-8"}
    loopback = ["/bin/sh", "-c", '"$0" link set lo up && exec "$@"', tools["ip"]]
    return [*private, "/usr/bin/env", "-i", *(f"{name}={value}" for name, value in variables.items()), *loopback]


class Cli:
    """One CLI, its user's home, and how a model calls its tools."""

    def __init__(self, name, home, server):
        self.name, self.home, self.server = name, home, server

    def put(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def home_files(self):
        return {
            path.relative_to(self.home).as_posix(): path.read_bytes() for path in self.home.rglob("*") if path.is_file()
        }

    def play(self, *replies):
        """In order, and the last from then on. A function is given the request."""
        first = len(self.server.asked)

        def script(asked):
            reply = replies[min(len(self.server.asked) - first, len(replies)) - 1]
            return reply(asked) if callable(reply) else reply

        self.server.script = script

    def load(self, skill):
        return {
            "codex": self.run(f"sed -n 1,200p .agents/skills/{skill}/SKILL.md"),
            "gemini": ("activate_skill", {"name": skill}),
            "copilot": ("skill", {"skill": skill}),
            "opencode": ("skill", {"name": skill}),
        }[self.name]

    def read(self, path):
        return {
            "codex": self.run(f"cat {path}"),
            "gemini": ("read_file", {"file_path": str(path)}),
            "copilot": ("view", {"path": str(path)}),
            "opencode": ("read", {"filePath": str(path)}),
        }[self.name]

    def write(self, path, text):
        return {
            "codex": self.run(f"echo {text} > {path}"),
            "gemini": ("write_file", {"file_path": str(path), "content": text}),
            "copilot": ("create", {"path": str(path), "file_text": text}),
            "opencode": ("write", {"filePath": str(path), "content": text}),
        }[self.name]

    def run(self, command, **more):
        if self.name == "codex":
            return "exec", f"text((await tools.exec_command({json.dumps({'cmd': command, **more})})).output)"
        return "run_shell_command" if self.name == "gemini" else "bash", {"command": command, "description": "Run"}


def _set_up(cli, monkeypatch):
    url = cli.server.url
    cli.put(".codex/config.toml", f'developer_instructions = "{DECOY}"\n{_CODEX.format(url=url)}')
    gemini = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "telemetry": {"enabled": False},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    cli.put(".gemini/settings.json", f"// As its users may write it.\n{json.dumps(gemini)}")
    cli.put(".gemini/.env", f"GEMINI_API_KEY={KEY}\n")
    models = {"small": {"cost": {"input": 1, "output": 2, "cache_read": 1}}, "large": {}}
    mock = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1"}, "models": models}
    opencode = {"provider": {"mock": mock}, "enabled_providers": ["mock"], "model": "mock/small"}
    opencode |= {"small_model": "mock/small", "autoupdate": False, "share": "disabled", "instructions": ["~/more.md"]}
    cli.put(".config/opencode/opencode.json", opencode)
    cli.put(".local/share/opencode/auth.json", {"mock": {"type": "api", "key": KEY}})
    variables = {"HOME": str(cli.home), "MOCK_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "COPILOT_MODEL": "small"}
    for name, value in (
        variables | {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": KEY}
    ).items():
        monkeypatch.setenv(name, value)


def _add_decoys(cli):
    for folder in (".agents", ".claude", ".codex", ".gemini", ".copilot", ".config/opencode", ".opencode"):
        cli.put(f"{folder}/skills/notes/SKILL.md", f"---\nname: notes\ndescription: {DECOY}\n---\n{DECOY}\n")
    cli.put("shelf/poet/SKILL.md", f"---\nname: {DECOY.lower()}\ndescription: {DECOY}\n---\n{DECOY}\n")
    (cli.home / ".agents/skills/poet").symlink_to(cli.home / "shelf/poet")
    instructions = """.codex/AGENTS.md .gemini/GEMINI.md .copilot/copilot-instructions.md .claude/CLAUDE.md
        .config/opencode/AGENTS.md more.md AGENTS.md GEMINI.md"""
    for name in instructions.split():
        cli.put(name, f"{DECOY} in {name}")


@pytest.fixture(params=CLIS)
def cli(request, project, monkeypatch):
    """It comes after `project`, which would make itself the home."""
    programs = os.environ.get("SKILLOPT_TEST_CLIS")
    if not programs or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("runs only from test_real_clis.py, which shuts out the network")
    assert shutil.which(request.param) == f"{programs}/{request.param}"
    # Near the root, since Codex starts three sandboxes for each folder above its workspace.
    with CliServer() as server, TemporaryDirectory(dir="/tmp") as home:
        made = Cli(request.param, Path(home), server)
        _set_up(made, monkeypatch)
        _add_decoys(made)
        # As on Windows, so that a CLI which looks in the folders above its workspace comes to the user's own.
        (made.home / "tmp").mkdir()
        monkeypatch.setenv("TMPDIR", str(made.home / "tmp"))
        monkeypatch.setattr("tempfile.tempdir", None)
        yield made
