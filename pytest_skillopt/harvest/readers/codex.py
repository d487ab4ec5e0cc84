"""Codex's rollout files, as in ~/.codex/sessions/."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import is_message, listed, mapping, refusal, turns_of
from pytest_skillopt.harvest.readers.typed import typed

_SIGNS = re.compile(r'"type"\s*:\s*"(session_meta|response_item|event_msg)"|"record_type"\s*:\s*"state"')
_BOOKKEEPING = re.compile(
    r"turn_context|compacted|\w*compaction\w*|reasoning|ghost_snapshot|world_state|token_usage_record|agent_message"
    r"|inter_agent_\w+|additional_tools|(web_search|tool_search|image_generation)_\w+"
)
#: Each release wraps more kinds of notice in an element of their own.
_ELEMENT = re.compile(r"<([a-z]+[_-][\w-]+)[ >].*</\1>", re.DOTALL)
_SKILL = re.compile(r"<skill>\s*<name>([^<]*)</name>")
_HEADER = re.compile(
    r"(?:(?:Command:|Chunk ID:|Wall time|Exit code:|Process |Original token|Total output|Script ).*\n)+Output:\n+"
)
_FAILED = re.compile(r"(?m)^(?:(?:Exit code:|Process exited with code) (?!0$)|Script failed)")


class CodexTranscripts(TranscriptReader):
    name = "Codex"

    def claims(self, file: TranscriptFile) -> bool:
        return bool(_SIGNS.search(file.head))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        thread = _Thread()
        for line, record in file.records():
            kind, payload = record.get("type"), mapping(record.get("payload"))
            # Early releases wrote the items with no wrapping.
            item = payload if kind == "response_item" else record
            if kind == "session_meta":
                # A fork goes on with its parent's records, this one among them.
                thread.about = thread.about or payload
                if _has_no_user(thread.about):
                    return
                yield Turn("folder", str(thread.about.get("cwd") or ""), line)
            elif kind == "event_msg":
                yield from thread.event(payload, line)
            elif is_message(item):
                yield from thread.item(item, line)
            elif not (_BOOKKEEPING.fullmatch(str(item.get("type"))) or record.keys() & {"record_type", "instructions"}):
                file.pass_over(line)


class _Thread:
    def __init__(self) -> None:
        self.about: dict[str, Any] = {}
        #: The ids of the requests that the agent still sees.
        self._requests: list[str] = []
        #: The last message that was taken for a notice, since it is one element.
        self._doubted = ""

    def item(self, item: dict[str, Any], line: int) -> Iterator[Turn]:
        for turn in turns_of(_without_notices(item), line):
            if turn.role == "tool_result":
                yield from _result(turn)
            elif turn.role != "user":
                yield turn
            elif skill := _SKILL.match(turn.text):
                yield replace(turn, role="command", text=skill[1].strip())
            elif _ELEMENT.fullmatch(turn.text):
                self._doubted = turn.text
            else:
                yield self._request(turn.text, line)

    def event(self, event: dict[str, Any], line: int) -> Iterator[Turn]:
        """Most events repeat the items."""
        kind, turns = event.get("type"), event.get("num_turns", 1)
        if kind == "turn_aborted" and event.get("reason", "interrupted") == "interrupted":
            yield Turn("rejection", "", line)
        elif kind == "thread_rolled_back" and isinstance(turns, int) and turns > 0:
            del self._requests[-turns:]
            yield Turn("rewind", "", line, id=self._requests[-1] if self._requests else "")
        elif self._doubted and self._doubted in map(typed, _entered(event)):
            yield self._request(self._doubted, line)
            self._doubted = ""

    def _request(self, text: str, line: int) -> Turn:
        if str(line) not in self._requests[-1:]:
            self._requests.append(str(line))
        is_headless = self.about.get("source") in ("exec", "mcp") or self.about.get("thread_source") == "automation"
        return Turn("user", text, line, id=str(line), headless=is_headless)


def _has_no_user(about: dict[str, Any]) -> bool:
    is_spawned = bool(mapping(about.get("source")).keys() & {"subagent", "internal"})
    return is_spawned or bool(re.search("subagent|memory|guardian", str(about.get("thread_source"))))


def _without_notices(item: dict[str, Any]) -> dict[str, Any]:
    """Later releases say who wrote each part of a message."""
    notes = listed(mapping(item.get("internal_chat_message_metadata_passthrough")).get("content_item_metadata"))
    parts = listed(item.get("content"))
    if item.get("role") != "user" or not parts or len(notes) != len(parts):
        return item
    authors = (mapping(mapping(note).get("provenance")).get("type") for note in notes)
    kept = [
        part
        for part, author in zip(parts, authors, strict=True)
        if author not in ("harness", "tool", "agent") or _SKILL.match(str(mapping(part).get("text")))
    ]
    return {**item, "content": kept}


def _entered(event: dict[str, Any]) -> list[str]:
    """The texts that an event shows the user to have sent."""
    item = mapping(event.get("item"))
    if item.get("type") == "UserMessage":
        return [str(mapping(part).get("text")) for part in listed(item.get("content"))]
    return [str(event.get("message"))] if event.get("type") == "user_message" else []


def _result(turn: Turn) -> Iterator[Turn]:
    """A command's output comes under a header, in a JSON object, or both."""
    header = _HEADER.match(turn.text)
    text = turn.text[header.end() :] if header else turn.text
    failed = bool(header and _FAILED.search(header[0]))
    fields = mapping(text)
    if "output" in fields and fields.keys() & {"metadata", "chunk_id", "exit_code"}:
        text = str(fields["output"])
        failed |= bool(fields.get("exit_code") or mapping(fields.get("metadata")).get("exit_code"))
    if "rejected by user" in text[:100] and (failed or not header):
        yield from refusal(turn)
    else:
        yield replace(turn, text=text, failed=failed)
