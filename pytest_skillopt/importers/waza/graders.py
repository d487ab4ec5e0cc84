"""waza's graders and expectations as checks. One that has no counterpart here is skipped by name."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.types import Check
from pytest_skillopt.formats.values import (
    as_flag,
    as_list,
    as_text,
    field,
    fold,
    mark_read,
    spellings,
    text_at,
    text_of,
)
from pytest_skillopt.importers import agent_checks
from pytest_skillopt.importers.foreign import (
    ALLOW_EXEC,
    Graded,
    Subject,
    answered,
    exact_check,
    needing_exec,
    or_skipped,
    sharing,
    weight_of,
)
from pytest_skillopt.importers.waza.mocks import argument_patterns
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.suites.check_specs import make_check

#: A text grader's keys, each of which holds a list. waza ignores letter case unless the key says otherwise.
_TEXT_KEYS = spellings(
    icontains="contains must_contain output_contains",
    not_icontains="not_contains must_not_contain output_not_contains",
    contains="contains_cs",
    not_contains="not_contains_cs",
    regex="regex_match must_match",
    not_regex="regex_not_match must_not_match",
) | {"contains": "icontains", "notcontains": "not_icontains"}
_ANY_KEYS = ("outputcontainsany", "containsany")
_TIME_RULES = ("maxdurationms", "maxresponsetimems")
_LENGTH = re.compile(r"len\(output\) ?([<>])(=?) ?(\d{1,9})")
_MEMBER = re.compile(r"""(?:'([^'\\]+)'|"([^"\\]+)") (not )?in output(\.lower\(\))?""")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
#: What a code assertion may read in waza, and not here.
_SESSIONS_OWN = re.compile(r"\b(duration_ms|transcript|outcome)\b")
_OWN_RUBRICS = (
    "groundedness",
    "helpfulness",
    "instruction-following",
    "refusal-correctness",
    "tool-use-appropriateness",
)
_RUBRIC_FILE = re.compile(r"\S+\.md|\.{1,2}/\S+")
_SEQUENCE_MODES = {"exact_match": "exactly", "in_order_match": ""}


def _unsupported(name: str, value: Any = None) -> Check:
    return Check(name, None if value is None else str(value), skip=f"waza's {name} cannot be run here")


class Graders:
    def __init__(self, subject: Subject, load: Callable[[str], Any], text: Callable[[str], str]) -> None:
        """`load` gives a data file of the suite's by its name, and `text` gives a file's text."""
        self._subject, self._load, self._text = subject, load, text

    def add_expected(self, graded: Graded, expected: Any) -> None:
        if expected is not None and not isinstance(expected, dict):
            graded.checks.append(_unsupported("expected", text_of(expected)))
            return
        for key, value in (expected or {}).items():
            mark_read(expected, key)
            with or_skipped(graded.checks, key, value):
                if fold(key) == "shouldtrigger":
                    self._subject.expect_pick(graded, as_flag(value, '"should_trigger"'))
                else:
                    graded.checks += list(_expectation(key, value))

    def add_graders(self, graded: Graded, graders: Any) -> None:
        """A grader's weight is shared among its checks."""
        for grader in as_list(graders):
            kind = text_of(field(grader, "type")).strip().lower()
            own = Graded()
            with or_skipped(own.checks, f"{kind or 'untyped'} grader", grader):
                if kind == "skill_invocation":
                    self._skill_invocation(own, field(grader, "config"))
                elif kind == "trigger":
                    self._trigger(own, field(grader, "config"))
                else:
                    own.checks += list(self._checks(kind, grader))
                name = text_at(grader, "name")
                if not own.checks and own.triggers is None:
                    own.checks.append(Check(f"{kind} grader", name, skip=f"the {kind} grader {name} checks nothing"))
                own.checks = sharing(weight_of(field(grader, "weight")), own.checks)
            graded.add(own)

    def _skill_invocation(self, graded: Graded, config: Any) -> None:
        mark_read(config, "mode", "allow_extra")  # They order the skills, and only one is loaded.
        for key, wanted in (("required_skills", True), ("forbidden_skills", False)):
            names = [as_text(name, "a skill") for name in as_list(field(config, key))]
            others = [name for name in names if name not in self._subject.names]
            for name in [*sorted(self._subject.names.intersection(names)), *others[:1]]:
                self._subject.expect_use(graded, name, wanted)

    def _trigger(self, graded: Graded, config: Any) -> None:
        """waza guesses from shared words whether the skill would be picked. Here a model is asked."""
        mode = text_at(config, "mode").strip().lower()
        if mode not in ("positive", "negative"):
            raise ValueError(f"its mode is {mode!r}. Write positive or negative")
        path = PurePosixPath(text_at(config, "skill_path").replace("\\", "/"))
        name = (path.parent if path.suffix == ".md" else path).name
        if name in ("", ".."):
            self._subject.expect_pick(graded, mode == "positive")
        else:
            self._subject.expect_use(graded, name, mode == "positive")

    def _rubric(self, grader: Any) -> str:
        """A `rubric` in the config is a text, a Markdown file, or the name of one that comes with waza."""
        config = field(grader, "config")
        if field(config, "mode") == "pairwise":
            raise Unrunnable("a pairwise grader needs a second answer to compare with")
        if prompt := field(config, "prompt"):
            return text_of(prompt)
        rubric = text_of(field(config, "rubric") or field(grader, "rubric")).strip()
        if rubric in _OWN_RUBRICS:
            raise Unrunnable(f"the rubric {rubric} comes with waza. Give its file's path instead")
        if _RUBRIC_FILE.fullmatch(rubric):
            return parse_skill(self._text(rubric)).body.strip()
        return rubric

    def _checks(self, kind: str, grader: Any) -> Iterator[Check]:
        config = field(grader, "config")
        if not kind:
            raise ValueError('it has no "type". Add one, such as text')
        if kind in ("prompt", "llm") and (rubric := self._rubric(grader)):
            yield make_check("grader", rubric)
        elif kind == "json_schema":
            yield make_check(kind, field(config, "schema") or self._load(text_at(config, "schema_file")))
        elif kind == "code":
            language = as_text(field(config, "language") or "python").lower()
            for code in as_list(field(config, "assertions") or field(grader, "assertions")):
                yield _expression(as_text(code, "an assertion").strip(), language)
        elif kind == "diff":
            yield from self._diff_checks(config)
        elif kind in _BY_CONFIG:
            yield from _BY_CONFIG[kind](config)
        else:
            yield _unsupported(f"{kind} grader", field(grader, "name"))

    def _diff_checks(self, config: Any) -> Iterator[Check]:
        for expected in as_list(field(config, "expected_files")):
            options = {"path": text_at(expected, "path")}
            if snapshot := text_at(expected, "snapshot"):
                whole = self._text(posixpath.join(text_at(config, "context_dir"), snapshot))
                yield Check("file_matches", rf"\A{re.escape(whole)}\Z", options)
            for fragment in map(as_text, as_list(field(expected, "contains"))):
                text = fragment[1:].strip() if fragment.startswith(("+", "-")) else fragment.strip()
                if fragment.startswith("-"):
                    yield agent_checks.file_lacks(options["path"], re.escape(text), optional=False)
                else:
                    yield Check("file_contains", text, options, exact=True)


