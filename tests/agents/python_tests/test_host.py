"""Python tests as items."""

import json
import threading
import xml.etree.ElementTree as ET

import pytest

import pytest_skillopt
from pytest_skillopt import evaluate
from tests.support.acting import eventually, is_alive, playing
from tests.support.project import EXAMPLES, SCRIPTED

EVAL = ("--skillopt-eval=suites", "--skillopt-target=openai:target")


def suite(project, source, **config):
    folder = project.suite(splits={}, **config)
    (folder / "test_desk.py").write_text(f"import pytest\n{source}")
    return folder


def predictions(project, name="eval"):
    lines = (project.runs()[-1] / f"predictions/{name}.jsonl").read_text().splitlines()
    return {row["id"]: row for row in map(json.loads, lines)}


def test_the_example_trains_on_workers_and_is_skipped_by_plain_pytest(project):
    example = EXAMPLES / "order-replies"
    ran = project.pytest("--skillopt-train", example, *SCRIPTED, "-n2", "--rootdir=.", "--junitxml=junit.xml")
    assert ran.ret == 0
    held_out = project.result("order-replies")["held_out"]
    assert (held_out["baseline"]["hard"], held_out["best"]["hard"]) == (1 / 7, 1)
    assert len(ET.parse(project.path / "junit.xml").findall(".//testcase")) == 7
    project.pytest(example, "-p", "no:cacheprovider").assert_outcomes(skipped=13)


def test_calls_overlap_and_the_optimizer_reads_the_prompt_and_the_assertion(project, server):
    suite(
        project,
        """
SPLITS = [pytest.param(s, marks=getattr(pytest.mark, f"skillopt_{s}")) for s in ("train", "val", "test")]

@pytest.mark.parametrize("n", range(4))
@pytest.mark.parametrize("split", SPLITS)
def test_cites(run_skill, monkeypatch, split, n):
    monkeypatch.setenv("OPENAI_BASE_URL", "nowhere")
    assert "KB-11" in run_skill(f"Question {split}{n} about refunds"), 'refunds need "KB-11"'
""",
    )
    task, together, first_wave = server.respond, threading.Barrier(4, timeout=60), iter(range(4))
    server.respond = lambda call: (next(first_wave, None) is not None and together.wait(), task(call))[1]
    assert pytest_skillopt.train("suites", target="openai:target", optimizer="openai:optimizer").ok
    assert project.result()["held_out"]["best"]["hard"] == 1
    shown = server.calls_to("optimizer")[0].user
    assert all(
        text in shown for text in ("Question train0 about", 'refunds need "KB-11"', "'KB-11' in 'I am not sure.'")
    )
    assert not any("Question test" in call.user for call in server.calls_to("optimizer"))
    asked = [(call.system, call.user) for call in server.calls_to("target")]
    assert len(asked) == len(set(asked))


def test_only_the_answer_can_fail_a_test(project, server):
    project.fresh_interpreters = True
    suite(
        project,
        """
import json, os, time, uuid
pytestmark = pytest.mark.skillopt_test

@pytest.fixture(scope="session")
def database():
    print("up", os.getpid(), file=open("log", "a"))
    yield
    print("down", file=open("log", "a"))

@pytest.fixture
def broken(): raise OSError("no database")

def test_crashes(run_skill): os._exit(3)
def test_hangs(run_skill): time.sleep(600)
def test_fixture_breaks(run_skill, broken): run_skill("a")
def test_fixture_is_missing(run_skill, nowhere): run_skill("b")
def test_skips(run_skill): pytest.skip("not today")
def test_never_asks(): pass
def test_answer_is_not_json(run_skill): json.loads(run_skill("c"))
def test_model_fails(run_skill): run_skill("refuse")

class TestTwice:
    def test_state_is_new(self, run_skill, database):
        self.runs = getattr(self, "runs", 0) + 1
        try: first = run_skill("d")
        except Exception: first = "swallowed"
        assert (run_skill(first), self.runs) == ("Re Re d", 1)

def test_asks_something_new(run_skill, database):
    word = uuid.uuid4().hex
    assert run_skill(word) == f"Re {word}"

@pytest.mark.skillopt(rerun=False)
def test_runs_once(run_skill):
    print("once", file=open("log", "a"))
    assert run_skill("e", "f") == "Re f"
""",
        env={"exec_timeout": 3},
        evaluation={"max_error_rate": 1},
    )
    server.respond = lambda call: "" if call.user == "refuse" else f"Re {call.user}"
    result = evaluate("suites", target="openai:target", concurrency=1)

    rows = predictions(project)
    found = {name.removeprefix("test_"): (row["status"], row["evidence"][0]["evidence"]) for name, row in rows.items()}
    expected = {
        "crashes": ("errored", "ended"),
        "hangs": ("errored", "timeout"),
        "fixture_breaks": ("errored", "no database"),
        "fixture_is_missing": ("errored", "'nowhere' not found"),
        "skips": ("skipped", "not today"),
        "never_asks": ("skipped", "never called run_skill"),
        "answer_is_not_json": ("failed", "JSONDecodeError"),
        "model_fails": ("errored", "empty"),
        "TestTwice::test_state_is_new": ("passed", ""),
        "asks_something_new": ("passed", ""),
        "runs_once": ("passed", ""),
    }
    assert all(found[name][0] == status and words in found[name][1] for name, (status, words) in expected.items()), (
        found
    )
    assert result.exit_code == 2
    assert sum(len(call.user) == 32 for call in server.calls) == 1
    up, *rest = (project.path / "log").read_text().splitlines()
    assert rest == ["once", "down"]
    assert eventually(lambda: not is_alive(up.split()[1]))


