"""How the plugin behaves as a part of pytest."""

import json
import re
import time

import pytest

from tests.support import hidden_rules
from tests.support.project import EXAMPLES, OPENAI, SCRIPTED

EVALUATE = ("--skillopt-eval", "suites")


def test_with_no_flag_the_plugin_is_inert(project):
    project.fresh_interpreters = True
    project.suite()
    project.pytester.makepyfile(
        """
        import sys

        def test_nothing_heavy_is_loaded():
            assert not {"openai", "anthropic", "pydantic", "yaml", "pytest_skillopt.core"} & set(sys.modules)
        """
    )
    project.pytest().assert_outcomes(passed=1)
    assert not (project.path / "outputs").exists()


def test_a_job_leaves_its_process_as_it_was_and_the_users_asserts_rewritten(project):
    suite = project.suite()
    (suite / "conftest.py").write_text(
        "try:\n    assert 1 + 1 == 3\nexcept AssertionError as error:\n    print(error)\n"
    )
    script = """
import gc, sys, pytest
before = gc.get_threshold()
pytest.main(["--skillopt-eval=suites", "--skillopt-target=scripted", "-s"])
print("restored:", gc.get_threshold() == before, gc.get_freeze_count())
print("rewritten:", "@pytest_ar" in vars(sys.modules["pytest_skillopt.jobs.run"]))
"""
    ran = project.pytester.runpython_c(script)
    ran.stdout.fnmatch_lines(["*assert (1 + 1) == 3", "restored: True 0", "rewritten: False"])


def test_a_failed_checks_teardown_output_is_shown(project):
    project.suite()
    project.pytester.makepyfile(tidy="def pytest_runtest_teardown():\n    print('tidied up')\n")
    ran = project.pytest("--skillopt-eval=suites", *SCRIPTED, "-x", "-p", "tidy")
    ran.stdout.fnmatch_lines(["*Captured stdout teardown*", "tidied up"])


def test_every_check_is_collected_with_a_readable_id_and_its_splits_marker(project):
    project.suite()
    project.pytester.makepyfile("def test_unrelated(): assert False")
    everything = project.pytest("--skillopt-train", "--co", "-q")
    everything.stdout.fnmatch_lines(["80 tests collected*"])
    assert "suites/desk/train/items.json::train-refunds-0::contains[KB-11]" in everything.outlines
    marked = project.train("--co", "-q", "-m", "skillopt_val and not skillopt_test", "-k", "not_contains")
    assert [line for line in marked.outlines if "::" in line] == [
        f"suites/desk/val/items.json::val-{topic}-0::not_contains[guarantee]" for topic in hidden_rules.TOPICS
    ]
    assert not (project.path / "outputs").exists()


def test_a_failure_shows_the_prompt_the_answer_what_was_expected_and_the_place(project, server):
    project.suite()
    server.respond = lambda call: "Sorry.\x1b[2J"
    ran = project.pytest(*EVALUATE, "suites/desk/test/items.json::test-parcels-1", *OPENAI)
    assert (ran.ret, len(server.calls)) == (1, 1)
    ran.assert_outcomes(passed=1, failed=1)
    ran.stdout.fnmatch_lines(
        [
            'expected: contains "KB-12"',
            "prompt:   Question test1 about parcels",
            r"answer:   Sorry.\x1b*",
            "item:     test-parcels-1 at suites/desk/test/items.json:5",
            "*Only the selected items were scored*",
        ]
    )


@pytest.mark.parametrize(
    ("flags", "calls", "failed"), [(["-k", "vouchers", "-n2"], 2, 2), (["-x", "--skillopt-concurrency=1"], 1, 1)]
)
def test_selection_and_exitfirst_save_calls(project, flags, calls, failed):
    project.suite()
    ran = project.pytest(*EVALUATE, *SCRIPTED, *flags)
    assert (ran.ret, ran.parseoutcomes()["failed"], project.result()["usage"]["target"]["calls"]) == (1, failed, calls)


@pytest.mark.parametrize("flags", [["-k", "refunds"], ["-m", "skillopt_test", "-n2"]])
def test_a_selection_that_would_change_a_training_score_is_refused(project, flags):
    project.suite()
    ran = project.train(*SCRIPTED, *flags)
    assert (ran.ret, project.runs()) == (4, [])
    ran.stderr.fnmatch_lines(["*would change its training scores*"])


def test_last_failed_never_trains_on_a_part(project):
    project.suite()
    assert project.pytest(*EVALUATE, *SCRIPTED).ret == 1
    assert project.train(*SCRIPTED, "--lf").ret == 4


def test_a_keyword_may_pick_whole_suites_to_train(project):
    project.suite("desk")
    project.suite("shop")
    assert project.train(*SCRIPTED, "-k", "shop").ret == 0
    assert (len(project.runs("desk")), len(project.runs("shop"))) == (0, 1)


