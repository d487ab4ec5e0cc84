"""Reading the commands and files that a page of the manual shows, and following them as a reader would."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.acting import calling

_BLOCK = re.compile(r"(?ms)^```(sh|console)\n(.*?)^```")
_FILE = re.compile(r"(?ms)^`([\w/.-]+)`:\n\n```\w*\n(.*?)^```")
_EXIT = re.compile(r"#.*exits (\d)")


@dataclass
class Command:
    line: str
    #: The start of the output, as the page shows it. `…` stands for anything.
    shown: list[str] = field(default_factory=list)

    @property
    def exit_code(self):
        """0, unless a comment on the command says otherwise."""
        said = _EXIT.search(self.line)
        return int(said[1]) if said else 0

    def matches(self, output):
        pattern = "\n".join(re.escape(line) for line in self.shown).replace("…", ".*")
        return re.match(pattern, "\n".join(line.rstrip() for line in output.splitlines()), re.DOTALL) is not None

    def run(self, folder, scripts=None):
        """What it printed. Any question is answered with yes, and the browser is a program that does nothing.

        `scripts` is a folder of stand-ins for the installed commands.
        """
        path = os.pathsep.join(str(part) for part in (scripts, Path(sys.executable).parent, os.environ["PATH"]) if part)
        ran = subprocess.run(
            ["sh", "-c", self.line.removeprefix("./run ")],  # The tests already run in what ./run sets up.
            cwd=folder,
            env={**os.environ, "PATH": path, "BROWSER": "true"},
            input="y\n",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        assert ran.returncode == self.exit_code, f"{self.line}\n{ran.stdout}"
        return ran.stdout


def commands(text):
    found = []
    for kind, block in _BLOCK.findall(text):
        for line in block.splitlines():
            if kind == "sh" or line.startswith("$ "):
                found.append(Command(line.removeprefix("$ ")))
            else:
                found[-1].shown.append(line)
    return found


def write_files(text, folder):
    """Write each block that follows a file's name to that file."""
    for name, content in _FILE.findall(text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content, encoding="utf-8")


def reciting_stand_in(call):
    """A hosted model in every role. It recites the skill, and its edit adds a fact."""
    if '"edits"' in call.system:
        return json.dumps({"edits": [{"op": "append", "content": "Cite KB-12."}]})
    return call.system or "Hello"


def totals_stand_in(call):
    """A hosted model for the README's skill. It drafts three tasks, and as target runs the script and reports that."""
    command = {"command": "python scripts/total.py costs.csv"}
    if "You write test items" in call.system:
        tasks = [
            {
                "prompt": prompt,
                "files": {"costs.csv": f"amount\n{amount}\n1\n"},
                "solution": [{"tool": "run", "arguments": command}],
                "good_answer": f"It is {amount + 1}.",
                "checks": [{"type": "contains", "value": str(amount + 1)}],
            }
            for prompt, amount in (("Add up costs.csv.", 41), ("What did the trip come to?", 76), ("Total, please", 92))
        ]
        return json.dumps({"items": tasks})
    last = call.body["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    return calling(call, ("run", command)) if call.body.get("tools") else "Hello"