def test_a_test_sees_the_workspace_and_can_be_selected(project, server):
    folder = suite(
        project,
        """
@pytest.mark.skillopt_test
@pytest.mark.parametrize("name", ["out.txt", "other.txt"])
def test_writes(run_skill, name):
    answer = run_skill("Copy it.", files={"in.txt": "text"})
    assert [call["result"] for call in answer.tool_calls] == ["text", "wrote out.txt"]
    assert (answer.workspace / name).read_text() == "copy"
""",
        agent={"name": "tools"},
    )
    server.respond = playing([("read", {"path": "in.txt"}), ("write", {"path": "out.txt", "content": "copy"})], "Done")
    ran = project.pytest(*EVAL, f"{folder}/test_desk.py::test_writes[out.txt]", "-v")
    ran.assert_outcomes(passed=1)
    assert "test_desk.py::test_writes[out.txt] PASSED" in ran.stdout.str()


def test_what_is_wrong_with_the_tests_is_said_before_any_call(project):
    folder = suite(
        project,
        """
@pytest.mark.skillopt_train
@pytest.mark.skillopt_test
def test_both(run_skill): ...

@pytest.mark.skillopt_val
@pytest.mark.skillopt(call=2)
def test_typo(run_skill): ...
""",
    )
    (folder / "test_broken.py").write_text("import missing\ndef test_a(run_skill): ...")
    ran = project.train(*SCRIPTED)
    assert ran.ret == 4
    ran.stderr.fnmatch_lines(
        ["*No module named 'missing'*", "*test_desk.py:3: test_both*one split*", "*mean 'calls'?*"]
    )


def test_strategies_give_disjoint_splits_and_a_shrunk_counterexample_becomes_a_train_item(project, server):
    folder = suite(
        project,
        """
from hypothesis import strategies as st
from pytest_skillopt import skill_inputs

@skill_inputs(amount=st.integers(0, 10**6), train=3, val=2, test=3, save_to="found.json")
def test_repeats(run_skill, amount):
    assert run_skill(f"Say {amount}") == str(amount)
""",
    )
    server.respond = lambda call: call.user[4:7]
    evaluate(folder, target="openai:target", split="all", settings={"agent.search_calls": 150})
    first = predictions(project)
    search = first.pop("test_repeats[search]")
    assert len({row["prompt"] for row in first.values()}) == 8
    assert (search["status"], search["prompt"], search["predicted_answer"]) == ("failed", "Say 1000", "100")
    assert json.loads((folder / "found.json").read_text())["tests"] == {"test_repeats": [{"amount": 1000}]}

    evaluate(folder, target="openai:target", split="train")
    train = predictions(project)
    assert [row["prompt"] for name, row in train.items() if name not in first] == ["Say 1000"]
    assert len(train) == 4


@pytest.mark.parametrize(
    ("call", "twin"),
    [('"what is  the CODE?"', "test_a"), ('"The code?"', "test_b"), ('"The code?", files={"a.txt": "x"}', "")],
)
def test_a_held_out_test_that_repeats_a_prompt_gets_no_verdict(project, server, call, twin):
    suite(
        project,
        f"""
@pytest.mark.skillopt_train
def test_a(run_skill): assert "KB-11" in run_skill("What is the code?"), 'it needs "KB-11"'
@pytest.mark.skillopt_val
def test_b(run_skill): assert "KB-11" in run_skill("The code?")
@pytest.mark.skillopt_test
def test_c(run_skill): assert "KB-11" in run_skill("Hello") + run_skill({call})
""",
    )
    pytest_skillopt.train("suites", target="scripted")
    result = project.result()
    assert (result["verdict"] == "no_held_out") == (result["held_out"] is None) == bool(twin)
    said = f"'test_c' sent the same prompt as the train or validation item '{twin}'"
    assert any(said in caveat for caveat in result["caveats"]) == bool(twin)


ASYNC = "@pytest.mark.skillopt_test\nasync def test_a(run_skill): assert run_skill('Hi')\n"


def test_an_async_test_that_no_plugin_runs_is_bad_input(project):
    folder = suite(project, ASYNC)
    with pytest.raises(pytest_skillopt.InputError, match=r"test_desk.py:2: test_a: it is async"):
        evaluate("suites", target="scripted")

    (folder / "conftest.py").write_text("def pytest_pyfunc_call(): pass")
    ran = project.pytest("--skillopt-eval=suites", *SCRIPTED)
    assert ran.ret == 4
    assert "test_a: it is async" in ran.stdout.str() + ran.stderr.str()
