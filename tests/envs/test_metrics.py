"""Metrics on values worked by hand from their definitions, and extractors on replies as models write them."""

import datetime
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt import Check, Rollout, Status
from pytest_skillopt.envs import workbooks
from pytest_skillopt.envs.answers import EXTRACTORS, Answer, answer_check, extractor_named
from pytest_skillopt.envs.metrics import METRICS, best_score


@pytest.mark.parametrize(
    ("metric", "answer", "accepted", "passed", "credit"),
    [
        ("squad", "The Eiffel Tower!", "eiffel  tower", True, 1),
        ("squad", "tower in Paris", "the Eiffel Tower", False, 2 / 5),  # precision 1/3, recall 1/2
        ("squad", "new new york", "New York", False, 4 / 5),  # a repeated word counts once
        ("squad", "theatre", "atre", False, 0),  # an article is a whole word
        ("squad", "rock-n-roll", "rock n roll", False, 0),  # punctuation goes without leaving a space
        ("squad", "“Paris”", "Paris", False, 0),  # ASCII punctuation only
        ("squad", "the", "Paris", False, 0),
        ("squad", "a", "The", True, 1),
        ("anls", " Coca  COLA", "coca cola", True, 1),
        ("anls", "CocaCola", "Coca Cola", False, 1 - 1 / 9),
        ("anls", "kitten", "sitting", False, 1 - 3 / 7),
        ("anls", "abcd", "abxy", False, 0),  # exactly the threshold
        ("anls", "ab", "ba", False, 0),  # a swap is two edits
        ("anls", "", "a", False, 0),
        ("figures", "$2,602 million", "2602", True, 1),
        ("figures", "44.5 billions nominal dollars", "44.5", True, 1),
        ("figures", "-3.2", "3.2", False, 0),
        ("figures", "3.2%", "3.2", False, 0),
        ("figures", "3.20", "3.2", False, 0),
        ("figures", "[12, 7]", "[12, 9]", False, 1 / 2),
        ("exact", '**"Paris".**', "paris", True, 1),
        ("exact", "1,250.50", "1250.5", True, 1),
        ("exact", "Cafe\u0301", "café", True, 1),
        ("exact", "1.5", "15", False, 0),
        ("exact", "-5", "5", False, 0),
        ("exact", "007", "7", False, 0),  # a code, not a number
        ("exact", "A", "the", False, 0),
        ("exact", "*", "'", False, 0),
        ("contains", "It is in New  York.", "new york", True, 1),
        ("contains", "I do not know", "no", False, 0),
        ("contains", "about 18.5 or 2,18", "18", False, 0),
    ],
)
def test_worked_values(metric, answer, accepted, passed, credit):
    assert METRICS[metric](answer, accepted) == (passed, pytest.approx(credit))


def test_the_best_accepted_answer_counts():
    assert best_score(METRICS["squad"], "Ilsa", ["Oska", "Ilsa Brandvold"]) == (False, pytest.approx(2 / 3))
    assert best_score(METRICS["anls"], "9:15", ["09:15", "9:15"]) == (True, 1)


@given(st.text(max_size=30), st.text(max_size=30), st.sampled_from(sorted(METRICS)))
def test_credit_lies_between_0_and_1_and_a_pass_has_it_all(answer, accepted, metric):
    passed, credit = METRICS[metric](answer, accepted)
    assert 0 <= credit <= 1
    assert credit == 1 or not passed
    assert METRICS[metric](accepted, accepted).passed


LABELS = ["spam", "not_spam", "top_up_reverted?"]
OPTIONS = ["A group is cyclic.", "x > 0", "x < 0"]


