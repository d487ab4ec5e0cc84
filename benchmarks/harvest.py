"""How `harvest --dry-run` scales: its time and peak memory on a small and a large transcript, in two shapes.
Then how masking does: the time for ten times the text, over the time for the text.

python -m benchmarks.harvest [MEGABYTES]
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_skillopt.core.text import digest
from pytest_skillopt.harvest.masking import mask

SKILL = "---\nname: desk\ndescription: Answers customers.\n---\nBe brief.\n"
OUTPUT = "def function(argument):\n    return argument + 1\n" * 200


def session(megabytes: int) -> Iterator[tuple[str, str, str]]:
    """Each exchange's request, tool output and answer. Every tenth request corrects the answer before it."""
    for number in range(megabytes * 10**6 // len(OUTPUT)):
        request = f"Look at file {number}" if number % 10 else f"No, that is wrong for customer {number}"
        yield request, OUTPUT, f"It adds one, {number}."


def write_lines(path: Path, megabytes: int) -> None:
    with path.open("w") as file:
        number = 0
        for request, output, answer in session(megabytes):
            result = [{"type": "tool_result", "content": output}]
            for kind, content in (("user", request), ("user", result), ("assistant", answer)):
                links, number = {"parentUuid": f"u{number}", "uuid": f"u{number + 1}"}, number + 1
                print(json.dumps({**links, "type": kind, "message": {"content": content}}), file=file)


def write_document(path: Path, megabytes: int) -> None:
    with path.open("w") as file:
        file.write('{"projectHash": "p", "messages": [')
        for request, output, answer in session(megabytes):
            reply = {"type": "gemini", "content": answer, "toolCalls": [{"name": "read", "result": output}]}
            file.write(f"{json.dumps({'type': 'user', 'content': request})}, {json.dumps(reply)}, ")
        file.write('{"type": "info"}]}')


def measure(path: Path) -> tuple[float, float]:
    """Seconds of CPU, and peak megabytes on Linux."""
    command = [sys.executable, "-m", "pytest_skillopt.cli.main", "harvest", path.name, "--dry-run"]
    process = subprocess.Popen(command, cwd=path.parent, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"harvest failed on {path.name}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def masking() -> None:
    hashes = "\n".join(digest(number)[:40] for number in range(42_000))
    for name, text in (("commit hashes", hashes), ("links on one line", "https://example.com/a?key " * 65_000)):
        seconds = []
        for part in (text[: len(text) // 10], text):
            started = time.process_time()
            mask(part)
            seconds.append(time.process_time() - started)
        print(f"masking {len(text) / 1e6:.1f} MB of {name}: {seconds[1]:.1f} s, {seconds[1] / seconds[0]:.0f} times")


def main() -> None:
    large = int(sys.argv[1]) if sys.argv[1:] else 100
    with TemporaryDirectory() as folder:
        Path(folder, "SKILL.md").write_text(SKILL)
        for name, write in (("claude.jsonl", write_lines), ("gemini.json", write_document)):
            for megabytes in (large // 30, large):
                write(Path(folder, name), megabytes)
                seconds, peak = measure(Path(folder, name))
                print(f"{name:<14}{megabytes:>5} MB  {seconds:5.1f} s of CPU  {peak:4.0f} MB at most", flush=True)
    masking()


if __name__ == "__main__":
    main()
