"""A scripted model for the real agent CLIs. It streams Chat Completions, the Responses API and Gemini's."""

import json
from dataclasses import dataclass

from tests.support.server import ModelServer, Raw

#: What every reply is said to cost. The cached tokens are among the input, and the thinking among the output.
INPUT, CACHED, OUTPUT, THINKING = 100, 40, 30, 10


@dataclass
class Asked:
    """One request of an agent's loop, in whichever API."""

    model: str
    #: Everything that the model is shown, tools included.
    text: str
    #: The last message of the user's.
    prompt: str
    #: What each tool call has given since then.
    results: list
    body: dict


def _texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return "\n".join(filter(None, map(_texts, value)))
    return value if isinstance(value, str) else ""


def _asked(model, body, turns, is_result):
    said = [at for at, turn in enumerate(turns) if turn.get("role") == "user" and not is_result(turn)]
    results = [_texts(turn) for turn in turns if is_result(turn)]
    return Asked(model, _texts(body), _texts(turns[said[-1]]), results, body)


def _stream(*events, end=""):
    lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + end
    return Raw(200, lines.encode(), {"Content-Type": "text/event-stream"})


class CliServer(ModelServer):
    """`script(asked)` gives a text, a (tool, arguments) call or a `Raw`. A CLI's side requests never reach it."""

    def __init__(self, script=lambda asked: "Hello"):
        super().__init__(self._respond)
        self.script, self.asked = script, []

    def _respond(self, call):
        if call.path.endswith("/responses"):
            return self._responses(call.body)
        return self._chat(call.body) if "messages" in call.body else self._gemini(call.path, call.body)

    def _play(self, asked):
        self.asked.append(asked)
        return self.script(asked), f"call_{len(self.asked)}"

    def _chat(self, body):
        asked = _asked(body["model"], body, body["messages"], lambda turn: turn["role"] == "tool")
        reply, key = ("A title", "") if "You are a title generator" in asked.text else self._play(asked)
        if isinstance(reply, Raw):
            return reply
        delta, finish = {"role": "assistant", "content": reply}, "stop"
        if not isinstance(reply, str):
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            use = {"index": 0, "id": key, "type": "function", "function": function}
            delta, finish = {"role": "assistant", "tool_calls": [use]}, "tool_calls"
        usage = {
            "prompt_tokens": INPUT,
            "completion_tokens": OUTPUT,
            "total_tokens": INPUT + OUTPUT,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens_details": {"reasoning_tokens": THINKING},
        }
        head = {"id": f"chat_{key}", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        return _stream(
            {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
            {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
            end="data: [DONE]\n\n",
        )

    def _responses(self, body):
        reply, key = self._play(
            _asked(body["model"], body, body["input"], lambda turn: turn.get("type", "").endswith("_output"))
        )
        if isinstance(reply, Raw):
            return reply
        if isinstance(reply, str):
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
        elif isinstance(reply[1], str):
            item = {"type": "custom_tool_call", "call_id": key, "name": reply[0], "input": reply[1]}
        else:
            namespace, _, name = reply[0].rpartition(".")
            use = {"namespace": namespace, "name": name, "arguments": json.dumps(reply[1])}
            item = {"type": "function_call", "call_id": key, **use}
        usage = {
            "input_tokens": INPUT,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": THINKING},
            "total_tokens": INPUT + OUTPUT,
        }
        return _stream(
            {"type": "response.created", "response": {"id": f"resp_{key}"}},
            {"type": "response.output_item.done", "item": {"id": f"item_{key}", **item}},
            {"type": "response.completed", "response": {"id": f"resp_{key}", "usage": usage}},
        )

    def _gemini(self, path, body):
        model, _, method = path.rpartition("/")[2].partition(":")
        is_routing = method == "generateContent"
        reply = json.dumps({"complexity_reasoning": "Plain.", "complexity_score": 1})
        if not is_routing:
            reply, _ = self._play(_asked(model, body, body["contents"], lambda t: "functionResponse" in t["parts"][0]))
        if isinstance(reply, Raw):
            return reply
        part = {"text": reply} if isinstance(reply, str) else {"functionCall": {"name": reply[0], "args": reply[1]}}
        usage = {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - THINKING,
            "thoughtsTokenCount": THINKING,
            "totalTokenCount": INPUT + OUTPUT,
        }
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        answer = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}
        return Raw(200, answer) if is_routing else _stream(answer)
