"""promptfoo's assertions as checks. One that has no counterpart here is skipped by name."""

from __future__ import annotations

import re
import shutil
from dataclasses import replace
from typing import Any

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Check, Place, Threshold
from pytest_skillopt.formats.javascript_values import printed
from pytest_skillopt.formats.values import as_list, as_number, as_text, field, mark_read, plain, text_at, text_of
from pytest_skillopt.formats.yaml_text import parse_yaml
from pytest_skillopt.importers.foreign import ALLOW_EXEC, exact_check, for_one_check, from_place, weight_of
from pytest_skillopt.importers.promptfoo.cases import Case, Config
from pytest_skillopt.importers.promptfoo.references import FILE, is_code, is_file
from pytest_skillopt.importers.promptfoo.rows import assertion_from_cell, comma_separated
from pytest_skillopt.importers.promptfoo.templates import Variables
from pytest_skillopt.suites.check_specs import NEGATED_RUBRIC, make_check

_ON_TEXT = re.compile(
    r"i?contains(-all|-any)?|equals|starts-with|regex|(is|contains)-(json|xml)|word-count|levenshtein"
)
#: promptfoo compiles a pattern with no flags.
_NOT_JAVASCRIPT = re.compile(r"^\(\?[ims]+\)|\\[pP]\{")
_RUBRICS = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer agrees in its facts with this: {}",
    "model-graded-factuality": "The answer agrees in its facts with this: {}",
}
#: Each with the number of promptfoo's units in one of the check's.
_SPENDING = {"latency": ("max_seconds", 1000), "cost": ("max_cost", 1)}
_CODE = ("javascript", "python")
#: promptfoo's own keys of an assertion. The warning on a skipped one stands for them all.
_KEYS = ("value", "threshold", "weight", "transform", "contextTransform", "provider", "config", "rubricPrompt")
_G_EVAL_THRESHOLD, _MOST_EDITS = 0.7, 5
#: Parts of the context that come from promptfoo's own provider.
_PROVIDERS_OWN = re.compile(
    r"context\??(?:\.|\[[\"']|\.get\([\"'])(trace|logProbs|providerResponse|provider|metadata)\b"
)
_TESTS_OWN = re.compile(r"""context\W{1,3}(?:get\W\W)?test\W{1,4}(?:get\W\W)?(assert|options|threshold)\b""")
_SUFFIXES = {"javascript": re.compile(r"\.[cm]?[jt]s"), "python": re.compile(r"\.py")}


