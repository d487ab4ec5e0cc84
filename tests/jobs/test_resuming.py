"""Stopping a run in every way, and going on with the same command."""

import json
import random
import signal
import subprocess
import threading

import pytest

from pytest_skillopt.execution.options import Limits
from tests.support import hidden_rules
from tests.support.faults import QUICK_RETRIES
from tests.support.hidden_rules import HiddenRules
from tests.support.in_process import train
from tests.support.project import OPENAI, SCRIPTED, write_suite
from tests.support.server import Raw

TASK = HiddenRules(clutter=True, noise=0.05)
IN_FLIGHT = 4
FLAGS = (*OPENAI, f"--skillopt-concurrency={IN_FLIGHT}", "--skillopt-no-cache")


def start(project, *flags):
    command = [*project.python(), "-m", "pytest", "--skillopt-train", "suites", *flags]
    return subprocess.Popen(command, cwd=project.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def stop_at(project, server, call_number, how, *flags):
    """Start the run and send it a signal while that call waits for its reply."""
    reached, over, last = threading.Event(), threading.Event(), len(server.calls) + call_number

    def respond(call):
        if len(server.calls) >= last:
            reached.set()
            over.wait(120)
        return TASK(call)

    server.respond = respond
    process = start(project, *FLAGS, *flags)
    try:
        assert reached.wait(120)
        process.send_signal(how)
        output = process.communicate(timeout=60)[0]
    finally:
        process.kill()
        over.set()
    server.respond = TASK
    return process.returncode, output


@pytest.fixture
def undisturbed(tmp_path):
    return train(write_suite(tmp_path / "other" / "desk"), TASK.reply, concurrency=IN_FLIGHT)


def test_a_run_killed_at_random_points_resumes_to_the_same_skill(project, server, undisturbed):
    project.suite()
    kills = [random.Random(seed).randrange(10, len(undisturbed.calls) // 4) for seed in range(4)]
    for call_number in kills:
        assert stop_at(project, server, call_number, signal.SIGKILL)[0] == -signal.SIGKILL
    ran = project.train(*FLAGS)

    assert (ran.ret, len(project.runs())) == (0, 1)
    ran.stdout.fnmatch_lines(["desk: resuming *"])
    assert project.best_skill() == undisturbed.skill
    assert project.result()["held_out"] == undisturbed.result["held_out"]
    asked = [json.dumps(call.body) for call in server.calls_to("target")]
    assert len(asked) - len(set(asked)) <= IN_FLIGHT * len(kills)


@pytest.mark.parametrize(("workers", "sent"), [("0", signal.SIGINT), ("2", signal.SIGINT), ("0", signal.SIGTERM)])
def test_ctrl_c_does_not_wait_for_calls_and_leaves_a_report(project, server, undisturbed, workers, sent):
    project.suite()
    code, output = stop_at(project, server, 70, sent, "-n", workers)
    assert (code, project.result()["stop_reason"]) == (2, "interrupted")
    assert "Traceback" not in output
    assert "run the same command again" in output
    assert (project.runs()[0] / "report.md").is_file()
    assert project.train(*FLAGS).ret == 0
    assert (len(project.runs()), project.best_skill()) == (1, undisturbed.skill)


def test_an_outage_stops_the_run_and_it_resumes(project, server, undisturbed):
    project.suite()
    project.pytester.makeconftest(QUICK_RETRIES)
    server.respond = lambda call: Raw(503) if len(server.calls) > 40 else TASK(call)
    assert project.train(*FLAGS).ret == 2
    assert (project.result()["stop_reason"], project.result()["held_out"]) == ("backend", None)
    server.respond = TASK
    assert project.train(*FLAGS).ret == 0
    assert (len(project.runs()), project.best_skill()) == (1, undisturbed.skill)


@pytest.mark.parametrize("changed", ["skill", "val items", "config"])
def test_a_change_starts_a_new_run_and_says_why(tmp_path, changed):
    suite, notes = write_suite(tmp_path / "desk"), []
    stopped = train(suite, TASK.reply, limits=Limits(calls=70))
    changes = {
        "skill": {"skill": "Another skill."},
        "val items": {"splits": hidden_rules.splits(val=2)},
        "config": {"train": {"seed": 1}},
    }
    again = train(
        write_suite(suite, **changes[changed]), TASK.reply, listeners=[lambda e: notes.append(e.data.get("text"))]
    )
    assert again.folder.path != stopped.folder.path
    assert f"starting a new run: the {changed} changed since {stopped.folder.path.name} stopped" in notes


def test_resuming_several_suites_pays_for_no_finished_one_again(project):
    for name in ("first", "second"):
        project.suite(name)
    flags = (*SCRIPTED, "--skillopt-no-cache", "--skillopt-max-calls=300")
    assert (project.train(*flags).ret, project.result("first")["status"]) == (2, "completed")
    assert project.train(*flags).ret == 0
    assert (len(project.runs("first")), project.result("first")["usage"]["target"]["calls"]) == (1, 0)
    project.train(*flags)
    assert project.result("first")["usage"]["target"]["calls"] > 0


def test_two_runs_at_once_keep_apart(project, server, undisturbed):
    project.suite()
    second_started = threading.Event()
    first_wave = threading.Barrier(2, action=second_started.set, timeout=120)

    def respond(call):
        if not second_started.is_set():
            first_wave.wait()
        return TASK(call)

    server.respond = respond
    processes = [start(project, *OPENAI, "--skillopt-concurrency=1") for _ in range(2)]
    outputs = [process.communicate(timeout=300)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert [(run / "best_skill.md").read_text() for run in project.runs()] == [undisturbed.skill] * 2
