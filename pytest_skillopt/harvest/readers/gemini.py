"""Gemini CLI's chats, as in ~/.gemini/tmp/*/chats/: one JSON document, or JSON Lines in later releases."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import called, file_shown, listed, mapping, text_in, turns_of
from pytest_skillopt.harvest.readers.trees import LOOKAHEAD, Line

_SIGNS = re.compile(r'"projectHash"\s*:|"type"\s*:\s*"gemini"')
_SUBAGENT = re.compile(r'"kind"\s*:\s*"subagent"')
_SPEAKERS = ("user", "gemini", "model")
_NOTICES = ("info", "warning", "error")
_FOLDER = re.compile(r"(?:Workspace Directories:\*\*\s+- |currently working in the directory: )(.+)")
_SUMMARY = re.compile(r"\s*(?:<scratchpad>.*)?(?:```\w*\s*)?<state_snapshot>", re.DOTALL)
#: The program writes these in the model's name, or in the user's.
_FILLERS = (
    "Got it. Thanks for the context!",
    "Got it. Thanks for the additional context!",
    "[The previous response was interrupted before it completed.]",
    "Please continue.",
)
_REFERENCES = "--- Content from referenced"
_REFERENCE = re.compile(r"\s*Content from @(.+):\s*")
_HINT = re.compile(r"User (?:steering update|hints):\s*<user_input>\s*(.*?)\s*</user_input>", re.DOTALL)
_SKILL_COMMAND = re.compile(r"/([\w:-]+)(?:\s|$)|Use the skill ([\w:-]+)$")
_SHELL = re.compile(r"(?:<untrusted_context>\n)?(?:Command: .*?\n)?Output: (.*)\nProcess Group PGID: ", re.DOTALL)


class GeminiTranscripts(TranscriptReader):
    name = "Gemini CLI"

    def claims(self, file: TranscriptFile) -> bool:
        return bool(_SIGNS.search(file.head))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        if _SUBAGENT.search(file.head):
            return
        chat = _Chat()
        for line, record in _latest_versions(file):
            if record.keys() & {"$rewindTo", "$patch", "$set"}:
                yield from chat.change(record, line)
            elif record.get("type") in (*_SPEAKERS, *_NOTICES):
                yield from chat.message(record, line)
            elif "sessionId" not in record:
                file.pass_over(line)


def _latest_versions(file: TranscriptFile) -> Iterator[Line]:
    """A message is written again whenever it changes, as when a tool's result arrives."""
    done: set[str] = set()
    held: dict[str, Line] = {}
    for number, (line, record) in enumerate(_records(file)):
        name = str(record.get("id") or f"record {number}")
        if name not in done and not (name in held and record.get("$restated")):
            held[name] = held[name][0] if name in held else line, record
        if len(held) > LOOKAHEAD:
            done.add(oldest := next(iter(held)))
            yield held.pop(oldest)
    yield from held.values()


def _records(file: TranscriptFile) -> Iterator[Line]:
    """`$set` may restate the whole history, with some of it under new ids."""
    for line, record in file.records("" if file.is_json_lines else "messages"):
        restated = listed(mapping(record.get("$set")).get("messages"))
        yield from ((line, {**mapping(message), "$restated": True}) for message in restated)
        yield from ((line, mapping(message)) for message in listed(record.get("messages")))
        if restated or "$set" not in record:
            yield line, {"$set": {}} if restated else record