def _text_checks(key: str, values: Any) -> list[Check]:
    if fold(key) in _TEXT_KEYS:
        return [exact_check(_TEXT_KEYS[fold(key)], value) for value in as_list(values)]
    if fold(key) in _ANY_KEYS:
        return [exact_check("icontains_any", as_list(values))]
    return [_unsupported(key)]


def _text_grader(config: Any) -> Iterator[Check]:
    mark_read(config, "contains")
    for key, values in config.items() if isinstance(config, dict) else ():
        # Any other key is a setting that waza does not know either, and is named as unused.
        if fold(key) in (*_TEXT_KEYS, *_ANY_KEYS) or isinstance(values, list):
            mark_read(config, key)
            yield from _text_checks(key, values)


def _expectation(key: str, value: Any) -> Iterator[Check]:
    if fold(key) == "outcomes":
        for outcome in as_list(value):
            kind = field(outcome, "type")
            yield (
                answered()
                if kind == "task_completed"
                else replace(_unsupported("outcomes", kind), detail=text_of(kind))
            )
    elif fold(key) == "behavior":
        yield from _behavior_checks(value)
    elif fold(key) == "toolcalls" and field(value, "required", "forbidden"):
        for name, check in (("required", agent_checks.calls_to), ("forbidden", agent_checks.no_call_to)):
            for call in as_list(field(value, name)):
                yield check({"name_regex": as_text(field(call, "pattern") or call, "a tool")})
    elif as_list(value) or fold(key) not in _TEXT_KEYS:
        yield from _text_checks(key, value)


def _behavior_checks(rules: Any) -> Iterator[Check]:
    for rule, value in rules.items() if isinstance(rules, dict) else ():
        name = fold(rule)
        mark_read(rules, "max_tool_calls", *([] if isinstance(value, bool) else [rule]))
        if isinstance(value, bool):
            continue  # No rule is a flag, so this is named as unused.
        if name in ("requiredtools", "forbiddentools"):
            check = agent_checks.calls_to if name == "requiredtools" else agent_checks.no_call_to
            yield from (check(agent_checks.tool_named(tool)) for tool in as_list(value))
        elif name not in ("maxtoolcalls", "maxtokens", "maxiterations", *_TIME_RULES):
            yield replace(_unsupported("behavior", rule), detail=f"the rule {rule} is not known")
        elif not value:
            continue  # 0 sets no limit.
        elif name in _TIME_RULES:
            yield Check("max_seconds", agent_checks.whole_number(value, rule) / 1000)
        elif name == "maxtoolcalls":
            yield agent_checks.most_calls(value)
        else:
            yield Check("max_tokens" if name == "maxtokens" else "max_turns", agent_checks.whole_number(value, rule))


