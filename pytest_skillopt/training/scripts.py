"""Running a candidate's new and changed scripts once, so that no rollout is paid for one that cannot work."""

from __future__ import annotations

import asyncio
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from pytest_skillopt.agents.mocks import Mocks, mocks_of
from pytest_skillopt.agents.processes import Finished
from pytest_skillopt.agents.sandbox import ending, run_command
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.errors import CallError, InputError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import clip, digest, printable
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.runs.folder import SCRIPT_RUNS, RunFolder
from pytest_skillopt.skills.document import changed_files
from pytest_skillopt.skills.invoking import in_one_folder
from pytest_skillopt.skills.links import needs, text_of

ERROR_CHARS = 1200
_INTERPRETERS = {
    **dict.fromkeys((".js", ".mjs", ".cjs"), "node"),
    ".py": "python",
    ".sh": "sh",
    ".bash": "bash",
    ".rb": "ruby",
    ".pl": "perl",
    ".php": "php",
    ".r": "Rscript",
    ".ps1": "pwsh",
}
#: A shell's exit codes from here on say that a program could not start, or that a signal ended it.
_NOT_RUN = 126
_NO_PROGRAM = re.compile(r"(?m)(?:: (?:line )?\d+|sh): ([\w.+-]+): (?:command )?not found$")
_CRASH = re.compile(
    r"(?m)^Traceback \(most recent|^\w*(?:Syntax|Indentation|Tab)Error|(?i:syntax error|parse error|fatal error)"
    r"|No module named|^ +at .+:\d+:\d+\)?$|\(\w+Error\)$|^Can't locate |^Execution halted"
)
_TAKES_INPUT = re.compile(r"(?i)argv|argparse|click|typer|stdin|input\(|commandArgs|\$\{?[1-9@#*]")
#: How a program fails that reads an argument or an input without looking whether there is one.
_WANTS_INPUT = re.compile(
    r"(?m)^(?:IndexError: (?:list index out|pop from empty)|ValueError: not enough values to unpack|EOFError"
    r"|TypeError: .*(?:required positional argument|undefined)|TypeError \[ERR_INVALID_ARG_TYPE\].*undefined"
    r"|FileNotFoundError: .*: ''$|\S*JSONDecodeError: .*\(char 0\)|SyntaxError: Unexpected end of JSON)"
)


class ScriptRuns:
    """Runs each version of a script once. The run's folder keeps what came of it, for a run that is resumed."""

    def __init__(self, first: Attempt, train: Sequence[Item], folder: RunFolder) -> None:
        """`first` has the first skill, and the run's settings and permissions."""
        self._first, self._train, self._folder = first, train, folder
        self._faults: dict[str, str] = folder.json(SCRIPT_RUNS).get("faults", {})
        self._one_at_a_time = asyncio.Lock()

    async def fault(self, skill: Skill) -> str:
        """Why a script that differs from the first skill's cannot work. Empty if all can."""
        changed = changed_files(self._first.skill, skill)
        for name in changed:
            if name not in skill.files or not (command := _command(skill, name)):
                continue
            used = {other: skill.files.get(other) for other in changed if other == name or needs(skill, name, other)}
            key = digest(command, used)
            async with self._one_at_a_time:
                if key not in self._faults:
                    self._faults[key] = await self._run(skill, name, command)
                    self._folder.write_json(SCRIPT_RUNS, {"faults": self._faults})
            if self._faults[key]:
                return self._faults[key]
        return ""

    async def _run(self, skill: Skill, name: str, command: str) -> str:
        source = text_of(skill, name)
        item = max(self._train, key=lambda item: _fit(item, source), default=self._first.item)
        attempt = replace(self._first, skill=skill, item=item)
        try:
            with fresh_workspace(in_one_folder(skill).files, item.files) as workspace:
                finished = await run_command(command, workspace.root, attempt)
        except (InputError, CallError) as error:
            return f"{name} could not be tried: {error}"
        if finished.timed_out and name in self._first.skill.files:
            return ""  # The author's own may be a server.
        mocked = {command for item in self._train for command in Mocks(mocks_of(item)).commands}
        if not _crashed(finished, source) or _lacks_one_of(mocked, finished.output):
            return ""
        printed = re.sub(r"\b0x[0-9a-f]{6,}", "0x…", printable(finished.output.strip()))
        return (
            f"{name} must work, or say how to call it, when it is run with no arguments. It failed "
            f"({ending(finished, attempt.settings.agent)}): {clip(printed, ERROR_CHARS) or 'it printed nothing'}"
        )


def _fit(item: Item, source: str) -> tuple[int, bool]:
    """The best item to try a script on has the files that it names."""
    return sum(PurePosixPath(name).name in source for name in item.files), bool(item.files)


def _command(skill: Skill, name: str) -> str:
    """Shell text that starts the file. Empty for one that is no program, such as a template."""
    source, path, quoted = text_of(skill, name), PurePosixPath(name), shlex.quote(f"./{name}")
    interpreter = _INTERPRETERS.get(path.suffix.lower(), "")
    if interpreter == "python":
        is_module = re.search(rf"(?m)^\s*(?:from|import) (?:\.|{re.escape(path.parts[0])}\b)", source)
        if is_module and name not in skill.body:
            return f"python -m {shlex.quote('.'.join(path.with_suffix('').parts))}"
        return f"python {quoted}"
    shell = re.match(r"#!.*\b(bash|sh)\b", source)
    started = quoted if source.startswith("#!") else interpreter and f"{interpreter} {quoted}"
    if shell or (interpreter in ("sh", "bash") and started != quoted):
        # A shell reads no further than it runs, and would stop at the script's usage.
        return f"{shell[1] if shell else interpreter} -n {quoted} && {started}"
    return started


def _crashed(finished: Finished, source: str) -> bool:
    """Whether the script failed, and not for want of arguments. One that says what is wrong and exits has not."""
    code, output = finished.code, finished.output
    if code is None or not 0 <= code < _NOT_RUN or _NO_PROGRAM.search(output):
        return True
    takes_input = _TAKES_INPUT.search(source)
    if code and _CRASH.search(output):
        return not (takes_input and _WANTS_INPUT.search(output))
    return bool(code) and not (takes_input or output.strip())


def _lacks_one_of(commands: set[str], output: str) -> bool:
    """Only a rollout has the mocked commands."""
    missing = [*_NO_PROGRAM.findall(output), *re.findall(r"No such file or directory: '(.+)'", output)]
    return not commands.isdisjoint(missing)
