"""Paths and commands as they are written on each system."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

WINDOWS = os.name == "nt"
#: Stands for `..` wherever a skill's files are written into one folder.
_UP = "_up_"


def to_inside(name: str) -> str:
    """Where a skill's file goes in a copy of its folder."""
    return "/".join(_UP if part == ".." else part for part in name.split("/"))


def from_inside(name: str) -> str:
    return re.sub(f"^({_UP}/)+", lambda match: match[0].replace(_UP, ".."), name)


def relative(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """The way from `start` to `path`, or the whole path if it is on another Windows drive."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)  # noqa: PTH100


def join_words(words: Iterable[str]) -> str:
    """A command to paste into this system's shell."""
    return subprocess.list2cmdline(words) if WINDOWS else shlex.join(words)


def split_words(command: str) -> list[str]:
    """As a POSIX shell does, except that on Windows a backslash is part of a path. Raises ValueError."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if WINDOWS:
        lexer.escape = ""
    return list(lexer)


def command_line(*words: object) -> str:
    return join_words(relative(word) if isinstance(word, Path) else str(word) for word in words)
