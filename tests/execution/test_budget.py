"""The cache, budgets and the dry run."""

import json
import re
import time

import pytest

from pytest_skillopt import CallError, Fault, InputError
from pytest_skillopt.execution.options import Limits
from tests.support import hidden_rules
from tests.support.hidden_rules import HiddenRules
from tests.support.in_process import train
from tests.support.project import OPENAI, SCRIPTED, write_suite

TASK = HiddenRules(clutter=True)
PRICED = ("model.target_price=[1, 2]", "model.target_max_tokens=20", "model.optimizer_max_tokens=20")


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path / "desk")


def test_a_second_run_is_free_and_no_cache_pays_again(suite):
    first, second, third = train(suite, TASK.reply), train(suite, TASK.reply), train(suite, TASK.reply, use_cache=False)
    assert first.folder.path != second.folder.path
    assert (second.calls, second.skill) == ([], first.skill)
    assert second.result["usage"]["target"]["cached"] >= first.result["usage"]["target"]["calls"]
    assert len(third.calls) == len(first.calls)


def test_editing_a_check_costs_no_rollout_and_editing_a_prompt_costs_its_own(suite):
    train(suite, TASK.reply)
    splits = hidden_rules.splits()
    splits["test"][0]["checks"][0]["value"] = "something else"
    splits["test"][1]["prompt"] += ", please"
    trained = train(write_suite(suite, splits), TASK.reply)
    assert [request.messages[0]["content"] for _, request in trained.calls] == [splits["test"][1]["prompt"]] * 2
    assert trained.result["held_out"]["best"]["passed"] == 15


@pytest.mark.parametrize(
    "change",
    ["model.target=simulated:other", "model.base_url=http://127.0.0.1:1", "model.target_temperature=1"],
)
def test_whatever_shapes_an_answer_is_in_the_cache_key(suite, change):
    assert len(train(suite, TASK.reply).requests("rollout")) == len(
        train(suite, TASK.reply, change).requests("rollout")
    )


def test_an_error_is_not_scored_cached_or_shown_to_the_optimizer(suite):
    def reply(role, system, user):
        if role == "target" and user in ("Question train0 about refunds", "Question test0 about refunds"):
            raise CallError("too long")
        return TASK.reply(role, system, user)

    trained = train(suite, reply)
    held_out = trained.result["held_out"]
    assert (held_out["items"], held_out["unscored"], held_out["best"]["hard"]) == (15, 1, 1.0)
    asked = "".join(request.messages[0]["content"] for role, request in trained.calls if role == "optimizer")
    answered = "".join(re.findall(r"(?s)<tasks_done_with_this_skill>.*?</tasks_done_with_this_skill>", asked))
    assert "about parcels" in answered
    assert "train0 about refunds" not in answered and "too long" not in asked
    assert any("test0 about refunds" in str(request) for request in train(suite, TASK.reply).requests("rollout"))


@pytest.mark.parametrize("most", [70, 83, 120])
@pytest.mark.parametrize("flaky", [False, True])
def test_a_call_budget_holds_keeps_back_the_report_and_resumes(tmp_path, most, flaky, monkeypatch):
    monkeypatch.setattr("pytest_skillopt.models.client.FIRST_WAIT", 0)
    whole = train(write_suite(tmp_path / "a" / "desk"), TASK.reply)
    suite, numbers = write_suite(tmp_path / "b" / "desk"), iter(range(10_000))

    def reply(*asked):
        if flaky and next(numbers) % 8 == 3:
            raise CallError("busy", Fault.SERVER)
        return TASK.reply(*asked)

    runs = [train(suite, reply, limits=Limits(calls=most))]
    stopped = runs[0].result
    assert (runs[0].exit_code, stopped["status"], stopped["stop_reason"]) == (2, "stopped", "budget_calls")
    assert stopped["held_out"]["items"] == 16
    while runs[-1].exit_code and len(runs) < 12:
        runs.append(train(suite, reply, limits=Limits(calls=most)))
    assert max(len(run.calls) for run in runs) <= most
    assert {run.folder.path for run in runs} == {runs[0].folder.path}
    assert (runs[-1].exit_code, runs[-1].skill) == (0, whole.skill)
    assert sum(used["calls"] for used in runs[-1].result["usage_total"].values()) == sum(len(run.calls) for run in runs)


