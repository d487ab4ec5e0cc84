"""Our tools for an agent CLI that only answers, as the optimizer does. It is told of them, and calls them, in text.

Its own tools stay off, so it reaches only what ours do, and each of its turns is a call that is cached and budgeted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_skillopt.agents.conversation import with_calls
from pytest_skillopt.core.calls import Reply, Request

#: A tag inside one of its JSON strings does not end a call.
_CALL = re.compile(r'<tool_call>(?:"(?:[^"\\]|\\.)*+"|[^"])*?</tool_call>', re.DOTALL)
_HOW = """Your own tools are of no use here, and your working folder is empty. You have these instead:

{tools}

To call them, reply with one or more lines of this form and nothing else. You are then sent the results.

<tool_call>{{"name": "the tool", "arguments": {{}}}}</tool_call>"""


def in_text(request: Request) -> Request:
    tools = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in request.data["tools"])
    system = f"{request.system}\n\n{_HOW.format(tools=tools)}"
    return replace(request, system=system, messages=tuple(map(_as_text, request.messages)))


def _as_text(message: Mapping[str, Any]) -> Mapping[str, Any]:
    calls = ({key: call[key] for key in ("name", "arguments")} for call in message.get("tool_calls", ()))
    lines = [f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>" for call in calls]
    return {"role": message["role"], "content": "\n".join(filter(None, (message["content"], *lines)))}


def from_text(reply: Reply, request: Request) -> Reply:
    """An agent likes to say what it is about to do, so text around the calls is passed over."""
    offered = [tool["name"] for tool in request.data["tools"]]
    called = with_calls(replace(reply, text="".join(_CALL.findall(reply.text))), offered, len(request.messages))
    return called if called.data.get("tool_calls") else reply
