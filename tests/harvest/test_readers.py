import json
import random

import pytest

from pytest_skillopt.formats import transcripts
from tests.harvest.reading import read, said
from tests.harvest.transcripts import ANSWER, CORRECTION, FORMATS, chat, lines, otlp, parts, span
from tests.support.project import SHARED


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_same_exchange(tmp_path, name, saved):
    found, file = read(tmp_path / name, saved(FORMATS[name]("Hello?")))
    assert said(found) == [("Hello?", ANSWER, CORRECTION)]
    assert found[0].exchange.loaded_skill
    assert not file.passed_over


@pytest.mark.parametrize(("name", "line"), [("claude.jsonl", 8), ("messages.json", 19), ("gemini.json", 34)])
def test_a_turn_has_the_line_on_which_its_record_starts(tmp_path, name, line):
    (found,), _ = read(tmp_path / name, FORMATS[name]("Hello?"))
    assert found.follow_up.line == line


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("claude/large.jsonl", "Start"),
        ("claude/schema_drift.jsonl", "Open README"),
        ("claude/small.jsonl", "[attachment not shown]\n\n[trimmed for fixture]"),
        ("codex/large.jsonl", "Start"),
        ("codex/schema_drift.jsonl", "Translate 'hello' to Spanish"),
        ("gemini/large.json", "Run a command"),
        ("gemini/jsonl_v040.jsonl", "Say hello and list files."),
        ("otel/tempo_export.json", "list all helm releases"),
        ("openai-messages/airline.jsonl", "Hi! I'm looking to book a flight"),
    ],
)
def test_every_sample_is_read(name, first):
    if not (SHARED / "samples/transcripts").is_dir():
        pytest.skip("needs the sample transcripts")
    found, file = read(SHARED / "samples/transcripts" / name)
    assert found[0].exchange.request.lower().startswith(first.lower())
    assert "broken" not in file.passed_over


def test_broken_unknown_and_endless_lines_are_counted_and_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "LONGEST_LINE", 1000)
    noise = '{"cut off\n{"type": "novel"}\n7\n' + "x" * 2500 + "\n"
    found, file = read(tmp_path / "a.jsonl", noise + FORMATS["claude.jsonl"]("Hello?"))
    assert [one.follow_up.line for one in found] == [12]
    assert file.passed_over == {"broken": 1, "unknown": 2, "over 0 MB": 1}


def test_a_message_of_an_unknown_role_is_counted(tmp_path):
    found, file = read(
        tmp_path / "a.json", json.dumps({"messages": [{"role": "critic", "content": "x"}, *chat("One")]})
    )
    assert (said(found), file.passed_over) == ([("One", ANSWER, CORRECTION)], {"unknown": 1})


def test_a_document_that_breaks_off_gives_what_came_before(tmp_path):
    whole = json.dumps([{"messages": chat("One")}, {"messages": chat("Two")}], indent=1)
    found, file = read(tmp_path / "a.json", whole[:-40])
    assert said(found) == [("One", ANSWER, CORRECTION)]
    assert file.passed_over.total() == 1


def test_a_refused_tool_call_is_a_rejection_and_a_command_is_no_choice(tmp_path):
    def record(kind, content):
        return {"type": kind, "parentUuid": None, "message": {"content": content}}

    refusal = "The user doesn't want to proceed with this tool use. To go on, the user said:\nUse uv."
    text = lines(
        record("user", "<command-name>/desk</command-name><command-args>Install it</command-args>"),
        record("assistant", [{"type": "tool_use", "name": "Bash", "input": {"command": "pip install ."}}]),
        record("user", [{"type": "tool_result", "content": refusal}]),
    )
    (found,), _ = read(tmp_path / "a.jsonl", text)
    assert said([found]) == [("Install it", "", "Use uv.")]
    assert (found.exchange.rejected, found.exchange.commanded, found.exchange.skill_in_use) == (True, True, True)


def test_interleaved_conversations_are_kept_apart(tmp_path):
    pairs = zip(chat("One"), chat("Two"), strict=True)
    text = lines(*({**message, "session_id": n} for pair in pairs for n, message in enumerate(pair, 1)))
    assert said(read(tmp_path / "a.jsonl", text)[0]) == [("One", ANSWER, CORRECTION), ("Two", ANSWER, CORRECTION)]


def call(asked, answer, time):
    attributes = {
        "gen_ai.conversation.id": "c",
        "gen_ai.input.messages": json.dumps([parts("user", asked)]),
        "gen_ai.output.messages": json.dumps([parts("assistant", answer)] if answer else []),
    }
    return span(attributes, traceId=asked, startTimeUnixNano=time)


NUMBERED = {f"gen_ai.prompt.{n}.{key}": one[key] for n, one in enumerate(chat("Hi")) for key in ("role", "content")}
EVENTS = [span({"content": one["content"]}, name=f"gen_ai.{one['role']}.message") for one in chat("Hi")]


@pytest.mark.parametrize(
    "text",
    [
        otlp(call(CORRECTION, "", 1000), call("Hi", ANSWER, 999), call("Hi", ANSWER, 998)),
        otlp(span(NUMBERED)),
        otlp(span({}, events=EVENTS)),
        json.dumps({"name": "other"}, indent=4) + json.dumps({"name": "chat", "attributes": NUMBERED}, indent=4),
    ],
    ids=["no history, out of order", "numbered attributes", "events", "console"],
)
def test_spans_are_read_in_each_convention(tmp_path, text):
    assert said(read(tmp_path / "a.json", text)[0]) == [("Hi", ANSWER, CORRECTION)]


def test_a_value_of_the_wrong_kind_crashes_no_reader(tmp_path):
    chance = random.Random(0)

    def spoilt(value):
        if chance.random() < 0.08:
            return chance.choice([None, 7, "", "[", [], [[]], {}, {"a": [1]}, True])
        if isinstance(value, dict):
            return {key: spoilt(inner) for key, inner in value.items()}
        return [spoilt(inner) for inner in value] if isinstance(value, list) else value

    survived = 0
    for name, write in list(FORMATS.items()) * 60:
        text = write("Hello?")
        records = map(json.loads, text.splitlines() if name.endswith("jsonl") else [text])
        survived += len(read(tmp_path / name, lines(*map(spoilt, records)))[0])
    assert survived > 100