def _file_checks(config: Any) -> Iterator[Check]:
    for key, kind in (("must_exist", "file_exists"), ("must_not_exist", "file_absent")):
        yield from (Check(kind, as_text(path)) for path in as_list(field(config, key)))
    for rule in as_list(field(config, "content_patterns")):
        path = text_at(rule, "path")
        for pattern in as_list(field(rule, "must_match")):
            yield Check("file_matches", as_text(pattern), {"path": path}, exact=True)
        for pattern in as_list(field(rule, "must_not_match")):
            yield agent_checks.file_lacks(path, as_text(pattern), optional=False)


def _sequence_checks(config: Any) -> Iterator[Check]:
    names = [as_text(name, "an action") for name in as_list(field(config, "expected_actions"))]
    mode = text_at(config, "matching_mode")
    if mode == "any_order_match":
        for name, times in Counter(names).items():
            yield agent_checks.calls_to(agent_checks.tool_named(name), times)
    elif mode not in _SEQUENCE_MODES:
        raise ValueError(f"its matching_mode is {mode!r}")
    elif names:
        yield agent_checks.calls_in_order(list(map(agent_checks.tool_named, names)), _SEQUENCE_MODES[mode])


def _constraint_checks(config: Any) -> Iterator[Check]:
    for key, check in (("expect_tools", agent_checks.calls_to), ("reject_tools", agent_checks.no_call_to)):
        for spec in as_list(field(config, key)):
            patterns = {name: field(spec, f"{name}_pattern") for name in ("command", "skill", "path")}
            arguments = {name: f"(?i){as_text(pattern)}" for name, pattern in patterns.items() if pattern}
            call = {"name_regex": f"(?i){as_text(field(spec, 'tool') or spec, 'a tool')}", "arguments": arguments}
            yield _with_args(check, call, field(spec, "args"))


def _call_checks(config: Any) -> Iterator[Check]:
    yield from _behavior_checks({key: field(config, key) for key in ("required_tools", "forbidden_tools")})
    if (least := field(config, "min_calls")) is not None:
        yield Check("tool_count", "tools", {"min": agent_checks.whole_number(least, "min_calls")})
    if (most := field(config, "max_calls")) is not None:
        yield agent_checks.most_calls(most)
    for call in as_list(field(config, "expect")):
        tool = text_at(call, "tool")
        yield _with_args(agent_checks.calls_to, {"name_regex": f"(?i){tool}"}, field(call, "args"))


def _with_args(check: Callable[[dict[str, Any]], Check], call: dict[str, Any], matchers: Any) -> Check:
    if (patterns := argument_patterns(matchers)) is None:
        reason = "of waza's matchers on a call's args, only regex, contains and equals on one value can be run here"
        return replace(check(call), skip=reason)
    return check({**call, "arguments": {**call.get("arguments", {}), **patterns}} if patterns else call)


def _program_checks(config: Any) -> Iterator[Check]:
    if command := text_at(config, "command"):
        words = [command, *map(as_text, as_list(field(config, "args")))]
        yield needing_exec(Check("program", shlex.join(words)))


_BY_CONFIG: dict[str, Callable[[Any], Iterator[Check]]] = {
    **dict.fromkeys(("text", "regex", "keyword"), _text_grader),
    "file": _file_checks,
    "behavior": _behavior_checks,
    "action_sequence": _sequence_checks,
    "tool_constraint": _constraint_checks,
    "tool_calls": _call_checks,
    "program": _program_checks,
}


def _expression(code: str, language: str) -> Check:
    skipped = Check("code", code, skip="a code assertion is Python, which is not run")
    if language != "python":
        return replace(skipped, skip=f"a code assertion in {language} cannot be run here")
    if recognised := _as_text_check(code):
        return recognised
    if name := _SESSIONS_OWN.search(_QUOTED.sub("", code)):
        return replace(skipped, detail=f"it reads {name[1]}, which only waza's own session gives")
    return Check("expression", code, stand_in=replace(skipped, detail=ALLOW_EXEC))


def _as_text_check(code: str) -> Check | None:
    """The commonest expressions are recognised as text, and need no leave to execute."""
    if length := _LENGTH.fullmatch(code):
        strict = 0 if length[2] else 1
        end, bound = ("min", int(length[3]) + strict) if length[1] == ">" else ("max", int(length[3]) - strict)
        if bound > 0:
            return Check("length", options={end: bound}, exact=True)
    matches = [_MEMBER.fullmatch(part) for part in code.split(" or ")]
    members = [match for match in matches if match]
    texts = [member[1] or member[2] for member in members]
    if len(members) == len(matches) and len({member.group(3, 4) for member in members}) == 1:
        negated, lowered = members[0].group(3, 4)
        blind = "i" if lowered else ""
        if not lowered or all(text == text.lower() for text in texts):
            if len(texts) == 1:
                return exact_check(f"{negated or ''}{blind}contains", texts[0])
            return exact_check(f"not_{blind}contains_all" if negated else f"{blind}contains_any", texts)
    return None
