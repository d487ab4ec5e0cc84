"""The `grader` check: a model judges an answer against rubrics, all in one call."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from pytest_skillopt.checks.grader_files import images_in
from pytest_skillopt.checks.grader_reply import Ruling, read_rulings
from pytest_skillopt.checks.grader_request import grading_request, quotable, unshown_work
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
_ABOUT_THE_REPLY = re.compile(r"(?i)(the )?(final )?(reply|response|message)\b")
_FILE_NAME = re.compile(r"[\w/-]+\.[a-z]\w{0,4}\b")
_OPAQUE = ("not text", "it is damaged")
RUBRIC_PREFIX = "meets the rubric: "
ON_ABSENCE, ON_THE_WHOLE = "rests on absence", "rests on the whole answer"
_ELLIPSIS = re.compile(r"\[?(?:\.{3}|…)\]?")
#: Models drop emphasis and restyle quotation marks and dashes when they copy.
_STYLE = str.maketrans("‐‑–—", "----", "*_`\"'‘’“”")


class Grader(CheckType):
    """A model judges that the answer meets the rubric in `value`."""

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
    """A result for each rubric. Raises `CallError` if the grader gives no verdict."""
    graded, grading, item = quotable(rollout), attempt.grading, attempt.item
    images = images_in(rollout.artifacts, item.files) if grader.provider.sees_images else {}
    while True:
        request = grading_request(grading, item, rollout, rubrics, images)
        read = partial(results, rubrics=rubrics, graded=graded, unshown=unshown_work(rollout, images))
        try:
            return await grader.ask(replace(request, salt=attempt.salt, fresh=attempt.fresh), read)
        except CallError as error:
            # A grader may have a smaller context than the target, and only its server knows if it takes images.
            if error.fault is Fault.TOO_LONG and grading.skill:
                grading = replace(grading, skill="")
            elif error.fault in (Fault.TOO_LONG, Fault.REJECTED) and images:
                images = {}
            else:
                raise


def results(
    reply: Reply, rubrics: Sequence[str], graded: str, unshown: Mapping[str, str] | None = None
) -> list[CheckResult]:
    """Raises ValueError for a reply that cannot be read, or that passes a rubric without evidence."""
    pairs = zip(read_rulings(reply, len(rubrics), graded), rubrics, strict=True)
    return [
        _if_blind(ruling, rubric, graded, unshown or {}) or _result(ruling, rubric, graded) for ruling, rubric in pairs
    ]


def _if_blind(ruling: Ruling, rubric: str, graded: str, unshown: Mapping[str, str]) -> CheckResult | None:
    """An error, for a verdict that may turn on what the grader was not shown."""
    missed = _bearing_on(rubric, graded, unshown)
    is_quoted = _is_quoted(ruling.quote, graded)
    # One quote can show that a thing is there, and never that it is nowhere.
    needs_it_all = ruling.absence or ruling.whole or _FORBIDS.search(rubric) or not is_quoted
    if not ruling.passed:
        # A database or a broken file is often left behind, and would hide every true failure.
        missed = {} if is_quoted else {name: why for name, why in missed.items() if not why.startswith(_OPAQUE)}
    if missed and (needs_it_all or not ruling.passed):
        name, why = next(iter(missed.items()))
        return CheckResult(Status.ERRORED, f"the grader was not shown all of {name} ({why}), which may decide this")
    if ruling.unseen:
        return CheckResult(Status.ERRORED, f"the grader was not shown what decides this: {ruling.reason}")
    return None


def _bearing_on(rubric: str, graded: str, unshown: Mapping[str, str]) -> Mapping[str, str]:
    """A rubric that names its files, or is about the reply, is about nothing else."""
    if named := {name: why for name, why in unshown.items() if name.rpartition("/")[2] in rubric}:
        return named
    names_a_shown_file = any(f"{name}\n" in graded for name in _FILE_NAME.findall(rubric))
    return {} if names_a_shown_file or _ABOUT_THE_REPLY.match(rubric) else unshown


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
