"""What goes back to a provider: its model's turns as they came, and the mark that ends a cached prefix."""

import pytest

from pytest_skillopt import CallError, Check, Item, Reply, Status
from pytest_skillopt.models import prices
from tests.support.acting import roll_out
from tests.support.replies import REASONING, ask, called, in_turn, provider_of, response, said
from tests.support.server import Raw

TALK = Item("a", "Look.", (Check("contains", "Done"),), extra={"turns": ["And now?"]})
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def claude(*blocks):
    return Raw(200, {"content": list(blocks), "stop_reason": "end_turn"})


def chat(message, **fields):
    return Raw(200, {"choices": [{"finish_reason": "stop", "message": {"role": "assistant", **message}}], **fields})


def thought(number):
    return {"type": "thinking", "thinking": "Hm.", "signature": f"signed-{number}"}


def test_claudes_blocks_go_back_in_their_order_after_calls_and_after_an_answer(server):
    uses = [{"type": "tool_use", "id": name, "name": "list", "input": {}} for name in "ab"]
    first = [
        thought(1),
        uses[0],
        {"type": "text", "text": " More. "},
        {"type": "redacted_thinking", "data": "x"},
        uses[1],
    ]
    second = [thought(2), {"type": "text", "text": "Done."}]
    server.respond = in_turn(claude(*first, {"type": "text", "text": ""}), claude(*second))
    assert roll_out(TALK, "anthropic:m").status is Status.PASSED
    turns = server.calls[-1].body["messages"]
    assert [turn["content"] for turn in turns if turn["role"] == "assistant"] == [first, second]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}], "reasoning": "Hm."},
        {"reasoning_content": ""},
        {"thinking_blocks": [thought(1)]},
        {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Done."}]},
    ],
)
def test_a_compatible_servers_reasoning_goes_back_under_its_own_name(server, fields):
    call = {"id": "c", "type": "function", "function": {"name": "list", "arguments": "{}"}}
    turns = [{"content": "<think>Hm.</think>Look.", "tool_calls": [call], **fields}, {"content": "Done.", **fields}]
    server.respond = in_turn(*map(chat, turns))
    assert roll_out(TALK, f"compatible:m@{server.url}").status is Status.PASSED
    sent = [turn for turn in server.calls[-1].body["messages"] if turn["role"] == "assistant"]
    assert sent == [{"role": "assistant", **turn} for turn in turns]


@pytest.mark.parametrize("sealed", [True, False])
def test_an_answers_reasoning_goes_back_over_responses_unless_it_is_only_an_id(server, sealed):
    answer = [REASONING | ({} if sealed else {"encrypted_content": None}), said("Done.", phase="final_answer")]
    server.respond = in_turn(response(called("c", "list")), response(*answer))
    assert roll_out(TALK, "openai-responses:m").status is Status.PASSED
    assert server.calls[-1].body["input"][3:-1] == (answer if sealed else [{"role": "assistant", "content": "Done."}])


def test_reasoning_alone_is_no_answer(server):
    server.respond = lambda call: claude(thought(1))
    with pytest.raises(CallError, match="empty"):
        ask("anthropic:m")


@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("gpt-5.6-sol", BREAKPOINT),
        ("openai/gpt-6-luna", BREAKPOINT),
        ("anthropic/claude-haiku-5.5", {"cache_control": {"type": "ephemeral"}}),
        *((name, None) for name in ("gpt-5.5", "gpt-5-mini", "gpt-35-turbo", "gpt-oss-120b")),
    ],
)
def test_the_skill_is_marked_for_the_models_that_need_it(server, name, mark):
    ask(f"openai:{name}")
    body = server.calls[0].body
    assert body["messages"][0]["content"] == ([{"type": "text", "text": "Be brief.", **mark}] if mark else "Be brief.")
    assert ("prompt_cache_key" in body) == (mark == BREAKPOINT)


def test_over_responses_the_marked_skill_is_the_first_message(server):
    server.respond = lambda call: response(said("Hello"))
    ask("openai-responses:gpt-6-luna")
    body = server.calls[0].body
    assert body["input"][0] == {
        "role": "developer",
        "content": [{"type": "input_text", "text": "Be brief.", **BREAKPOINT}],
    }
    assert "instructions" not in body


def test_a_deployment_is_marked_once_its_model_is_known_and_no_more_if_it_refuses(server):
    def is_marked(call):
        return isinstance(call.body["messages"][0]["content"], list)

    server.respond = lambda call: Raw(400) if is_marked(call) else chat({"content": "Done."}, model="gpt-6-luna")
    item = Item("a", "One.", TALK.checks, extra={"turns": ["Two.", "Three."]})
    assert roll_out(item, "openai:prod").status is Status.PASSED
    assert list(map(is_marked, server.calls)) == [False, True, False, False]


@pytest.mark.parametrize(
    ("target", "region", "factor"),
    [
        ("vertex:claude-haiku-5-5", "europe-west1", 1.1),
        ("vertex:claude-sonnet-4-5@20250929", "us", 1.1),
        ("vertex:claude-sonnet-4@20250514", "us-east5", 1),
        ("openai:gpt-6-luna", "eu", 1.1),
        ("openai:gpt-5-mini", "eu", 1),
        ("anthropic:claude-haiku-5-5", "us", 1.1),
    ],
)
def test_a_regional_endpoint_costs_more(server, monkeypatch, target, region, factor):
    def cost(region):
        monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "shop")
        monkeypatch.setenv("CLOUD_ML_REGION", region)
        monkeypatch.setenv("OPENAI_BASE_URL", f"https://{region}.api.openai.com/v1".replace("global.", ""))
        provider = provider_of(target, target_api_key_env="OPENAI_API_KEY", target_extra_body={"inference_geo": region})
        return prices.cost(provider, Reply("", 1000, 100))  # No call is made.

    assert cost(region) == pytest.approx(cost("global") * factor)
