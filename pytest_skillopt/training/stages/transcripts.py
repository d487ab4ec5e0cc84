"""Train items, their outcomes and the target, as the optimizer reads of them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from pytest_skillopt.agents.workspace import inner_name
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.text import clip, count, redact, tagged
from pytest_skillopt.core.types import Item, Outcome, Status, conversation_text
from pytest_skillopt.evidence.effort import spent
from pytest_skillopt.execution.plan import Plan

T = TypeVar("T")

TEXT_CHARS, STEP_CHARS, TRAJECTORY_CHARS = 4000, 1200, 12_000
_AGENTS = {
    "chat": "It gets the skill as its system prompt and gives one reply. It has no tools, and can open no file.",
    "tools": "It gets the skill as its system prompt, and works in a folder with tools.",
    "program": "It is a program or a coding agent that is given the skill's files, and works in a folder.",
    "bridge": "It acts on a device or in another program.",
}


def chunks(values: Sequence[T], size: int) -> list[Sequence[T]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def transcripts(outcomes: Iterable[Outcome]) -> list[str]:
    return [transcript(outcome) for outcome in outcomes]


def transcript(outcome: Outcome, *, whole: bool = False, named: bool = False) -> str:
    """A train item with what the target did, and how each check went. Long parts are cut unless it is `whole`."""
    cut = _uncut if whole else clip
    steps = [cut(json.dumps(step, ensure_ascii=False, default=str), STEP_CHARS) for step in outcome.rollout.trajectory]
    failed, passed = [], []
    for result in outcome.results:
        if result.status is Status.PASSED:
            passed.append(f"- {result.expected}")
        elif result.status is Status.FAILED:
            failed.append(f"- expected: {result.expected}")
            if result.evidence:
                failed.append(f"  found: {cut(result.evidence, STEP_CHARS)}")
    done = {
        # So that the optimizer can name a test that it holds to be wrong.
        "id": outcome.item.id if failed or named else "",
        "steps": cut("\n".join(steps), TRAJECTORY_CHARS),
        "answer": cut(outcome.rollout.answer, TEXT_CHARS),
        "failed_checks": "\n".join(failed),
        "passed_checks": "\n".join(passed),
        "took": effort([outcome]) if takes_steps(outcome) else "",
    }
    return _task(outcome.item, outcome.prompt, done, cut)


def task_text(item: Item, checks: Mapping[str, CheckType], *, whole: bool = False, named: bool = False) -> str:
    """A train item that has not been rolled out, with what a right answer does."""
    cut = _uncut if whole else clip
    expected = [checks[check.type].describe(check) for check in item.checks if not check.skip]
    later = "\n".join(tagged("user", str(turn)) for turn in item.extra.get("turns") or ())
    more = {"later_turns": cut(later, TEXT_CHARS), "expected": cut("; ".join(expected), TEXT_CHARS)}
    return _task(item, item.prompt, more | {"id": item.id if named else ""}, cut)


def takes_steps(outcome: Outcome) -> bool:
    """Whether the target did more than reply once, so that a skill might spare it some work."""
    return bool(outcome.rollout.tool_calls) or (outcome.rollout.turns or 1) > 1


def effort(outcomes: Iterable[Outcome]) -> str:
    """The mean turns and tokens, as far as the agent tells them."""
    means = spent(outcomes)
    turns, tokens = means.turns and f"{means.turns:.3g} turns", means.tokens and f"{means.tokens:,.0f} tokens"
    return ", ".join(part for part in (turns, tokens) if isinstance(part, str))


def _uncut(text: str, _: int) -> str:
    return text


def _task(item: Item, prompt: str, more: Mapping[str, str], cut: Callable[[str, int], str]) -> str:
    parts = {
        "earlier_turns": cut(conversation_text(item.messages, "").strip(), TEXT_CHARS),
        "context": cut(item.context, TEXT_CHARS),
        "prompt": cut(prompt, TEXT_CHARS),
        **more,
        "files": cut(", ".join(map(inner_name, item.files)), STEP_CHARS),
        "author_notes": cut(item.author_notes, TEXT_CHARS),
    }
    return tagged("task", "\n".join(tagged(tag, text) for tag, text in parts.items() if text))


def describe_target(plan: Plan) -> str:
    """What it is and can do."""
    spec, settings = plan.models["target"], plan.suite.settings
    lines = [f"It is {redact(str(spec))}."]
    if settings.agent.train_description:
        lines.append("The text to improve is only the skill's description, from which it decides whether to load it.")
    else:
        lines.append(_AGENTS.get(plan.agent, f"It works as the agent {plan.agent!r}."))
    if plan.agent == "tools":
        turns = count(settings.agent.max_turns, "turn")
        lines.append(f"Its tools: {', '.join(settings.agent.tools)}. It is stopped after {turns}.")
    if plan.agent != "chat" and not plan.allow_exec:
        lines.append("No script of the skill's may be added or changed.")
    if any(item.extra.get(key) for item in plan.splits["train"] for key in ("turns", "user")):
        lines = [line.replace("gives one reply", "replies to each message") for line in lines]
        lines.append("Some tasks are conversations: the user writes again after its reply, so it can ask questions.")
    if spec.max_tokens:
        lines.append(f"Its reply is cut off after {spec.max_tokens:,} tokens.")
    return " ".join(lines)
