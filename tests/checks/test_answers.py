import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt.checks import CHECKS
from pytest_skillopt.core import limits
from pytest_skillopt.core.types import Check, Outcome, Place, Rollout, Status
from pytest_skillopt.suites.check_specs import parse_checks
from pytest_skillopt.suites.contradictions import contradiction
from tests.support.suites import checks_of, item

SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"$ref": "#/$defs/id"}},
    "patternProperties": {"^x_": {"type": "integer"}},
    "additionalProperties": False,
    "$defs": {"id": {"type": "string", "pattern": "^KB"}},
}


def parsed(*written):
    checks = parse_checks(list(written), Place("items.json"))
    for check in checks:
        CHECKS[check.type].validate(check)
    return checks


def result(check, answer):
    return CHECKS[check.type].test(check, Rollout(answer))


@pytest.mark.parametrize(
    ("written", "passing", "failing"),
    [
        ({"contains": "Café"}, ["a Cafe\u0301"], ["café"]),
        ({"icontains": "STRASSE"}, ["Straße"], ["Strase"]),
        ({"type": "Contains", "value": "a", "case_sensitive": "no"}, ["A"], ["b"]),
        ({"not-icontains": "sorry"}, ["fine"], ["Sorry"]),
        ({"contains": "We’re\u00a0open"}, ["We're open"], ["Were open"]),
        ({"not_contains": "’"}, ["We're"], ["We’re"]),
        ({"number": "１ 200"}, ["1,200"], ["1.2"]),
        ({"not_contains": ["a", "b"]}, ["c"], ["a", "b"]),
        ({"type": "all_contains", "values": ["a", 1]}, ["1 a"], ["a"]),
        ({"contains_any": ["a", "b"]}, ["b"], ["c"]),
        ({"equals": "yes"}, [" yes\n"], ["yes.", "Yes"]),
        ({"equals": {"a": [1]}}, ['{ "a": [1] }'], ['{"a": 1}', "a"]),
        ({"equals": {"a": [True, 0, 2]}}, ['{"a": [true, 0, 2.0]}'], ['{"a": [1, 0, 2]}', '{"a": [true, false, 2]}']),
        ({"startsWith": "Dear "}, ["\nDear Jo"], ["Dearest", "Oh Dear "]),
        ({"ends_with": "Bye"}, ["Bye\n"], ["Bye now"]),
        ({"type": "regex", "pattern": "^b.c$", "flags": "ims"}, ["a\r\nB\nc\r\nd"], ["ab-c"]),
        ({"regex": "^b", "flags": ["re.IGNORECASE"]}, ["B"], ["a\nb"]),
        ({"not_regex": r"\d"}, ["none"], ["1"]),
        ({"type": "json"}, [' {"a": 1} '], ["```json\n{}\n```", "NaN", "[" * 5000]),
        ({"contains_json": {"required": ["a"]}}, ['See [x] {} ```{"a": 1}```'], ["{}", "none"]),
        ({"json_schema": SCHEMA}, ['{"id": "KB-1", "x_n": 1}'], ['{"id": "A"}', '{"id": "KB", "y": 1}', "{}", "no"]),
        ({"json_schema": SCHEMA}, [], ['{"id": "KB", "x_n": "one"}']),
        ({"number": 1234.5}, ["3 at $1,234.50."], ["1234.5 for 3", "none"]),
        ({"number": 1, "tolerance": "0,1"}, ["1.1", ".9"], ["1.11", "-1"]),
        ({"number": -100, "rel_tol": 0.05}, ["−96", "-$105"], ["KB-100", "-94"]),
        ({"type": "length", "min": 2, "max": 3}, ["ab", " abc\n"], ["a", "abcd"]),
        ({"max_words": 2}, ["a  b"], ["a b c"]),
        ({"type": "length", "max": 2, "unit": "lines"}, ["a\n\nb"], ["a\nb\nc"]),
    ],
)
def test_what_passes_and_what_fails(written, passing, failing):
    (check,) = parsed(written)
    assert [result(check, answer).status for answer in (*passing, *failing)] == [
        *[Status.PASSED] * len(passing),
        *[Status.FAILED] * len(failing),
    ]
    assert CHECKS[check.type].describe(check)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"type": "contains", "value": " "}, "is empty"),
        ({"type": "not_contains"}, "is empty"),
        ({"contains_any": ["a", ""]}, "is empty"),
        ({"regex": "(a"}, "invalid regex"),
        ({"regex": "\bword\b"}, "backspace"),
        ({"regex": "((a{999}){999}){999}"}, "counted repeats"),
        ({"regex": "a", "flags": "q"}, "unknown regex flag"),
        ({"number": "many"}, "Write a number"),
        ({"type": "length", "value": 5}, '"min" or "max"'),
        ({"json_schema": {"type": "text"}}, "invalid JSON Schema"),
        ({"json_schema": {"$ref": "other.json"}}, "is not fetched"),
        ({"contains": "a", "weight": -1}, "0 or more"),
        ("Is polite", "has no type"),
    ],
)
def test_a_check_that_cannot_work_is_refused(written, message):
    with pytest.raises(ValueError, match=message):
        parsed(written)


