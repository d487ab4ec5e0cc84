"""Copilot CLI's sessions, as in ~/.copilot/session-state/*/events.jsonl."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import called, listed, mapping, refusal, text_in
from pytest_skillopt.harvest.readers.trees import parents_first
from pytest_skillopt.harvest.readers.typed import ATTACHMENT, typed

_SIGNS = re.compile(r'"type"\s*:\s*"(session\.start|user\.message|assistant\.message)"')
_SKILL_COMMAND = re.compile(r'The user explicitly invoked the "/([^"]+)" skill|<skill-context name="([^"]+)"')
_ARGUMENTS = re.compile(r"\nARGUMENTS: (.*?)\s*(?:</skill-context>\s*)?\Z", re.DOTALL)
_EXIT = re.compile(r"\n?<(?:shellId: \S+ completed|exited) with exit code (\d+)>\s*\Z")
_MEDIA = re.compile(r"(?i)\.(png|jpe?g|gif|webp|pdf)$")


class CopilotTranscripts(TranscriptReader):
    name = "Copilot CLI"

    def claims(self, file: TranscriptFile) -> bool:
        return bool(_SIGNS.search(file.head))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        session = _Session()
        for line, event in parents_first(file.records(), "id", "parentId"):
            if isinstance(event.get("data"), dict):
                yield from session.hear(event, line)
            else:
                file.pass_over(line)


class _Session:
    def __init__(self) -> None:
        self._request = ""
        #: By event, the request that was the latest before it, and after it.
        self._before: dict[str, str] = {}
        self._after: dict[str, str] = {}
        #: A skill that the user called, whose request is yet to come.
        self._command = ""
        self._is_answered = True
        self._refused: set[str] = set()

    def hear(self, event: dict[str, Any], line: int) -> Iterator[Turn]:
        name, kind, data = str(event.get("id") or line), str(event.get("type")), event["data"]
        self._before[name] = self._request
        if event.get("agentId") or data.get("parentToolCallId"):
            pass  # A subagent's.
        elif kind == "user.message":
            yield from self._message(event, name, line)
        elif kind == "skill.invoked" and data.get("trigger") == "user-invoked":
            if self._is_answered:
                self._command = str(data.get("name"))
            else:
                yield Turn("command", str(data.get("name")), line)
        elif kind == "session.snapshot_rewind":
            yield from self._go_to(self._before.get(str(data.get("upToEventId")), self._request), line)
        elif kind in ("session.start", "session.context_cleared"):
            yield from self._go_to("", line)
            yield from _work(kind, data, line)
        elif str(data.get("toolCallId")) not in self._refused:
            self._is_answered |= kind in ("assistant.message", "abort")
            for turn in _work(kind, data, line):
                self._refused.update([turn.id] if turn.role == "rejection" else [])
                yield turn
        self._after[name] = self._request

    def _go_to(self, request: str, line: int) -> Iterator[Turn]:
        if request != self._request:
            self._request = request
            yield Turn("rewind", "", line, id=request)

    def _message(self, event: dict[str, Any], name: str, line: int) -> Iterator[Turn]:
        data = event["data"]
        if data.get("source") not in (None, "", "user") or data.get("isAutopilotContinuation"):
            return
        text = text_in(data.get("content"))
        if command := _SKILL_COMMAND.match(text):
            self._command = command[1] or command[2]
            arguments = _ARGUMENTS.search(text)
            text = arguments[1] if arguments else f"/{self._command}"
        attached = [ATTACHMENT for one in map(mapping, listed(data.get("attachments"))) if _is_media(one)]
        if said := "\n\n".join([typed(text), *attached]).strip():
            yield from self._go_to(self._after.get(str(event.get("parentId")), self._request), line)
            yield Turn("user", said, line, id=name)
            yield from [Turn("command", self._command, line)] if self._command else []
            self._request, self._command, self._is_answered = name, "", False


def _is_media(attachment: dict[str, Any]) -> bool:
    return attachment.get("type") == "blob" or bool(_MEDIA.search(str(attachment.get("path"))))


def _work(kind: str, data: dict[str, Any], line: int) -> Iterator[Turn]:
    call, outcome = str(data.get("toolCallId") or ""), mapping(data.get("result"))
    if kind in ("session.start", "session.resume"):
        yield Turn("folder", str(mapping(data.get("context")).get("cwd") or ""), line)
    elif kind == "system.message":
        yield Turn("system", text_in(data.get("content")), line)
    elif kind in ("assistant.message", "session.task_complete"):
        yield Turn("assistant", text_in(data.get("content") or data.get("summary")), line)
        for asked in map(mapping, listed(data.get("toolRequests"))):
            yield from called(str(asked.get("name")), asked.get("arguments"), line, str(asked.get("toolCallId") or ""))
    elif kind == "tool.execution_start":
        yield from called(str(data.get("toolName")), data.get("arguments"), line, call)
    elif kind == "tool.execution_complete" and not data.get("isUserRequested"):
        yield from _result(data, Turn("tool_result", text_in(outcome.get("content")), line, id=call))
    elif kind == "permission.completed" and outcome.get("kind") == "denied-interactively-by-user":
        yield from refusal(Turn("rejection", "", line, id=call), text_in(outcome.get("feedback")))
    elif kind == "abort" and data.get("reason") != "autopilot_credit_limit":
        yield Turn("rejection", "", line)


def _result(data: dict[str, Any], turn: Turn) -> Iterator[Turn]:
    error = mapping(data.get("error"))
    message = text_in(error.get("message"))
    if error.get("code") == "rejected" or message.startswith("The user rejected"):
        yield from refusal(turn, message.partition("User feedback:")[2])
    elif data.get("success") is False:
        yield replace(turn, text=message or turn.text, failed=True)
    elif (ending := _EXIT.search(turn.text)) and ending[1] == "0":
        yield replace(turn, text=turn.text[: ending.start()])
    else:
        yield replace(turn, failed=bool(ending))