def test_pytests_timeout_ends_a_rollout_as_an_error(project, server):
    project.suite(splits={"test": hidden_rules.items("test", 1, ["refunds"])})
    server.respond = lambda call: time.sleep(120)
    ran = project.pytest(*EVALUATE, *OPENAI, "--timeout=1")
    assert ran.ret == 2
    assert "failed" not in ran.parseoutcomes()
    ran.stdout.fnmatch_lines(["*no reply in 1 s*"])


def test_a_conftest_adds_a_provider_and_a_check_and_rollouts_run_on_the_workers(project):
    items = [{"id": str(n), "prompt": f"Say {n}", "checks": [{"type": "on_worker", "value": "gw"}]} for n in range(8)]
    suite = project.suite(splits={"test": items})
    (suite / "conftest.py").write_text(
        """
import os
from pytest_skillopt import CheckType, Provider, Reply

class Where(Provider):
    async def complete(self, request):
        return Reply(os.environ["PYTEST_XDIST_WORKER"])

class OnWorker(CheckType):
    def test(self, check, rollout):
        return rollout.answer.startswith(check.value)

def pytest_skillopt_providers():
    return {"where": Where}

def pytest_skillopt_checks():
    return {"on_worker": OnWorker()}
"""
    )
    project.pytest(*EVALUATE, "--skillopt-target=where", "-n2").assert_outcomes(passed=8)
    predictions = (project.runs()[0] / "predictions" / "eval.jsonl").read_text().splitlines()
    assert {json.loads(line)["predicted_answer"] for line in predictions} == {"gw0", "gw1"}


GOOD = {"id": "a", "prompt": "Hello?", "checks": [{"type": "contains", "value": "Hi"}]}


@pytest.mark.parametrize(
    ("items", "flags", "message"),
    [
        ('[\n{"id": "a",\n "prompt" "x"}]', OPENAI, r"test/items\.json:3"),
        ([{**GOOD, "checks": [{"type": "contans", "value": "x"}]}], OPENAI, r"items\.json:2.*contans.*'contains'"),
        ([{**GOOD, "checks": [{"type": "regex", "value": "(x"}]}], OPENAI, r"items\.json:2.*regex"),
        ([GOOD, {**GOOD, "prompt": "Other"}], OPENAI, r"items\.json:3.*duplicate id.*items\.json:2"),
        ([{"id": "a", "checks": GOOD["checks"]}], OPENAI, r"items\.json:2.*prompt"),
        ([GOOD], (*OPENAI, "nowhere"), "nowhere: no such"),
        ([GOOD], (), "(?s)no target model.*local.*openai:MODEL"),
        ([GOOD], ("--skillopt-target=opnai:x",), "Did you mean 'openai'"),
        ([GOOD], (*OPENAI, "--skillopt-set=model.optimizer_api_key_env=NOT_SET"), "Set the NOT_SET environment"),
        ([GOOD], (*OPENAI, "--skillopt-set=train.num_epoch=2"), "'train.num_epochs'"),
    ],
    ids=["malformed", "type", "regex", "duplicate", "no-prompt", "path", "no-model", "provider", "no-key", "setting"],
)
def test_bad_input_is_exit_4_before_any_call(project, server, items, flags, message):
    suite = project.suite(splits={**hidden_rules.splits(), "test": [] if isinstance(items, str) else items})
    if isinstance(items, str):
        (suite / "test" / "items.json").write_text(items)
    ran = project.train(*flags)
    assert (ran.ret, server.calls) == (4, [])
    assert re.search(message, ran.stderr.str())
    assert "Traceback" not in ran.stderr.str() + ran.stdout.str()


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_conftest_hears_of_the_checks_below_it_and_no_others(project, workers):
    project.suite("desk"), project.suite("till")
    hook = "def pytest_runtest_setup(item):\n    with open({!r}, 'a') as file:\n        print(item.nodeid, file=file)\n"
    for folder, name in ((".", "all.txt"), ("suites/till", "till.txt")):
        (project.path / folder / "conftest.py").write_text(hook.format(name))
    project.pytest("--skillopt-eval=suites", *SCRIPTED, workers)
    heard = {name: (project.path / f"{name}.txt").read_text().split() for name in ("all", "till")}
    assert len(heard["all"]) == 2 * 32
    assert heard["till"] == [test for test in heard["all"] if test.startswith("suites/till/")]


@pytest.mark.parametrize("name", ["bike-shop", "support-desk", "commit-messages"])
def test_an_example_trains_and_shares_no_prompt_between_splits(project, name):
    prompts = [
        item["prompt"] for path in EXAMPLES.glob(f"{name}/*/items.json") for item in json.loads(path.read_text())
    ]
    assert len(prompts) == len(set(prompts)) > 20
    assert project.pytest("--skillopt-train", EXAMPLES / name, *SCRIPTED, "--skillopt-output=outputs").ret == 0
    assert project.result(name)["status"] == "completed"
