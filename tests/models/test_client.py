"""Each fault ends in the undisturbed result, or in a clean exit 2 from which the same command reaches it."""

import json
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing

import pytest

from pytest_skillopt import Reply
from pytest_skillopt.execution.cache import CallStore
from tests.support import hidden_rules
from tests.support.faults import (
    KEYS,
    QUICK_RETRIES,
    SPLITS,
    TASK,
    Undisturbed,
    assert_clean_stop,
    assert_no_key,
    stored_keys,
)
from tests.support.project import OPENAI
from tests.support.server import Raw, completion

ANTHROPIC = ("--skillopt-target=anthropic:target", "--skillopt-optimizer=anthropic:optimizer")


@pytest.fixture(autouse=True)
def jittered_calls(server):
    """A fixed latency hides races, and a test that reached no model has shown nothing."""
    server.jitter = 0.02
    yield
    assert server.calls, "no call was made"


@pytest.fixture
def undisturbed(project, server):
    project.suite(splits=SPLITS)
    project.pytester.makeconftest(QUICK_RETRIES)
    return Undisturbed.once()


def error(status, message, **headers):
    """Some proxies repeat the key in their errors."""
    return Raw(status, {"error": {"message": f"{message} (keys {', '.join(KEYS)})"}}, headers)


def refusal(call):
    raw = completion(call, "I will not.")
    if "choices" in raw.body:
        raw.body["choices"][0]["message"].update(content=None, refusal="I will not.")
    else:
        raw.body["stop_reason"] = "refusal"
    return raw


def cut_mid_reply(call):
    raw = completion(call, TASK(call))
    raw.cut = True
    return raw


BAD_REPLIES = {
    "cut mid-reply": cut_mid_reply,
    "empty": lambda call: "",
    "refused": refusal,
    "cut off": lambda call: completion(call, "Please s", cut_off=True),
    "not JSON": lambda call: Raw(200, b"<html>Gateway</html>"),
    "no choices": lambda call: Raw(200, {}),
}


class Seeded:
    """Which attempts fail depends on the request and its attempt's number, never on timing."""

    def __init__(self, faults, share, most=3):
        self.faults, self.share, self.most = faults, share, most
        self.attempts, self.injected = Counter(), Counter()

    def __call__(self, call):
        request = call.system + call.user
        self.attempts[request] += 1
        draw = random.Random(f"{self.attempts[request]}{request}")
        if self.attempts[request] > self.most or draw.random() >= self.share:
            return TASK(call)
        name = draw.choice(sorted(self.faults))
        self.injected[name] += 1
        return self.faults[name](call)


@pytest.mark.parametrize("arguments", [(*OPENAI, "-n2"), ANTHROPIC], ids=["openai on workers", "anthropic"])
def test_a_fifth_of_calls_failing_changes_nothing(project, server, undisturbed, arguments):
    faults = {status: lambda call, status=status: error(status, "busy") for status in (429, 500, 529)}
    server.respond = seeded = Seeded(faults, 0.2)
    ran = project.train(*arguments, "--junitxml=junit.xml")
    undisturbed.assert_reached(project, ran)
    assert set(seeded.injected) == set(faults)
    assert_no_key(project, ran)


@pytest.mark.parametrize("models", [OPENAI, ANTHROPIC], ids=["openai", "anthropic"])
def test_broken_replies_are_asked_for_again_and_never_scored(project, server, undisturbed, models):
    server.respond = seeded = Seeded(BAD_REPLIES, 1, most=1)
    undisturbed.assert_reached(project, project.train(*models))
    assert set(seeded.injected) == set(BAD_REPLIES)


def test_a_hung_call_is_dropped_and_made_again(project, server, undisturbed):
    first, over = iter([True]), threading.Event()

    def respond(call):
        if next(first, False):
            over.wait(600)
        return TASK(call)

    server.respond = respond
    try:
        ran = project.train(*OPENAI, "--skillopt-set=env.exec_timeout=5")
        assert server.in_flight >= 1
    finally:
        over.set()
    undisturbed.assert_reached(project, ran)


@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (lambda call: error(429, "insufficient_quota"), "out of quota"),
        (cut_mid_reply, "cannot reach"),
    ],
    ids=["quota", "connections cut"],
)
def test_a_back_end_that_fails_mid_run_stops_it_and_nothing_is_paid_twice(project, server, undisturbed, failure, said):
    def respond(call):
        return failure(call) if "Question test" in call.user and "KB-" in call.system else TASK(call)

    server.respond = respond
    ran = project.train(*OPENAI, "--junitxml=junit.xml")
    assert_clean_stop(ran, said)
    assert_no_key(project, ran)

    server.respond, server.calls = TASK, []
    undisturbed.assert_reached(project, project.train(*OPENAI), resumed=True)
    assert {"Question test" in call.user for call in server.calls} == {True}


def test_a_prompt_over_the_context_window_is_an_error_that_is_not_retried(project, server, undisturbed):
    def respond(call):
        too_long = "test0 about parcels" in call.user
        return error(400, "context_length_exceeded") if too_long else "KB-11 KB-12 KB-13 KB-14 KB-15 KB-16"

    server.respond = respond
    command = ("--skillopt-eval=suites", OPENAI[0], "--junitxml=junit.xml")
    ran = project.pytest(*command)
    assert_clean_stop(ran, "the prompt is too long")
    ran.assert_outcomes(passed=2 * len(SPLITS["test"]) - 2, errors=2)
    assert len(server.calls) == len(SPLITS["test"])
    assert_no_key(project, ran)

    server.respond = lambda call: "KB-12"
    assert project.pytest(*command).ret == 0
    assert len(server.calls) == len(SPLITS["test"]) + 1


