"""Passes calls to the rollout that holds the mocks, and its answers back. It runs from a copy in the mocks' folder.

Usage: relay.py COMMAND ARGUMENT... as a mocked command, or relay.py alone as an MCP server on stdio.

Calls travel as files, since that is all that every sandbox lets out: a call is written in the workspace,
and its answer appears beside this script.
"""

from __future__ import annotations

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
WAIT_SECONDS, POLL_SECONDS = 60, 0.005


def _setting(key: str) -> Any:
    return json.loads((HERE / "relay.json").read_bytes())[key]


def ask(name: str, arguments: Any) -> Any:
    ticket = f"{time.time_ns()}-{os.urandom(8).hex()}"
    try:
        # In a sandbox the workspace has another path.
        inbox = next(path for path in map(Path, _setting("inboxes")) if path.is_dir())
        (inbox / ticket).write_text(json.dumps([name, arguments]), encoding="ascii")
        (inbox / ticket).rename(inbox / f"{ticket}.call")
    except (StopIteration, OSError):
        return {"output": "", "errors": f"{name}: its mock cannot write in the workspace\n", "code": 1}
    deadline = time.monotonic() + WAIT_SECONDS
    while not (answer := HERE / f"{ticket}.call").exists():
        if time.monotonic() > deadline:
            return {"output": "", "errors": f"{name}: its mock did not answer\n", "code": 1}
        time.sleep(POLL_SECONDS)
    return json.loads(answer.read_bytes())


def run_command(name: str, words: list[str]) -> None:
    answer = ask(name, words)
    sys.stdout.buffer.write(answer["output"].encode(errors="replace"))
    sys.stdout.flush()
    sys.stderr.buffer.write(answer["errors"].encode(errors="replace"))
    sys.exit(answer["code"])


def run_server() -> None:
    import asyncio

    from mcp import types
    from mcp.server import Server
    from mcp.server.stdio import stdio_server

    tools = [
        types.Tool(name=tool["name"], description=tool["description"], input_schema=tool["parameters"])
        for tool in _setting("tools")
    ]

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await asyncio.to_thread(ask, params.name, params.arguments or {})
        text = types.TextContent(type="text", text=answer["output"] + answer["errors"])
        return types.CallToolResult(content=[text], is_error=bool(answer["code"]))

    async def main() -> None:
        server = Server(_setting("server"), on_list_tools=list_tools, on_call_tool=call_tool)
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(main())


if __name__ == "__main__":
    if sys.argv[1:]:
        run_command(sys.argv[1], sys.argv[2:])
    else:
        run_server()