SLOW = "^(a|aa)+$"


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ({"regex": SLOW}, "{}"),
        ({"not_regex": SLOW}, "{}"),
        ({"json_schema": {"pattern": SLOW}}, '"{}"'),
        ({"json_schema": {"additionalProperties": False, "patternProperties": {SLOW: {}}}}, '{{"{}": 1}}'),
    ],
)
def test_endless_backtracking_is_an_error_of_that_check(written, answer, monkeypatch):
    (check,) = parsed(written)
    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    assert result(check, answer.format("a" * 80 + "!")).status is Status.ERRORED


def test_suite_wide_checks_letter_case_and_weights(folder):
    own = [{"contains": "KB-12", "weight": 3}, {"contains": "Jo", "ignore_case": False}]
    folder.write("items.json", {"checks": [{"max_words": 9}], "items": [item("a", checks=own), item("b", checks=[])]})
    folder.write("skillopt.yaml", "env:\n  ignore_case: yes\n  checks:\n    - not_contains: 1.10\n")
    first, second = folder.items()
    shared = [("length", None, {"max": 9, "unit": "words"}), ("not_contains", "1.10", {"ignore_case": True})]
    assert checks_of(second) == shared
    outcome = Outcome(first, Rollout(""), tuple(result(check, "kb-12 jo") for check in first.checks))
    assert (outcome.hard, outcome.soft) == (0, 5 / 6)


def test_a_misspelt_type_is_an_error_and_a_misspelt_option_a_warning(folder):
    folder.write("items.json", [item("a", checks=[{"type": "contians", "value": "x"}])])
    assert "Did you mean 'contains'?" in folder.error()
    folder.write("items.json", [item("a", checks=[{"contains": "x", "ignor_case": True}])])
    assert "Did you mean 'ignore_case'?" in folder.load().warnings[0]


@pytest.mark.parametrize(
    "pair",
    [
        ({"contains": "no refund"}, {"not_contains": "refund"}),
        ({"contains": "Refund"}, {"not_icontains": "refund"}),
        ({"contains_any": ["ab", "ac"]}, {"not_contains": "a"}),
        ({"equals": "yes"}, {"equals": "no"}),
        ({"equals": "yes"}, {"regex": r"\d"}),
        ({"starts_with": "Hi"}, {"starts_with": "Dear"}),
        ({"regex": "a+"}, {"not_regex": "a+"}),
        ({"contains": "too long"}, {"max_length": 3}),
        ({"min_words": 5}, {"max_words": 4}),
    ],
)
def test_checks_that_no_answer_passes_together(pair):
    assert "contradict each other" in contradiction(parsed(*pair))


words = st.text("abA ", min_size=1, max_size=3).filter(str.strip)
KINDS = ("contains", "equals", "starts_with", "ends_with", "regex", "contains_any", "contains_all")
any_check = st.builds(
    lambda negation, kind, value, blind: {f"{negation}{kind}": value, "ignore_case": blind},
    st.sampled_from(["", "not_"]),
    st.sampled_from(KINDS),
    words,
    st.booleans(),
) | st.builds(lambda end, size: {end: size}, st.sampled_from(["min_length", "max_length"]), st.integers(1, 3))


@given(st.text("abA ", max_size=5), st.lists(any_check, min_size=6, max_size=10))
def test_checks_that_one_answer_passes_are_never_called_contradictory(answer, written):
    passed = [check for check in parsed(*written) if result(check, answer).status is Status.PASSED]
    assert contradiction(passed) == ""


@pytest.mark.parametrize(
    ("answer", "value", "misread"),
    [
        ("About 2/5.", 0.4, 5),
        (r"\frac{1}{8}", 0.125, 8),
        ("1 1/2 cups", 1.5, 2),
        ("2¼", 2.25, 2),
        ("3 × 10^4", 30000, 4),
        (r"$12{,}500$", 12500, 500),
        ("１２．５", 12.5, 5),
    ],
)
def test_a_number_is_read_whole_in_each_form(answer, value, misread):
    found = [CHECKS["number"].test(Check("number", each), Rollout(answer)).status for each in (value, misread)]
    assert found == [Status.PASSED, Status.FAILED]


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("自転車を USB-C で充電。", Status.PASSED),
        ("换胎要三天，换链条要两天。", Status.FAILED),
        ("การซ่อมจักรยานใช้เวลาประมาณห้าวันทำการ", Status.SKIPPED),
    ],
)
def test_words_are_counted_in_scripts_without_spaces(answer, status):
    assert (
        CHECKS["length"].test(Check("length", options={"min": 8, "max": 8, "unit": "words"}), Rollout(answer)).status
        is status
    )