def test_a_stopped_run_finishes_on_a_budget_that_a_new_run_is_refused(tmp_path):
    whole = train(write_suite(tmp_path / "a" / "desk"), TASK.reply)
    suite = write_suite(tmp_path / "b" / "desk")
    stopped = train(suite, TASK.reply, limits=Limits(calls=len(whole.calls) - 5))
    # The stop scored its best skill on the 16 test items, and the last pass then changes that skill.
    left = Limits(calls=len(whole.calls) - len(stopped.calls) + 16)
    with pytest.raises(InputError, match="too small"):
        train(suite, TASK.reply, "train.seed=7", limits=left)
    with pytest.raises(InputError, match="too short"):
        train(suite, TASK.reply, limits=Limits(seconds=0.1))
    resumed = train(suite, TASK.reply, limits=left)
    assert (stopped.exit_code, resumed.exit_code) == (2, 0)
    assert (resumed.folder.path, resumed.skill) == (stopped.folder.path, whole.skill)


def test_a_cost_budget_holds_and_cost_is_counted_by_role(tmp_path, monkeypatch):
    # These replies are far shorter than the estimate's, which would refuse any budget that they can spend.
    monkeypatch.setattr("pytest_skillopt.planning.plans.require_enough", lambda *_: None)
    suite = write_suite(tmp_path / "desk", hidden_rules.splits(val=3))
    trained = train(suite, TASK.reply, *PRICED, limits=Limits(cost=0.018))
    result, each = trained.result, (100 * 1 + 10 * 2) / 1e6
    assert (result["stop_reason"], result["held_out"]["items"]) == ("budget_cost", 16)
    assert 0.009 < len(trained.calls) * each <= 0.018
    assert result["usage"]["target"]["cost"] == pytest.approx(len(trained.requests("rollout")) * each)
    assert result["usage"]["optimizer"]["input_tokens"] == 100 * result["usage"]["optimizer"]["calls"] > 0


def test_a_time_budget_ends_a_call_that_hangs(project, server):
    project.suite()
    server.respond = lambda call: time.sleep(300) if call.model == "optimizer" else TASK(call)
    ran = project.train(*OPENAI, "--skillopt-max-time=8")
    assert (ran.ret, project.result()["stop_reason"]) == (2, "budget_time")
    assert project.best_skill() == hidden_rules.SKILL
    ran.stdout.fnmatch_lines(["*optimizer *, cost unknown (* ended with no reply, and may still be billed)"])


def test_a_call_budget_holds_over_workers(project, server):
    project.suite()
    ran = project.train(*OPENAI, "--skillopt-max-calls=80", "-n2")
    assert ran.ret == 2
    assert 60 < len(server.calls) <= 80
    assert project.result()["verdict"] == "improved"
    ran.stdout.fnmatch_lines(["*the budget of 80 calls is spent*", "*run the same command again*"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--skillopt-max-calls=20"], "*20 is too small*need 69 calls*"),
        (["--skillopt-max-cost=5"], "*needs a price for the target*model.target_price*"),
        (
            ["--skillopt-max-cost=0.001", "--skillopt-target=openai:gpt-4o", "--skillopt-optimizer=openai:gpt-4o"],
            "*too small*about $*",
        ),
    ],
)
def test_a_budget_that_cannot_work_is_refused_up_front(project, server, flags, message):
    project.suite()
    ran = project.train(*OPENAI, *flags)
    assert (ran.ret, server.calls) == (4, [])
    ran.stderr.fnmatch_lines([message])


def test_the_dry_run_calls_nothing_and_writes_nothing(project, server):
    project.suite()
    ran = project.train("--skillopt-target=openai:gpt-4o-mini", "--skillopt-dry-run")
    assert (ran.ret, server.calls, (project.path / "outputs").exists()) == (0, [], False)
    ran.stdout.fnmatch_lines(
        [
            "*train 16, val 8, test 16",
            "*openai:gpt-4o-mini*",
            "*race, in up to 4 steps",
            "*usually * calls*about $0.*",
            "*at most *about $*",
            "*outputs/desk",
        ]
    )


def test_no_run_makes_more_calls_than_the_dry_run_says(project):
    suite = project.suite(train={"early_stop": False})
    said = re.search(r"at most +([\d,]+) calls", project.train(*SCRIPTED, "--skillopt-dry-run").stdout.str())
    trained = train(suite, HiddenRules(clutter=True, noise=0.2).reply)
    assert len(trained.calls) <= int(said[1].replace(",", ""))
    assert json.loads(trained.folder.text("manifest.json"))["seeds"]["train"] == 42


def test_a_small_tool_suites_dry_run_adds_up_and_says_what_a_limit_keeps_back(project):
    suite = project.suite(splits={}, agent={"name": "tools"})
    (suite / "items.json").write_text(json.dumps(hidden_rules.items("train", 1)))
    printed = project.train("--skillopt-target=scripted", "--skillopt-dry-run").stdout.str()
    rows = re.findall(r"(usually|of which|and|keeps back) +([\d,]+) calls", printed)
    calls = {row: int(number.replace(",", "")) for row, number in rows}
    assert calls["of which"] + calls["and"] < calls["usually"]
    assert calls["keeps back"] > 3 * calls["of which"]
