"""Reading the files under the given paths, and no others, for turns to ask a model about."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader
from pytest_skillopt.harvest.exchanges import excerpts
from pytest_skillopt.harvest.files import HarvestFiles
from pytest_skillopt.harvest.finding import Finder
from pytest_skillopt.harvest.questions import Question, TriggerQuestion, questions_for
from pytest_skillopt.harvest.readers.message_logs import MessageLogs


@dataclass
class FileRead:
    path: Path
    #: The reader's name. Empty if none claimed the file.
    format: str = ""
    #: The requests that got an answer.
    exchanges: int = 0
    passed_over: dict[str, int] = field(default_factory=dict)
    first_passed_over: int = 0
    error: str = ""


@dataclass(frozen=True)
class Survey:
    """All that is known before a model is called."""

    read: Sequence[FileRead]
    finder: Finder
    questions: Sequence[Question | TriggerQuestion]
    files: HarvestFiles


def survey(
    suite: Suite, paths: Sequence[Path], readers: Sequence[TranscriptReader], limit: int, *, every_turn: bool = False
) -> Survey:
    files = HarvestFiles(suite.root)
    finder = Finder(suite, files.seen, limit, every_turn=every_turn)
    read = _scan(paths, readers, finder)
    return Survey(read, finder, questions_for(finder, suite.skill), files)


def _scan(paths: Sequence[Path], readers: Sequence[TranscriptReader], finder: Finder) -> list[FileRead]:
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path}: no such file or folder. Name transcripts, or a folder of them.")
    files = dict.fromkeys(file for path in paths for file in _files(path.resolve()))
    read = [_read(path, readers, finder) for path in files]
    if not any(file.format for file in read):
        cause = next((f" ({file.error})" for file in read if file.error), "")
        formats = ", ".join(reader.name for reader in readers)
        raise InputError(f"{paths[0]}: no transcript was found{cause}. These are read: {formats}.")
    return read


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, subfolders, names in os.walk(path):
        subfolders.sort()
        for name in sorted(names):
            file = Path(folder, name)
            # A link may lead out of what the user named.
            if not file.is_symlink() and file.is_file():
                yield file


def _read(path: Path, readers: Sequence[TranscriptReader], finder: Finder) -> FileRead:
    file, read, reader = TranscriptFile(path), FileRead(path), None
    try:
        reader = next((reader for reader in readers if reader.claims(file)), None)
        if reader:
            read.format = reader.name or type(reader).__name__
            for excerpt in excerpts(reader.read(file), finder.names_skill):
                read.exchanges += excerpt.exchange.excerpts == 1
                finder.consider(excerpt, path)
    except OSError as error:
        read.error = error.strerror or str(error)
    except RecursionError:
        read.error = "it is nested too deeply"
    if file.passed_over["unknown"] and not (read.exchanges or read.error) and isinstance(reader, MessageLogs):
        return FileRead(path)  # Many programs' logs have a `role` somewhere.
    read.passed_over, read.first_passed_over = dict(file.passed_over), file.first_passed_over
    return read
