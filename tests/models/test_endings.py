"""Only a reply that ended normally is an answer."""

import pytest

from pytest_skillopt import CallError, Fault, Reply, Request, Stopped, evaluate
from pytest_skillopt.agents.programs.agent_cli import Stream
from pytest_skillopt.agents.programs.claude_code import ClaudeCode
from pytest_skillopt.core.types import Check, Item
from pytest_skillopt.models import endings
from pytest_skillopt.models.scripted import Scripted
from tests.support.acting import MemoryBroker, calling, roll_out
from tests.support.replies import ask, in_turn
from tests.support.server import Raw, completion


class Receipts(MemoryBroker):
    def __init__(self):
        super().__init__()
        self.receipts = []

    def settle(self, ticket_id, receipt):
        self.receipts.append(receipt)
        super().settle(ticket_id, receipt)


def altered(text="Repairs ta", top=None, **choice):
    def respond(call):
        raw = completion(call, text)
        raw.body.get("choices", [raw.body])[0].update(choice)
        raw.body.update(top or {})
        return raw

    return respond


@pytest.mark.parametrize(
    ("target", "broken"),
    [
        ("openai:m", altered(finish_reason="error")),
        ("openai:m", altered(finish_reason="abort")),
        ("openai:m", altered(finish_reason="insufficient_system_resource")),
        ("openai:m", altered(finish_reason="model_length")),
        ("openai:m", altered(finish_reason="an_ending_of_next_year")),
        ("openai:m", altered(error={"code": 502, "message": "dropped"})),
        ("openai:m", altered(top={"error": {"message": "dropped"}})),
        ("anthropic:m", altered(stop_reason="pause_turn")),
        ("anthropic:m", altered(stop_reason="model_context_window_exceeded")),
    ],
)
def test_a_reply_that_was_broken_off_is_paid_for_but_asked_again_and_never_cached(server, target, broken):
    server.respond, broker = in_turn(broken, "Repairs take 5 days."), Receipts()
    answers = [ask(target, broker=broker, target_max_tokens=99).text for _ in range(2)]
    assert (answers, len(server.calls)) == (["Repairs take 5 days."] * 2, 2)
    first = broker.receipts[0]
    assert (first.unusable, first.turned_away, first.reply.output_tokens) == (True, False, 3)


@pytest.mark.parametrize("ending", [None, "stop", "STOP", "eos", "end_turn"])
def test_servers_have_several_names_for_a_normal_ending(server, ending):
    server.respond = altered("Yes.", finish_reason=ending)
    assert ask("openai:m").text == "Yes."


def test_content_in_parts_is_joined_without_the_thinking(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thinking, {"type": "text", "text": "Five "}, {"type": "text", "text": "days."}]
    server.respond = altered(message={"role": "assistant", "content": parts})
    assert ask("openai:m").text == "Five days."


@pytest.mark.parametrize("target", ["openai:m", "anthropic:m"])
def test_reasoning_is_never_the_answer(server, target):
    server.respond = lambda call: "Not a month.\n</think>\n\nFive days."
    assert ask(target).text == "Five days."
    server.respond = lambda call: completion(call, "<think>Perhaps five days", cut_off=True)
    with pytest.raises(CallError, match=r"before any answer; raise model\.target_max_tokens") as raised:
        ask(target, target_max_tokens=16)
    assert raised.value.fault is Fault.CUT_OFF


@pytest.mark.parametrize("target", ["openai:m", "anthropic:m"])
def test_an_answer_that_the_users_limit_cuts_off_is_an_error_unless_they_ask_to_score_it(project, server, target):
    server.respond = lambda call: completion(call, "Hm, perhaps 5 days, or", cut_off=True)
    checks = [{"type": "contains", "value": "5 days"}, {"type": "contains", "value": "free"}]
    project.suite(splits={"test": [{"id": "a", "prompt": "How long?", "checks": checks}]})
    limit = {"model.target_max_tokens": 9}

    def report(settings):
        evaluate("suites", target=target, settings=settings)
        return (project.runs()[-1] / "report.md").read_text()

    assert "Only the first 9 tokens" in report({**limit, "model.score_cut_off": True})
    assert project.result()["score"]["items"] == 1
    # What was cached for that run is no answer for this one.
    assert "cut off; raise model.target" in report(limit).replace("\\", "")
    assert "score" not in project.result()


