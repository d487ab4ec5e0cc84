"""Running a command that may hold model-written code: no keys, capped, and in a sandbox."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.agents import confinement
from pytest_skillopt.agents.confinement import Access, Sandbox, always_readable, flaw
from pytest_skillopt.agents.processes import Finished, run_process
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.errors import CallError, InputError
from pytest_skillopt.core.extensions import Attempt, Setup
from pytest_skillopt.core.paths import WINDOWS
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.text import one_line, redact

MOST_OUTPUT = 1 << 20
#: Programs look here for settings that they can do without.
_MACHINES = ("/etc", "/proc", "/sys", "/dev", "/run")
#: Little starts on Windows without the last four.
_KEPT_VARIABLES = ("LANG", "LC_ALL", "TZ", "SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT")


def require_commands(setup: Setup, what: str) -> None:
    """For the `require` of whatever calls `run_command`."""
    setup.need_exec(what)
    settings = setup.settings.agent
    if missing := [path for path in settings.sandbox_readable if not Path(path).expanduser().exists()]:
        raise InputError(f"agent.sandbox_readable names {missing[0]}, which does not exist. Fix the path.")
    if not chosen_sandbox(settings):
        setup.warnings.append(
            "Commands run with no sandbox (agent.sandbox is 'off'): they can reach your files and the network."
        )


def chosen_sandbox(settings: AgentSettings) -> Sandbox | None:
    """The first that passes its probe. None only if the user has turned the sandbox off."""
    if settings.sandbox == "off":
        return None
    for sandbox in confinement.OFFERED:
        if not flaw(sandbox):
            return sandbox
    why = "; ".join(f"{sandbox.name}: {flaw(sandbox)}" for sandbox in confinement.OFFERED) or "this system has none"
    fix = {"linux": "Install bubblewrap, or", "win32": "Use WSL, or"}.get(sys.platform, "You can")
    raise InputError(
        f"commands need a sandbox, and none works here ({why}). {fix} pass --skillopt-set agent.sandbox=off "
        "to accept that model-written code can read your files and keys, and reach the network."
    )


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
    sandbox = chosen_sandbox(settings)
    with fresh_workspace() as home:
        if sandbox:
            argv = [*sandbox.prefix(Access(workspace, home.root, _readable(settings), settings.sandbox_network)), *argv]
        finished = await run_process(
            argv,
            cwd=workspace,
            env=_environment((sandbox and sandbox.home) or str(home.root), programs),
            seconds=settings.command_timeout,
            memory_mb=settings.command_memory_mb,
            most_bytes=MOST_OUTPUT,
            merge_errors=True,
        )
    if sandbox and finished.code and finished.output.startswith(sandbox.signature):
        raise CallError(f"the sandbox could not start the command ({one_line(finished.output, 200)})")
    output = finished.output.replace(str(workspace), ".").replace(str(home.root), "~")
    if programs:
        output = output.replace(str(programs), "/usr/local/bin")
    return replace(finished, output=redact(output, lookalikes=False))


def _readable(settings: AgentSettings) -> list[str]:
    return [*always_readable(), *(str(Path(path).expanduser().resolve()) for path in settings.sandbox_readable)]


def is_hidden(path: str | Path, settings: AgentSettings) -> bool:
    """Whether this is a file or folder of the user's that the sandbox keeps from commands."""
    if settings.sandbox == "off" or not os.path.exists(path):  # noqa: PTH110  It never raises.
        return False
    real = Path(path).resolve()
    visible = (os.path.realpath(folder) for folder in (*_readable(settings), *_MACHINES))
    return real != real.parent and not any(map(real.is_relative_to, visible))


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


def with_readable(attempt: Attempt, paths: Iterable[Path]) -> Attempt:
    """The attempt, with these paths visible in its sandbox too."""
    agent = attempt.settings.agent
    readable = (*agent.sandbox_readable, *sorted(str(path) for path in paths if path.exists()))
    settings = attempt.settings.model_copy(update={"agent": agent.model_copy(update={"sandbox_readable": readable})})
    return replace(attempt, settings=settings)
