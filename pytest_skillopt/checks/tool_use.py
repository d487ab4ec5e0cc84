"""Checks on tool calls that were written for one agent, and hold for whichever agent runs them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_skillopt.agents.mocks import mocks_of
from pytest_skillopt.agents.mocks.recording import RECORDED
from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.agents.programs.program import ProgramAgent
from pytest_skillopt.agents.tool_loop import ToolLoop
from pytest_skillopt.checks.actions import calls_made, verdict
from pytest_skillopt.checks.dialects import translated
from pytest_skillopt.core.extensions import Attempt, CheckType
from pytest_skillopt.core.patterns import compiled, search
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status

#: What the tool loop, Claude Code, Copilot, Gemini and Codex each call one tool. The loop's `write` also edits.
_SAME_TOOL = (
    ("read", "Read", "view", "read_file"),
    ("write", "Write", "create", "write_file"),
    ("write", "Edit", "edit", "replace", "MultiEdit"),
    ("run", "Bash", "bash", "shell", "powershell", "run_shell_command"),
    ("glob", "Glob"),
    ("grep", "Grep", "rg", "search_file_content"),
    ("list", "LS", "list_directory"),
)
_SAME_ARGUMENT = {"path": ("path", "file_path", "filePath", "absolute_path"), "command": ("command", "cmd")}

#: A kind of call: a "name" or a "name_regex", and optionally regexes for its "arguments" or its whole "input".
Wanted = Mapping[str, Any]


def _is_tool(wanted: Wanted, tool: str) -> bool:
    names = {tool, *(name for names in _SAME_TOOL if tool in names for name in names)}
    if "name" in wanted:
        return wanted["name"] in names
    return any(search(translated(wanted["name_regex"]), name) for name in names)


def _fits(wanted: Wanted, call: Mapping[str, Any]) -> bool:
    if not _is_tool(wanted, call["tool"]):
        return False
    given = call.get("arguments")
    if "input" in wanted and not search(translated(wanted["input"]), _as_json(given)):
        return False
    for key, pattern in wanted.get("arguments", {}).items():
        values = [
            given[name] for name in _SAME_ARGUMENT.get(key, (key,)) if isinstance(given, Mapping) and name in given
        ]
        if not any(search(translated(pattern), v if isinstance(v, str) else _as_json(v)) for v in values):
            return False
    return True


def _calls(rollout: Rollout, wanted: Sequence[Wanted]) -> list[Mapping[str, Any]]:
    """A mocked command is part of the shell's call that ran it, so it counts only where it is named."""
    names = [each.get("name") for each in wanted]
    return [call for call in rollout.tool_calls if not call.get("command") or call["tool"] in names]


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def _described(wanted: Wanted) -> str:
    conditions = [f"{key} matching {pattern}" for key, pattern in wanted.get("arguments", {}).items()]
    conditions += [f"input matching {wanted['input']}"] if "input" in wanted else []
    name = wanted.get("name") or wanted["name_regex"]
    return f"{name} with {' and '.join(conditions)}" if conditions else str(name)


class _OnCalls(CheckType):
    def wanted(self, check: Check) -> Sequence[Wanted]:
        calls: Sequence[Wanted] = check.options.get("calls", ())
        return calls

    def validate(self, check: Check) -> None:
        for wanted in self.wanted(check):
            if not (wanted.get("name") or wanted.get("name_regex")):
                raise ValueError("it names no tool")
            for pattern in (wanted.get("name_regex"), wanted.get("input"), *wanted.get("arguments", {}).values()):
                compiled(translated(pattern or ""))

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        return [self._unless_seen(check, rollout, attempt) or self.on_calls(check, rollout) for check in checks]

    def _unless_seen(self, check: Check, rollout: Rollout, attempt: Attempt) -> CheckResult | None:
        """Where a tool cannot be called, the check could never pass, or never fail."""
        if isinstance(attempt.agent, ToolLoop):
            offered = attempt.agent.names(attempt.item, attempt.settings)
            offered += [mock["tool"] for mock in rollout.data.get(RECORDED, ())]
            for wanted in self.wanted(check):
                if not any(_is_tool(wanted, name) for name in offered):
                    name = wanted.get("name") or wanted["name_regex"]
                    return CheckResult(Status.SKIPPED, f"the target has no tool like {name}; see agent.tools")
            return None
        is_cli = isinstance(attempt.agent, ProgramAgent) and isinstance(attempt.target.provider, AgentCli)
        if is_cli or rollout.tool_calls or mocks_of(attempt.item):
            return None
        return CheckResult(Status.SKIPPED, "the target reports no tool calls; use agent.name tools or an agent CLI")

    def on_calls(self, check: Check, rollout: Rollout) -> CheckResult:
        raise NotImplementedError


class ToolCount(_OnCalls):
    """Between `min` and `max` calls are of the one kind in `calls`."""

    wants_tools = True

    def describe(self, check: Check) -> str:
        least, most = check.options.get("min", 0), check.options.get("max")
        what = " or ".join(map(_described, self.wanted(check))) or "tools"
        if most == 0:
            return f"never calls {what}"
        bounds = [f"at least {least}"] * bool(least) + [f"at most {most}"] * (most is not None)
        return f"makes {' and '.join(bounds) or 'any number of'} calls to {what}"

    def on_calls(self, check: Check, rollout: Rollout) -> CheckResult:
        wanted = self.wanted(check)
        made = [call for call in _calls(rollout, wanted) if not wanted or any(_fits(each, call) for each in wanted)]
        run = sum(not call.get("refused") for call in made)
        passed = check.options.get("min", 0) <= run and len(made) <= check.options.get("max", math.inf)
        return verdict(passed, calls_made(rollout))


class MaxToolCalls(ToolCount):
    """At most `max` tools were called.

    A limit is no reason to hand tools to a target that would otherwise only chat.
    """

    wants_tools = False


class ToolSequence(_OnCalls):
    """The `calls` are made in order.

    `mode` may be `exactly`, for no others, or `first`, for the first of each kind in order.
    """

    wants_tools = True

    def describe(self, check: Check) -> str:
        alone = ", and no others" if check.options.get("mode") == "exactly" else ""
        return f"calls these tools in this order: {', '.join(map(_described, self.wanted(check)))}{alone}"

    def on_calls(self, check: Check, rollout: Rollout) -> CheckResult:
        wanted, mode = self.wanted(check), check.options.get("mode")
        made = [call for call in _calls(rollout, wanted) if not call.get("refused")]
        if mode == "exactly":
            passed = len(made) == len(wanted) and all(map(_fits, wanted, made))
        elif mode == "first":
            firsts = [next((index for index, call in enumerate(made) if _fits(each, call)), -1) for each in wanted]
            passed = -1 not in firsts and firsts == sorted(set(firsts))
        else:
            remaining = iter(made)
            passed = all(any(_fits(each, call) for call in remaining) for each in wanted)
        return verdict(passed, calls_made(rollout))
