"""The default agent: a reply to each of the user's messages, with no tools."""

from __future__ import annotations

import re

from pytest_skillopt.agents.conversation import Conversation, image_kind, require_conversation, user_turns
from pytest_skillopt.agents.user import TURN_CHECKS, USER, User, most_turns
from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.extensions import Agent, Attempt, Setup
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Item, Rollout
from pytest_skillopt.skills.references import readable_references

_FOR_PEOPLE = re.compile(r"(?i)(readme|licen[cs]e|notice|changelog|contributing)[^/]*|(.*/)?\..*|agents/openai\.yaml")


class Chat(Agent):
    supports = (USER, TURN_CHECKS)

    def require(self, setup: Setup) -> None:
        require_conversation(setup)
        shown = readable_references(setup.skill)
        if others := [name for name in setup.skill.files if name not in shown and not _FOR_PEOPLE.fullmatch(name)]:
            setup.warnings.append(
                f"A chat target gets only the documents that the skill names, and not {one_line(', '.join(others))}. "
                "Set agent.name to tools to give it every file."
            )

    def most_calls(self, item: Item, settings: Settings) -> int:
        return most_turns(item, settings)

    async def run(self, attempt: Attempt) -> Rollout:
        conversation, user = Conversation(attempt), User(attempt)
        text: str | None = _with_files(user_turns(attempt.item)[0], attempt.item)
        while text is not None:
            conversation.say(text)
            await conversation.reply()
            text = await user.answer(conversation.rollout())
        return conversation.rollout()


def _with_files(message: str, item: Item) -> str:
    texts = {name: readable(content) for name, content in item.files.items() if not image_kind(content)}
    shown = (f'<file name="{name}">\n{text.rstrip()}\n</file>' for name, text in texts.items() if text is not None)
    return "\n\n".join([*shown, message])
