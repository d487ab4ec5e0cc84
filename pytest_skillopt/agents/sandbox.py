"""Running a command that may hold model-written code: no keys, capped, and sandboxed where possible."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pytest_skillopt.agents.processes import Finished, run_process
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Attempt, Setup
from pytest_skillopt.core.paths import WINDOWS
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.text import redact

MOST_OUTPUT = 1 << 20
#: Where commands see the workspace. It is the same on every run, so their output can be cached.
MOUNT = "/workspace"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_ETC = ("alternatives", "ld.so.cache", "passwd", "group", "fonts", "localtime", "hosts", "resolv.conf", "ssl/certs")
#: Little starts on Windows without the last four.
_KEPT_VARIABLES = ("LANG", "LC_ALL", "TZ", "SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT")


def require_commands(setup: Setup, what: str) -> None:
    """For the `require` of whatever calls `run_command`."""
    setup.need_exec(what)
    settings = setup.settings.agent
    if settings.sandbox == "required" and not _bubblewrap():
        raise InputError("agent.sandbox is 'required', but bubblewrap is missing or cannot start here. Install it.")
    if missing := [path for path in settings.sandbox_readable if not Path(path).expanduser().exists()]:
        raise InputError(f"agent.sandbox_readable names {missing[0]}, which does not exist. Fix the path.")
    if settings.sandbox == "off" or not _bubblewrap():
        why = "agent.sandbox is 'off'" if settings.sandbox == "off" else "bubblewrap is missing or cannot start here"
        setup.warnings.append(f"Commands run with no sandbox ({why}): they can reach your files and the network.")


async def run_command(
    command: str | Sequence[str], workspace: Path, attempt: Attempt, *, programs: Path | None = None
) -> Finished:
    """Run shell text, or a program and its arguments, in the workspace. `python` is this interpreter.

    `programs` is the folder of mocked commands, which comes first on PATH.
    """
    if not attempt.allow_exec:
        raise InputError("a command was about to run. Pass --skillopt-allow-exec to permit it.")
    settings = with_readable(attempt, [programs.parent] if programs else []).settings.agent
    argv = _on_windows(command) if WINDOWS else _on_posix(command)
    sandboxed = settings.sandbox == "required" or (settings.sandbox == "auto" and bool(_bubblewrap()))
    with fresh_workspace() as home:
        finished = await run_process(
            [*_isolation(settings), "--bind", str(workspace), MOUNT, "--chdir", MOUNT, "--", *argv]
            if sandboxed
            else argv,
            cwd=workspace,
            env=_environment("/tmp" if sandboxed else str(home.root), programs),
            seconds=settings.command_timeout,
            memory_mb=settings.command_memory_mb,
            most_bytes=MOST_OUTPUT,
            merge_errors=True,
        )
    output = finished.output.replace(str(workspace), ".").replace(str(home.root), "~")
    if programs:
        output = output.replace(str(programs), "/usr/local/bin")
    return replace(finished, output=redact(output, lookalikes=False))


def _on_posix(command: str | Sequence[str]) -> Sequence[str]:
    return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


def _on_windows(command: str | Sequence[str]) -> Sequence[str]:
    if not isinstance(command, str):
        # Windows looks for a program on our PATH, not on the one that the program is given.
        return [shutil.which(command[0], path=_search_path()) or command[0], *command[1:]]
    # Models and suites write for a POSIX shell, and Git for Windows has one.
    git = shutil.which("git")
    beside_git = git and shutil.which("sh", path=Path(git).parent.parent / "bin")
    if shell := beside_git or shutil.which("sh"):
        return [shell, "-c", command]
    # One string, since cmd does not read the quotes that a list would be given.
    return f'"{os.environ.get("COMSPEC", "cmd.exe")}" /d /s /c "{command}"'


def ending(finished: Finished, settings: AgentSettings) -> str:
    if finished.timed_out:
        return f"stopped after {settings.command_timeout:g} s"
    return f"stopped after {MOST_OUTPUT >> 20} MB of output" if finished.code is None else f"exit code {finished.code}"


def _search_path() -> str:
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def _environment(home: str, programs: Path | None = None) -> dict[str, str]:
    variables = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    variables.update(
        PATH=f"{programs}{os.pathsep}{_search_path()}" if programs else _search_path(), HOME=home, TMPDIR=home
    )
    variables.update(PYTHONDONTWRITEBYTECODE="1", PYTHONHASHSEED="0", PYTHONUNBUFFERED="1")
    if WINDOWS:
        variables.update(USERPROFILE=home, TEMP=home, TMP=home, PYTHONUTF8="1")
    return variables


def _isolation(settings: AgentSettings) -> list[str]:
    """Only what programs need in order to start is visible: not the home folder, and not the suite's answers."""
    extra = (str(Path(path).expanduser().resolve()) for path in settings.sandbox_readable)
    # An environment may take its packages from another.
    python = (sys.base_prefix, sys.prefix, *(path for path in sys.path if Path(path).name == "site-packages"))
    readable = dict.fromkeys([*_SYSTEM, *(f"/etc/{name}" for name in _ETC), *python, *extra])
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *(["--share-net"] if settings.sandbox_network else []),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *(word for path in readable for word in ("--ro-bind-try", path, path)),
    ]


@cache
def _bubblewrap() -> bool:
    """Being installed is not enough: containers and AppArmor often forbid its namespaces."""
    if sys.platform != "linux":
        return False
    try:
        probe = [*_isolation(AgentSettings()), "--", "/bin/sh", "-c", ":"]
        return subprocess.run(probe, capture_output=True, timeout=30, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def with_readable(attempt: Attempt, paths: Iterable[Path]) -> Attempt:
    """The attempt, with these paths visible in its sandbox too."""
    agent = attempt.settings.agent
    readable = (*agent.sandbox_readable, *sorted(str(path) for path in paths if path.exists()))
    settings = attempt.settings.model_copy(update={"agent": agent.model_copy(update={"sandbox_readable": readable})})
    return replace(attempt, settings=settings)
