"""What a call costs, and the most that it can."""

import pytest

from pytest_skillopt import InputError, Reply
from pytest_skillopt.models import prices
from pytest_skillopt.models.bounds import token_bounds
from tests.support.replies import HELLO, ask, provider_of
from tests.support.server import completion


@pytest.mark.parametrize("model", [{}, {"target_price": [2, 10]}], ids=["listed", "given"])
def test_openai_cache_writes_cost_a_quarter_more(server, model):
    def respond(call):
        raw = completion(call, "Hi")
        raw.body["usage"].update(prompt_tokens=1000, completion_tokens=0)
        raw.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 1000}
        return raw

    server.respond = respond
    provider = provider_of("openai:gpt-6.1-sol", **model)
    assert prices.cost(provider, ask("openai:gpt-6.1-sol")) == pytest.approx(0.0025)
    assert prices.worst_cost(provider, 1000, 0) == pytest.approx(0.0025)


def test_the_clouds_have_prices_of_their_own(monkeypatch):
    for name in ("AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_VERTEX_PROJECT_ID"):
        monkeypatch.setenv(name, "dummy")
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    targets = ("bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", "vertex:claude-haiku-4-5@20251001")
    assert [prices.cost(provider_of(target), Reply("", 10**5)) for target in targets] == pytest.approx([0.11, 0.1])


@pytest.mark.parametrize(
    ("extra", "own", "most"),
    [
        ({}, None, 4096),
        ({"max_tokens": 32_000}, None, 32_000),
        ({"max_tokens": 32_000}, 100, 32_000),
        ({"max_completion_tokens": 50}, None, 50),
        ({"n": 3}, 100, 300),
    ],
)
def test_a_cost_budget_books_the_limit_that_the_extra_body_sets(server, extra, own, most):
    spec = provider_of("openai:m", capped=True, target_extra_body=extra, target_max_tokens=own).spec
    assert token_bounds(spec, HELLO)[1] == most


def test_a_cost_budget_books_input_in_the_extra_body(server):
    spec = provider_of("anthropic:m", capped=True, target_extra_body={"system": "x" * 9000}).spec
    assert token_bounds(spec, HELLO)[0] > 9000


@pytest.mark.parametrize(
    "extra", [{"max_tokens": None}, {"max_tokens": -1}, {"model": "x"}, {"service_tier": "priority"}]
)
def test_a_cost_budget_refuses_an_extra_body_that_it_cannot_bound(server, extra):
    provider_of("openai:m", target_extra_body=extra)
    with pytest.raises(InputError, match=f"model.target_extra_body.{next(iter(extra))}"):
        provider_of("openai:m", role="optimizer", capped=True, target_extra_body=extra)


def test_a_cost_budget_holds_when_replies_use_the_extra_bodys_limit(project, server):
    def respond(call):
        raw = completion(call, "Hi")
        raw.body["usage"]["output_tokens"] = call.body["max_tokens"]
        return raw

    server.respond = respond
    project.suite(model={"target_extra_body": {"max_tokens": 32_000}, "target_price": [1, 10]})
    ran = project.pytest("--skillopt-eval=suites", "--skillopt-target=anthropic:m", "--skillopt-max-cost=1")
    assert (ran.ret, len(server.calls)) == (2, 3)
    assert project.result()["usage"]["target"]["cost"] <= 1


def test_each_role_has_its_own_reasoning_effort(server):
    model = {"optimizer_reasoning_effort": "high"}
    assert [provider_of("openai:m", role, **model).spec.reasoning_effort for role in ("target", "optimizer")] == [
        "",
        "high",
    ]
    ask("openai:m", reasoning_effort="low")
    ask("openai:m", reasoning_effort="low", target_reasoning_effort="none")
    assert [call.body["reasoning_effort"] for call in server.calls] == ["low", "none"]
