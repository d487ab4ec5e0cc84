"""Vally's graders, and the older form's assertions, as checks."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import as_flag, as_list, as_mapping, as_text, field, mark_read, text_at, text_of
from pytest_skillopt.importers import agent_checks
from pytest_skillopt.importers.foreign import Graded, Subject, answered, exact_check, needing_exec, or_skipped

_ON_TEXT = re.compile(r"(?P<where>output|file)-(?P<not>not-)?(?P<test>contains|matches|exists)")
_LIMITS = {"token-budget": "max_tokens", "turn-count": "max_turns"}
_COMMAND_KEYS = ("expected_exit_code", "stdout_contains", "stdout_matches", "stdout_not_matches", "stderr_contains")
#: Conditions on a call that cannot be told from the steps that an agent reports.
_UNSEEN = ("before_step", "at_step", "final", "result", "write_only", "read_only")
_ANY_RUBRIC = "The answer completes the task correctly"


def kind_of(grader: Any) -> str:
    return text_of(field(grader, "type")).strip().lower().replace("_", "-")


def graded_by(grader: Any, rubric: Sequence[str], subject: Subject, *, older: bool) -> Graded:
    """In the older form, an assertion's keys stand beside its type, and a regex ignores letter case."""
    kind, graded = kind_of(grader), Graded()
    config = grader if older else field(grader, "config")
    with or_skipped(graded.checks, kind or "untyped", grader):
        for key in ("turn", "scope"):
            if field(grader, key) not in (None, "all"):
                raise Unrunnable(f"a grader with a {key} of its own cannot be run here")
        if kind == "skill-invocation":
            for key, wanted in (("required", True), ("disallowed", False)):
                for name in as_list(field(config, key)):
                    subject.expect_use(graded, as_text(name, "a skill"), wanted)
        elif match := _ON_TEXT.fullmatch(kind):
            graded.checks.append(_on_text(match, config, older))
        elif kind in ("prompt", "panel"):
            graded.checks += _rubrics(config, rubric)
        elif kind in _OTHERS:
            graded.checks += list(_OTHERS[kind](kind, config))
        else:
            raise Unrunnable(f"Vally's {kind or 'untyped'} grader cannot be run here")
        if not graded.checks and graded.triggers is None:
            raise Unrunnable(f"a {kind} grader checks nothing")
    return graded


def _on_text(kind: re.Match[str], config: Any, older: bool) -> Check:
    negate = field(config, "negate")
    negated = bool(kind["not"]) if negate is None else as_flag(negate, '"negate"')
    if kind["test"] == "exists":
        return Check("file_absent" if negated else "file_exists", text_at(config, "path"))
    is_regex = kind["test"] == "matches"
    value = as_text(field(config, "pattern") if is_regex else field(config, "substring", "value"), "its text")
    if kind["where"] == "file":
        path = text_at(config, "path")
        if negated:
            return agent_checks.file_lacks(path, value if is_regex else re.escape(value), optional=not older)
        return Check("file_matches" if is_regex else "file_contains", value, {"path": path}, exact=True)
    name = ("not_" if negated else "") + ("regex" if is_regex else "contains")
    if is_regex:  # The older form's are .NET's, which reads them as Python does.
        return replace(exact_check(name, value, ignore_case=older or None), exact=not older)
    return exact_check(name, value, ignore_case=not as_flag(field(config, "case_sensitive"), '"case_sensitive"'))


def _rubrics(config: Any, rubric: Sequence[str]) -> list[Check]:
    guidance = text_at(config, "prompt").strip()
    if not rubric:
        return [Check("grader", guidance or _ANY_RUBRIC)]
    return [Check("grader", f"{line} ({guidance})" if guidance else line) for line in rubric]


def _call(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        return {"name_regex": as_text(entry, "a tool")}
    for key in _UNSEEN:
        if field(entry, key) not in (None, False):
            raise Unrunnable(f"a tool call's {key} cannot be checked here")
    given = {
        "command": field(entry, "command"),
        "path": field(entry, "path"),
        **as_mapping(field(entry, "args"), "args"),
    }
    arguments = {key: as_text(pattern, key) for key, pattern in given.items() if pattern is not None}
    call = {"name_regex": text_at(entry, "name"), "arguments": arguments}
    pattern = text_at(entry, "pattern")
    return {**call, "input": pattern} if pattern else call


def _tool_calls(kind: str, config: Any) -> Iterator[Check]:
    for entry in as_list(field(config, "required")):
        yield agent_checks.calls_to(
            _call(entry), agent_checks.whole_number(field(entry, "min_count") or 1, "min_count")
        )
    for entry in as_list(field(config, "disallowed")):
        yield agent_checks.no_call_to(_call(entry))
    if sequence := as_list(field(config, "sequence")):
        yield agent_checks.calls_in_order([_call(entry) for entry in sequence])
    if field(config, "parallel"):
        yield Check(kind, skip="whether tools are called in parallel cannot be checked here")


def _limit(kind: str, config: Any) -> Iterator[Check]:
    most = agent_checks.whole_number(field(config, "max"), "max")
    if kind in _LIMITS:
        yield Check(_LIMITS[kind], most)
        return
    check = agent_checks.most_calls(most)
    yield replace(check, options={**check.options, "calls": [_call(tool) for tool in as_list(field(config, "tools"))]})


def _run_command(kind: str, config: Any) -> Iterator[Check]:
    for key in ("env", "sub_path"):
        if field(config, key):
            raise Unrunnable(f"a command's {key} cannot be set here")
    words = [as_text(word) for word in as_list(field(config, "args"))]
    command = text_at(config, "command")
    mark_read(config, *_COMMAND_KEYS)
    options = {key: as_text(field(config, key)) for key in _COMMAND_KEYS if field(config, key) is not None}
    yield needing_exec(Check("command_gives", shlex.join([command, *words]) if words else command, options))


_OTHERS: dict[str, Callable[[str, Any], Iterator[Check]]] = {
    "completed": lambda kind, config: iter([answered()]),
    "exit-success": lambda kind, config: iter([answered()]),
    "tool-calls": _tool_calls,
    "tool-call-count": _limit,
    "token-budget": _limit,
    "turn-count": _limit,
    "run-command": _run_command,
}
