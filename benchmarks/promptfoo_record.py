"""Run promptfoo on its examples and keep what it sent and decided, for `benchmarks.promptfoo_compare`.

    unshare -rn sh -c 'ip link set lo up && python -m benchmarks.promptfoo_record PROMPTFOO EXAMPLES RECORD'

promptfoo contacts an outside host even with telemetry off, so this runs only where loopback is the one interface.
Examples that are already in RECORD are passed over. The figures of docs/results.md are from the examples of 0.121.3, at
commit 3163583 of the fork bilal-aamer/promptfoo.
"""

from __future__ import annotations

import argparse
import json
import operator
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from benchmarks.promptfoo_examples import CONFIG, MODEL, STYLES, Server, examples, prepare, serving

#: An example can end promptfoo's process, which is then started again for the rest.
_EXITED = {"error": "promptfoo exited"}


def record_name(example: Path, folder: Path) -> str:
    return "--".join(example.relative_to(folder).parts) + ".json"


@contextmanager
def started(package: Path, server: Server) -> Iterator[subprocess.Popen[str]]:
    with TemporaryDirectory() as home:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "OPENAI_API_KEY": "none",
            "OPENAI_BASE_URL": server.url("grader"),
            "PROMPTFOO_DISABLE_TELEMETRY": "1",
            "PROMPTFOO_DISABLE_UPDATE": "1",
            "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
            "PROMPTFOO_REQUEST_BACKOFF_MS": "1",
        }
        command = ["node", str(Path(__file__).with_name("promptfoo_driver.cjs")), str(package / "dist/src/index.js")]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, text=True, errors="replace", **pipes) as driver:
            yield driver


def _resolved(node: Any, root: Any) -> Any:
    """promptfoo's command resolves `$ref`, and its library leaves that to the caller."""
    if isinstance(node, list):
        return [_resolved(inner, root) for inner in node]
    if not isinstance(node, dict):
        return node
    if str(node.get("$ref")).startswith("#/"):
        return reduce(operator.getitem, node["$ref"].split("/")[1:], root)
    return {key: inner if key == "value" else _resolved(inner, root) for key, inner in node.items()}


def _for_library(prompt: Any) -> Any:
    """Its command reads the file or the text that an entry names. Its library would send the entry itself."""
    if not isinstance(prompt, dict):
        return prompt
    source = prompt.get("raw") or prompt["id"]
    return source if source.startswith("file://") else {"label": source, **prompt, "raw": source}


def _in_order(tests: Any, folder: Path) -> Any:
    """promptfoo takes a glob's files in no set order, and the rows are paired by their order."""
    if isinstance(tests, str) and "*" in tests:
        return [f"file://{path}" for path in sorted(folder.glob(tests.removeprefix("file://")))]
    if isinstance(tests, dict) and isinstance(tests.get("vars"), dict):
        globs = {name: value for name, value in tests["vars"].items() if re.fullmatch(r"file://.*\*.*", str(value))}
        return {**tests, "vars": tests["vars"] | {name: _in_order(value, folder) for name, value in globs.items()}}
    if not isinstance(tests, list):
        return tests
    listed = [_in_order(entry, folder) for entry in tests]
    return [test for entry in listed for test in (entry if isinstance(entry, list) else [entry])]


def run(driver: subprocess.Popen[str], example: Path, server: Server) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "example"
        server.answers, server.requests = prepare(example, copy), [None]
        config = yaml.safe_load((copy / CONFIG).read_text(encoding="utf-8"))
        config = {"prompts": ["{{prompt}}"], **_resolved(config, config)}
        prompts = config["prompts"]
        config["prompts"] = [_for_library(prompt) for prompt in (prompts if isinstance(prompts, list) else [prompts])]
        if "tests" in config:
            config["tests"] = _in_order(config["tests"], copy)
        config["providers"] = [
            {"id": f"openai:chat:{MODEL}", "label": style, "config": {"apiBaseUrl": server.url(style)}}
            for style in STYLES
        ]
        if not isinstance(config.get("defaultTest"), str):
            default = config["defaultTest"] = config.get("defaultTest") or {}
            default["options"] = {**default.get("options", {}), "provider": "openai:chat:grader"}
        (copy / "config.json").write_text(json.dumps(config, default=str), encoding="utf-8")
        print(copy, file=driver.stdin, flush=True)
        if "finished\n" not in driver.stdout:
            return _EXITED
        results = json.loads((copy / "results.json").read_text(encoding="utf-8"))
    if "error" in results:
        return results
    # Each test with the first of its prompts, which is the one that is run here.
    rows: dict[tuple[int, str], Any] = {}
    for row in sorted(results["results"], key=lambda row: (row["testIdx"], row["promptIdx"])):
        rows.setdefault((row["testIdx"], row["provider"]["label"]), row)
    return {"rows": [_row(row, server) for row in rows.values()]}


def _row(row: dict[str, Any], server: Server) -> dict[str, Any]:
    number = ((row.get("response") or {}).get("tokenUsage") or {}).get("prompt") or 0
    parts = (row.get("gradingResult") or {}).get("componentResults") or []
    return {
        "test": row["testIdx"],
        "style": row["provider"]["label"],
        "messages": server.requests[number],
        "passed": row["success"],
        "score": row["score"],
        "error": None if row.get("gradingResult") else row.get("error"),
        "assertions": row["testCase"].get("assert") or [],
        "results": [{key: part.get(key) for key in ("assertion", "pass", "score", "reason")} for part in parts],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("promptfoo", type=Path, help="its package, such as node_modules/promptfoo")
    parser.add_argument("examples", type=Path, help="the examples/ folder of its repository")
    parser.add_argument("record", type=Path, help="the folder to write to")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no example after this long")
    options = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("There is a network here. Run this under `unshare -rn`, as --help shows.")
    options.record.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds
    paths = {example: options.record / record_name(example, options.examples) for example in examples(options.examples)}
    waiting = [example for example, path in paths.items() if not path.exists()]
    with serving() as server:
        while waiting and time.monotonic() < deadline:
            with started(options.promptfoo, server) as driver:
                found: dict[str, Any] = {}
                while waiting and time.monotonic() < deadline and found != _EXITED:
                    example = waiting.pop(0)
                    found, path = run(driver, example, server), paths[example]
                    path.write_text(json.dumps(found), encoding="utf-8")
                    print(path.stem, len(found.get("rows", ())), found.get("error", "")[-100:].strip(), flush=True)


if __name__ == "__main__":
    main()
