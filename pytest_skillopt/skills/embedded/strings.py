"""What the readers of strings in Python, YAML and JSON have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Found:
    """A string in a file's text."""

    value: str
    start: int
    end: int
    #: Ways to write another value in its place, the least disturbing first. Not all of them need be right.
    spellings: Callable[[str], Iterable[str]]


class NoSuchName(ValueError):
    def __init__(self, known: Iterable[str]) -> None:
        super().__init__("no such name")
        self.known = list(known)


def the_one(name: str, named: Iterable[tuple[str, T]]) -> T:
    """What goes by the name, among all that a file defines."""
    entries = list(named)
    found = [thing for its_name, thing in entries if its_name == name]
    if not found:
        raise NoSuchName(its_name for its_name, _ in entries)
    if len(found) > 1:
        raise ValueError(f"it is set in {len(found)} places. Set it once")
    return found[0]


def dotted(outer: str, inner: object) -> str:
    return f"{outer}.{inner}" if outer else str(inner)


def lines_of(text: str) -> Iterator[str]:
    """With their endings. `splitlines` would also break at a form feed or U+2028."""
    *whole, last = text.split("\n")
    yield from (f"{line}\n" for line in whole)
    if last:
        yield last


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
