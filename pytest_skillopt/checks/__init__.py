"""What judges a rollout: every built-in check type, by name."""

from __future__ import annotations

from pytest_skillopt.checks import actions, matches, tool_use, verdicts
from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.checks.grader import Grader
from pytest_skillopt.checks.scripts import code, commands
from pytest_skillopt.checks.spending import SPENDING_CHECKS
from pytest_skillopt.core.extensions import CheckType

CHECKS: dict[str, CheckType] = {
    **ANSWER_CHECKS,
    **SPENDING_CHECKS,
    "grader": Grader(),
    "file_exists": actions.FileExists(),
    "file_absent": actions.FileAbsent(),
    "file_contains": actions.FileContains(),
    "file_matches": actions.FileMatches(),
    "file_grader": actions.FileGrader(),
    "command_succeeds": actions.CommandSucceeds(),
    "tool_called": actions.ToolCalled(),
    "tool_not_called": actions.ToolNotCalled(),
    "tool_order": actions.ToolOrder(),
    "max_turns": actions.AtMost("turns"),
    "max_tokens": actions.AtMost("tokens"),
    "match_count": matches.MatchCount(),
    "file_match_count": matches.FileMatchCount(),
    "new_file_names": matches.NewFileNames(),
    "file_created": matches.FileCreated(),
    "tool_count": tool_use.ToolCount(),
    "max_tool_calls": tool_use.MaxToolCalls(),
    "tool_sequence": tool_use.ToolSequence(),
    "javascript": code.Assertion("javascript"),
    "python": code.Assertion("python"),
    "transformed": code.Transformed(),
    "expression": code.Expression(),
    "program": commands.Program(),
    "command_gives": commands.CommandGives(),
    "verifier": commands.Verifier(),
    "bridge": verdicts.BridgeVerdict(),
    "triggers": verdicts.Triggers(),
    "asserts": verdicts.Asserts(),
}
