"""OpenTelemetry spans with the GenAI attributes, in OTLP's JSON or as an SDK's console exporter prints them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pytest_skillopt.formats.transcripts import TranscriptFile, TranscriptReader, Turn
from pytest_skillopt.harvest.readers.parts import first_of, listed, mapping, text_in, turns_of
from pytest_skillopt.harvest.readers.typed import ATTACHMENT

_SIGNS = re.compile(r'"(resourceSpans|scopeSpans|instrumentationLibrarySpans|resource_spans)"\s*:|"gen_ai\.')
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d{1,6})\.(role|content|tool_call_id)")
_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message|gen_ai\.choice")
#: How much text of calls that have no history is held, to be put in order.
HELD_CHARS = 50_000_000


@dataclass(frozen=True)
class _Call:
    started: str
    turns: list[Turn]


class GenAiSpans(TranscriptReader):
    name = "OpenTelemetry"

    def claims(self, file: TranscriptFile) -> bool:
        return bool(_SIGNS.search(file.head))

    def read(self, file: TranscriptFile) -> Iterator[Turn]:
        """A span usually holds its whole history. Where a server keeps that, the conversation's id joins them."""
        held: dict[str, dict[tuple[str, str], _Call]] = defaultdict(dict)
        size = 0
        for number, (line, span) in enumerate(file.records("spans")):
            if "name" not in span and "attributes" not in span:
                file.pass_over(line)
            attributes = _attributes(span)
            messages = _messages(span, attributes)
            turns = [turn for message in messages for turn in turns_of(message, line, f"span {number}")]
            requests = [turn.text for turn in turns if turn.role == "user" and turn.text != ATTACHMENT]
            conversation = first_of(attributes, "gen_ai.conversation.id", "session.id")
            if not conversation or len(requests) != 1:
                yield from turns
                continue
            # The spans of one trace that have the same request are steps towards one answer.
            trace = first_of(span, "traceId", "trace_id") or mapping(span.get("context")).get("trace_id")
            calls, key = held[str(conversation)], (str(trace), requests[0])
            if key not in calls or len(turns) > len(calls[key].turns):
                calls[key] = _Call(str(first_of(span, "startTimeUnixNano", "start_time")), turns)
            size += sum(len(turn.text) for turn in turns)
            if size > HELD_CHARS:
                yield from _in_order(held)
                held.clear()
                size = 0
        yield from _in_order(held)


def _in_order(held: dict[str, dict[tuple[str, str], _Call]]) -> Iterator[Turn]:
    for conversation, calls in held.items():
        for call in sorted(calls.values(), key=lambda call: (len(call.started), call.started)):
            for turn in call.turns:
                yield replace(turn, conversation=conversation)


def _messages(span: dict[str, Any], attributes: dict[str, Any]) -> list[Any]:
    """The conventions have changed twice, and Google's agent kit has attributes of its own."""
    events = [mapping(event) for event in listed(span.get("events"))]
    for event in events:
        attributes = {**_attributes(event), **attributes}
    if "gen_ai.input.messages" in attributes:
        instructions = attributes.get("gen_ai.system_instructions")
        system = {"role": "system", "content": text_in(listed(instructions) or instructions)}
        outputs = listed(attributes.get("gen_ai.output.messages"))[:1]
        return [system, *listed(attributes["gen_ai.input.messages"]), *outputs]
    request = mapping(attributes.get("gcp.vertex.agent.llm_request"))
    if request:
        system = {"role": "system", "content": text_in(mapping(request.get("config")).get("system_instruction"))}
        response = mapping(attributes.get("gcp.vertex.agent.llm_response"))
        return [system, *listed(request.get("contents")), response.get("content")]
    if "gen_ai.prompt" in attributes:
        return [*listed(attributes["gen_ai.prompt"]), *listed(attributes.get("gen_ai.completion"))[:1]]
    return _numbered(attributes) or _from_events(events)


def _numbered(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    messages: dict[tuple[bool, int], dict[str, Any]] = {}
    for key, value in attributes.items():
        match = _NUMBERED.fullmatch(key)
        if match:
            is_reply = match[1] == "completion"
            message = messages.setdefault((is_reply, int(match[2])), {"role": "assistant" if is_reply else "user"})
            message[match[3]] = value
    return [messages[key] for key in sorted(messages)]


def _from_events(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    messages = []
    for event in events:
        match = _EVENT.fullmatch(str(event.get("name")))
        if match:
            fields = _attributes(event)
            body = mapping(fields.get("gen_ai.event.content")) or fields
            body = mapping(body.get("message")) or body
            content = first_of(body, "content", "message")
            parts = [part for part in listed(content) if isinstance(part, dict)]
            messages.append(
                {**body, "role": match[1] or "assistant", "tool_call_id": body.get("id"), "content": parts or content}
            )
    return messages


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    given = holder.get("attributes")
    return given if isinstance(given, dict) else _pairs(given)


def _pairs(entries: Any) -> dict[str, Any]:
    return {str(entry.get("key")): _value(entry.get("value")) for entry in map(mapping, listed(entries))}


def _value(wrapped: Any) -> Any:
    """OTLP writes each value as an object that names its type."""
    if not isinstance(wrapped, dict):
        return wrapped
    if "arrayValue" in wrapped:
        return [_value(inner) for inner in listed(mapping(wrapped["arrayValue"]).get("values"))]
    if "kvlistValue" in wrapped:
        return _pairs(mapping(wrapped["kvlistValue"]).get("values"))
    return next(iter(wrapped.values()), None)
