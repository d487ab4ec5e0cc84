"""What the agent's tools showed it, as an item's files and context. A target needs the same facts."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pytest_skillopt.core.text import clip
from pytest_skillopt.formats.private import looks_like_a_key
from pytest_skillopt.harvest.exchanges import FILES_CHARS, Exchange, Step
from pytest_skillopt.harvest.masking import SECRET, without_home

RESULT_CHARS, CONTEXT_CHARS = 1500, 8000
MOST_FILES = 20
_PATH = re.compile(r"[\w~-]*[./][\w./~-]+")
#: In a workspace these would set up the agent under test, and could have it run commands.
_SETS_UP_AGENT = re.compile(
    r"(?:^|/)(?:\.(?:git|claude|codex|gemini|cursor|copilot|opencode|agents)/|\.github/(?:hooks|skills|agents)/"
    r"|\.mcp\.json$|opencode\.jsonc?$)"
)


@dataclass(frozen=True)
class Seen:
    #: The calls with a result to show, in order, and that result.
    results: Mapping[Step, str]
    #: The name of the file that each of some of them gives.
    names: Mapping[Step, str]

    @classmethod
    def by(cls, exchanges: Sequence[Exchange]) -> Seen:
        names = {step: name for name, step in _files(exchanges).items()}
        results = {}
        for exchange in exchanges:
            read = [step for step in exchange.reads.values() if step in names and step not in exchange.steps]
            for step in (*read, *exchange.steps):
                if step in names:
                    results[step] = step.content or ""
                elif step.result and step.result.strip() and not step.shows_skill:
                    results[step] = step.result
        return cls(results, names)

    @property
    def texts(self) -> list[str]:
        """All that has to be masked."""
        return [*self.names.values(), *(text for step, result in self.results.items() for text in (step.call, result))]

    def files(self, masked: Mapping[str, str]) -> dict[str, str]:
        return {masked[name]: masked[self.results[step]] for step, name in self.names.items()}

    def context(self, masked: Mapping[str, str], *, with_files: bool) -> str:
        """The latest results that fit, each under its call."""
        shown: list[str] = []
        room = CONTEXT_CHARS
        for step, result in reversed(list(self.results.items())):
            text = SECRET if step not in self.names and _names_a_key_file(step.call) else masked[result]
            opening = f"<result of={json.dumps(clip(masked[step.call], 200), ensure_ascii=False)}>\n"
            if step not in self.names:
                entry = f"{opening}{clip(text, RESULT_CHARS)}\n</result>"
                room -= len(entry)
                shown += [entry] if room >= 0 else []
            elif with_files:
                shown.append(f"{opening}{text.rstrip()}\n</result>")
        return "\n".join(["What your tools have returned:", *reversed(shown)]) if shown else ""


def _names_a_key_file(call: str) -> bool:
    """What such a call prints may hold secrets of no known shape."""
    return any(looks_like_a_key(path, b"") for path in _PATH.findall(call.replace("\\\\", "/")))


def _files(exchanges: Sequence[Exchange]) -> dict[str, Step]:
    """By name, the files as they were when the last request was made."""
    reads: dict[str, Step] = {}
    for exchange in exchanges[:-1]:
        reads = {path: step for path, step in (reads | exchange.reads).items() if path not in exchange.changed}
    files: dict[str, Step] = {}
    room = FILES_CHARS
    for path, step in [*exchanges[-1].reads.items(), *reversed(reads.items())]:
        parts = without_home(path).split("/")
        name = "/".join(part for part in parts if part.strip(".~") and not part.endswith(":"))
        # A name is taken by a file or by a folder. A file called "path" would be read as the key of that name.
        is_taken = any(f"{name}/".startswith(f"{other}/") or other.startswith(f"{name}/") for other in ("path", *files))
        is_unfit = not name.isprintable() or looks_like_a_key(name, b"") or _SETS_UP_AGENT.search(path)
        if name and not (is_taken or is_unfit) and len(step.content or "") <= room and len(files) < MOST_FILES:
            files[name] = step
            room -= len(step.content or "")
    return files
