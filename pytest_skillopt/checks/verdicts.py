"""Checks whose verdict the agent brings back: a trigger test's, a bridge's and a Python test's."""

from __future__ import annotations

import json

from pytest_skillopt.agents.bridge.provider import Bridge
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import CheckType, Setup
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status


class Triggers(CheckType):
    """The skill was picked, or not, as `value` says."""

    def validate(self, check: Check) -> None:
        if not isinstance(check.value, bool):
            raise ValueError('it needs a "value" of true or false')

    def require(self, setup: Setup) -> None:
        if stray := next((item for item in setup.items if item.agent != "trigger"), None):
            raise InputError(f"{stray.place}: a triggers check belongs in a trigger set. Move it to triggers.json.")

    def describe(self, check: Check) -> str:
        return "picks this skill" if check.value else "does not pick this skill"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        status = Status.PASSED if rollout.data["triggered"] == check.value else Status.FAILED
        return CheckResult(status, f"it picked {one_line(rollout.data['picked']) or 'no skill'}")


class BridgeVerdict(CheckType):
    """The bridge's own judge passes the task.

    The check's `value` goes to the bridge as it is.
    """

    def require(self, setup: Setup) -> None:
        if not isinstance(setup.target, Bridge):
            setup.warnings.append("The target is not a bridge, so the bridge checks are skipped.")
        for item in setup.items:
            if sum(check.type == "bridge" for check in item.checks) > 1:
                raise InputError(f"{item.place}: item {item.id!r} has two bridge checks. Put both in one's value.")

    def describe(self, check: Check) -> str:
        wanted = "" if check.value is None else f": {json.dumps(check.value, ensure_ascii=False, default=str)}"
        return f"passes the bridge's judge{wanted}"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        if not (verdict := rollout.data.get("judge")):
            return CheckResult(Status.SKIPPED, "no bridge judged this task, so it is not scored")
        return CheckResult(Status.PASSED if verdict["passed"] else Status.FAILED, verdict["evidence"], verdict["score"])


class Asserts(CheckType):
    """A Python test's assertions hold."""

    def require(self, setup: Setup) -> None:
        if stray := next((item for item in setup.items if item.agent != "python"), None):
            raise InputError(f"{stray.place}: the asserts check is for Python tests. Write the item as a test_*.py.")

    def describe(self, check: Check) -> str:
        return "the test's assertions hold"

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        result: CheckResult = rollout.data["asserts"]
        return result
