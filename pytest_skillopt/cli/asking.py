"""Asking the user, without ever leaving a program waiting on an answer."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import printable, redact

#: How long an answer that is piped in may take to come.
PIPE_SECONDS = 2.0
T = TypeVar("T")


def answer(question: str) -> str:
    """What is typed at a terminal, or else the next line that was piped in. Raises `EOFError` if there is none."""
    if sys.stdin is None:
        raise EOFError
    # A program that calls us with a stand-in for standard input has its answers ready.
    if sys.stdin.isatty() or sys.stdin is not sys.__stdin__:
        return input(question)
    line = bytearray()
    reader = threading.Thread(target=_read_line, args=(line,), daemon=True)
    reader.start()
    reader.join(PIPE_SECONDS)
    if reader.is_alive() or not line:
        raise EOFError
    text = line.decode(errors="replace").strip()
    print(f"{question}{text}")
    return text


def _read_line(line: bytearray) -> None:
    # Unbuffered: Python cannot exit while a thread waits inside sys.stdin.
    while not line.endswith(b"\n") and (byte := os.read(0, 1)):
        line += byte


class Questions:
    """Asks one question at a time, unless a flag has answered it."""

    def __init__(self, *, take_recommended: bool) -> None:
        self.interactive = not take_recommended and sys.stdin.isatty()

    def ask(self, question: str, given: str | None, recommended: str, read: Callable[[str], T]) -> T:
        """`read` raises `InputError` for a bad answer. A person is then asked again."""
        if given is not None or not self.interactive:
            text = recommended if given is None else given
            value = read(text)
            say(f"{question} [{text}]")
            return value
        while True:
            try:
                return read(input(printable(redact(f"{question} [{recommended}] "))).strip() or recommended)
            except EOFError:
                raise KeyboardInterrupt from None
            except InputError as error:
                say(f"  {error}")


def yes_or_no(text: str) -> bool:
    if text.lower() not in ("y", "yes", "n", "no"):
        raise InputError("answer yes or no.")
    return text.lower().startswith("y")
