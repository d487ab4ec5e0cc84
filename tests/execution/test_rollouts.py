"""No check holds up a time budget."""

import threading

from pytest_skillopt.checks import CHECKS
from pytest_skillopt.core import limits


def test_a_time_budget_ends_the_run_while_a_regex_still_backtracks(desk, monkeypatch):
    regex, running, over = CHECKS["regex"], [], threading.Event()
    search = regex.holds

    def backtrack_until_the_test_ends(check, answer):
        running.append(check)
        for _ in range(600):
            if over.is_set():
                break
            try:
                search(check, answer)
            except TimeoutError:
                continue
        running.pop()
        return True, ""

    monkeypatch.setattr(limits, "REGEX_SECONDS", 0.05)
    monkeypatch.setattr(regex, "holds", backtrack_until_the_test_ends)
    desk.answers["Question"] = lambda *_: "a" * 50 + "!"
    desk.edit_items(lambda items: [item.update(checks=[{"type": "regex", "value": "^(a|aa)+$"}]) for item in items])
    try:
        ran = desk.gate("--skillopt-max-time=2")
        assert (ran.ret, desk.result["stop_reason"]) == (2, "budget_time")
        # On a loaded machine the budget may end before the first check starts.
        assert len(running) == 1 or not desk.calls
    finally:
        over.set()
