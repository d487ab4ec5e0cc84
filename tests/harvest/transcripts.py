"""One conversation, written in each format. In it the skill is loaded, and the user corrects the answer."""

import json

KEY = "sk-ant-api03-" + "Zx9Qw7Lm2Rt5" * 7
CORRECTION = 'No, that is wrong. Always cite "KB-12".'
ANSWER = "Yes, bring it back."


def request(name):
    return f"Can I return the {name} helmet? My key is {KEY}, mail jo@example.org, see /home/jo/order.txt"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def claude(asked):
    def said(kind, content, **more):
        return {"parentUuid": None, "sessionId": "s", "type": kind, "message": {"content": content}, **more}

    return lines(
        {"type": "summary", "summary": "Returns"},
        said("user", f"<system-reminder>Be good.</system-reminder>{asked}"),
        said("assistant", [{"type": "tool_use", "name": "Skill", "input": {"skill": "shop:desk"}}]),
        said("user", [{"type": "tool_result", "content": "Launching skill: desk"}]),
        said("user", [{"type": "text", "text": "Base directory for this skill"}], isMeta=True),
        said("assistant", [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ANSWER}]),
        said("user", "Search the shop", isSidechain=True),
        said("user", CORRECTION),
    )


def codex(asked):
    def item(**payload):
        return {"type": "response_item", "payload": payload}

    def said(role, text):
        return item(type="message", role=role, content=[{"type": "input_text", "text": text}])

    return lines(
        {"type": "session_meta", "payload": {"id": "s"}},
        said("user", "<environment_context><cwd>/tmp</cwd></environment_context>"),
        said("user", asked),
        {"type": "event_msg", "payload": {"type": "user_message", "message": asked}},
        item(type="function_call", name="shell", arguments='{"command": ["cat", ".codex/skills/desk/SKILL.md"]}'),
        item(type="function_call_output", output="The old skill"),
        said("assistant", ANSWER),
        said("user", CORRECTION),
    )


def gemini_messages(asked):
    call = {"name": "activate_skill", "args": {"name": "desk"}, "result": [{"functionResponse": {"response": "Old"}}]}
    return [
        {"id": "1", "type": "user", "content": [{"text": asked}]},
        {"id": "2", "type": "gemini", "content": ANSWER, "toolCalls": [call]},
        {"id": "3", "type": "user", "content": CORRECTION},
    ]


def gemini(asked):
    return json.dumps({"sessionId": "s", "projectHash": "p", "messages": gemini_messages(asked)}, indent=1)


def gemini_lines(asked):
    first, second, third = gemini_messages(asked)
    early = {**second, "toolCalls": []}
    return lines({"sessionId": "s", "projectHash": "p"}, first, early, {"$set": {"lastUpdated": 1}}, second, third)


def event(kind, name=None, **data):
    return {"type": kind, "data": data, **({"id": name} if name else {})}


def copilot(asked):
    call = {"toolCallId": "c", "name": "skill", "arguments": {"skill": "desk"}}
    return lines(
        event("session.start", context={"cwd": "/shop"}),
        event("system.message", role="system", content="You are an agent."),
        event("user.message", content=asked, transformedContent=f"<current_datetime>1</current_datetime>{asked}"),
        event("assistant.message", content="", toolRequests=[call]),
        event("tool.execution_start", toolCallId="c", toolName="skill", arguments=call["arguments"]),
        event("tool.execution_complete", toolCallId="c", success=True, result={"content": "Loaded"}),
        event("user.message", content="The old skill", source="skill-desk"),
        event("assistant.message", content=ANSWER),
        event("user.message", content=CORRECTION),
    )


def message(role, *parts, **info):
    parts = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"info": {"role": role, **info}, "parts": parts}


def tool(name, arguments, **state):
    return {"type": "tool", "tool": name, "callID": name, "state": {"status": "completed", "input": arguments, **state}}


def exported(*messages, **info):
    numbered = [{**one, "info": {"id": f"msg_{n}", **one["info"]}} for n, one in enumerate(messages)]
    return json.dumps({"info": {"id": "ses_1", "directory": "/shop", **info}, "messages": numbered}, indent=1)


def opencode(asked):
    load = tool("skill", {"name": "desk"}, output="The old skill")
    return exported(message("user", asked), message("assistant", load, ANSWER), message("user", CORRECTION))


def chat(asked):
    call = {"type": "function", "function": {"name": "load_skill", "arguments": '{"name": "desk"}'}}
    return [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": ANSWER, "tool_calls": [call]},
        {"role": "user", "content": CORRECTION},
    ]


def span(attributes, **more):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"name": "chat", "attributes": listed, **more}


def otlp(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}, indent=1)


def parts(role, text, *more):
    return {"role": role, "parts": [{"type": "text", "content": text}, *more]}


def otel(asked):
    call = {"type": "tool_call", "name": "Skill", "arguments": {"skill": "desk"}}
    history = [parts("user", asked), parts("assistant", ANSWER, call), parts("user", CORRECTION)]
    return otlp(span({"gen_ai.input.messages": json.dumps(history)}))


FORMATS = {
    "claude.jsonl": claude,
    "codex.jsonl": codex,
    "gemini.json": gemini,
    "gemini.jsonl": gemini_lines,
    "copilot.jsonl": copilot,
    "opencode.json": opencode,
    "otel.json": otel,
    "conversations.jsonl": lambda asked: lines({"messages": chat(asked)}),
    "messages.jsonl": lambda asked: lines(*chat(asked)),
    "messages.json": lambda asked: json.dumps(chat(asked), indent=1),
    "one-line.json": lambda asked: json.dumps([{"messages": chat(asked)}]),
}
