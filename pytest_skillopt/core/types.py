"""The frozen values that pass between layers and between processes."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from pytest_skillopt.core.results import Score
from pytest_skillopt.core.text import digest

SPLITS = ("train", "val", "test")
#: Keys of an item, less any spaces, dashes and underscores, in which its author says what to look for.
_NOTE_KEY = re.compile(
    r"expected(output|answer|result|response)?|(reference|ideal|gold|golden)(answer|output|response)?"
    r"|(trap|pitfall|gotcha|failuremode|commonmistake)s?|rationale|explanation|intent|why|description|groundtruth"
)


def is_note_key(key: str) -> bool:
    return bool(_NOTE_KEY.fullmatch(re.sub(r"[\W_]", "", key.lower())))


class SkillKind(StrEnum):
    SKILL = "skill"
    #: A file such as AGENTS.md, which an agent always reads.
    INSTRUCTIONS = "instructions"
    #: A string in a program or in its settings.
    EMBEDDED = "embedded"


@dataclass(frozen=True)
class Skill:
    """A skill file with its folder. `body` and `files` are edited; the rest says how to write it back unchanged."""

    body: str
    frontmatter: str = ""
    newline: str = "\n"
    encoding: str = "utf-8"
    #: Files that travel with the skill, by their path from its folder. A path may start with `../`.
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    #: Those of them that lie outside its folder, or are links to there. Other skills may need them as they are.
    shared: frozenset[str] = field(default=frozenset(), repr=False, compare=False)
    #: Why each other file or folder does not travel with it.
    left_out: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    #: Follows from where the user keeps it. A stored copy does not know, and is run as its suite's skill is.
    kind: SkillKind = field(default=SkillKind.SKILL, compare=False)

    @property
    def text(self) -> str:
        return self.frontmatter + self.body.replace("\n", self.newline)

    @property
    def fingerprint(self) -> str:
        return digest(self.text, dict(self.files))

    def encode(self) -> bytes:
        """In the file's own encoding, or in UTF-8 once an edit has added a character which that cannot hold."""
        try:
            return self.text.encode(self.encoding)
        except UnicodeEncodeError:
            return self.text.encode(errors="replace")

    def with_body(self, body: str) -> Skill:
        return replace(self, body=body)


@dataclass(frozen=True)
class Place:
    """Where something is written."""

    path: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True)
class Threshold:
    """A group of an item's checks that passes as a whole when their weighted score reaches `score`."""

    #: Tells the item's groups apart.
    name: str
    score: float


@dataclass(frozen=True)
class Check:
    """One test of a rollout: a `type`, a `value` and `options`."""

    type: str
    value: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    weight: float = 1.0
    #: Why the check cannot be run. It is then reported as skipped and never scored.
    skip: str = ""
    #: More on why it is skipped. Unlike `skip` it is not in the item's fingerprint, so baselines outlast its wording.
    detail: str = ""
    #: It was written for another tool, so text is compared character for character and a regex is not Python's.
    exact: bool = False
    #: The groups that it belongs to, innermost first.
    within: tuple[Threshold, ...] = ()
    #: The skipped check that takes its place in a run that may not execute code.
    stand_in: Check | None = None
    #: The suite's own files that its command needs, by the names that it uses. The target never sees them.
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    #: The user's message whose reply it judges, where the prompt is 1. With 0 it judges the rollout at its end.
    turn: int = 0

    @property
    def why_skipped(self) -> str:
        return f"{self.skip}: {self.detail}" if self.detail else self.skip


def conversation_text(earlier: Iterable[Mapping[str, Any]], last: str) -> str:
    """A conversation for whoever takes one text: a program, a grader, an optimizer or a report."""
    shown = "".join(f"<{turn['role']}>\n{turn['content']}\n</{turn['role']}>\n" for turn in earlier)
    return f"The conversation so far:\n{shown}\n{last}" if shown else last


@dataclass(frozen=True)
class Item:
    """A prompt with its checks."""

    id: str
    prompt: str
    checks: tuple[Check, ...] = ()
    context: str = ""
    notes: str = ""
    must_pass: bool = False
    #: Keys that the reader did not use, for agents and check types.
    extra: Mapping[str, Any] = field(default_factory=dict)
    #: Contents of the files and images that the item names, by the name that it uses.
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    place: Place = Place("")
    #: The agent that runs this item, if it is not the suite's.
    agent: str = ""
    #: The turns before `prompt`, each {"role": "user" | "assistant", "content": text}.
    messages: tuple[Mapping[str, str], ...] = ()

    @property
    def message(self) -> str:
        """The user's last message, which the target answers."""
        return f"{self.context}\n\n{self.prompt}" if self.context else self.prompt

    @property
    def transcript(self) -> str:
        """The earlier turns and `message` as one text. With no earlier turns it is `message`."""
        return conversation_text(self.messages, self.message)

    @property
    def author_notes(self) -> str:
        """`notes`, with keys such as `expected_output` and `trap`. For the grader and the optimizer, not the target."""
        lines = [self.notes] if self.notes else []
        for key, value in self.extra.items():
            if is_note_key(str(key)):
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
                if f"{key}: {text}" not in self.notes:
                    lines.append(f"{key}: {text}")
        if given := self.extra.get("vars"):
            lines.append(f"The placeholders were filled with {json.dumps(given, ensure_ascii=False, default=str)}")
        return "\n".join(lines)

    @cached_property
    def fingerprint(self) -> str:
        checks = [(c.type, c.value, dict(c.options), c.weight, c.skip, *map(astuple, c.within)) for c in self.checks]
        checks = [(*parts, c.turn) if c.turn else parts for parts, c in zip(checks, self.checks, strict=True)]
        checkers = [dict(check.files) for check in self.checks if check.files]
        return digest(self.id, self.transcript, checks, dict(self.extra), dict(self.files), *checkers)


