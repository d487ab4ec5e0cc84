"""Claude Code's session files, as in ~/.claude/projects/. Each record names its parent, so a file is a tree."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import file_shown, is_message, mapping, refusal, text_in, turns_of
from pytest_skillopt.harvest.readers.trees import parents_first

_SIGNS = re.compile(r'"(parentUuid|leafUuid|isSidechain|parent_tool_use_id)"\s*:')
_MESSAGE = re.compile(r'"message"\s*:\s*\{')
_SESSION = re.compile(r'"sessionId"\s*:')
#: Records that are known to hold no part of the conversation.
_BOOKKEEPING = re.compile(
    r"system|summary|progress|attachment|result|queue-operation|file-history-\w+|last-prompt|agent-\w+|tag"
    r"|([\w-]+-)?(mode|title|link|state|latch|snapshot|session)"
)
_COMMAND = re.compile(r"\s*<command-name>/?([^<]*)</command-name>(?:\s*<command-args>(.*)</command-args>)?", re.DOTALL)
#: The program carries these out itself. Any other such command is known by getting no answer.
_BUILT_IN = re.compile(r"model|compact|clear|effort|fast|context|cost|usage|status|config|login|mcp|resume|rename|exit")
#: Such as "task-notification" or "peer".
_OTHER_ORIGIN = re.compile(r"(?!human$|cli$)[\w-]+")
_REFUSED = re.compile(r"(?:Error: )?The user doesn't want to (?:proceed|take this action)")
_REASON = re.compile(r"(?:the user said|reason for the rejection):(.*?)(?:\n\nNote: The user's next|\Z)", re.DOTALL)
_REMINDER = re.compile(r"\n*^<system-reminder>\n.*?\n</system-reminder>\s*\Z", re.DOTALL | re.MULTILINE)


class ClaudeCodeTranscripts(TranscriptReader):
    name = "Claude Code"

    def claims(self, file: TranscriptFile) -> bool:
        return bool(_SIGNS.search(file.head) or (_SESSION.search(file.head) and _MESSAGE.search(file.head)))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        tree = _Tree()
        for line, record in parents_first(file.records(), "uuid", "parentUuid"):
            if not (record.get("isSidechain") or record.get("parent_tool_use_id")):  # A subagent's has no user in it.
                yield from tree.place(record, line, list(_turns(record, line, file)))


class _Tree:
    """Follows the branch that each record is on. The user starts one by going back to an earlier message."""

    def __init__(self) -> None:
        #: By record, its conversation and the last request among its ancestors.
        self._places: dict[str, tuple[str, str]] = {}
        #: By conversation, the request that the turns so far belong to.
        self._latest: dict[str, str] = {}
        self._has_links = False

    def place(self, record: dict[str, Any], line: int, turns: list[Turn]) -> Iterator[Turn]:
        name, session = str(record.get("uuid") or ""), str(record.get("sessionId", ""))
        parent = str(record.get("parentUuid") or record.get("logicalParentUuid") or "")
        self._has_links |= bool(parent)
        # A resumed session has a new id, and goes on from the records of the old one.
        conversation, request = self._places.get(parent, (session, self._latest.get(session, "")))
        if name and not parent and self._has_links and record.get("subtype") != "compact_boundary":
            request = ""
        # The results of parallel calls hang from their calls, and are no way back to them.
        is_result = any(turn.role in ("tool_result", "rejection") and turn.id for turn in turns)
        if turns and not is_result and request != self._latest.get(conversation, ""):
            self._latest[conversation] = request
            yield Turn("rewind", "", line, conversation, request)
        for turn in turns:
            if turn.role == "user" and not is_result:
                request = self._latest[conversation] = name or f"line {line}"
                yield Turn("folder", str(record.get("cwd") or ""), line, conversation)
                yield replace(turn, conversation=conversation, id=request, headless=_is_headless(record))
            else:
                yield replace(turn, conversation=conversation)
        if name:
            self._places[name] = conversation, request


def _turns(record: dict[str, Any], line: int, file: TranscriptFile) -> Iterator[Turn]:
    kind = str(record.get("type"))
    if kind == "attachment":
        yield from _attached(mapping(record.get("attachment")), line)
    elif not _BOOKKEEPING.fullmatch(kind):
        message = {"role": kind, **mapping(record.get("message"))} if kind in ("user", "assistant") else record
        if not is_message(message):
            file.pass_over(line)
        elif not _is_stand_in(record, message):
            for turn in turns_of(message, line):
                yield from _meant(turn, record)


def _is_stand_in(record: dict[str, Any], message: dict[str, Any]) -> bool:
    """The program writes its errors as answers. The start of an answer that the user cut off is marked like them."""
    if message.get("model") != "<synthetic>":
        return bool(record.get("isApiErrorMessage"))
    return record.get("isApiErrorMessage") is not False or text_in(message.get("content")) == "No response requested."


def _attached(attachment: dict[str, Any], line: int) -> Iterator[Turn]:
    """What the user typed while the agent worked, and the files that they named with @."""
    if attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        for turn in turns_of({"role": "user", "content": attachment.get("prompt")}, line):
            yield from _meant(turn, attachment)
    elif attachment.get("type") == "file":
        read = mapping(mapping(attachment.get("content")).get("file"))
        if "content" in read and read.get("numLines") == read.get("totalLines") and not attachment.get("truncated"):
            yield from file_shown(str(read.get("filePath") or attachment.get("filename")), str(read["content"]), line)


def _meant(turn: Turn, record: dict[str, Any]) -> Iterator[Turn]:
    """The program writes refusals, commands and notices as if the user or a tool had."""
    if turn.role == "tool_result" and _REFUSED.match(turn.text):
        reason = _REASON.search(turn.text)
        yield from refusal(turn, reason[1] if reason else "")
    elif turn.role == "tool_result":
        yield replace(turn, text=_REMINDER.sub("", turn.text))
    elif turn.role != "user":
        yield turn
    elif turn.text.startswith("[Request interrupted by user"):
        yield Turn("rejection", "", turn.line)
    elif _is_from_a_person(record):
        command = _COMMAND.match(turn.text)
        if not command:
            yield turn
        elif not _BUILT_IN.fullmatch(command[1]):
            yield replace(turn, text=(command[2] or "").strip() or f"/{command[1]}")
            yield replace(turn, role="command", text=command[1])


def _is_from_a_person(record: dict[str, Any]) -> bool:
    if any(record.get(flag) for flag in ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")):
        return False
    origin = str(mapping(record.get("origin")).get("kind", "human"))
    return not _OTHER_ORIGIN.fullmatch(origin) and record.get("promptSource") != "system"


def _is_headless(record: dict[str, Any]) -> bool:
    is_vouched_for = mapping(record.get("origin")).get("kind") == "human"
    return not is_vouched_for and bool(re.search("sdk|mcp|action", str(record.get("entrypoint"))))