@pytest.mark.parametrize(
    ("name", "reply", "choices", "answer"),
    [
        ("tag", "<answer>a</answer> no: <ANSWER> b\nc </ANSWER> done", (), "b\nc"),
        ("tag", "I use <answer> tags.\n<answer>Paris</answer>", (), "Paris"),
        ("tag", "Thinking.\r\nParis\n\n", (), "Paris"),
        ("tag", "Paris\n<answer></answer>", (), ""),
        ("first_line", "\nyes\nbecause", (), "yes"),
        ("last_number", "3 + 4 = 7, so she pays $1,250.50.", (), "1250.50"),
        ("last_number", "pages 10-12", (), "12"),
        ("last_number", "a loss of -$5", (), "-5"),
        ("last_number", "<answer>18</answer> in 2 steps", (), "18"),
        ("last_number", "none", (), ""),
        ("boxed", r"\boxed{1} or \boxed{\frac{1}{2}}.", (), r"\frac{1}{2}"),
        ("boxed", r"\boxed{\frac{1}{2", (), ""),
        ("choice", "<answer>b.</answer>", OPTIONS, "B"),
        ("choice", "C) x < 0", OPTIONS, "C"),
        ("choice", "So the answer is (B).", OPTIONS, "B"),
        ("choice", "X > 0", OPTIONS, "B"),
        ("choice", "A hard question.", OPTIONS, ""),
        ("choice", "D", OPTIONS, ""),
        ("choice", "(F) 07/25/1937", (), "F"),
        ("choice", "The answer is B. Option A is wrong.", OPTIONS, "B"),
        ("choice", "The answer is B, not (A)", OPTIONS, "B"),
        ("choice", "B\n\nBecause option A fails at 0.", OPTIONS, "B"),
        ("choice", "**Answer:** B\n\n(A) fails at 0.", OPTIONS, "B"),
        ("choice", "Option B is correct. Option C fails at 0.", OPTIONS, "B"),
        ("choice", "A. too small\nB. fits\nC. too large\nSo (B).", OPTIONS, "B"),
        ("choice", "A. too small\nB. fits\nC. too large", OPTIONS, ""),
        ("choice", "The answer is A. No, the answer is C.", OPTIONS, "C"),
        ("choice", "The answer is A because it fits.", OPTIONS, "A"),
        ("choice", "The answer is A or B.", OPTIONS, ""),
        ("choice", "Option A is wrong.", OPTIONS, ""),
        ("last_choice", "B\n\nBecause it fits.", OPTIONS, ""),
        ("last_choice", "Not C.\n<answer>b</answer>", OPTIONS, "B"),
        ("last_number", "3/4", (), "0.75"),
        ("last_number", r"so $\frac{2}{6}$", (), "1/3"),
        ("last_number", "-1 1/2 cups", (), "-1.5"),
        ("last_number", "2½", (), "2.5"),
        ("last_number", "1/0", (), "1/0"),
        ("last_number", "on 07/25/1937", (), "1937"),
        ("last_number", "2.5e3", (), "2500"),
        ("last_number", "2.5 \u00d7 10^-3", (), "0.0025"),
        ("last_number", "1e999999999", (), "1e999999999"),
        ("last_number", "it is \u22125", (), "-5"),
        ("label", "This is Not Spam.", LABELS, "not_spam"),
        ("label", 'The label "top up reverted" fits', LABELS, "top_up_reverted?"),
        ("label", "spam or not spam", LABELS, ""),
        ("label", "It is a cafe\u0301.", ["café", "bar"], "café"),
        ("label", "spammy", LABELS, ""),
        ("regex:#### (.*)", "#### 1\n#### 2", (), "2"),
        (r"regex:KB-\d+", "see KB-12", (), "KB-12"),
    ],
)
def test_extractors(name, reply, choices, answer):
    assert extractor_named(name)(reply, choices) == answer


@given(st.lists(st.sampled_from(["<answer>", "</answer>", "\\boxed{", "}", "1,", "(A)", "\n"]) | st.text(max_size=4)))
def test_any_reply_can_be_read(parts):
    assert all(isinstance(extract("".join(parts), OPTIONS), str) for extract in EXTRACTORS.values())


def test_the_answer_check_gives_partial_credit_and_says_what_it_read():
    result = Answer().test(answer_check(["Ilsa Brandvold"], "squad", "tag"), Rollout("Hm.\n<answer>Ilsa</answer>"))
    assert (result.status, result.score) == (Status.FAILED, pytest.approx(2 / 3))
    assert result.evidence == 'the answer was read as "Ilsa"'


def test_a_runaway_extractor_is_an_error_and_no_wrong_answer():
    check = answer_check(["a"], "exact", "regex:(a|aa)+$")
    assert Answer().test(check, Rollout("a" * 200 + "b")).status is Status.ERRORED


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (Check("answer", []), "needs a"),
        (Check("answer", "a", {"metric": "sqad"}), "Did you mean 'squad'"),
        (Check("answer", "a", {"extractor": "regex:("}), "invalid regex"),
        (Check("answer", "a", {"extractor": "label"}), "the list of labels"),
    ],
)
def test_a_bad_answer_check_is_refused(check, message):
    with pytest.raises(ValueError, match=message):
        Answer().validate(check)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (3.14159, 3.14, True),
        (1.004, 1.006, False),  # rounded, not within a tolerance
        ("12.50", 12.5, True),
        (True, 1, True),
        ("", None, True),
        (0, None, False),
        (" ", None, False),
        ("Yes", "yes", False),
        (datetime.datetime(2024, 3, 5), 45356, True),
        (datetime.datetime(2024, 3, 5, 13), 45357, True),  # to the nearest day
        (datetime.datetime(2024, 3, 5), "2024-03-05", False),
        (datetime.time(9, 15, 40), "09:15", True),
    ],
)
def test_cell_values(one, other, same):
    assert (workbooks.comparable(one) == workbooks.comparable(other)) is same


def test_answer_positions():
    assert workbooks.ranges("'Q1, final'!a1:B4, C2,'Q2!D:D'", "Own") == [
        ("Q1, final", "A1:B4"),
        ("Own", "C2"),
        ("Q2", "D:D"),
    ]
    with pytest.raises(ValueError, match="not a range"):
        workbooks.ranges("the last column")


def book(*rows, title="Sheet"):
    made, saved = openpyxl.Workbook(), io.BytesIO()
    made.active.title = title
    for row in rows:
        made.active.append(row)
    made.save(saved)
    return saved.getvalue()


def test_only_the_answer_cells_are_compared():
    right = book(["a", 1], ["b", 2])
    assert workbooks.differences(right, book(["x", 1.001], ["y", "2"]), [("", "B1:B1000000")]) == []
    assert workbooks.differences(right, book(["a", 1], ["b", 2], [0, 3]), [("", "B:B")]) == ["Sheet!B3 is 3, not None"]
    assert workbooks.differences(right, book(["a", "=0+1"]), [("Sheet", "B1")]) == ["Sheet!B1 is None, not 1"]
    assert workbooks.differences(right, book(title="Other"), [("", "B1")]) == ["the output has no sheet 'Sheet'"]
    assert "not a readable" in workbooks.differences(right, b"text", [("", "B1")])[0]
    with pytest.raises(ValueError, match="no sheet 'Gone'"):
        workbooks.differences(right, right, [("Gone", "B1")])
