"""The `grader` check: a model judges an answer against rubrics, all in one call."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from pytest_skillopt.checks.grader_reply import Ruling, read_rulings
from pytest_skillopt.checks.grader_request import grading_request, quotable
from pytest_skillopt.core.calls import Asker, Reply
from pytest_skillopt.core.errors import CallError, Fault
from pytest_skillopt.core.extensions import Attempt, CheckType
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status

_FORBIDS = re.compile(
    r"(?i)\b(no|not|cannot|never|none|nothing|neither|without|free of|(avoid|omit|refrain)s?)\b|n['’]t\b"
)
_ABOUT_THE_WHOLE = re.compile(
    r"(?i)\b(tone|voice|style|register|length|long(er)?|short(er)?|brief|concise|succinct|terse|verbose|words"
    r"|sentences|paragraphs|(in)?formal|casual|friendly|polite|warm|professional|conversational|empathetic|natural"
    r"|readable|clear|coherent|consistent|language|jargon|overall|throughout|entire(ly)?|whole|reads|sounds|feels)\b"
)
_REMARK_ON_THE_WHOLE = re.compile(r"(?i)\b(entire|whole|full) (answer|response|reply|text)|\b(overall|throughout)\b")
RUBRIC_PREFIX = "meets the rubric: "
ON_ABSENCE, ON_THE_WHOLE = "rests on absence", "rests on the whole answer"
_ELLIPSIS = re.compile(r"\[?(?:\.{3}|…)\]?")
#: Models drop emphasis and restyle quotation marks and dashes when they copy.
_STYLE = str.maketrans("‐‑–—", "----", "*_`\"'‘’“”")


class Grader(CheckType):
    uses_grader = True

    def validate(self, check: Check) -> None:
        if not isinstance(check.value, str) or not check.value.strip():
            raise ValueError('it needs a "value" that says what a good answer does')

    def describe(self, check: Check) -> str:
        return f"{RUBRIC_PREFIX}{check.value}"

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        assert attempt.grader, "a plan with grader checks has a grader"
        return await grade([check.value for check in checks], rollout, attempt, attempt.grader)


async def grade(rubrics: Sequence[str], rollout: Rollout, attempt: Attempt, grader: Asker) -> list[CheckResult]:
    """A pass or a failure for each rubric. Raises `CallError` if the grader gives neither."""
    graded = quotable(rollout)
    request = grading_request(attempt.grading, attempt.item, rollout, rubrics)
    request = replace(request, salt=attempt.salt, fresh=attempt.fresh)
    try:
        return await grader.ask(request, lambda reply: results(reply, rubrics, graded))
    except CallError as error:
        if error.fault is not Fault.TOO_LONG or not attempt.grading.skill:
            raise
    # A grader may have a smaller context than the target.
    without_skill = replace(attempt, grading=replace(attempt.grading, skill=""))
    return await grade(rubrics, rollout, without_skill, grader)


def results(reply: Reply, rubrics: Sequence[str], graded: str) -> list[CheckResult]:
    """Raises ValueError for a reply that cannot be read, or that passes a rubric without evidence."""
    rulings = read_rulings(reply, len(rubrics), graded)
    return [_result(ruling, rubric, graded) for ruling, rubric in zip(rulings, rubrics, strict=True)]


def _result(ruling: Ruling, rubric: str, graded: str) -> CheckResult:
    basis = ""
    if _is_quoted(ruling.quote, graded):
        basis = f'quote: "{ruling.quote}"'
    elif ruling.passed:
        basis = _basis_without_quote(ruling, rubric)
    evidence = f"{ruling.reason} ({basis})" if ruling.reason and basis else ruling.reason or basis
    return CheckResult(Status.PASSED if ruling.passed else Status.FAILED, evidence)


def _basis_without_quote(ruling: Ruling, rubric: str) -> str:
    """Raises ValueError for a pass that a quote should have backed."""
    forbids = _FORBIDS.search(rubric)
    about_the_whole = _ABOUT_THE_WHOLE.search(rubric)
    if _parts(ruling.quote):
        # Graders often fill in the quote with a remark where there is nothing to copy.
        if ruling.absence and forbids:
            return ON_ABSENCE
        if about_the_whole and (ruling.whole or _REMARK_ON_THE_WHOLE.search(ruling.quote)):
            return ON_THE_WHOLE
        raise ValueError(f"the quote {one_line(ruling.quote, 60)!r} is not in the answer")
    if ruling.whole:
        return ON_THE_WHOLE
    if ruling.absence or forbids:
        return ON_ABSENCE
    if about_the_whole:
        return ON_THE_WHOLE
    raise ValueError(f"it passes {one_line(rubric, 60)!r} with no quote from the answer")


def _bare(text: str) -> str:
    unescaped = re.sub(r"\\[nrt]", " ", text).replace("\\", "")  # Steps are shown as JSON.
    return " ".join(unicodedata.normalize("NFKC", unescaped).translate(_STYLE).casefold().split())


def _parts(quote: str) -> list[str]:
    parts = [_bare(piece).strip(" .,;") for piece in _ELLIPSIS.split(quote)]
    return [part for part in parts if part]


def _is_quoted(quote: str, graded: str) -> bool:
    """An ellipsis may stand for words left out, if the parts come in order."""
    parts, text, position = _parts(quote), _bare(graded), 0
    if not parts:
        return bool(quote.strip(" .…\"'")) and quote in graded  # Markup alone, such as a code fence.
    for part in parts:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return True
