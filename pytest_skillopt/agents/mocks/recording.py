"""Real MCP servers as the tool loop's tools, and their replies as mocks."""

from __future__ import annotations

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TextIO

from pytest_skillopt.agents.mocks.answering import Mock, MockReply
from pytest_skillopt.agents.tools import Offered, Step, refused_step
from pytest_skillopt.core.errors import CallError, Fault
from pytest_skillopt.core.paths import split_words
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.text import one_line, redact
from pytest_skillopt.core.types import Outcome

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

#: The key of `Rollout.data` that holds what the servers said, as mocks.
RECORDED = "recorded_mocks"
#: JSON-RPC's code for arguments that a tool does not take.
_INVALID_PARAMS = -32602


class Servers:
    """One rollout's connections."""

    def __init__(self, seconds: float, errors: TextIO) -> None:
        self.tools: dict[str, Offered] = {}
        self._seconds, self._errors = seconds, errors
        self._mocks: dict[str, Mock] = {}

    def recorded(self) -> list[Mock]:
        return [{**mock, "replies": _replayable(mock["replies"])} for mock in self._mocks.values()]

    async def connect(self, server: str, stack: AsyncExitStack) -> None:
        from mcp import Client, StdioServerParameters, stdio_client

        with self._as_call_errors(server):
            command, *arguments = split_words(server)
            program = StdioServerParameters(command=command, args=arguments, env=dict(os.environ))
            where = server if server.startswith(("http://", "https://")) else stdio_client(program, self._errors)
            async with asyncio.timeout(self._seconds):
                client = await stack.enter_async_context(Client(where))
                pages = [await client.list_tools()]
                while pages[-1].next_cursor:
                    pages.append(await client.list_tools(cursor=pages[-1].next_cursor))
        for tool in (tool for page in pages for tool in page.tools):
            if tool.name in self.tools:
                raise CallError(f"two of agent.mcp_servers have a tool {tool.name}; keep one")
            self._offer(tool, client, server)

    def _offer(self, tool: Tool, client: Client, server: str) -> None:
        from mcp import MCPError

        description, replies = tool.description or "", list[MockReply]()
        self._mocks[tool.name] = Mock(
            tool=tool.name, description=description, parameters=tool.input_schema, replies=replies
        )

        async def call(arguments: Any) -> Sequence[Step]:
            if not isinstance(arguments, dict):
                return [refused_step(tool.name, arguments, "the arguments must be a JSON object")]
            with self._as_call_errors(server):
                try:
                    async with asyncio.timeout(self._seconds):
                        result = await client.call_tool(tool.name, arguments)
                except MCPError as error:
                    if error.code != _INVALID_PARAMS:
                        raise
                    return [refused_step(tool.name, arguments, error.message)]
            parts = [part.text if part.type == "text" else f"[{part.type}, not shown]" for part in result.content]
            text = "\n".join(parts) or json.dumps(result.structured_content or "", ensure_ascii=False).strip('"')
            text = redact(text, lookalikes=False)
            replies.append({"when": arguments, "result": text, "error": result.is_error})
            return [
                {"tool": tool.name, "arguments": arguments, "result": f"error: {text}" if result.is_error else text}
            ]

        schema = {"name": tool.name, "description": description, "parameters": {"properties": {}, **tool.input_schema}}
        self.tools[tool.name] = Offered(schema, call)

    @contextmanager
    def _as_call_errors(self, server: str) -> Iterator[None]:
        """A server that is down is no wrong answer."""
        name = f"the MCP server {redact(one_line(server))}"
        try:
            yield
        except TimeoutError:
            late = f"timeout: {name} gave no reply in {self._seconds:g} s (agent.command_timeout)"
            raise CallError(late, Fault.TIMEOUT) from None
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self._errors.seek(0)
            raise CallError(
                f"{name} failed: {redact(one_line(f'{error} {self._errors.read()[-300:]}', 500))}"
            ) from None


@asynccontextmanager
async def real_servers(settings: AgentSettings) -> AsyncIterator[Servers]:
    """Each rollout starts its own, so that none sees what another did."""
    stack = AsyncExitStack()
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as errors:
        servers = Servers(settings.command_timeout, errors)
        try:
            for server in settings.mcp_servers:
                await servers.connect(server, stack)
            yield servers
        finally:
            # Not as a block: the SDK's task groups would wrap the rollout's own errors.
            await stack.aclose()


def recorded_mocks(outcomes: Iterable[Outcome]) -> list[Mock]:
    """Each tool once, and then each item's own replies."""
    tools: dict[str, Mock] = {}
    own = []
    for outcome in outcomes:
        for mock in outcome.rollout.data.get(RECORDED, ()):
            tools[mock["tool"]] = mock | {"replies": []}
            own += [Mock(tool=mock["tool"], item=outcome.item.id, replies=mock["replies"])] if mock["replies"] else []
    return [*tools.values(), *own]


def _replayable(calls: Sequence[MockReply]) -> list[MockReply]:
    """A call made again gets each reply in turn, and then the last. The most specific come first."""
    keys = [json.dumps(call["when"], sort_keys=True) for call in calls]
    left, replies = Counter(keys), []
    for key, call in zip(keys, calls, strict=True):
        left[key] -= 1
        reply = MockReply(when=call["when"], result=call["result"])
        if call["error"]:
            reply["error"] = True
        if left[key]:
            reply["times"] = 1
        replies.append(reply)
    return sorted(replies, key=lambda reply: -len(reply["when"]))
