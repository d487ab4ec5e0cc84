"""Telling a check that could not run from an answer that is wrong."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from pytest_skillopt.agents.processes import Finished
from pytest_skillopt.agents.sandbox import ending, is_hidden
from pytest_skillopt.agents.workspace import inner_name
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings.agent import AgentSettings

_PATH = re.compile(r"""(?<=')[./][^'\n]+(?=')|(?<=")[./][^"\n]+(?=")|(?<![\w.~/])(?:\.\.)?/[^\s'"`:;,|&<>()]+""")
_DENIED = re.compile(
    r"(?i)no such file|permission denied|not permitted|read-only file|not found|can(?:not|'t) (?:open|find|access|cd)"
)
_OFFLINE = re.compile(
    r"(?i)network is unreachable|name resolution|could not resolve host|service not known|nodename nor servname"
    r"|\b(?:EAI_AGAIN|ENETUNREACH|ENOTFOUND)\b"
)
#: As a shell, Python and Node say it.
_NO_PROGRAM = re.compile(r"(?m)(?:: (?:line )?\d+|sh): ([\w.+-]+): (?:(?:command )?not found|Permission denied)$")
_NO_PACKAGE = re.compile(r"No module named '?(\w+)|Cannot find (?:module|package) '([@\w][\w/-]*)'")
_NO_FILE = re.compile(r"No such file or directory: '([\w.+-]+)'")
_SLIP = re.compile(r'File "([^"\n]+)", line (\d+).*\n(?:    .*\n)*((?:Syntax|Indentation|Tab|Name)Error: .*)\s*\Z')


def obstacle(source: str, finished: Finished, attempt: Attempt, *, passed: bool, folder: Path | None = None) -> str:
    """What kept a check's command from judging the answer, or "".

    `source` is the check's own text. What only the target's code lacks is the target's fault. `folder` is where the
    command ran, if not in the workspace.
    """
    settings, output = attempt.settings.agent, finished.output
    if finished.timed_out:
        return f"timeout: it was {ending(finished, settings)} (agent.command_timeout)"
    if finished.code is None:
        return f"it was {ending(finished, settings)}"
    # These spoil a pass too, as in `! grep secret FILE`.
    for program in _NO_PROGRAM.findall(output):
        if _names(source, program):
            return _not_installed(program)
    denied = (path for line in output.splitlines() if _DENIED.search(line) for path in _PATH.findall(line))
    named = (path for path in _PATH.findall(source) if _is_file(path))
    paths = [str(folder / path) if folder else path for path in (*denied, *named)]
    if kept := hidden_among(paths, settings):
        return kept
    return "" if passed else _lacking(source, output, attempt)


def crash(finished: Finished, scripts: Iterable[str]) -> str:
    """A slip in the suite's own Python, which would fail every answer."""
    slip = _SLIP.search(finished.output) if finished.code else None
    if slip and any(slip[1].endswith(f"/{inner_name(name)}") for name in scripts):
        return f"{Path(slip[1]).name}, line {slip[2]}: {slip[3]}"
    return ""


def hidden_among(paths: Iterable[str], settings: AgentSettings) -> str:
    hidden = next((path for path in paths if Path(path).is_absolute() and is_hidden(path, settings)), None)
    return f"the sandbox hides {Path(hidden).resolve()}; add it to agent.sandbox_readable" if hidden else ""


def offline(output: str, settings: AgentSettings) -> str:
    if settings.sandbox == "off" or settings.sandbox_network or not _OFFLINE.search(output):
        return ""
    return "the sandbox has no network; set agent.sandbox_network"


def _lacking(source: str, output: str, attempt: Attempt) -> str:
    for name in map("".join, _NO_PACKAGE.findall(output)):
        if _names(source, name) and not _is_asked_for(name, attempt):
            return _not_installed(name)
    # Python says the same of a program that it cannot start and of a file that the target did not write.
    for name in _NO_FILE.findall(output) if "_execute_child" in output else ():
        if _names(source, name):
            return _not_installed(name)
    return offline(output, attempt.settings.agent)


def _is_asked_for(name: str, attempt: Attempt) -> bool:
    """A module that the task names may be the very thing that the target was to write."""
    item = attempt.item
    return _names("\n".join([item.transcript, str(item.extra.get("turns", "")), *item.files, attempt.skill.body]), name)


def _names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _is_file(path: str) -> bool:
    try:
        return Path(path).is_file()
    except OSError:
        return False


def _not_installed(name: str) -> str:
    return f"{name} cannot be found; install it, or see agent.sandbox_readable"
