"""`command:PROGRAM ARGS`: the message on stdin, the skill's path in SKILLOPT_SKILL, the answer on stdout."""

from __future__ import annotations

import json
import os
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.programs.program import ERROR_CHARS, Program, Transcript, Turn, file_identity, without_path
from pytest_skillopt.agents.workspace import fresh_workspace
from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import CallError, InputError, timed_out
from pytest_skillopt.core.extensions import Setup
from pytest_skillopt.core.paths import split_words
from pytest_skillopt.core.text import digest, one_line
from pytest_skillopt.formats.paths import project_root

_SCRIPTS = tuple(".py .sh .bash .js .mjs .cjs .ts .rb .pl .php .lua .jar .go .R .ps1 .cmd .bat".split())  # noqa: SIM905


class Command(Program):
    finds_files = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        try:
            program, *self._arguments = split_words(spec.name)
        except ValueError:
            raise InputError(
                f"the {spec.role} {spec} is no command. Write command:PROGRAM ARGS, closing any quotes."
            ) from None
        beside = self._find(program)
        is_bare_name = Path(program).name == program
        found = shutil.which(program) if is_bare_name else None
        if beside and not found:
            found = shutil.which(beside)
        if not found:
            fix = "Make it executable, or put its interpreter first" if beside else "Install it, or give its path"
            raise InputError(f"the {spec.role} {spec} cannot start: {program} is no program here. {fix}.")
        self._program = Path(found).absolute()
        # The command runs in the workspace, where these paths would mean nothing.
        named = (word for word in self._arguments if word.endswith(_SCRIPTS) or _is_path(word))
        self._paths = {word: path for word in named if (path := self._find(word))}

    def _find(self, word: str) -> Path | None:
        # The command may be written in the skillopt.yaml of any folder above the suite.
        suite = Path(self.spec.folder)
        above = [parent for parent in suite.parents if parent.is_relative_to(project_root(suite))]
        places = (Path(folder, word).absolute() for folder in (suite, Path(), *above))
        try:
            return next((path for path in places if path.is_file()), None)
        except OSError:  # Inline code, too long to be a name.
            return None

    @cached_property
    def identity(self) -> str:
        """A script's neighbours of the same kind count too, since it may import them."""
        scripts = [path for path in (self._program, *self._paths.values()) if path.suffix in _SCRIPTS]
        beside = (path for script in scripts for path in sorted(script.parent.glob(f"*{script.suffix}")))
        own = (path for word, path in self._paths.items() if not Path(word).is_absolute() or path in scripts)
        named = [self._program, *own]
        return digest([file_identity(path) for path in (*named, *beside) if path.is_file()])

    def require(self, setup: Setup) -> None:
        script = self._arguments[0] if self._arguments else ""
        given = script in self._paths or all(script in item.files for item in setup.items)
        if script.endswith(_SCRIPTS) and " " not in script and not given:
            raise InputError(f"the target {self.spec} names {script}, which is neither in the suite's folder nor here.")

    async def turn(self, turn: Turn) -> Transcript:
        task, workspace, instructions = turn.task, turn.workspace, turn.instructions
        own = task.files if task else {}
        arguments = [
            word if word.removeprefix("./") in own else str(self._paths.get(word, word)) for word in self._arguments
        ]
        skill = {**task.skill.files, "SKILL.md": task.skill.encode()} if task else {"SKILL.md": instructions.encode()}
        with fresh_workspace() as outside:
            outside.seed(skill, "skill")
            log = outside.write("trajectory.jsonl", b"")
            finished = await self.execute(
                [str(self._program), *arguments],
                turn,
                SKILLOPT_SKILL=str(outside.root / "skill" / "SKILL.md"),
                SKILLOPT_TRAJECTORY=str(log),
                SKILLOPT_ROLE=self.spec.role,
                **({"SKILLOPT_MCP_SERVER": json.dumps(turn.mocks.server)} if turn.mocks.server else {}),
            )
            if finished.timed_out:
                raise timed_out(self.spec)
            if finished.code:
                said = one_line((finished.errors or finished.output).strip()[-ERROR_CHARS:], ERROR_CHARS)
                raise CallError(f"exit code {finished.code}: {said or 'it printed nothing'}")
            logged = log.read_text(encoding="utf-8", errors="replace") if log.is_file() else ""
        lines = without_path(without_path(logged, workspace), outside).split("\n")
        return Transcript(
            without_path(finished.output, outside).strip(), [_step(line) for line in lines if line.strip()]
        )


def _is_path(word: str) -> bool:
    return Path(word).is_absolute() or word.replace(os.sep, "/").startswith(("./", "../"))


def _step(line: str) -> dict[str, Any]:
    try:
        step = json.loads(line)
    except (ValueError, RecursionError):
        step = None
    return step if isinstance(step, dict) else {"role": "note", "content": line}