def test_half_a_tool_call_is_never_used(server):
    def half(call):
        raw = calling(call, ("write", '{"path": "a.md", "content": "Repairs ta'))
        raw.body["choices"][0]["finish_reason"] = "length"
        return raw

    server.respond = half
    with pytest.raises(CallError, match="cut off"):
        ask("openai:m", target_max_tokens=9, score_cut_off=True)


@pytest.mark.parametrize(
    ("said", "status"), [("Let me see which", "errored"), ("None, since the", "passed"), ("notes, as", "failed")]
)
def test_the_embedded_model_is_held_to_the_same(monkeypatch, said, status):
    async def cut_off(self, request):
        return Reply(said, cut_off=True)

    monkeypatch.setattr(Scripted, "embedded", True)
    monkeypatch.setattr(Scripted, "complete", cut_off)
    assert roll_out(Item("a", "Hi", (Check("not_contains", "sorry"),)), "scripted", agent="chat").no_answer
    assert roll_out(Item("a", "Hi", (Check("triggers", False),), agent="trigger"), "scripted").status == status


@pytest.mark.parametrize(("reason", "error"), [("end_turn", ""), ("max_tokens", "its reply was cut off (max_tokens)")])
def test_claude_code_calls_a_cut_off_reply_a_success(reason, error):
    stream = Stream()
    event = {"type": "result", "subtype": "success", "is_error": False, "result": "Hm", "stop_reason": reason}
    ClaudeCode.hear(None, event, stream)
    assert stream.error == error


def test_reasoning_that_an_earlier_release_cached_as_an_answer_is_mended_as_it_is_read(server):
    class Cached(MemoryBroker):
        async def admit(self, ticket):
            return Reply("Not a month.\n</think>\nFive days.")

    assert (ask("openai:m", broker=Cached()).text, server.calls) == ("Five days.", [])


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (403, {"message": "Your input was flagged.", "metadata": {"flagged_input": "my credit balance"}}),
        (400, {"code": "content_filter", "message": "It triggered the content management policy."}),
        (400, {"code": "invalid_prompt", "message": "Your prompt was flagged under our usage policy."}),
        (200, {"code": 403, "message": "This model requires moderation."}),
    ],
)
def test_moderation_fails_one_call_once(server, status, error):
    server.respond = lambda call: Raw(status, {"error": error})
    with pytest.raises(CallError) as raised:
        ask("openai:m")
    assert (raised.value.fault, len(server.calls)) == (Fault.FLAGGED, 1)


@pytest.mark.parametrize("message", ["Your API key was flagged as leaked.", "No identity-based policy allows this."])
def test_a_refusal_of_the_key_still_stops_the_run(server, message):
    server.respond = lambda call: Raw(403, {"error": {"message": message}})
    with pytest.raises(Stopped, match="rejected the key"):
        ask("openai:m")


def test_a_prompt_that_the_server_cut_is_named_and_not_asked_again(server):
    server.respond = altered("A list of parts.", top={"usage": {"prompt_tokens": 2048, "completion_tokens": 8}})
    with pytest.raises(CallError, match=r"cut the prompt: it counted 2,048 .*OLLAMA_CONTEXT_LENGTH") as raised:
        ask(f"compatible:m@{server.url}/v1", Request.of("A spare part costs five dollars. " * 600, "How much?"))
    assert (raised.value.fault, len(server.calls)) == (Fault.TOO_LONG, 1)


@pytest.mark.parametrize(
    ("text", "counted"),
    [
        ("word " * 3000, 3000),
        ("-" * 60_000 + " " * 60_000, 1500),
        ("修理需要五天时间" * 500, 1600),
        # Older servers count only what they had not cached, and some count nothing.
        ("word " * 3000, 12),
        ("word " * 3000, 0),
    ],
    ids=["a token a word", "rules and spaces", "Chinese", "cached", "no count"],
)
def test_a_low_count_alone_is_no_cut(text, counted):
    request = Request.of(text, "Hello")
    endings.require_whole_prompt(request, Reply("Hi", counted))
    with pytest.raises(CallError):
        endings.require_whole_prompt(Request.of(text + "word " * 3000, "Hello"), Reply("Hi", max(counted, 1024)))


def test_no_cache_on_one_item_replaces_its_entry_and_no_other(desk):
    desk.answers["test0 about refunds"] = lambda _, times: "Please s" if times == 1 else None
    assert [desk.gate().ret, desk.gate().ret, desk.calls] == [1, 1, []]
    assert (desk.gate("-k", "test-refunds-0", "--skillopt-no-cache").ret, len(desk.calls)) == (0, 1)
    assert (desk.gate().ret, desk.calls) == (0, [])
