"""Which items are copies, and what `check` says of them and of items that test nothing."""

import pytest

from pytest_skillopt import Check, Item
from pytest_skillopt.cli.main import main
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.suites.copies import find_copies, originals, task_of
from tests.support import hidden_rules
from tests.support.project import write_suite

LONG = "My kettle came with a cracked lid and I would like to have my money back"


def item(key, prompt, wanted="KB-11"):
    return Item(key, prompt, (Check("contains", wanted),))


def test_where_an_item_came_from_does_not_make_it_another_task_for_any_agent():
    def task(**extra):
        return task_of(Item("a", "Refund?", extra=extra, agent="program"), Settings())

    assert task(family="f", written_by="m", harvested={"line": 3}, level=1) == task(level=1) != task(level=2)


def found(**splits):
    return originals(find_copies(splits, Settings()))


@pytest.mark.parametrize(
    ("one", "other", "wanted", "is_copy"),
    [
        ("Refund?", "refund.", "other", True),
        ("我想退货", "我想退货。", "KB-11", True),
        (LONG, f"{LONG} please", "KB-11", True),
        (LONG, LONG.replace("would", "would not"), "other", False),
        ("What is 2+3?", "What is 2*3?", "other", False),
        ("Refund my kettle", "Refund my toaster", "KB-11", False),
    ],
)
def test_a_copy_asks_the_same_and_a_near_copy_also_wants_the_same(one, other, wanted, is_copy):
    assert found(test=[item("a", one), item("b", other, wanted)]) == ({"b": "a"} if is_copy else {})


def test_items_that_fill_in_the_suites_template_are_not_copies_but_a_cluster_in_one_split_is():
    def filled(split):
        return [item(f"{split}{n}", f"{LONG} for order {split}{n}") for n in range(12)]

    assert found(train=filled("train"), test=filled("test")) == {}
    assert found(train=[item("other", "Where is my parcel?")], test=filled("test")) == {
        f"test{n}": "test0" for n in range(1, 12)
    }


def test_one_question_about_many_records_is_told_apart_by_the_record():
    def about(key, number, ending=""):
        return Item(key, "Who is it?", (Check("contains", "x"),), f"a{number} b{number} c{number} d{number} {ending}")

    assert found(train=[about(f"t{n}", n) for n in range(30)], test=[about("copy", 25, "too")]) == {"copy": "t25"}


def test_check_names_each_copy_and_the_items_that_pass_with_no_answer(tmp_path, capsys):
    splits = hidden_rules.splits(train=2, val=2, test=4)
    suite = write_suite(tmp_path / "desk", splits)
    assert main(["check", "--strict", str(suite)]) == 0

    splits["test"] += [{**splits["test"][0], "id": f"again-{n}"} for n in range(5)]
    splits["test"].append({**splits["train"][0], "id": "leak", "prompt": splits["train"][0]["prompt"] + "."})
    splits["val"].append(
        {"id": "idle", "prompt": "Promise me.", "checks": [{"type": "not_contains", "value": "swear"}]}
    )
    assert main(["check", "--strict", str(write_suite(suite, splits))]) == 4
    said = capsys.readouterr().out
    assert said.count("is a copy or a near copy of test item 'test-refunds-0'") == 5
    assert "test item 'leak' is nearly the same as train item 'train-refunds-0'" in said
    assert "passes every check of 1 item (idle), so they may pass with no skill at all" in said
    assert "0 errors, 7 warnings" in said
