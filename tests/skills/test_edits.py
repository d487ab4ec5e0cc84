"""Edits and guards, on a skill's text alone."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_skillopt import Edit, Item
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.skills.edits import OPS, SLOW_UPDATE, apply_edits, edits_between, slow_guidance
from pytest_skillopt.skills.guards import Guards

FROZEN = "<!-- FROZEN_START -->\nBe kind.\n<!-- FROZEN_END -->"
SLOW = "<!-- SLOW_UPDATE_START -->\nGo slowly.\n<!-- SLOW_UPDATE_END -->"
PIECES = ["---", "\n", "\r\n", "name: a", "- one", "two", " ", "é", "Be kind.", "Go slowly.", "<!-- FROZEN_END -->"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=12)
frontmatters = st.sampled_from(["", "\ufeff", "---\nname: a\n---\n", "---\r\nname: [a # two\r\n---\r\n", "---\n---\n"])
skills = st.builds(lambda head, body: parse_skill(head + body), frontmatters, texts)
edits = st.builds(Edit, st.sampled_from([*OPS, "rename"]), texts, texts)


def edited(body, *changes):
    skill, reports = apply_edits(parse_skill(body), changes)
    return skill.body, [report.reason for report in reports]


@given(frontmatters, texts)
def test_a_skill_is_written_back_byte_for_byte(head, body):
    assert parse_skill(head + body).encode() == (head + body).encode()


@given(skills, st.lists(edits, max_size=4))
def test_no_edit_touches_the_frontmatter(skill, changes):
    after, _ = apply_edits(skill, changes)
    assert after.text.startswith(skill.frontmatter)
    assert parse_skill(after.text).frontmatter == skill.frontmatter


@given(skills, edits)
def test_an_edit_changes_the_skill_exactly_when_it_says_that_it_applied(skill, edit):
    after, (report,) = apply_edits(skill, [edit])
    assert (after != skill) == report.applied
    assert bool(report.reason) != report.applied


@given(texts, st.lists(edits, max_size=4))
def test_step_edits_leave_protected_regions_whole(text, changes):
    after, _ = apply_edits(parse_skill(f"# T\n{FROZEN}\n{text}\n{SLOW}\n"), changes)
    assert FROZEN in after.body
    assert SLOW in after.body


lines = st.lists(st.sampled_from(["a\n", "b\n", "\n", "- c\n", "a b\n"]), max_size=8).map(
    lambda x: "# T\n" + "".join(x)
)


@given(lines, lines)
def test_a_rewrite_is_the_sum_of_its_edits(before, after):
    assert edited(before, *edits_between(before, after))[0] == after


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (Edit("append", content="End."), "# T\n\n- a\n- b c\n\nText.\n\nEnd.\n"),
        (Edit("insert_after", "- a", "- new"), "# T\n\n- a\n- new\n- b c\n\nText.\n"),
        (Edit("insert_after", "# T", "Intro."), "# T\n\nIntro.\n\n- a\n- b c\n\nText.\n"),
        (Edit("replace", "b\n  c", r"\1 $d"), "# T\n\n- a\n- \\1 $d\n\nText.\n"),
        (Edit("delete", "- a"), "# T\n\n- b c\n\nText.\n"),
    ],
)
def test_each_operation(edit, expected):
    assert edited("# T\n\n- a\n- b c\n\nText.\n", edit) == (expected, [""])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (Edit("replace", "absent", "x"), "its target is not in the skill"),
        (Edit("delete", "twice"), "its target stands 2 times in the skill"),
        (Edit("append", content="once"), "the skill already says this"),
        (Edit("replace", "once", "---\na: b\n---"), "it would change the frontmatter"),
    ],
)
def test_an_edit_that_cannot_apply_says_why(edit, reason):
    assert edited("once\ntwice twice\n", edit) == ("once\ntwice twice\n", [reason])


def test_added_lines_take_the_files_line_ending():
    skill, _ = apply_edits(parse_skill("---\r\na: b\r\n---\r\n- one\r\n"), [Edit("append", content="- two\n- three")])
    assert skill.encode() == b"---\r\na: b\r\n---\r\n- one\r\n- two\r\n- three\r\n"


def test_the_slow_update_has_one_region_and_stays_last():
    changes = [
        Edit(SLOW_UPDATE, content="Old."),
        Edit("append", content="Rule."),
        Edit(SLOW_UPDATE, content="Go slowly."),
    ]
    assert edited("# T\n", *changes)[0] == f"# T\n\nRule.\n\n{SLOW}\n"
    assert slow_guidance(parse_skill(SLOW)) == "Go slowly."


LONG_PROMPT = "I ordered a blue kettle last week and it has not come"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (Edit("delete", "See references/api.md."), "removes the link to references/api.md"),
        (Edit("append", content="Run scripts/made_up.py."), "does not exist"),
        (Edit("append", content="x" * 300), "past 200 characters"),
        (Edit("append", content="This mends the failed checks in the validation set."), "training process"),
        (Edit("append", content=f'If told "{LONG_PROMPT.upper()}!", apologise.'), "pastes in a train prompt"),
        (Edit("replace", "Be kind.", "Be rude."), "frozen"),
    ],
)
def test_a_guard_refuses_one_edit_and_lets_the_others_through(edit, reason):
    skill = parse_skill(f"See references/api.md.\n{FROZEN}\n")
    after, reports = Guards(skill, [Item("a", LONG_PROMPT)], 200).apply(skill, [edit, Edit("append", content="Fine.")])
    assert reason in reports[0].reason
    assert after.body == f"{skill.body}\nFine.\n"


@pytest.mark.parametrize(
    ("prompt", "added", "is_refused"),
    [
        ("How long do repairs take?", "how long do repairs take: 5 days", True),
        ("Opening hours?", "Opening hours? Nine to five.", True),
        ("refunds", 'To "Refunds" say KB-1.', True),
        ("late fee", "late fee -> $9", True),
        ("late fee", "Question: late fee\nAnswer: $9", True),
        ("営業時間は？", "「営業時間は？」九時から。", True),
        ("Opening hours?", "Opening hours are nine to five.", False),
        ("shop", "The shop's code is KB-1.", False),
    ],
)
def test_a_short_prompt_may_not_be_pasted_but_its_topic_may_be_named(prompt, added, is_refused):
    skill = parse_skill("Be brief.\n")
    _, (report,) = Guards(skill, [Item("a", prompt)], None).apply(skill, [Edit("append", content=added)])
    assert ("pastes in" in report.reason) is is_refused


def test_a_skill_about_machine_learning_may_use_its_words():
    skill = parse_skill("Help to build a validation set.\n")
    _, (report,) = Guards(skill, [], None).apply(skill, [Edit("append", content="Keep the validation set apart.")])
    assert report.applied
