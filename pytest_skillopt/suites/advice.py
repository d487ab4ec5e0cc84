"""What `pytest-skillopt check` warns of in a suite that can be run."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count as counting

from pytest_skillopt.checks.answers import ANSWER_CHECKS
from pytest_skillopt.checks.base import comparable
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Check, Item, Rollout, Status
from pytest_skillopt.evidence.statistics import ALPHA, sign_test
from pytest_skillopt.suites.copies import exact_leaks, find_copies, near_leaks
from pytest_skillopt.suites.splits import FEWEST_TO_SPLIT, is_runnable

#: Splits smaller than these are worth a word.
ENOUGH_TEST_ITEMS, ENOUGH_VAL_ITEMS = 30, 10
#: The fewest items that must go from failing to passing, with none going back, for a verdict of "improved".
FEWEST_WINS = next(wins for wins in counting(1) if sign_test(wins, 0) < ALPHA)
NO_ANSWER = "I do not know."


def item_advice(suite: Suite) -> Iterator[str]:
    yield from _copy_advice(suite)
    yield from _idle_advice(suite)
    for item in suite.items:
        if given := next(filter(None, (_given_away(item, check) for check in item.checks)), None):
            yield (
                f'{item.place}: item {item.id!r}: the expected answer "{one_line(given, 60)}" is written in the '
                "prompt, so repeating the prompt passes that check."
            )


def _copy_advice(suite: Suite) -> Iterator[str]:
    named = {leak.item.id for leak in exact_leaks(suite.splits, suite.settings)}  # These are errors already.
    for leak in near_leaks(suite.splits, suite.settings):
        named.add(leak.item.id)
        yield f"{leak.describe('nearly the same as')} Reword one, or keep both in one split."
    for copy in find_copies(suite.splits, suite.settings):
        if copy.item.id not in named and (copy.split == "test" or suite.unsplit):
            yield f"{copy.describe('a copy or a near copy of')} It adds nothing to a verdict. Reword it or remove it."


def _idle_advice(suite: Suite) -> Iterator[str]:
    idle = [item for item in suite.items if _passes_with_no_answer(item)]
    if idle:
        names = one_line(", ".join(item.id for item in idle), 200)
        yield (
            f'{idle[0].place}: the answer "{NO_ANSWER}" passes every check of {count(len(idle), "item")} ({names}), so '
            "they may pass with no skill at all. Add a check of what a good answer holds; "
            "--skillopt-compare no-skill tries each check on the model."
        )


def _passes_with_no_answer(item: Item) -> bool:
    checks = [check for check in item.checks if not check.skip]
    # The second answer spares an item for which the first is right.
    return bool(checks) and all(_passes(check, answer) for answer in (NO_ANSWER, "Hello.") for check in checks)


def _passes(check: Check, answer: str) -> bool:
    if check.type not in ANSWER_CHECKS:
        return False
    try:
        ANSWER_CHECKS[check.type].validate(check)
    except ValueError:  # That is an error of its own.
        return False
    return ANSWER_CHECKS[check.type].test(check, Rollout(answer)).status is Status.PASSED


def _given_away(item: Item, check: Check) -> str:
    """The context is not searched: answers are rightly drawn from it."""
    if check.skip or check.type not in ("contains", "contains_all", "contains_any", "equals"):
        return ""
    texts = check.value if isinstance(check.value, list) and check.type != "equals" else [check.value]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        return ""
    prompt = comparable(item.prompt, check)
    found = [text for text in texts if _stands_in(comparable(text, check), prompt)]
    return found[0] if found and (check.type == "contains_any" or len(found) == len(texts)) else ""


def _stands_in(text: str, prompt: str) -> bool:
    """As a whole word, in scripts that have spaces."""
    return text in prompt and bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])", prompt))


def size_advice(suite: Suite) -> Iterator[str]:
    val, test = (sum(map(is_runnable, suite.splits[split])) for split in ("val", "test"))
    where = f"{suite.root}: "
    if suite.is_small:
        yield where + (
            f"too few items to hold any out, so training uses all of them and gives no held-out verdict. That takes "
            f"{FEWEST_TO_SPLIT} items that can be run, {FEWEST_WINS} of them new to the skill."
        )
    elif not test:
        yield where + "there are no test items to run, so training gives no held-out verdict."
    elif test < FEWEST_WINS:
        yield where + (
            f"the test split is too small to show any gain: it has {count(test, 'item')}, and even a gain of "
            f"100 points needs {FEWEST_WINS}. With {ENOUGH_TEST_ITEMS}, it could show {_points(ENOUGH_TEST_ITEMS)}."
        )
    elif test < ENOUGH_TEST_ITEMS:
        yield where + (
            f"the test split is small: its {test} items can show only a gain of {_points(test)} or more "
            f"({FEWEST_WINS} items fixed and none broken)."
        )
    if 0 < val < ENOUGH_VAL_ITEMS:
        yield where + (
            f"the val split is small: with {count(val, 'item')}, training sees no gain under {100 / val:.0f} points, "
            "and one lucky answer decides an edit."
        )


def _points(items: int) -> str:
    return f"{100 * FEWEST_WINS / items:.0f} points"
