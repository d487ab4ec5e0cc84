"""The six grader types of `claude plugin eval` as checks."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.patterns import search
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_flag, as_text, field, mark_read, text_at, text_of
from pytest_skillopt.importers import agent_checks
from pytest_skillopt.importers.foreign import IMAGE_SUFFIXES, Graded, Subject, exact_check, or_skipped, weight_of
from pytest_skillopt.importers.plugin_eval.cases import Grader

_REFERENCE_CHARS = 8000
#: What Claude Code's transcript has and a rollout's steps lack. A pattern with it would never match here.
_TRANSCRIPT_SHAPE = re.compile(r'tool_use|tool_result|"(?:type|name|input|skill|Skill)"')

#: Gives the messages of a transcript in the case's folder, by its name.
Transcripts = Callable[[str], list[dict[str, str]]]


def asks_for_skill(grader: Grader) -> bool:
    return bool(grader.kind == "tool_used" and field(grader.keys, "tool") == "Skill")


def _asks_for_subagent(grader: Grader, plugin: str) -> bool:
    keys = grader.keys
    if grader.kind == "regex":
        return field(keys, "target") == "trace" and "subagent_type" in (text_of(field(keys, "pattern")) or grader.body)
    is_launch = grader.kind == "tool_used" and field(keys, "tool") in ("Agent", "Task")
    return is_launch and f"{plugin}:" in text_of(field(keys, "input_match"))


def names_skill(grader: Grader, name: str, plugin: str) -> bool:
    """Whether a grader's `input_match` fits the call that would load this skill."""
    pattern = text_of(field(grader.keys, "input_match"))
    calls = (json.dumps({"skill": each}, separators=(",", ":")) for each in (name, f"{plugin}:{name}"))
    try:
        return any(search(translated(pattern), call) for call in calls)
    except (ValueError, TimeoutError):
        return False


def _settles_for_another(grader: Grader, subject: Subject, plugin: str, others: Collection[str]) -> bool:
    """Whether loading another skill would do as well. A pattern that is just this skill's name means this skill."""
    pattern = text_of(field(grader.keys, "input_match"))
    return pattern not in ("", *subject.names) and any(names_skill(grader, name, plugin) for name in others)


def add_grader(
    graded: Graded, grader: Grader, subject: Subject, plugin: str, others: Collection[str], transcripts: Transcripts
) -> None:
    """`others` are the names of the plugin's other skills."""
    keys, kind = grader.keys, grader.kind
    mark_read(keys, "arm", "weight")  # Only the arm with the skill is run.
    with or_skipped(graded.checks, kind or "untyped", keys):
        if grader.unreadable:
            raise Unrunnable(grader.unreadable)
        if asks_for_skill(grader):
            least, most = _bounds(keys)
            if not any(names_skill(grader, name, plugin) for name in subject.names):
                subject.expect_use(graded, "another skill", True)
            elif least and _settles_for_another(grader, subject, plugin, others):
                raise Unrunnable(f"the grader {grader.name} accepts any of several skills, so none has to be picked")
            elif least or most == 0:
                subject.expect_pick(graded, most != 0)
            else:
                raise Unrunnable("how often a skill is loaded cannot be seen, since it is always loaded here")
            return
        if _asks_for_subagent(grader, plugin):
            raise Unrunnable("whether the plugin's subagents are used cannot be seen, since only its skill is loaded")
        if kind in ("llm", "baseline"):
            check = _rubric(grader, transcripts)
        elif kind in _BY_TYPE:
            check = _BY_TYPE[kind](grader)
        elif not kind:
            raise Unrunnable(f"the grader {grader.name} has no type. If it is a rubric, give it `type: llm`")
        else:
            raise Unrunnable(f"the grader {grader.name} has the type {kind!r}, which `claude plugin eval` lacks")
        graded.checks.append(replace(check, weight=weight_of(field(keys, "weight"))))


def _target(given: Any) -> tuple[str, str]:
    """What a grader looks at, and the path if that is a file."""
    if isinstance(given, dict):
        mark_read(given, "source")
        return "file", text_at(given, "path")
    target = as_text(given) or "last_message"
    if target not in ("last_message", "trace", "files", "mock_calls"):
        raise Unrunnable(f"a grader that looks at {target} cannot be run here")
    return target, ""


