"""promptfoo's assertions as checks. One that has no counterpart here is skipped by name."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_skillopt.core.types import Check, Place
from pytest_skillopt.suites import limits
from pytest_skillopt.suites.check_specs import NEGATED_RUBRIC, make_check
from pytest_skillopt.suites.formats.text import read_text
from pytest_skillopt.suites.formats.values import as_list, as_number, as_text, field, text_of
from pytest_skillopt.suites.promptfoo.cases import FILE, Config, is_code
from pytest_skillopt.suites.promptfoo.templates import Unrunnable, render

_SAME = re.compile(r"i?contains(-all|-any)?|equals|starts-with|regex|is-json|contains-json")
_RUBRICS = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer agrees in its facts with this: {}",
    "model-graded-factuality": "The answer agrees in its facts with this: {}",
}
_SHORTHANDS = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
_OTHERS = re.compile(
    r"javascript|python|ruby|webhook|similar|levenshtein|rouge-n|[bg]leu|meteor|latency|cost|perplexity(-score)?"
    r"|classifier|moderation|answer-relevance|context-(recall|relevance|faithfulness)|(is|contains)-(sql|xml|html)"
    r"|is-refusal|is-valid-(openai-tools|openai-function|function)-call|select-best|finish-reason|word-count"
)
_CELL = re.compile(r"(not-)?([a-z-]+)(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)


def _from_cell(cell: str) -> dict[str, Any]:
    """An __expected cell is `type: value`, or else the whole answer."""
    if cell.startswith(FILE) and is_code(cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if match := _CELL.fullmatch(cell.strip()):
        kind = _SHORTHANDS.get(match[2], match[2])
        takes_no_value = kind.startswith("is-") or kind.endswith(("-json", "-sql", "-xml", "-html"))
        known = _SAME.fullmatch(kind) or kind in _RUBRICS or _OTHERS.fullmatch(kind)
        if known and (match[3] is not None or takes_no_value or "(" in cell):
            return {"type": (match[1] or "") + kind, "value": (match[3] or "").strip() or None}
    return {"type": "equals", "value": cell}


class Assertions:
    def __init__(self, config: Config, variables: Mapping[str, Any], place: Place) -> None:
        self._config, self._variables, self._place = config, variables, place
        self._count = 0

    def checks(self, given: Any, depth: int = 0) -> Iterator[Check]:
        for entry in as_list(given):
            self._count += 1
            if self._count > limits.CHECKS_PER_ITEM or depth > limits.INCLUDE_DEPTH:
                raise ValueError(f"its assertions loop, or are over the limit of {limits.CHECKS_PER_ITEM:,}. Use fewer")
            if (inlined := self._config.inline(entry, self._place)) is not entry:
                yield from self.checks(inlined, depth + 1)
                continue
            assertion = entry if isinstance(entry, dict) else _from_cell(as_text(entry, "an assertion"))
            kind = as_text(field(assertion, "type"), '"type"').strip().lower().replace("_", "-")
            if not kind:
                raise ValueError('an assertion has no "type". Add one, such as contains')
            if kind == "assert-set" and field(assertion, "threshold") is None:
                yield from self.checks(field(assertion, "assert"), depth + 1)
                continue
            try:
                yield from self._translated(kind, assertion)
            except Unrunnable as reason:
                yield Check(kind, text_of(field(assertion, "value"))[:200] or None, skip=str(reason))

    def _translated(self, kind: str, assertion: dict[str, Any]) -> list[Check]:
        plain_kind, weight = kind.removeprefix("not-"), field(assertion, "weight")
        if not (_SAME.fullmatch(plain_kind) or plain_kind in _RUBRICS or plain_kind == "word-count"):
            raise Unrunnable(f"promptfoo's {kind} assertion cannot be run here")
        if field(assertion, "transform"):
            raise Unrunnable("the assertion's transform is code, which is not run")
        if weight is not None and as_number(weight, '"weight"') == 0:
            raise Unrunnable("the assertion's weight is 0, so promptfoo never fails it")
        value = self._value(assertion.get("value", field(assertion, "value")))
        if plain_kind in _RUBRICS:
            wording = _RUBRICS[plain_kind] if kind == plain_kind else NEGATED_RUBRIC
            rubrics = [text_of(each).strip() for each in as_list(value)] or [""]
            return [make_check("grader", text and wording.format(text), weight=weight) for text in rubrics]
        if plain_kind == "word-count":
            bounds = value if isinstance(value, dict) else {"min": value, "max": value}
            check = make_check("length", **{**bounds, "unit": "words", "weight": weight})
            return [check if kind == plain_kind else replace(check, type="not_length")]
        if kind.endswith(("-all", "-any")) and isinstance(value, str):
            value = [part.strip() for part in value.split(",")]
        return [make_check(kind, value, weight=weight)]

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if not isinstance(value, str):
            return value
        if not value.startswith((FILE, "package:")):
            return render(value, self._variables)
        if is_code(value):
            raise Unrunnable(f"the assertion's value comes from {value}, which is code and is not run")
        path = self._config.path_of(value, self._place)
        if not path.exists():
            raise Unrunnable(f"the file {value.removeprefix(FILE)} is missing")
        return self._config.read(path) if path.suffix in (".json", ".yaml", ".yml") else read_text(path).strip()
