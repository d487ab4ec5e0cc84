"""What a task takes: the gate reports a change, fails on a confirmed rise, and prices each model."""

import asyncio
import json
import random

import pytest

from pytest_skillopt import promote
from pytest_skillopt.core.calls import Reply
from pytest_skillopt.evidence.effort import effort, rises_beyond
from pytest_skillopt.evidence.tally import Tally
from tests.support import hidden_rules
from tests.support.acting import calling
from tests.support.desk_model import commit, skill, without
from tests.support.server import completion

LIMIT, SLOW = "--skillopt-max-token-increase=50", "Look twice."


def count_tokens(desk, tokens):
    """`tokens(skill, times_asked)` is what each reply takes."""

    def answering(question):
        return lambda system, n: Reply(hidden_rules.HiddenRules().reply("target", system, question), tokens(system, n))

    splits = hidden_rules.splits()
    desk.answers |= {item["prompt"]: answering(item["prompt"]) for item in splits["test"]}


def test_an_edit_that_takes_9_calls_to_21_is_reported_and_fails_a_limit(project, server):
    def respond(call):
        detours = (2 if call.user[0] in "012" else 1) * (SLOW in call.system)
        replies = sum(message["role"] == "assistant" for message in call.body["messages"])
        raw = calling(call, ("list", {})) if replies < detours else completion(call, "Done.")
        raw.body["usage"] = {"prompt_tokens": 3900 if SLOW in call.system else 3100, "completion_tokens": 10}
        return raw

    server.respond = respond
    items = [{"id": f"t{n}", "prompt": f"{n}: go", "checks": [{"type": "contains", "value": "Done"}]} for n in range(9)]
    folder = project.suite(splits={"test": items}, model={"target": "openai:target"}, agent={"name": "tools"})
    assert (project.pytest("--skillopt-eval=suites", "--skillopt-record").ret, len(server.calls)) == (0, 9)
    (folder / "SKILL.md").write_text(hidden_rules.SKILL + SLOW)
    ran = project.pytest("--skillopt-eval=suites")
    assert (ran.ret, len(server.calls)) == (0, 9 + 21)
    ran.stdout.fnmatch_lines(
        ["desk: the gate holds: *, but with 193% more tokens", "*9,123 tokens (was 3,110, +193%), 2.3 turns (was 1.0)"]
    )
    assert project.result()["effort"] == {
        "baseline": {"tokens": 3110, "turns": 1},
        "best": {"tokens": 9123.3, "turns": 2.33},
        "delta": {"tokens": 6013.3, "turns": 1.33},
        "items": 9,
    }
    ran = project.pytest("--skillopt-eval=suites", LIMIT)
    assert (ran.ret, project.result()["decision"]["reasons"]) == (
        1,
        ["Its tasks take more tokens than your limit allows."],
    )
    ran.stdout.fnmatch_lines(["desk: the gate fails: tokens rose beyond the limit*"])


def test_a_rise_that_does_not_show_again_is_green(desk):
    count_tokens(desk, lambda system, n: 900 if SLOW in system and n == 1 else 100)
    commit(desk.project.path)
    desk.write_skill(skill() + SLOW)
    assert (desk.gate("--skillopt-baseline=git:HEAD", LIMIT).ret, len(desk.calls)) == (0, 2 * 16 + 2 * 16)
    assert desk.result["gate"]["token_limit"] == {"percent": 50, "state": "unconfirmed"}


def test_a_baseline_with_no_tokens_is_measured_and_a_limit_that_cannot_apply_says_so(desk):
    desk.record()
    desk.write_skill(skill(heading="# Help"))
    desk.gate(LIMIT).stdout.fnmatch_lines(["*was not applied, since the target reports no tokens*"])
    path = desk.folder / "baseline.json"
    path.write_text(path.read_text().replace('"turns": 1.0, ', ""))
    count_tokens(desk, lambda system, n: 900 if SLOW in system else 100)
    desk.write_skill(skill() + SLOW)
    assert (desk.gate("--skillopt-no-cache").ret, len(desk.calls)) == (0, 16 + 10)
    assert (desk.result["effort"]["delta"]["tokens"], desk.result["effort"]["items"]) == (800, 10)
    assert desk.gate("--skillopt-no-cache", LIMIT).ret == 1


def test_training_records_effort_and_promotion_keeps_it(desk):
    count_tokens(desk, lambda system, n: len(system))
    desk.write_skill(without("refunds"))
    assert desk.pytest("--skillopt-train", "suites").ret == 0
    found = desk.result["effort"]
    assert found["delta"]["tokens"] == found["best"]["tokens"] - found["baseline"]["tokens"] > 0
    promote(desk.project.runs()[-1], force=True)
    stored = json.loads((desk.folder / "baseline.json").read_text())["items"].values()
    assert {item["tokens"] for item in stored} == {found["best"]["tokens"]}


def test_a_comparison_has_each_tasks_cost_when_the_cache_pays(desk):
    count_tokens(desk, lambda system, n: 2000 if "Desk" in system else 500)
    for calls in (32, 0):
        ran = desk.gate("--skillopt-compare=no-skill", "--skillopt-set=model.target_price=[3, 15]")
        assert len(desk.calls) == calls
        ran.stdout.fnmatch_lines(["*sim:target*16 of 16*$0.0060, 2,000 tokens*0 of 16*$0.0015, 500 tokens*"])


@pytest.mark.parametrize(("factor", "least", "most"), [(1.5, 0, 0.03), (3, 0.9, 1)])
def test_simulated_noise_at_the_limit_is_seldom_confirmed_and_a_tripling_is(factor, least, most):
    draw = random.Random(0)

    def tally(scale):
        return Tally(1, 1, (1,), 1, scale * draw.lognormvariate(0, 0.5), 1)

    async def again(_):
        return effort((tally(1000), tally(1000 * factor)) for _ in range(9))

    async def trials():
        return [await rises_beyond(50, again) for _ in range(500)]

    assert least <= sum(asyncio.run(trials())) / 500 <= most
