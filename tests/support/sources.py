"""The user passes an answer that cites an article. A lenient grader passes any, until it is told the rule."""

import json

RUBRIC, RULE = "Gives its source", "Only an article number is a source."


def label(number, **more):
    # Words of its own, or the verdict would take the held-out labels for copies.
    answer = f"See KB-{number}." if number % 2 else f"See the site, page {number}."
    answer += "".join(f" {letter}{number}" for letter in "abcd")
    return {"prompt": f"Question {number}", "answer": answer, "rubric": RUBRIC, "passed": bool(number % 2), **more}


def respond(call):
    if call.model == "target":
        return label(int(call.user.split()[-1]))["answer"]
    if call.model == "optimizer":
        return json.dumps({"edits": [{"op": "append", "content": RULE}]})
    answer = json.loads(call.user)["answer"]
    is_strict = RULE in call.system or call.model.startswith("strict")
    return json.dumps([{"pass": "KB-" in answer or not is_strict, "quote": "See", "reason": "I think so."}])
