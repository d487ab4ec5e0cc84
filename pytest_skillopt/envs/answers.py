"""The `answer` check: extract the answer from a reply, and score it against the accepted ones."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.limits import REGEX_SECONDS
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status
from pytest_skillopt.envs.extractors import extractor_named
from pytest_skillopt.envs.metrics import METRICS, best_score

DEFAULT_METRIC, DEFAULT_EXTRACTOR = "exact", "tag"


def answer_check(accepted: Sequence[str], metric: str, extractor: str, choices: Sequence[str] = ()) -> Check:
    return Check("answer", list(accepted), {"metric": metric, "extractor": extractor, "choices": choices})


def require_scoring(metric: str, extractor: str) -> None:
    """Raise ValueError, naming the fix, unless both are known."""
    extractor_named(extractor)
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}. {nearest(metric, METRICS)}")


class Answer(CheckType):
    whole_answer = True

    def validate(self, check: Check) -> None:
        accepted = _accepted(check)
        if not accepted or not all(text.strip() for text in accepted):
            raise ValueError('it needs a "value" that is the answer, or a list of accepted answers')
        try:
            require_scoring(*_scoring(check))
        except ValueError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        if not isinstance(check.options.get("choices", ()), list | tuple):
            raise ValueError('"choices" must be a list')
        if _scoring(check)[1] == "label" and not check.options.get("choices"):
            raise ValueError('the label extractor needs "choices", the list of labels')

    def describe(self, check: Check) -> str:
        return "gives the answer " + " or ".join(f'"{text}"' for text in _accepted(check))

    def needles(self, check: Check) -> Sequence[str]:
        return _accepted(check)[:1]

    def test(self, check: Check, rollout: Rollout) -> CheckResult:
        metric, extractor = _scoring(check)
        try:
            answer = extractor_named(extractor)(rollout.answer, list(map(str, check.options.get("choices", ()))))
        except TimeoutError:
            return CheckResult(Status.ERRORED, f"the extractor's regex ran for over {REGEX_SECONDS:g} s; simplify it")
        if not answer:
            return CheckResult(Status.FAILED, f"the {extractor} extractor found no answer in the reply", 0.0)
        passed, credit = best_score(METRICS[metric], answer, _accepted(check))
        evidence = f'the answer was read as "{one_line(answer, 300)}"'
        return CheckResult(Status.PASSED if passed else Status.FAILED, evidence, credit)


def _accepted(check: Check) -> list[str]:
    values = check.value if isinstance(check.value, list | tuple) else [check.value]
    return ["" if value is None or isinstance(value, dict | list) else str(value) for value in values]


def _scoring(check: Check) -> tuple[str, str]:
    return str(check.options.get("metric", DEFAULT_METRIC)), str(check.options.get("extractor", DEFAULT_EXTRACTOR))