#: Files by name: the contents of each, or in words why they were not kept.
Artifacts = Mapping[str, bytes | str]


@dataclass(frozen=True)
class Rollout:
    """What the target did on one item."""

    answer: str
    #: JSON-like steps before the answer, which the optimizer reads: {"role", "content"} for a message,
    #: and {"tool", "arguments", "result"} for a tool call.
    trajectory: tuple[Mapping[str, Any], ...] = ()
    #: Anything else that the agent leaves for checks.
    data: Mapping[str, Any] = field(default_factory=dict)
    #: The folder that the agent worked in. It lasts until the checks are done.
    workspace: Path | None = None
    #: The model's replies, and the tokens that they took in and gave out. None if the agent cannot tell.
    turns: int | None = None
    tokens: int | None = None
    #: Dollars for those replies, cached or not. The runner fills it in where models are compared.
    cost: float | None = None
    #: What the target was asked, if the item's prompt does not say.
    prompt: str = ""
    #: Screenshots, by the file name that a step's "screenshot" gives.
    images: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    #: What the agent made or changed in `workspace`. The runner fills it in.
    artifacts: Artifacts = field(default_factory=dict, repr=False)
    #: The same as the grader reads it. The runner fills it in for a graded item.
    files_written: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def tool_calls(self) -> list[Mapping[str, Any]]:
        return [step for step in self.trajectory if "tool" in step]

    @property
    def calls_run(self) -> list[Mapping[str, Any]]:
        """Without those that were refused for their name or their arguments."""
        return [step for step in self.tool_calls if not step.get("refused")]


class Status(StrEnum):
    """How a check ended."""

    PASSED = "passed"
    FAILED = "failed"
    ERRORED = "errored"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class CheckResult:
    """A `Status`, with its evidence."""

    status: Status
    evidence: str = ""
    #: Partial credit from 0 to 1 for the soft score. None means 1 for a pass and 0 for a failure.
    score: float | None = None
    #: What the check wanted, in words. The runner fills it in from the check type.
    expected: str = ""
    #: Texts that a passing answer would have held, where only running the check shows them.
    needles: tuple[str, ...] = ()
    #: It failed, but counts as passed since its group reached its threshold.
    excused: bool = False


@dataclass(frozen=True)
class Outcome:
    """An item's rollout with one result for each of its checks."""

    item: Item
    rollout: Rollout
    results: tuple[CheckResult, ...]
    #: "timeout", "judge_error" or "error" when errored.
    error_kind: str = ""
    #: The back end worked, but the target refused or its reply was empty or cut off. A skill can cause that.
    no_answer: bool = False

    def as_failure(self) -> Outcome:
        """The outcome with no answer counted against the skill. Any other outcome stays as it is."""
        if not self.no_answer:
            return self
        results = []
        for result in self.results:
            if result.status is Status.ERRORED:
                result = replace(result, status=Status.FAILED, evidence=f"no answer: {result.evidence}")
            results.append(result)
        return replace(self, results=tuple(results), error_kind="")

    @cached_property
    def status(self) -> Status:
        seen = {result.status for result in self.results}
        return next((s for s in (Status.ERRORED, Status.FAILED, Status.PASSED) if s in seen), Status.SKIPPED)

    @property
    def prompt(self) -> str:
        return self.rollout.prompt or self.item.prompt

    @property
    def scored(self) -> bool:
        return self.status in (Status.PASSED, Status.FAILED)

    @property
    def error(self) -> str:
        return next((r.evidence for r in self.results if r.status is Status.ERRORED), "")

    @property
    def hard(self) -> float:
        return float(self.status is Status.PASSED)

    @property
    def soft(self) -> float:
        credits = [
            (check.weight, float(result.status is Status.PASSED) if result.score is None else result.score)
            for check, result in zip(self.item.checks, self.results, strict=True)
            if result.status is not Status.SKIPPED
        ]
        total = sum(weight for weight, _ in credits)
        return sum(weight * credit for weight, credit in credits) / total if total else self.hard


#: Outcomes by item id, in the order asked for.
Scores = dict[str, Outcome]


def mean_scores(outcomes: Iterable[Outcome]) -> Score:
    scored = [outcome for outcome in outcomes if outcome.scored]
    return Score(
        hard=fmean(o.hard for o in scored) if scored else None,
        soft=fmean(o.soft for o in scored) if scored else None,
        passed=sum(o.status is Status.PASSED for o in scored),
        items=len(scored),
    )


@dataclass(frozen=True)
class Edit:
    """One change to a skill."""

    op: str
    target: str = ""
    content: str = ""
    #: A path inside the skill's folder. Empty for the skill's body.
    file: str = ""


class Verdict(StrEnum):
    """What the held-out items say of a change."""

    IMPROVED = "improved"
    INCONCLUSIVE = "inconclusive"
    UNCHANGED = "unchanged"
    WORSE = "worse"
    NO_HELD_OUT = "no_held_out"
