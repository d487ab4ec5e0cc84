"""A model with fixed rules, for trying the mechanics. Its scores say nothing of a skill."""

from __future__ import annotations

import json
import re
from typing import Any

from pytest_skillopt.core.calls import Provider, Reply, Request

_WORD = re.compile(r"\w{5,}")
_FILE_NAME = re.compile(r"[\w/-]+\.[a-z]{2,4}\b")


class Scripted(Provider):
    """As target it recites the skill. As optimizer it appends what failed checks wanted.

    Given tools, it first reads the item's files, then writes the skill into
    any other file that the prompt names. In a trigger test it picks the description that shares
    the most words with the query. As grader it passes a rubric whose text is in the answer.
    As user it says its whole brief, and then stops.
    """

    scripted = True
    free = True
    calls_tools = True
    sees_images = True

    async def complete(self, request: Request) -> Reply:
        if calls := _tool_calls(request):
            return Reply("", data={"tool_calls": calls})
        if request.purpose == "rollout":
            return Reply(f"[scripted] {request.system}")
        if request.purpose == "user":
            return Reply(request.hints["says"])
        if request.purpose == "trigger":
            asked = set(_WORD.findall(request.hints["query"].lower()))
            shared = {name: asked & set(_WORD.findall(text.lower())) for name, text in request.hints["skills"].items()}
            return Reply(max(["none", *shared], key=lambda name: len(shared.get(name, ()))))
        if request.purpose == "grade":
            verdicts = [
                {"rubric": number, "pass": rubric in request.hints["answer"], "quote": rubric, "reason": "scripted"}
                for number, rubric in enumerate(request.hints["rubrics"], 1)
            ]
            return Reply(json.dumps({"verdicts": verdicts}))
        edits = [{"op": "append", "content": f"- {text}"} for text in dict.fromkeys(request.hints.get("wanted", ()))]
        return Reply(json.dumps(request.hints.get("reply", {"edits": edits})))


def _tool_calls(request: Request) -> list[dict[str, Any]]:
    offered = {tool["name"] for tool in request.data.get("tools", ())}
    if not offered or request.purpose != "rollout" or request.messages[-1]["role"] != "user":
        return []
    asked, _, given = request.messages[-1]["content"].partition("Files in your workspace:")
    inputs = _FILE_NAME.findall(given)
    outputs = [name for name in dict.fromkeys(_FILE_NAME.findall(asked)) if name not in inputs]
    calls = [
        *({"name": "read", "arguments": {"path": name}} for name in inputs),
        *(
            {"name": "write", "arguments": {"path": name, "content": f"[scripted] {request.system}"}}
            for name in outputs
        ),
    ]
    return [{"id": f"call_{number}", **call} for number, call in enumerate(calls) if call["name"] in offered]
