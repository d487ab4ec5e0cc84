"""opencode's sessions: its database, as in ~/.local/share/opencode/, or what `opencode export` prints."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import called, listed, mapping, refusal, text_in
from pytest_skillopt.harvest.readers.typed import ATTACHMENT, typed

_DATABASE = "SQLite format 3\0"
_EXPORT = (r'"info"\s*:\s*\{', r'"messages"\s*:\s*\[', r'"parts"\s*:\s*\[', r'"id"\s*:\s*"(ses|msg)_')
#: Tools that dump the database write a part on each line, with its message's role.
_PARTS = re.compile(r'"_role"\s*:\s*"(user|assistant)"')
_SKILL_COMMAND = re.compile(r"\nBase directory for this skill: .*?([^/\\\n]+)[/\\]?\nRelative paths in this skill.*")
_READ = "Called the Read tool with the following input: "
_USERS_SHELL = "The following tool was executed by the user"

#: Where it is in the file, what opencode calls its info, and its parts.
Message = tuple[int, dict[str, Any], list[dict[str, Any]]]


class OpencodeTranscripts(TranscriptReader):
    name = "opencode"

    def claims(self, file: TranscriptFile) -> bool:
        if not file.head.startswith(_DATABASE):
            return _is_export(file) or bool(_PARTS.search(file.head))
        with _opened(file.path) as database:
            tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
        return tables >= {"session", "message", "part"}

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        if file.head.startswith(_DATABASE):
            with _opened(file.path) as database:
                for row in database.execute("SELECT * FROM session ORDER BY time_created, id").fetchall():
                    yield from _session(dict(row), _stored(database, row["id"], file))
        elif _is_export(file):
            for line, record in file.records():
                entries = map(mapping, listed(record.get("messages")))
                messages = ((line, mapping(m.get("info")), [*map(mapping, listed(m.get("parts")))]) for m in entries)
                yield from _session(mapping(record.get("info")), messages)
        else:
            yield from _session({}, _dumped(file))


def _is_export(file: TranscriptFile) -> bool:
    return all(re.search(sign, file.head) for sign in _EXPORT)


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    # With no log beside it, nothing is writing to it. SQLite would otherwise make one, or fail where it cannot.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as database:
            database.row_factory = sqlite3.Row
            yield database
    except sqlite3.Error as error:
        raise OSError(str(error)) from error


def _stored(database: sqlite3.Connection, session: str, file: TranscriptFile) -> Iterator[Message]:
    """A message's row stands for its line."""
    query = "SELECT rowid, id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for row, name, data in database.execute(query, [session]).fetchall():
        stored = database.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", [name])
        info, parts = mapping(data), [mapping(part["data"]) for part in stored]
        if not (info and all(parts)):
            file.pass_over(row, "broken")
        yield row, {**info, "id": name}, parts


def _dumped(file: TranscriptFile) -> Iterator[Message]:
    for role, group in groupby(file.records(), lambda found: found[1].get("_role")):
        lines, parts = zip(*group, strict=True)
        yield lines[0], {"role": role, "id": lines[0], "path": {"cwd": parts[0].get("_cwd")}}, list(parts)


def _session(about: dict[str, Any], messages: Iterable[Message]) -> Iterator[Turn]:
    if about.get("parent_id") or about.get("parentID"):
        return  # A subagent's.
    conversation = str(about.get("id", ""))
    # `opencode run` has nobody to ask.
    is_headless = {"permission": "question", "pattern": "*", "action": "deny"} in listed(about.get("permission"))
    yield Turn("folder", str(about.get("directory") or ""), 0, conversation)
    for turn in _turns(messages, undone_from=mapping(about.get("revert")).get("messageID")):
        yield replace(turn, conversation=conversation, headless=is_headless)


def _turns(messages: Iterable[Message], undone_from: object) -> Iterator[Turn]:
    """Messages that the user undid stay in the database until they send another."""
    is_for_the_user = True
    for line, info, parts in messages:
        if undone_from and info.get("id") == undone_from:
            return
        if info.get("role") == "user":
            is_for_the_user = not any(p.get("type") == "compaction" or p.get("text") == _USERS_SHELL for p in parts)
            yield from _from_user(parts, str(info.get("id")), line)
        elif is_for_the_user and info.get("summary") is not True:
            yield Turn("folder", str(mapping(info.get("path")).get("cwd") or ""), line)
            for part in parts:
                yield from _from_agent(part, line)
            if mapping(info.get("error")).get("name") == "MessageAbortedError":
                yield Turn("rejection", "", line)


def _from_user(parts: list[dict[str, Any]], name: str, line: int) -> Iterator[Turn]:
    for part in parts:
        text, mime = text_in(part.get("text")), str(part.get("mime"))
        if part.get("type") == "file" and not mime.startswith(("text/", "application/x-directory")):
            yield Turn("user", ATTACHMENT, line, id=name)
        elif part.get("type") != "text" or part.get("synthetic") or part.get("ignored"):
            continue
        elif command := _SKILL_COMMAND.search(text):
            # A skill that is called by name is pasted in before the user's words.
            yield Turn("user", text[command.end() :].strip() or f"/{command[1]}", line, id=name)
            yield Turn("command", command[1], line)
        else:
            yield Turn("user", typed(text), line, id=name)
    # The files that the user named with @.
    for label, text in pairwise(text_in(part.get("text")) for part in parts if part.get("synthetic")):
        if label.startswith(_READ):
            yield from called("read", label.removeprefix(_READ), line, label)
            yield Turn("tool_result", text, line, id=label)


def _from_agent(part: dict[str, Any], line: int) -> Iterator[Turn]:
    if part.get("type") == "text" and not (part.get("synthetic") or part.get("ignored")):
        yield Turn("assistant", text_in(part.get("text")), line)
    elif part.get("type") == "tool":
        state, call = mapping(part.get("state")), str(part.get("callID") or "")
        error = text_in(state.get("error"))
        failed = bool(error or mapping(state.get("metadata")).get("exit"))
        result = Turn("tool_result", error or text_in(state.get("output")), line, id=call, failed=failed)
        yield from called(str(part.get("tool")), state.get("input"), line, call)
        if error.startswith(("The user rejected permission", "Error: The user rejected permission")):
            yield from refusal(result, error.partition("with the following feedback:")[2])
        elif state.get("status") in ("completed", "error") and error != "Tool execution aborted":
            yield result
