"""The built-in tools. Each reaches files only through the workspace."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import regex

from pytest_skillopt.agents.sandbox import ending, run_command
from pytest_skillopt.agents.workspace import Refused, Workspace
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.patterns import compiled
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.formats.documents import Damaged, Unreadable, open_document

GREP_SECONDS, MOST_MATCHES, MATCH_CHARS = 20.0, 200, 300
LONGEST_COMMAND = 100_000
_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list, "object": dict}

Step = Mapping[str, Any]


@dataclass(frozen=True)
class Offered:
    """A tool in one rollout."""

    schema: Mapping[str, Any]
    #: Makes a call. Gives its step, whose "result" the model is shown, then those of any mocked commands that it ran.
    call: Callable[[Any], Awaitable[Sequence[Step]]]


def refused_step(name: str, arguments: Any, why: object) -> Step:
    """A call that never ran."""
    return {"tool": name, "arguments": arguments, "result": f"error: {why}", "refused": True}


async def carry_out(call: Mapping[str, Any], tools: Mapping[str, Offered], most_chars: int) -> list[Step]:
    """The steps of a model's call. The first one's "result" is what the model is shown."""
    name, arguments = call["name"], call["arguments"]
    if name in tools:
        step, *commands = await tools[name].call(arguments)
    else:
        step, commands = refused_step(name, arguments, f"there is no tool {name!r}; use {', '.join(tools)}"), []
    result = clip(step["result"] or "(nothing)", most_chars).encode(errors="replace").decode()
    return [{**step, "result": result}, *commands]


def as_typed(value: Any, kind: object) -> Any:
    """Models often quote a number or a flag. It is taken for what it plainly is."""
    if isinstance(value, str) and kind in ("integer", "number", "boolean"):
        with suppress(ValueError, RecursionError):
            if isinstance(typed := json.loads(value.lower()), _TYPES[str(kind)]):
                return typed
    return value


@dataclass(frozen=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str
    #: JSON Schema for each argument.
    parameters: Mapping[str, Mapping[str, Any]]
    required: tuple[str, ...]
    #: Gives the result's text, or raises `Refused`.
    use: Callable[[Mapping[str, Any], Workspace, Attempt], Awaitable[str]]

    @property
    def schema(self) -> dict[str, Any]:
        parameters = {"type": "object", "properties": dict(self.parameters), "required": list(self.required)}
        return {"name": self.name, "description": self.description, "parameters": parameters}

    def checked(self, arguments: object) -> dict[str, Any]:
        if not isinstance(arguments, dict):
            raise Refused("the arguments must be a JSON object")
        given = {name: value for name, value in arguments.items() if value is not None}
        if missing := [name for name in self.required if name not in given]:
            raise Refused(f"{self.name} needs the argument {missing[0]!r}")
        for name, value in given.items():
            if name not in self.parameters:
                raise Refused(f"{self.name} has no argument {name!r}; it takes {', '.join(self.parameters)}")
            kind = str(self.parameters[name].get("type"))
            given[name] = as_typed(value, kind)
            if not isinstance(given[name], _TYPES.get(kind, object)):
                raise Refused(f"{name!r} must be of type {kind}")
        return given

    def offered(self, workspace: Workspace, attempt: Attempt) -> Offered:
        async def call(arguments: Any) -> Sequence[Step]:
            try:
                arguments = self.checked(arguments)
            except Refused as refusal:
                return [refused_step(self.name, arguments, refusal)]
            try:
                result = await self.use(arguments, workspace, attempt)
            except Refused as refusal:
                result = f"error: {refusal}"
            return [{"tool": self.name, "arguments": arguments, "result": result}]

        return Offered(self.schema, call)


def _on_files(work: Callable[..., str]) -> Callable[[Mapping[str, Any], Workspace, Attempt], Awaitable[str]]:
    """In a thread, so that searching a large folder holds up no other rollout."""
    return lambda arguments, workspace, _: in_daemon_thread(lambda: work(workspace, **arguments))


def _list(workspace: Workspace, path: str = ".") -> str:
    try:
        entries = sorted(workspace.resolve(path).iterdir())
    except OSError:
        raise Refused(f"there is no folder {path}") from None
    return "\n".join(e.name + "/" * (not e.is_symlink() and e.is_dir()) for e in entries) or "(empty)"


def _glob(workspace: Workspace, pattern: str) -> str:
    return "\n".join(workspace.glob(pattern)) or "(no file matches)"


def _text(workspace: Workspace, path: str) -> str:
    content = workspace.read(path)
    try:
        if document := open_document(content):
            return document.outline
    except (Unreadable, Damaged) as cause:
        raise Refused(f"{path} cannot be read: {cause}") from None
    if (text := readable(content)) is None:
        raise Refused(f"{path} is not text ({len(content):,} bytes)")
    return text


def _read(workspace: Workspace, path: str, start: int = 1, lines: int | None = None) -> str:
    every = _text(workspace, path).splitlines(keepends=True)
    chosen = every[max(start, 1) - 1 :][: max(lines, 1) if lines else None]
    return "".join(chosen) or f"(the file has {len(every)} lines)"


def _grep(workspace: Workspace, pattern: str, path: str = ".", glob: str = "*") -> str:
    try:
        wanted = compiled(pattern, regex.MULTILINE)
    except ValueError as error:
        raise Refused(str(error)) from None
    found: list[str] = []
    glob = glob or "*"  # Many models send an unused argument empty.
    deadline = time.monotonic() + GREP_SECONDS
    for name in workspace.files(path):
        if not (fnmatchcase(name, glob) or fnmatchcase(name.rpartition("/")[2], glob.removeprefix("**/"))):
            continue
        try:
            found += _lines_matching(wanted, name, _text(workspace, name), MOST_MATCHES + 1 - len(found), deadline)
        except Refused:
            continue
        except TimeoutError:
            raise Refused(f"the search took over {GREP_SECONDS:g} s; simplify it or name a path") from None
        if len(found) > MOST_MATCHES:
            return "\n".join([*found[:MOST_MATCHES], f"(only the first {MOST_MATCHES} matches are shown)"])
    return "\n".join(found) or "(no match)"


def _lines_matching(pattern: regex.Pattern[str], name: str, text: str, most: int, deadline: float) -> list[str]:
    found: list[str] = []
    position, number = 0, 1
    while position < len(text) and len(found) < most:
        match = pattern.search(text, position, timeout=max(deadline - time.monotonic(), 0.001), concurrent=True)
        if not match:
            break
        number += text.count("\n", position, match.start())
        end = text.find("\n", match.start()) % (len(text) + 1)
        start = max(text.rfind("\n", 0, match.start()) + 1, min(match.start() - MATCH_CHARS // 2, end - MATCH_CHARS))
        found.append(f"{name}:{number}: {text[start:end][:MATCH_CHARS].rstrip()}")
        position, number = end + 1, number + 1
    return found


def _write(workspace: Workspace, path: str, content: str) -> str:
    workspace.write(path, content.encode(errors="replace"))
    return f"wrote {path}"


async def run_in_shell(
    arguments: Mapping[str, Any], workspace: Workspace, attempt: Attempt, programs: Path | None = None
) -> str:
    command = arguments["command"].encode(errors="replace")
    if b"\0" in command or len(command) > LONGEST_COMMAND:
        raise Refused("the command is too long or holds a NUL; write it to a file and run that")
    finished = await run_command(command.decode(), workspace.root, attempt, programs=programs)
    return f"{finished.output.rstrip()}\n[{ending(finished, attempt.settings.agent)}]".lstrip("\n")


def _argument(description: str, kind: str = "string") -> dict[str, str]:
    return {"type": kind, "description": description}


_PATH = _argument("A path relative to the workspace.")
_RANGE = {"start": _argument("The first line, from 1.", "integer"), "lines": _argument("How many lines.", "integer")}
_SEARCH = {"pattern": _argument("A regex; (?i) ignores case."), "path": _PATH, "glob": _argument("Such as *.md.")}
TOOLS = {
    tool.name: tool
    for tool in (
        Tool("list", "List a folder.", {"path": _PATH}, (), _on_files(_list)),
        Tool("glob", "Find files by name.", {"pattern": _argument("Such as **/*.md.")}, ("pattern",), _on_files(_glob)),
        Tool("grep", "Find lines in files.", _SEARCH, ("pattern",), _on_files(_grep)),
        Tool("read", "Read a text file, or part of one.", {"path": _PATH, **_RANGE}, ("path",), _on_files(_read)),
        Tool(
            "write",
            "Create or replace a text file.",
            {"path": _PATH, "content": _argument("The whole file.")},
            ("path", "content"),
            _on_files(_write),
        ),
        Tool(
            "run",
            "Run a shell command in the workspace.",
            {"command": _argument("For sh.")},
            ("command",),
            run_in_shell,
        ),
    )
}
