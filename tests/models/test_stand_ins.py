"""The stand-ins answer as the official SDKs' types say that the real services do.

That of Claude Code needs its SDK, which `tox -e agents` installs.
"""

import json
from pathlib import Path

import anthropic.types
import openai.types
import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from tests.support import replies, stand_in_cli
from tests.support.acting import calling
from tests.support.server import Call, completion

# Today's replies have fields that the types of the oldest SDKs that we support do not.
pytest.importorskip("openai", "3.70")
pytest.importorskip("anthropic", "2.20")
SKILL = Path("skills/notes/SKILL.md")


def validate(kind, document):
    """Strictly, and with no field that the type does not know."""
    kind.model_validate_json(json.dumps(document), strict=True, extra="forbid")


@pytest.mark.parametrize(
    ("path", "kind"), [("/chat/completions", ChatCompletion), ("/messages", anthropic.types.Message)]
)
def test_the_servers_replies(path, kind):
    call = Call(path, {}, {"model": "m", "messages": [{"role": "user", "content": "Hello"}]})
    for raw in (completion(call, "Hi"), completion(call, "H", cut_off=True), calling(call, ("read", {"path": "a"}))):
        validate(kind, raw.body)


def test_replies_of_the_responses_api_and_the_clouds():
    output = (replies.REASONING, replies.said("Hi", phase="commentary"), replies.called("c", "read", path="a"))
    validate(Response, replies.response(*output).body)
    validate(anthropic.types.Message, replies.claude_message("Hi").body)


def test_lists_of_models():
    validate(openai.types.Model, replies.openai_listing("m", m="2027-01-14").body["data"][0])
    validate(anthropic.types.ModelInfo, replies.anthropic_listing(m="deprecated").body["data"][0])


def test_claude_codes_messages():
    said = [event["message"] for event in stand_in_cli.claude(SKILL, "Hi", "") if event["type"] == "assistant"]
    assert len(said) == 2
    for message in said:
        validate(anthropic.types.Message, message)


def test_claude_codes_events():
    parser = pytest.importorskip("claude_agent_sdk._internal.message_parser")
    *_, result = map(parser.parse_message, stand_in_cli.claude(SKILL, "Hi", ""))
    assert (result.result, result.total_cost_usd) == ("Hi", 0.25)
