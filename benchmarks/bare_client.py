"""The evaluation benchmark's calls and nothing else: no check, no cache, no report.

`sockets` shows what the simulated server and the machine cost, and `sdk` what a plain script on the OpenAI SDK does.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit


async def with_sockets(bodies, concurrency):
    url = urlsplit(os.environ["OPENAI_BASE_URL"])

    async def lane():
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        for body in map(json.dumps, bodies):
            writer.write(
                f"POST {url.path}/chat/completions HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            json.loads(await reader.readexactly(int(head.partition(b"Content-Length:")[2].split()[0])))
        writer.close()

    await asyncio.gather(*(lane() for _ in range(concurrency)))


async def with_sdk(bodies, concurrency):
    import openai

    async def lane():
        for body in bodies:
            await client.chat.completions.create(**body)

    async with openai.AsyncOpenAI() as client:
        await asyncio.gather(*(lane() for _ in range(concurrency)))


if __name__ == "__main__":
    way, file, concurrency = sys.argv[1:]
    call_all = {"sockets": with_sockets, "sdk": with_sdk}[way]
    asyncio.run(call_all(iter(json.loads(Path(file).read_text())), int(concurrency)))
