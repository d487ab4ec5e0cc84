"""What a tool call shows of the agent's files: which it read whole, and which it changed."""

from __future__ import annotations

import posixpath
import re
import shlex
from dataclasses import dataclass
from typing import Any

from pytest_skillopt.harvest.readers.parts import first_of, mapping, parsed
from pytest_skillopt.harvest.readers.typed import ATTACHMENT

_READERS = ("read", "read_file", "readfile", "view", "view_file", "open_file")
_WRITER = re.compile(r"edit|write|patch|replace|create")
#: No reading tool gives more lines than this unasked.
_MOST_LINES = 2000
_SCRIPTED_COMMAND = re.compile(r"""\b(cmd|workdir)"?\s*:\s*("(?:[^"\\]|\\.)*"|'[^'\\]*')""")
_PRINTS = re.compile(
    r"(?:cat(?: -n)?|nl -ba|Get-Content(?: -Raw)?(?: -Path)?|sed -n 1,(\d+)p|head -(?:n ?)?(\d+))(?: --)?"
)
_CHANGES = re.compile(
    r"""(?:\*\*\* (?:Add|Update|Delete) File: |(?<![-=])> ?|\btee (?:-a )?)["']?([^\s"'\\;|&>]+)"""
    r"|\b(?:sed -i|perl -pi|mv|rm)\b([^\n;|&]{1,500})"
)
_NO_FILE = re.compile(
    r"<tool_use_error>|<persisted-output>|<system-reminder>|<path>|File (?:unchanged since|not found|does not exist)"
    r"|Error\b|(?:cat|sed|head|nl): |Binary content|Cannot display|\s*IMPORTANT: The file content has been truncated"
    r"|(?:Image|PDF) read successfully|Output too large|Wasted call"
)
_CUT = re.compile(
    r"(?i)\d+ (?:tokens|chars|characters|lines) (?:truncated|omitted)|omitted \d+ of|\[truncated\]|output truncated"
    r"|\((?:File has more lines|Showing lines|Output capped|line truncated)"
)
#: opencode's, with or without the mark of the file's end.
_WRAPPED = re.compile(r"<(content|file)>\n(.*?)\n*(?:\(End of file[^\n]*\n)?</\1>", re.DOTALL)
_NUMBER = re.compile(r" *(\d+)(\t|→|[:|.] ?)")


@dataclass(frozen=True)
class FileUse:
    #: The file that the call prints, in whole or in part.
    reads: str = ""
    #: It prints the whole file, if that has fewer lines than this.
    lines: int = 0
    #: The result may have a number before each line.
    numbered: bool = False
    changes: tuple[str, ...] = ()

    def content(self, result: str) -> str | None:
        """The file, if the result is all of it."""
        if not self.lines or _CUT.search(result) or ATTACHMENT in result:
            return None
        if result.startswith(("<path>", "<file>")) and (wrapped := _WRAPPED.search(result)):
            result = wrapped[2] + "\n"
        if not result.strip() or _NO_FILE.match(result) or len(result.splitlines()) >= self.lines:
            return None
        return _without_numbers(result) if self.numbered else result


def file_use(call: str) -> FileUse:
    """`call` is a tool's name and then its arguments."""
    tool, _, text = call.partition(" ")
    tool, arguments = tool.lower(), mapping(text)
    if not arguments and text.count("exec_command(") == 1:
        arguments = {key: str(parsed(value)).strip("'") for key, value in _SCRIPTED_COMMAND.findall(text)}
    path = str(first_of(arguments, "file_path", "filePath", "absolute_path", "path", "target_file", "filename") or "")
    if path and tool in _READERS:
        # Copilot's `view` lists a folder too.
        may_be_folder = tool == "view" and not posixpath.splitext(path)[1]
        return FileUse(path, 0 if may_be_folder else _lines_asked_for(arguments), numbered=tool != "read_file")
    if path and _WRITER.search(tool):
        return FileUse(changes=(path,))
    command = first_of(arguments, "cmd", "command", "input", "patchText") or ("" if arguments else text)
    if isinstance(command, list):
        words = list(map(str, command))
        command = words[-1] if words[1:2] in (["-c"], ["-lc"], ["-Command"]) else shlex.join(words)
    return _of_command(str(command), str(first_of(arguments, "workdir", "dir_path") or ""))


def _lines_asked_for(arguments: dict[str, Any]) -> int:
    span = arguments.get("view_range")
    first, last = span if isinstance(span, list) and len(span) == 2 else (None, None)
    first = first or first_of(arguments, "offset", "start_line") or 1
    last = last or first_of(arguments, "limit", "end_line")
    if first != 1:
        return 0
    return last if isinstance(last, int) and last > 0 else _MOST_LINES


def _of_command(command: str, folder: str) -> FileUse:
    if len(command) < 500 and not re.search(r"[|;&<>$*`\n]", command):
        try:
            *words, path = shlex.split(command)
        except ValueError:
            return FileUse()
        if prints := _PRINTS.fullmatch(" ".join(words)):
            lines = int(prints[1] or prints[2] or _MOST_LINES)
            return FileUse(posixpath.join(folder, path), lines, numbered=words[:2] in (["cat", "-n"], ["nl", "-ba"]))
    named = (name for one, several in _CHANGES.findall(command) for name in (one or several).split())
    return FileUse(changes=tuple(posixpath.join(folder, name.strip("\"'")) for name in named))


def _without_numbers(text: str) -> str | None:
    lines = text.removesuffix("\n").split("\n")
    marks = [_NUMBER.match(line) for line in lines]
    if not all(mark and int(mark[1]) == number for number, mark in enumerate(marks, 1)):
        # Numbers that start later, or give way to a note, are those of a part.
        return None if marks[0] and marks[0][2] in "\t→" else text
    bare = [line[mark.end() :] for line, mark in zip(lines, marks, strict=True) if mark]
    is_a_list = marks[0] and marks[0][2].startswith(".") and bare[-1]
    return text if is_a_list else "\n".join(bare).removesuffix("\n") + "\n"
