"""The `answer` check: extract the answer from a reply, and score it against the accepted ones.

Each extractor gives "" when it finds none.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from pytest_skillopt.checks.numbers import final_number
from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.extensions import CheckType
from pytest_skillopt.core.limits import REGEX_SECONDS
from pytest_skillopt.core.patterns import compiled
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Check, CheckResult, Rollout, Status
from pytest_skillopt.envs.choices import picked
from pytest_skillopt.envs.metrics import METRICS, best_score, folded

DEFAULT_METRIC, DEFAULT_EXTRACTOR = "exact", "tag"
REGEX_PREFIX = "regex:"
_TAGGED = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.DOTALL | re.IGNORECASE)

#: Takes the reply and the answers that the item offers, if it offers any.
Extractor = Callable[[str, Sequence[str]], str]


def answer_check(accepted: Sequence[str], metric: str, extractor: str, choices: Sequence[str] = ()) -> Check:
    return Check("answer", list(accepted), {"metric": metric, "extractor": extractor, "choices": choices})


def require_scoring(metric: str, extractor: str) -> None:
    """Raise ValueError, naming the fix, unless both are known."""
    extractor_named(extractor)
    if metric not in METRICS:
        raise ValueError(f"unknown metric {metric!r}. {nearest(metric, METRICS)}")


class Answer(CheckType):
    """The `extractor` finds an answer in the list, by the `metric`."""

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


def whole(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip()


def first_line(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip().partition("\n")[0].strip()


def last_line(reply: str, choices: Sequence[str] = ()) -> str:
    return reply.strip().rpartition("\n")[2].strip()


def tag(reply: str, choices: Sequence[str] = ()) -> str:
    """The last <answer> tag, else the last line."""
    return _last(_TAGGED.findall(reply), last_line(reply))


def last_number(reply: str, choices: Sequence[str] = ()) -> str:
    return final_number(_tagged_or_whole(reply))


def boxed(reply: str, choices: Sequence[str] = ()) -> str:
    r"""What the last \boxed{…} holds, braces within it included."""
    _, found, rest = reply.rpartition("\\boxed{")
    depth = 1
    for index, character in enumerate(rest if found else ""):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if not depth:
            return rest[:index].strip()
    return ""


def choice(reply: str, choices: Sequence[str] = ()) -> str:
    """The letter of a multiple-choice answer, given as a letter or as the choice's whole text."""
    return picked(_tagged_or_whole(reply), choices)


def last_choice(reply: str, choices: Sequence[str] = ()) -> str:
    """As `choice`, but with no tag only the last line counts."""
    return picked(tag(reply), choices)


def label(reply: str, choices: Sequence[str] = ()) -> str:
    """The one label that the reply names, however it is cased or joined. Naming two is naming none."""
    answer = _tagged_or_whole(reply)
    if same := [one for one in choices if folded(one) == folded(answer)]:
        return same[0]
    words, named = _words(answer), []
    for one in sorted(choices, key=len, reverse=True):  # "not spam" does not also name "spam".
        if _words(one).strip() and _words(one) in words:
            named.append(one)
            words = words.replace(_words(one), " | ")
    return named[0] if len(named) == 1 else ""


EXTRACTORS: dict[str, Extractor] = {
    one.__name__: one for one in (tag, whole, first_line, last_line, last_number, boxed, choice, last_choice, label)
}


def extractor_named(name: str) -> Extractor:
    """Raises ValueError, naming the fix. A `regex:` extractor may raise TimeoutError when it is used."""
    if name in EXTRACTORS:
        return EXTRACTORS[name]
    if not name.startswith(REGEX_PREFIX):
        raise ValueError(f"unknown answer extractor {name!r}. {nearest(name, [*EXTRACTORS, 'regex:PATTERN'])}")
    pattern = compiled(name.removeprefix(REGEX_PREFIX))
    group = min(pattern.groups, 1)
    return lambda reply, _: _last([match[group] or "" for match in pattern.finditer(reply, timeout=REGEX_SECONDS)])


def _last(found: Sequence[str], otherwise: str = "") -> str:
    return found[-1].strip() if found else otherwise


def _tagged_or_whole(reply: str) -> str:
    return _last(_TAGGED.findall(reply), reply.strip())


def _words(text: str) -> str:
    return "".join(f" {word} " for word in re.findall(r"[^\W_]+", folded(text)))
