"""A chat message as turns. The formats differ in their wrapping, and mostly agree on the message inside."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pytest_skillopt.formats.transcripts import Role, Turn
from pytest_skillopt.harvest.readers.typed import ATTACHMENT, typed

ROLES: dict[str, Role] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "model": "assistant",
    "gemini": "assistant",
    "ai": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool_result",
    "function": "tool_result",
}
CALLS = ("tool_use", "tool_call", "function_call", "custom_tool_call", "local_shell_call")
RESULTS = ("tool_result", "tool_call_response", "function_result", "function_call_output", "custom_tool_call_output")
_SKILL_TOOLS = ("skill", "activate_skill", "load_skill", "use_skill")
_WRITING_TOOL = re.compile(r"(?i)edit|write|patch|replace|create")
_SKILL_FILE = re.compile(r"(?<![\w.-])([\w.-]{1,100})[/\\]+SKILL\.md")
_MEDIA_TYPE = re.compile(r"(?:input_)?(?:image|audio|video|file|document)(?:_url)?|blob|uri")
_MEDIA_KEYS = {"inlineData", "inline_data", "fileData", "file_data"}


def mapping(value: Any) -> dict[str, Any]:
    """The value as an object, which logs often hold as JSON text. Empty for anything else."""
    value = parsed(value)
    return value if isinstance(value, dict) else {}


def listed(value: Any) -> list[Any]:
    value = parsed(value)
    return value if isinstance(value, list) else []


def parsed(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError):
        return value


def first_of(record: dict[str, Any], *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key)), None)


def is_message(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    return str(record.get("role")).lower() in ROLES or str(record.get("type")) in (*CALLS, *RESULTS)


def turns_of(message: Any, line: int, conversation: str = "") -> Iterator[Turn]:
    """Nothing for a value that is no message. Of a user's message, only what a person wrote."""
    if is_message(message):
        for turn in _message(message, line):
            text = typed(turn.text) if turn.role == "user" else turn.text
            if text.strip() or turn.role == "tool_result":
                yield replace(turn, text=text, conversation=conversation)


def _message(message: dict[str, Any], line: int) -> Iterator[Turn]:
    role = ROLES.get(str(message.get("role")).lower())
    content = first_of(message, "content", "parts", "message", "text")
    if role is None:
        yield from _part(message, "assistant", line)
    elif role == "tool_result" and not any(map(_is_result, listed(content))):
        yield Turn(role, text_in(content), line, id=str(first_of(message, "tool_call_id", "toolCallId") or ""))
    else:
        for part in content if isinstance(content, list) else [content]:
            yield from _part(part, role, line)
    for call in listed(first_of(message, "tool_calls", "toolCalls")):
        yield from _call(mapping(call), line)
    if message.get("function_call"):
        yield from _call(mapping(message["function_call"]), line)


def _part(part: Any, role: Role, line: int) -> Iterator[Turn]:
    if isinstance(part, str):
        yield Turn(role, part, line)
    if not isinstance(part, dict) or part.get("thought"):
        return
    kind = str(part.get("type", "text"))
    call = first_of(part, "functionCall", "function_call")
    if call or kind in CALLS:
        yield from _call(mapping(call) or part, line)
    elif _is_result(part):
        result = mapping(first_of(part, "functionResponse", "function_response")) or part
        failed = bool(result.get("is_error") or mapping(result.get("response")).get("error"))
        yield Turn("tool_result", text_in(result), line, id=_call_id(result), failed=failed)
    elif _is_media(part):
        yield Turn(role, ATTACHMENT, line)
    elif kind in ("text", "input_text", "output_text"):
        yield Turn(role, text_in(first_of(part, "text", "content")), line)


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and bool(
        first_of(part, "functionResponse", "function_response") or part.get("type") in RESULTS
    )


def _is_media(part: dict[str, Any]) -> bool:
    return any(map(part.get, _MEDIA_KEYS)) or bool(_MEDIA_TYPE.fullmatch(str(part.get("type"))))


def _call_id(part: dict[str, Any]) -> str:
    return str(first_of(part, "call_id", "tool_use_id", "tool_call_id", "toolCallId", "id") or "")


def _call(call: dict[str, Any], line: int) -> Iterator[Turn]:
    fields = {**call, **mapping(call.get("function"))}
    arguments = first_of(fields, "arguments", "input", "args", "action")
    yield from called(str(fields.get("name", "tool")), arguments, line, _call_id(call))
    if call.get("result"):
        yield Turn("tool_result", text_in(call["result"]), line, id=_call_id(call))


def called(tool: str, arguments: Any, line: int, call: str) -> Iterator[Turn]:
    """A call, after the skills that it loads."""
    shown = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False, default=str)
    if tool.lower() in _SKILL_TOOLS:
        skill = first_of(mapping(arguments), "skill", "name", "skill_name", "command")
        yield Turn("skill", str(skill or "a skill"), line, id=call)
    elif "SKILL.md" in shown and not (_WRITING_TOOL.search(tool) or "*** Begin Patch" in shown):
        for skill in _SKILL_FILE.findall(shown):
            yield Turn("skill", skill, line, id=call)
    yield Turn("tool_call", f"{tool} {shown}", line, id=call)


def file_shown(path: str, content: str, line: int) -> Iterator[Turn]:
    """A file that the user attached, as if the agent had read it."""
    yield from called("read_file", {"path": path}, line, f"{line} {path}")
    yield Turn("tool_result", content, line, id=f"{line} {path}")


def refusal(result: Turn, reason: str = "") -> Iterator[Turn]:
    """In place of the result of a call that the user refused."""
    yield Turn("rejection", "", result.line, id=result.id)
    if reason.strip():
        yield Turn("user", reason.strip(), result.line)


def text_in(value: Any, depth: int = 0) -> str:
    """The words of a tool's result, without the layers that wrap them."""
    if value is None or depth > 20:
        return ""
    if isinstance(value, list):
        return "\n".join(text_in(inner, depth + 1) for inner in value)
    if not isinstance(value, dict):
        return str(value)
    if _is_media(value) and "text" not in value:
        return ATTACHMENT
    for key in ("text", "content", "output", "result", "response", "functionResponse", "stdout"):
        if key in value:
            return text_in(value[key], depth + 1)
    return json.dumps(value, ensure_ascii=False, default=str)