def _regex(grader: Grader) -> Check:
    keys = grader.keys
    pattern = text_at(keys, "pattern") or grader.body.strip()
    flags, match = text_at(keys, "flags"), text_at(keys, "match") or "contains"
    target, path = _target(field(keys, "target"))
    if target == "trace" and (shape := _TRANSCRIPT_SHAPE.search(pattern)):
        raise Unrunnable(f"a pattern with {shape[0]} needs Claude Code's own transcript. Use a tool_used grader")
    options: dict[str, Any] = {"flags": flags} if flags else {}
    if counted := re.fullmatch(r"count:\s*(\d{1,9})", match):
        bounds = {"min": int(counted[1]), "max": int(counted[1])}
    elif match not in ("contains", "not_contains"):
        raise ValueError(f"its match is {match!r}")
    elif target == "last_message":
        return exact_check("regex" if match == "contains" else "not_regex", pattern, **options)
    else:
        bounds = {"min": 1} if match == "contains" else {"max": 0}
    kind, where = {
        "last_message": ("match_count", {}),
        "trace": ("match_count", {"in": "trace"}),
        "mock_calls": ("match_count", {"in": "mock_calls"}),
        "files": ("new_file_names", {}),
        "file": ("file_match_count", {"path": path}),
    }[target]
    return Check(kind, pattern, {**options, **bounds, **where}, exact=True)


def _bounds(keys: dict[str, Any]) -> tuple[int, int | None]:
    least, most = field(keys, "min"), field(keys, "max")
    most = None if most is None else agent_checks.whole_number(most, "max")
    # Authors write `max: 0` alone for "never", though the documented default of `min` would let nothing pass.
    least = int(most != 0) if least is None else agent_checks.whole_number(least, "min")
    if most is not None and least > most:
        raise Unrunnable(f"a tool_used grader with min {least} and max {most} can never pass")
    return least, most


def _call(given: Any) -> dict[str, Any]:
    call = agent_checks.tool_named(field(given, "tool") if isinstance(given, dict) else given)
    if call["name"] == "Skill":
        raise Unrunnable("when a skill is loaded cannot be seen, since it is loaded from the start here")
    pattern = text_at(given, "input_match")
    return {**call, "input": pattern} if pattern else call


def _tool_used(grader: Grader) -> Check:
    return agent_checks.calls_to(_call(grader.keys), *_bounds(grader.keys))


def _tool_order(grader: Grader) -> Check:
    return agent_checks.calls_in_order([_call(field(grader.keys, end)) for end in ("before", "after")], "first")


def _file_exists(grader: Grader) -> Check:
    exists = field(grader.keys, "exists")
    negate = exists is not None and not as_flag(exists, '"exists"')
    return Check("file_created", text_at(grader.keys, "path"), {"negate": True} if negate else {})


def _rubric(grader: Grader, transcripts: Transcripts) -> Check:
    criteria = text_at(grader.keys, "criteria").strip() or grader.body.strip()
    if not criteria:
        raise Unrunnable(f"the grader {grader.name} has no criteria")
    if grader.kind == "baseline":
        said = transcripts(text_at(grader.keys, "baseline_file"))
        answers = [message["content"] for message in said if message["role"] == "assistant"]
        if not answers:
            raise Unrunnable(f"the baseline of the grader {grader.name} holds no answer")
        reference = f"<reference>\n{clip(answers[-1], _REFERENCE_CHARS)}\n</reference>"
        return Check(
            "grader", f"Meets these criteria at least as well as the reference answer: {criteria}\n{reference}"
        )
    target, path = _target(field(grader.keys, "focus"))
    if path.lower().endswith(IMAGE_SUFFIXES):
        raise Unrunnable(f"the grader cannot be shown the image {path}")
    about = {"file": f"About the file {path}: ", "files": "About the names of the files written: "}.get(target, "")
    if target == "mock_calls":
        return Check("grader", f"About the tool calls among the steps: {criteria}")
    return Check("file_grader" if about else "grader", about + criteria)


_BY_TYPE: dict[str, Callable[[Grader], Check]] = {
    "regex": _regex,
    "tool_used": _tool_used,
    "tool_order": _tool_order,
    "file_exists": _file_exists,
}
