"""The gate on a greedy model, which repeats itself exactly and which any edit throws on a few items."""

import random

import pytest

from pytest_skillopt.core.types import Skill
from pytest_skillopt.skills.wordings import restyled
from tests.support.desk_model import skill, without

HARMLESS = {
    "comment": skill() + "<!-- checked -->\n",
    "title": skill(heading="# Help desk"),
    "version": skill() + "Version 2\n",
    "blank line": skill().replace("# Desk\n\n", "# Desk\n"),
}


def thrown(text, _):
    return "Hmm." if random.Random(text).random() < 0.5 else None


def test_restyling_gives_a_new_text_each_time_and_leaves_code_alone():
    code = "```python\ndef f():\n\n\n    pass\n```"
    texts = [restyled(Skill(f"One.\n\n{code}\n\nTwo.\n", "---\nname: a\n---\n"), n).text for n in range(1, 18)]
    assert len(set(texts)) == 17
    assert all(text.startswith("---\nname: a\n---\n<!--") and code in text for text in texts)
    assert {text.partition("One.")[2].partition("`")[0] for text in texts} == {"\n", "\n\n", "\n\n\n"}


@pytest.mark.parametrize("edited", HARMLESS.values(), ids=HARMLESS)
def test_an_item_that_any_edit_flips_is_flaky(desk, edited):
    desk.record()
    recorded, exact = desk.calls[0][1], edited.partition("---\n\n")[2]
    desk.answers["test0 about parcels"] = lambda text, _: None if text == recorded else "Hmm."
    desk.answers["test0 about returns"] = lambda text, _: "Hmm." if text.strip() == exact.strip() else thrown(text, _)
    desk.write_skill(edited)
    assert (desk.gate().ret, desk.result["decision"]["ship"]) == (0, "yes")
    assert desk.changes == {"test-parcels-0": "flaky", "test-returns-0": "flaky"}

    desk.write_skill(without("refunds"))
    assert (desk.gate().ret, desk.result["gate"]["regressions"]) == (1, ["test-refunds-0", "test-refunds-1"])


def test_a_target_that_no_comment_suits_is_rerun_on_the_exact_text(desk):
    desk.answers["about"] = lambda text, _: "Cannot parse that." if "<!--" in text else None
    desk.record()
    desk.write_skill(without("refunds"))
    ran = desk.gate()
    assert (ran.ret, desk.result["gate"]["regressions"]) == (1, ["test-refunds-0", "test-refunds-1"])
    ran.stdout.fnmatch_lines(["  caveat: *reruns used the exact text."])