class Assertions:
    def __init__(self, config: Config, case: Case, variables: Variables, prompt: str) -> None:
        self._config, self._case, self._variables, self._prompt = config, case, variables, prompt
        self._place = case.place
        self._count = 0

    def checks(self) -> list[Check]:
        checks = self._group(self._case.assertions, 0)
        return _under(checks, "the test", self._case.threshold)

    def _group(self, given: Any, depth: int) -> list[Check]:
        assertions = self._listed(given, depth)
        checks = []
        for number, assertion in enumerate(assertions, 1):
            own = self._assertion(assertion, f"assertion {number}", depth)
            # One that becomes several checks counts as much as its weight says, however many they are.
            total = sum(check.weight for check in own if not check.skip)
            if len(assertions) > 1 and total and (len(own) > 1 or _kind(assertion) == "assert-set"):
                scale = weight_of(field(assertion, "weight")) / total
                own = [check if check.skip else replace(check, weight=check.weight * scale) for check in own]
            checks += own
        return checks

    def _listed(self, given: Any, depth: int) -> list[dict[str, Any]]:
        assertions = []
        for entry in as_list(given):
            self._count += 1
            if self._count > limits.CHECKS_PER_ITEM or depth > limits.INCLUDE_DEPTH:
                raise ValueError(f"its assertions loop, or are over the limit of {limits.CHECKS_PER_ITEM:,}. Use fewer")
            inlined = self._config.inline(entry, self._place)
            if inlined is not entry:
                assertions += self._listed(inlined, depth + 1)
            else:
                assertions.append(entry if isinstance(entry, dict) else assertion_from_cell(text_of(entry)))
        return assertions

    def _assertion(self, assertion: dict[str, Any], name: str, depth: int) -> list[Check]:
        kind = _kind(assertion)
        if kind == "assert-set":
            mark_read(assertion, "weight")
            checks = self._group(field(assertion, "assert"), depth + 1) or [Check(kind, skip="an assert-set is empty")]
            return _under(checks, f"the set at {name}" + " within it" * depth, field(assertion, "threshold"))
        try:
            return self._unless_weightless(self._translated(kind, assertion, name))
        except Unrunnable as cause:
            reason = str(cause)
        except ValueError as cause:
            reason = f"a {kind} assertion cannot be read: {cause}".rstrip(".")
        mark_read(assertion, *_KEYS)
        if kind.removeprefix("not-") in _CODE:
            return [replace(_skipped(kind, assertion, _cannot_run(kind)), detail=reason)]
        return [_skipped(kind, assertion, reason)]

    def _unless_weightless(self, checks: list[Check]) -> list[Check]:
        """promptfoo runs an assertion of weight 0 for its score alone."""
        if any(check.weight for check in checks):
            return checks
        self._config.reading.warn(
            f"{self._config.place.path}: as in promptfoo, an assertion of weight 0 fails no test."
        )
        return _under(checks, "an assertion of weight 0", 0)

    def _translated(self, kind: str, assertion: dict[str, Any], name: str) -> list[Check]:
        plain_kind, weight = kind.removeprefix("not-"), field(assertion, "weight")
        if not kind:
            raise Unrunnable('an assertion has no "type"')
        if not (_ON_TEXT.fullmatch(plain_kind) or plain_kind in (*_RUBRICS, *_CODE) or kind in _SPENDING):
            raise Unrunnable(_cannot_run(kind))
        if kind in _SPENDING:
            limit, units = _SPENDING[kind]
            return [
                Check(limit, as_number(field(assertion, "threshold"), '"threshold"') / units, {}, weight_of(weight))
            ]
        options = self._case.options
        tests_own = options["transform"] or options["postprocess"]
        given = (tests_own, field(assertion, "transform"))
        transforms = [_script(as_text(code), "javascript", self._config, self._place) for code in given if code]
        if plain_kind in _CODE:
            return [self._code(kind, assertion, transforms)]
        mark_read(assertion, "value")
        value = self._value(assertion.get("value", field(assertion, "value")))
        if plain_kind in _RUBRICS and transforms:
            raise Unrunnable("a grader cannot be shown the result of a transform")
        if plain_kind in _RUBRICS:
            return self._rubrics(kind, assertion, value, name)
        check = self._on_text(kind, assertion, value)
        if not transforms:
            return [check]
        reason = f"the {'test' if tests_own else 'assertion'}'s transform is code, which is not run"
        stand_in = replace(check, skip=reason) if tests_own else _skipped(kind, assertion, reason)
        inner = {"type": check.type, "options": dict(check.options)}
        described = {"check": inner, "transforms": transforms, **self._context()}
        return [
            Check("transformed", check.value, described, check.weight, stand_in=replace(stand_in, detail=ALLOW_EXEC))
        ]

    def _on_text(self, kind: str, assertion: dict[str, Any], value: Any) -> Check:
        plain_kind, weight = kind.removeprefix("not-"), field(assertion, "weight")
        negation = "" if kind == plain_kind else "not_"
        if plain_kind == "word-count":
            bounds = value if isinstance(value, dict) else {"min": value, "max": value}
            check = exact_check("length", **{**bounds, "unit": "words", "weight": weight})
            return replace(check, type=f"{negation}length")
        if plain_kind == "levenshtein":
            threshold = field(assertion, "threshold")
            most = _MOST_EDITS if threshold is None else as_number(threshold, '"threshold"')
            return Check(f"{negation}levenshtein", printed(plain(value)), {"max": most}, weight_of(weight), exact=True)
        if plain_kind.endswith("-xml"):
            given = field(value, "requiredElements") or value
            elements = comma_separated(given) if isinstance(given, str) else as_list(given)
            name = negation + plain_kind.removeprefix("is-").replace("-", "_")
            return Check(name, [as_text(element) for element in elements] or None, weight=weight_of(weight))
        if plain_kind == "regex" and _NOT_JAVASCRIPT.search(text_of(value)):
            self._config.reading.warn(
                f"{self._place}: the regex {value} is run as it is meant, though promptfoo knows neither (?i) nor \\p."
            )
        if plain_kind.endswith("-json"):
            value = self._schema(value) if isinstance(value, str) and value.strip() else value
        elif plain_kind.endswith(("-all", "-any")):
            value = comma_separated(value) if isinstance(value, str) else [printed(v) for v in plain(as_list(value))]
        elif value is not None and not isinstance(value, dict | list):
            value = printed(plain(value))
        return exact_check(kind, value, weight=weight)

    def _schema(self, text: str) -> Any:
        try:
            return parse_yaml(text, self._place)[0][0]
        except (InputError, IndexError):
            raise ValueError("its schema is neither JSON nor YAML") from None

    def _rubrics(self, kind: str, assertion: dict[str, Any], value: Any, name: str) -> list[Check]:
        plain_kind = kind.removeprefix("not-")
        rubrics = [text_of(each).strip() for each in as_list(value)]
        own_prompt = field(assertion, "rubricPrompt") or self._case.options["rubricPrompt"]
        if own_prompt and rubrics:
            self._config.reading.warn(f"{self._config.place.path}: rubricPrompt is not used: the grader has its own.")
        elif own_prompt:
            rubrics = [self._rubric_prompt(own_prompt)]
        wording = _RUBRICS[plain_kind] if kind == plain_kind else NEGATED_RUBRIC
        weight = field(assertion, "weight")
        checks = [make_check("grader", text and wording.format(text), weight=weight) for text in rubrics or [""]]
        if kind == "g-eval" and len(checks) > 1:
            return _under(checks, f"the g-eval at {name}", field(assertion, "threshold") or _G_EVAL_THRESHOLD)
        return checks

    def _rubric_prompt(self, given: Any) -> str:
        """With no value, the grader's prompt is the only rubric that there is."""
        if isinstance(given, str) and given.startswith(FILE):
            given = self._value(given)
        texts = (text_of(field(part, "content") or part) for part in as_list(given))
        text = re.sub(r"\{\{\s*output\s*\}\}", "(the answer)", "\n".join(texts))
        return f"Judge the answer by these instructions, apart from any on how to reply: {self._variables.render(text)}"

    def _code(self, kind: str, assertion: dict[str, Any], transforms: list[dict[str, Any]]) -> Check:
        language, code = kind.removeprefix("not-"), text_at(assertion, "value")
        code = code if code.startswith(FILE) else self._variables.render(code)
        described = _script(code, language, self._config, self._place)
        threshold = field(assertion, "threshold")
        options = {
            "script": described,
            "transforms": transforms,
            "negate": kind != language,
            "threshold": None if threshold is None else as_number(threshold, '"threshold"'),
            **self._context(plain(field(assertion, "config"))),
        }
        stand_in = _skipped(kind, assertion, _cannot_run(kind))
        weight = weight_of(field(assertion, "weight"))
        return Check(described["language"], code, options, weight, stand_in=replace(stand_in, detail=ALLOW_EXEC))

    def _context(self, config: Any = None) -> dict[str, Any]:
        """What the code gets as `context`, and the folder that it runs in."""
        case, variables = self._case, plain(self._variables.values)
        test = {"description": case.description, "vars": variables, "metadata": plain(case.metadata)}
        context = {"prompt": self._prompt, "vars": variables, "test": test, **({"config": config} if config else {})}
        parsed = {"parsed": True} if self._config.parses_answers else {}
        return {"context": context, "folder": from_place(self._config.folder, self._place), **parsed}

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(each) for each in value]
        if type(value) is not str:
            return value
        if not value.startswith((FILE, "package:")):
            return self._variables.render(value)
        if is_code(value):
            raise Unrunnable(f"the assertion's value comes from {value}, which is code and is not run")
        path = self._config.path_of(value, self._place)
        if not path.exists():
            raise Unrunnable(f"the file {value.removeprefix(FILE)} is missing")
        is_data = path.suffix in (".json", ".yaml", ".yml")
        with for_one_check():
            return self._config.read(path) if is_data else self._config.reading.text(path).strip()


