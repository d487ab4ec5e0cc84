"""The example with a mocked command and a simulated user. Every model is scripted, so this tests mechanics only."""

import json
import re

from tests.support.acting import calling
from tests.support.project import EXAMPLES, OPENAI

RULE = "Ask for the number, look the order up, and send a label for one that has left."


def respond(call):
    if call.model == "optimizer":
        return json.dumps({"edits": [{"op": "append", "content": RULE}]})
    if call.model == "customer":
        return "###STOP###" if "Arranged" in call.user else re.search(r"number \d+", call.system)[0]
    last = call.body["messages"][-1]
    if last["role"] == "user" and (number := re.search(r"number (\d+)", last["content"])):
        return calling(call, ("run", {"command": f"orders {'show' if RULE in call.system else 'cancel'} {number[1]}"}))
    if order := re.match(r"(\d+): \w+, (\w+)", last["content"]):
        action = "cancel" if order[2] in ("paid", "packing") else "return"
        return calling(call, ("run", {"command": f"orders {action} {order[1]}"}))
    return "Arranged." if last["role"] == "tool" else "Which order is it?"


def test_it_trains_and_the_user_is_counted_as_a_role(project, server):
    server.respond = respond
    ran = project.pytest(
        "--skillopt-train", EXAMPLES / "order-desk", *OPENAI, "--skillopt-user=openai:customer", "--rootdir=."
    )
    result = project.result("order-desk")

    assert ran.ret == 0
    assert (result["held_out"]["baseline"]["hard"], result["held_out"]["best"]["hard"]) == (0, 1)
    assert result["verdict"] == "improved"
    assert result["usage"]["user"]["calls"] == len(server.calls_to("customer")) > 0
    assert not any("only when asked" in json.dumps(call.body) for call in server.calls_to("target"))