def test_a_damaged_cache_costs_calls_and_changes_nothing(project, server, undisturbed):
    undisturbed.assert_reached(project, project.train(*OPENAI))
    (cache,) = project.path.glob("outputs/.cache/*.sqlite")
    with closing(sqlite3.connect(cache)) as database, database:
        changed = database.execute(
            "UPDATE calls SET reply = replace(reply, 'KB-11', 'KB-99') WHERE reply LIKE '%KB-11%'"
        )
        assert changed.rowcount
    server.calls.clear()
    undisturbed.assert_reached(project, project.train(*OPENAI))
    assert any("refunds" in call.user for call in server.calls_to("target"))

    cache.write_bytes(random.Random(0).randbytes(20_000))
    ran = project.train(*OPENAI)
    undisturbed.assert_reached(project, ran)
    ran.stdout.fnmatch_lines(["  caveat: outputs/.cache/calls-v1.sqlite was damaged, and is set aside as *"])


@pytest.mark.parametrize("how", ["ctrl-c", "401"])
def test_a_stop_with_replies_on_their_way_from_workers_loses_no_stored_reply(project, server, how):
    cache = project.path / "outputs/.cache"
    with closing(CallStore(cache)) as store:
        store.put("another suite's", Reply("Hello"))
    project.suite(splits={"test": hidden_rules.items("test", 40)})
    server.jitter, reached = 0.05, threading.Event()

    def respond(call):
        if len(server.calls) >= 100:
            reached.set()
        if how == "ctrl-c" and len(server.calls) > 300:
            threading.Event().wait(30)  # However late the signal comes, the run is not over.
        return error(401, "no") if how == "401" and reached.is_set() else TASK(call)

    server.respond = respond
    command = [*project.python(), "-m", "pytest", "--skillopt-eval=suites", OPENAI[0], "-n2"]
    with subprocess.Popen(command, cwd=project.path, stdout=subprocess.DEVNULL) as process:
        assert reached.wait(120)
        if how == "ctrl-c":
            process.send_signal(signal.SIGINT)
    journal = stored_keys(project.runs()[-1] / "logs")
    assert (process.returncode, stored_keys(cache)) == (2, journal | {"another suite's"})
    assert len(journal) >= 100 - 16
    assert project.result()["usage"]["target"]["output_tokens"] == len(journal) * (len("I am not sure.") // 4 + 1)


def test_a_stopped_run_in_a_newer_format_is_left_alone(project, server, undisturbed):
    server.respond = lambda call: error(402, "pay") if call.model == "optimizer" else TASK(call)
    assert project.train(*OPENAI).ret == 2
    (newer,) = project.runs()
    for path in (newer / "manifest.json", newer / "result.json"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    before = {path: path.read_bytes() for path in newer.rglob("*") if path.is_file()}

    server.respond = TASK
    ran = project.train(*OPENAI)
    undisturbed.assert_reached(project, ran)
    ran.stdout.fnmatch_lines(["*starting a new run*format 99*Upgrade pytest-skillopt*"])
    assert before == {path: path.read_bytes() for path in newer.rglob("*") if path.is_file()}


@pytest.mark.parametrize("kilobytes", [4, 120, 450])
def test_a_full_disk_stops_the_run(project, server, undisturbed, kilobytes):
    """A real file system of that size, mounted where only the command sees it."""
    (project.path / "outputs").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={kilobytes}k tmpfs outputs"
    if not shutil.which("unshare") or subprocess.run([*private, mount], check=False).returncode:
        pytest.skip("needs `unshare` and leave to make a mount namespace")
    script = f'{mount} && "$@"; code=$?; cp -a outputs left; exit $code'
    command = [sys.executable, "-m", "pytest", "--skillopt-train", "suites", *OPENAI]
    assert_clean_stop(project.pytester.run(*private, script, "sh", *command, timeout=400), "Free space")

    (project.path / "left").replace(project.path / "outputs")
    undisturbed.assert_reached(project, project.train(*OPENAI))


def test_one_broken_suite_loses_no_other_and_all_share_the_limit(project, server, undisturbed):
    project.suite("other", SPLITS, hidden_rules.SKILL.replace("desk", "other") + "\nBe brief.\n")
    project.suite("broken", SPLITS, hidden_rules.SKILL.replace("desk", "broken") + "\nBroken.\n")
    together, first_wave = threading.Barrier(3, timeout=60), iter(range(3))
    peaks = []

    def respond(call):
        if next(first_wave, None) is not None:
            together.wait()
            threading.Event().wait(0.3)
            peaks.append(server.most_in_flight)
        return error(402, "pay") if "Broken." in call.user else TASK(call)

    server.respond = respond
    ran = project.train(*OPENAI, "--skillopt-concurrency=3")
    assert_clean_stop(ran, "out of quota")
    assert peaks[0] == 3
    assert [project.result(name)["status"] for name in ("broken", "desk", "other")] == ["stopped", *["completed"] * 2]
    assert project.best_skill() == undisturbed.best_skill