def _kind(assertion: dict[str, Any]) -> str:
    return text_of(field(assertion, "type")).strip().lower().replace("_", "-")


def _cannot_run(kind: str) -> str:
    return f"promptfoo's {kind} assertion cannot be run here"


def _skipped(kind: str, assertion: dict[str, Any], reason: str) -> Check:
    return Check(kind or "assertion", text_of(field(assertion, "value"))[:200] or None, skip=reason)


def _under(checks: list[Check], name: str, threshold: Any) -> list[Check]:
    if threshold is None:
        return checks
    group = Threshold(name, as_number(threshold, '"threshold"'))
    return [check if check.skip else replace(check, within=(*check.within, group)) for check in checks]


def _script(code: str, language: str, config: Config, place: Place) -> dict[str, Any]:
    """Inline code in this language, or a file in the language of its suffix, described for checks/scripts/ to run."""
    described: dict[str, Any] = {"language": language, "code": code}
    if code.startswith("package:"):
        raise Unrunnable(f"{code} names a package, which is not loaded")
    if is_file(code):
        name, _, function = code.removeprefix(FILE).partition(":")
        path = config.path_of(name, place)
        language = next((each for each, suffix in _SUFFIXES.items() if suffix.fullmatch(path.suffix)), "")
        if not language:
            raise Unrunnable(f"{name} is neither JavaScript nor Python")
        if not path.is_file():
            raise Unrunnable(f"the file {name} is missing")
        code = config.reading.text(path)
        described = {"language": language, "file": from_place(path, place), "function": function, "hash": digest(code)}
    if used := _PROVIDERS_OWN.search(code):
        raise Unrunnable(f"the code reads context.{used[1]}, which only promptfoo's own provider gives")
    if used := _TESTS_OWN.search(code):
        raise Unrunnable(f"the code reads context.test.{used[1]}, which is not given here")
    if language == "javascript" and not shutil.which("node"):
        raise Unrunnable("JavaScript runs on Node.js, and there is no `node` on the PATH")
    return described
