"""Stands in for Claude Code or Cursor, by the name that it is run under, and speaks that CLI's documented events.

As target it loads the skill, writes it to notes.md and recites it. With no skill it proposes one edit.
"""

import json
import os
import sys
import time
from pathlib import Path

FOLDERS = {"claude": ".claude", "cursor-agent": ".cursor"}


def claude_said(*content):
    message = {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-5",
        "content": list(content),
    }
    usage = {"input_tokens": 1, "output_tokens": 1}
    return {"type": "assistant", "message": {**message, "usage": usage}, "session_id": "s"}


def claude(skill, answer, error):
    if os.environ.get("STAND_IN_NO_LOGIN") and "ANTHROPIC_API_KEY" not in os.environ:
        error = "Not logged in. Please run /login"
    yield {"type": "system", "subtype": "init"}
    if skill:
        use = {"type": "tool_use", "id": "t", "name": "Skill", "input": {"skill": skill.parent.name}}
        yield claude_said({"type": "text", "text": "Let me look."}, use)
        if os.environ.get("STAND_IN_STALLS"):
            time.sleep(600)
        failure = os.environ.get("STAND_IN_NO_LOAD")
        result = {"type": "tool_result", "tool_use_id": "t", "content": failure or "loaded", "is_error": bool(failure)}
        content = [result, {"type": "text", "text": "The skill's text"}]
        yield {"type": "user", "message": {"role": "user", "content": content}}
    yield claude_said({"type": "text", "text": error or answer})
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7, "output_tokens": 5}
    spent = {"num_turns": 2, "usage": usage, "total_cost_usd": 0.25, "duration_ms": 1, "duration_api_ms": 1}
    counts = {"inputTokens": 3, "cacheReadInputTokens": 7, "cacheCreationInputTokens": 0, "outputTokens": 5}
    spent["modelUsage"] = {"claude-sonnet-4-5": counts, "a-subagents-model": counts}
    ending = {"subtype": "success", "is_error": bool(error), "result": error or answer}
    yield {"type": "result", "session_id": "s", **ending, **spent}
    if error:
        sys.exit(1)


def cursor_agent(skill, answer, error):
    if error:
        sys.exit(error)
    if skill:
        call = {"args": {"path": str(skill)}}
        yield {"type": "tool_call", "subtype": "started", "call_id": "t", "tool_call": {"readToolCall": call}}
        done = {"readToolCall": {**call, "result": {"success": {"content": skill.read_text()}}}}
        yield {"type": "tool_call", "subtype": "completed", "call_id": "t", "tool_call": done}
    yield {"type": "assistant", "message": {"role": "assistant", "content": [{"type": "text", "text": answer}]}}
    yield {"type": "result", "subtype": "success", "is_error": False, "result": answer}


def main():
    if sys.argv[1:] == ["--version"]:
        print(os.environ.get("STAND_IN_VERSION", "1.0"))
        return
    name, prompt = Path(sys.argv[0]).stem, sys.stdin.read()
    skills = sorted(Path.cwd().glob(f"{FOLDERS[name]}/skills/*/SKILL.md"))
    files = {path.as_posix(): path.read_text() for path in Path().rglob("*") if path.is_file()}
    seen = {"arguments": sys.argv[1:], "prompt": prompt, "files": files, "key": os.environ.get("ANTHROPIC_API_KEY")}
    seen["nested"] = "CLAUDECODE" in os.environ
    if "--mcp-config" in sys.argv:
        seen["files"]["mcp.json"] = Path(sys.argv[sys.argv.index("--mcp-config") + 1]).read_text()
    if "--settings" in sys.argv:
        seen["settings"] = json.loads(Path(sys.argv[sys.argv.index("--settings") + 1]).read_text())
    with Path(os.environ["STAND_IN_LOG"]).open("a") as log:
        print(json.dumps(seen), file=log)
    loadable = [path for path in skills if "disable-model-invocation" not in path.read_text()]
    skill = next((path for path in loadable if path.parent.name in prompt), None)
    answer = "No skill fits." if skills else json.dumps({"edits": [{"op": "append", "content": "Cite KB-11."}]})
    if skill:
        answer = skill.read_text()
        Path("notes.md").write_text(answer)
    print("A newer version is available.")
    for event in globals()[name.replace("-", "_")](skill, answer, os.environ.get("STAND_IN_ERROR", "")):
        print(json.dumps(event), flush=True)


if __name__ == "__main__":
    main()
