"""Logs of OpenAI-style messages: a conversation or a request on each line, or a message on each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import first_of, is_message, listed, mapping, text_in, turns_of

_SIGNS = re.compile(r'(?i)"role\\?"\s*:\s*\\?"(user|human|assistant|system)\\?"|\\"role\\"')
_LISTS = ("messages", "input", "conversation", "history", "contents", "traj")
_CONVERSATION = ("conversation_id", "session_id", "thread_id", "chat_id", "conversationId", "sessionId")


class MessageLogs(TranscriptReader):
    name = "message log"

    def claims(self, file: TranscriptFile) -> bool:
        return file.head.lstrip().startswith(("{", "[")) and bool(_SIGNS.search(file.head))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        for number, (line, record) in enumerate(file.records("conversations")):
            if is_message(record):
                yield from turns_of(record, line, str(first_of(record, *_CONVERSATION) or ""))
                continue
            messages = _messages(record)
            unknown = [message for message in messages if "role" in mapping(message) and not is_message(message)]
            if unknown or not any(map(is_message, messages)):
                file.pass_over(line)
            for message in messages:
                yield from turns_of(message, line, f"record {number}")


def _messages(record: dict[str, Any]) -> list[Any]:
    request = mapping(first_of(record, "request", "body")) or record
    response = mapping(record.get("response")) or record
    messages = next(filter(None, (listed(request.get(key)) for key in _LISTS)), [])
    if not messages:
        return []
    system = {"role": "system", "content": text_in(first_of(request, "system", "instructions"))}
    replies = [mapping(choice).get("message") for choice in listed(response.get("choices"))[:1]]
    return [system, *messages, *replies, *listed(response.get("output")), response]