class _Chat:
    def __init__(self) -> None:
        #: The ids of the requests that the agent still sees.
        self._requests: list[str] = []
        #: By message, how many requests came before it.
        self._depths: dict[str, int] = {}
        #: Hashes of the turns so far, by which their copies are known.
        self._heard: set[int] = set()
        #: "summary" just after one, then "copies" while the messages that compression keeps are written again.
        self._compression = ""
        self._was_rewound = False

    def change(self, record: dict[str, Any], line: int) -> Iterator[Turn]:
        removed = list(map(str, listed(mapping(record.get("$patch")).get("removeIds"))))
        if "$rewindTo" in record:
            yield self._rewind(self._depths.get(str(record["$rewindTo"]), 0), line)
        elif self._requests and self._requests[-1] in removed and not self._compression:
            yield self._rewind(min(self._depths[name] for name in removed if name in self._requests), line)
        self._compression = ""

    def _rewind(self, depth: int, line: int) -> Turn:
        del self._requests[depth:]
        self._was_rewound = True
        return Turn("rewind", "", line, id=self._requests[-1] if self._requests else "")

    def message(self, record: dict[str, Any], line: int) -> Iterator[Turn]:
        name, kind, text = str(record.get("id") or line), record["type"], text_in(record.get("content"))
        self._depths[name] = len(self._requests)
        if kind in _NOTICES:
            # A request that was cancelled may have been taken back too. The one before it is not at fault.
            if text == "Request cancelled." and not self._was_rewound:
                yield Turn("rejection", "", line)
        elif kind == "user" and _SUMMARY.match(text):
            self._compression = "summary"
        elif kind != "user" and self._compression == "summary" and not record.get("toolCalls"):
            self._compression = "copies"
        else:
            turns = _from_user(record, name, line) if kind == "user" else _from_model(record, line)
            yield from self._new([turn for turn in turns if turn.text not in _FILLERS], record, name)

    def _new(self, turns: list[Turn], record: dict[str, Any], name: str) -> list[Turn]:
        marks = {hash((turn.role, turn.text.strip())) for turn in turns if turn.role != "folder"}
        if (record.get("$restated") or self._compression) and marks and marks <= self._heard:
            self._depths[name] -= bool(self._requests and any(turn.role == "user" for turn in turns))
            return []
        self._heard |= marks
        if any(turn.role == "user" for turn in turns):
            self._requests.append(name)
            self._was_rewound, self._compression = False, ""
        return turns


def _from_user(record: dict[str, Any], name: str, line: int) -> Iterator[Turn]:
    content = record.get("content")
    if folder := _FOLDER.search(text_in(content)[:2000]):
        yield Turn("folder", folder[1], line)
    parts = content if isinstance(content, list) else [content]
    # The files that the user named with @ follow what they typed.
    end = next((n for n, part in enumerate(parts) if text_in(part).lstrip().startswith(_REFERENCES)), len(parts))
    media = [part for part in parts[end:] if isinstance(part, dict) and part.keys() & {"inlineData", "fileData"}]
    shown = text_in(record.get("displayContent")).strip()
    results = any("functionResponse" in mapping(part) for part in parts)
    for turn in turns_of({"role": "user", "content": [shown] if shown[:1] == "/" else parts[:end] + media}, line):
        if turn.role != "user":
            # One with no id cannot be told from its copy in the model's message.
            yield from [_unwrapped(turn)] if turn.id else []
        elif hint := _HINT.match(turn.text):
            yield replace(turn, text=hint[1].removeprefix("- "), id=name)
        elif command := _SKILL_COMMAND.match(turn.text):
            yield replace(turn, text=turn.text[command.end() :] or turn.text, id=name)
            yield Turn("command", command[1] or command[2], line)
        elif not results:
            yield replace(turn, text=turn.text.partition(_REFERENCES)[0].strip(), id=name)
    for label, text in pairwise(map(text_in, parts[end:])):
        if reference := _REFERENCE.fullmatch(label):
            yield from file_shown(reference[1], text, line)


def _from_model(record: dict[str, Any], line: int) -> Iterator[Turn]:
    yield from turns_of({"role": "assistant", "content": record.get("content")}, line)
    for call in map(mapping, listed(record.get("toolCalls"))):
        name, status = str(call.get("id") or ""), call.get("status")
        yield from called(str(call.get("name")), call.get("args"), line, name)
        if status == "cancelled":
            yield Turn("rejection", "", line, id=name)
        elif result := call.get("result"):
            # The results of parallel calls may all be listed under each of them.
            own = [part for part in listed(result) if mapping(mapping(part).get("functionResponse")).get("id") == name]
            yield _unwrapped(Turn("tool_result", text_in(own or result), line, id=name, failed=status == "error"))


def _unwrapped(result: Turn) -> Turn:
    shell = _SHELL.match(result.text)
    return replace(result, text=shell[1], failed=bool(re.search(r"\nExit Code: [1-9]", shell[1]))) if shell else result
