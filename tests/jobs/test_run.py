"""Resuming needs the journal and the manifest, and nothing that is only shown."""

import pytest

from pytest_skillopt.core.errors import Stopped, StopReason
from tests.support.hidden_rules import HiddenRules
from tests.support.in_process import train
from tests.support.project import write_suite

TASK = HiddenRules()


def down_on_the_test_split(role, system, user):
    if "Question test" in user and "KB-" in system:
        raise Stopped(StopReason.BACKEND, "down")
    return TASK.reply(role, system, user)


@pytest.mark.parametrize("damage", [b'{"format": 1, "us', b'{"usage_total": {"target": 5}}', b"[]", b"\xff\x00"])
def test_a_run_resumes_with_every_other_file_damaged(tmp_path, damage):
    suite = write_suite(tmp_path / "desk")
    stopped = train(suite, down_on_the_test_split, use_cache=False)
    for path in stopped.folder.path.rglob("*"):
        if path.is_file() and not path.name.startswith(("manifest", "calls-")):
            path.write_bytes(damage)
    resumed = train(suite, TASK.reply, use_cache=False)
    assert (stopped.exit_code, resumed.exit_code, resumed.folder.path) == (2, 0, stopped.folder.path)
    assert {"Question test" in request.messages[-1]["content"] for _, request in resumed.calls} == {True}


def test_what_was_paid_before_is_still_counted_when_the_live_state_is_damaged(tmp_path):
    suite = write_suite(tmp_path / "desk")
    stopped = train(suite, down_on_the_test_split)
    before = stopped.result["usage"]["target"]["calls"]
    stopped.folder.write("phases/live.json", "{")
    result = train(suite, TASK.reply).result
    assert result["usage_total"]["target"]["calls"] == before + result["usage"]["target"]["calls"]
