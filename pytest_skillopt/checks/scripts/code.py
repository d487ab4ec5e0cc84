"""The checks that call a suite's code, and what each tool makes of the result."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pytest_skillopt.agents.sandbox import require_commands
from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.checks.scripts.running import Returned, call_all, evidence
from pytest_skillopt.checks.structured import whole_json
from pytest_skillopt.core.extensions import Attempt, CheckType, Setup
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status
from pytest_skillopt.formats.javascript_values import dump

_WRONG_SHAPE = "it must return true or false, a number, or pass, score and reason together"


class _Code(CheckType):
    def require(self, setup: Setup) -> None:
        require_commands(setup, "a check that is code")

    def validate(self, check: Check) -> None:
        if not isinstance(check.value, str) or not check.value.strip():
            raise ValueError('it needs a "value" that is the code')


def _unless_value(returned: Returned) -> CheckResult | None:
    """Code that cannot be loaded is no wrong answer. Code that throws on an answer fails it, as in its own tool."""
    if "broken" in returned:
        return CheckResult(Status.ERRORED, evidence(f"the code cannot be run: {returned['broken']}"))
    if "thrown" in returned:
        return CheckResult(Status.FAILED, evidence(f"the code raised {returned['thrown']}"))
    return None


def _call(script: Mapping[str, Any], check: Check, output: Any, function: str) -> dict[str, Any]:
    call = {**script, "output": output, "context": check.options.get("context", {})}
    if "folder" in check.options:
        call["folder"] = check.options["folder"]
    if "file" in call and script["language"] == "python":
        call["function"] = call["function"] or function
    return call


async def _transformed(checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[Returned]:
    """The answer after each check's transforms. Checks that have the same ones share the work."""
    done: dict[str, Returned] = {}
    outputs = []
    for check in checks:
        returned: Returned = {"value": rollout.answer}
        if check.options.get("parsed"):
            returned["value"] = next(iter(whole_json(rollout.answer)[0]), rollout.answer)
        for script in check.options.get("transforms", ()):
            if "value" not in returned:
                break
            key = json.dumps([script, returned])
            if key not in done:
                call = _call(script, check, returned["value"], "get_transform")
                (done[key],) = await call_all(script["language"], [call], attempt)
            returned = {"thrown": "an error: its transform gave nothing"} if done[key] == {"value": None} else done[key]
        outputs.append(returned)
    return outputs


class Assertion(_Code):
    """A promptfoo assertion in that language holds."""

    def __init__(self, language: str) -> None:
        self._language = language

    def describe(self, check: Check) -> str:
        return f"{'fails' if check.options.get('negate') else 'passes'} this {self._language}: {check.value}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        returned = await _transformed(checks, rollout, attempt)
        calls = {}
        for index, check in enumerate(checks):
            if "value" in returned[index]:
                script = check.options.get("script", {"language": self._language, "code": check.value})
                calls[index] = _call(script, check, returned[index]["value"], "get_assert")
        if calls:
            for index, each in zip(calls, await call_all(self._language, list(calls.values()), attempt), strict=True):
                returned[index] = each
        pairs = zip(checks, returned, strict=True)
        return [_unless_value(each) or self._verdict(check, each["value"]) for check, each in pairs]

    def _verdict(self, check: Check, value: Any) -> CheckResult:
        threshold, negate = check.options.get("threshold"), bool(check.options.get("negate"))
        if self._language == "python":
            value = _from_python(value)
        reason = f"it returned {dump(value)}"
        if isinstance(value, bool):
            passed, score = value, float(value != negate)
        elif isinstance(value, int | float) and math.isfinite(value):
            passed, score = value > 0 if threshold is None else value >= threshold, value
        elif _is_grading_result(value):
            passed, score, reason = value["pass"], value["score"], value["reason"]
            if self._language == "python" and threshold is not None and score < threshold:
                passed, reason = False, f"its score of {score:g} is under {threshold:g}: {reason}"
        else:
            return CheckResult(Status.FAILED, evidence(f"{reason}, but {_WRONG_SHAPE}"))
        status = Status.PASSED if passed != negate else Status.FAILED
        return CheckResult(status, evidence(reason), min(max(score, 0.0), 1.0))


def _from_python(value: Any) -> Any:
    """Python may give its result as text, and cannot name a field `pass`."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = json.loads(value.lower() if value.lower() in ("true", "false") else value)
    if isinstance(value, dict) and "pass_" in value:
        return {"pass": value["pass_"], **value}
    return value


def _is_grading_result(value: Any) -> bool:
    kinds = {"pass": (bool,), "score": (int, float), "reason": (str,)}
    return isinstance(value, dict) and all(type(value.get(key)) in kind for key, kind in kinds.items())


class Transformed(_Code):
    """A text check holds after promptfoo's `transform`."""

    def _inner(self, check: Check) -> Check:
        inner = check.options.get("check")
        if not isinstance(inner, Mapping) or inner.get("type") not in ANSWER_CHECKS:
            raise ValueError("it comes only from a promptfoo assertion with a transform")
        return Check(inner["type"], check.value, inner["options"], exact=True)

    def validate(self, check: Check) -> None:
        inner = self._inner(check)
        ANSWER_CHECKS[inner.type].validate(inner)

    def describe(self, check: Check) -> str:
        inner = self._inner(check)
        scripts = (script.get("code") or script["file"] for script in check.options["transforms"])
        return f"{ANSWER_CHECKS[inner.type].describe(inner)}, after the transform {' and '.join(scripts)}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        pairs = zip(checks, await _transformed(checks, rollout, attempt), strict=True)
        return [_unless_value(each) or self._on_value(check, each["value"]) for check, each in pairs]

    def _on_value(self, check: Check, value: Any) -> CheckResult:
        inner = self._inner(check)
        return ANSWER_CHECKS[inner.type].test(inner, Rollout(value if isinstance(value, str) else dump(value)))


class Expression(_Code):
    """An assertion of waza's `code` grader holds."""

    def describe(self, check: Check) -> str:
        return f"makes this true: {check.value}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        calls = [{"name": step["tool"], **step} for step in rollout.tool_calls]
        errors = [call for call in calls if str(call.get("result")).lower().startswith("error")]
        context = {"tool_calls": calls, "errors": errors}
        asked = [{"expression": check.value, "output": rollout.answer, "context": context} for check in checks]
        return [
            _unless_value(each) or CheckResult(Status.PASSED if each["value"] else Status.FAILED)
            for each in await call_all("python", asked, attempt)
        ]
