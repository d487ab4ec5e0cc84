"""What a reader of transcripts is given, and what it gives back."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TextIO

from pytest_skillopt.formats.json_stream import records_in, stream_records

HEAD_CHARS = 1 << 20
LONGEST_LINE = 32 << 20

Role = Literal[
    "user", "assistant", "system", "tool_call", "tool_result", "skill", "command", "rejection", "rewind", "folder"
]


@dataclass(frozen=True)
class Turn:
    """One thing that happened in a conversation.

    The `text` of a "skill" turn names a skill that the agent loaded, and that of a "command" one that the user
    called by name. A "rejection" is the user refusing or interrupting the agent's work. A "rewind" is the user going
    back to the answer to an earlier request, and a "folder" names where the agent works.
    """

    role: Role
    text: str
    line: int
    #: Tells apart the conversations of one file.
    conversation: str = ""
    #: Ties a result to its call, and a "rewind" to the request that is then the latest, or else to the start.
    id: str = ""
    #: Of a result: the call failed.
    failed: bool = False
    #: Of a request: a script sent it.
    headless: bool = False


class TranscriptFile:
    """The file that a `TranscriptReader` is given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        #: How many lines were passed over, by reason, and the first of them.
        self.passed_over: Counter[str] = Counter()
        self.first_passed_over = 0

    def open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", errors="replace")

    @cached_property
    def head(self) -> str:
        """The start of the text, by which a reader knows its format."""
        with self.open() as text:
            return text.read(HEAD_CHARS)

    def pass_over(self, line: int, reason: str = "unknown") -> None:
        self.passed_over[reason] += 1
        self.first_passed_over = self.first_passed_over or line

    def records(self, key: str = "") -> Iterator[tuple[int, dict[str, Any]]]:
        """The objects of a JSON or JSON Lines file, one at a time, each with its line.

        One that holds lists under `key`, at any depth, gives way to the objects in those lists.
        """
        found = self._lines(key) if self.is_json_lines else self._document(key)
        for line, record in found:
            if isinstance(record, dict):
                yield line, record
            else:
                self.pass_over(line)

    @cached_property
    def is_json_lines(self) -> bool:
        first = self.head.lstrip().partition("\n")[0].strip()
        if self.path.suffix.lower() in (".jsonl", ".ndjson"):
            return first not in ("{", "[")
        try:
            json.loads(first)
        except (ValueError, RecursionError):
            return False
        return True

    def _lines(self, key: str) -> Iterator[tuple[int, Any]]:
        with self.open() as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE and not line.endswith("\n"):
                    self.pass_over(number, f"over {LONGEST_LINE >> 20} MB")
                    _skip_line(text)
                elif line.strip():
                    try:
                        records = records_in(json.loads(line.lstrip("\ufeff"), strict=False), key)
                    except (ValueError, RecursionError):
                        self.pass_over(number, "broken")
                        continue
                    yield from ((number, record) for record in records)

    def _document(self, key: str) -> Iterator[tuple[int, Any]]:
        with self.open() as text:
            yield from stream_records(text, key, lambda line: self.pass_over(line, "broken, with all that follows"))


def _skip_line(text: TextIO) -> None:
    piece = text.readline(HEAD_CHARS)
    while piece and not piece.endswith("\n"):
        piece = text.readline(HEAD_CHARS)


class TranscriptReader(ABC):
    """Reads one format of transcript. It masks nothing: that is done to whatever it gives."""

    #: The format, as the user is told of it.
    name: str = ""

    @abstractmethod
    def claims(self, file: TranscriptFile) -> bool:
        """Whether the file is in this format."""

    @abstractmethod
    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        """Each conversation's turns in order. Call `file.pass_over` for a line that cannot be used."""
