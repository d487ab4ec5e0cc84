"""The user's side of a conversation: the item's own turns, and then a model that plays the user."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.agents.conversation import user_turns
from pytest_skillopt.core.calls import Request
from pytest_skillopt.core.errors import CallError, Fault
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import tagged
from pytest_skillopt.core.types import Item, Rollout, conversation_text

#: The key of `Item.extra` that holds {"brief": text}, and perhaps "max_turns".
USER = "user"
#: With `USER`, for `Agent.supports`.
TURN_CHECKS = "turn checks"
#: A key of `Item.extra`: as in waza, a turn's checks see the earlier turns' work too.
CUMULATIVE = "cumulative_turns"
STOP = "###STOP###"
_ROLE = f"""\
You play a person who is chatting with an assistant. Your brief says who you are, what you want and what you know.
- Write the person's next message and nothing else. Keep it short.
- Answer what the assistant asks. Give a fact from the brief only when it is asked for.
- Make nothing up. If the brief does not have what is asked for, say that you do not know.
- Never do the assistant's work for it, and never mention the brief.
- When you have what you wanted, or the assistant clearly cannot give it, write only {STOP}, with no thanks or goodbye.
- While the assistant is waiting for your answer or your yes, do not write {STOP}."""


def user_of(item: Item) -> Mapping[str, Any]:
    """Empty if no model plays the item's user."""
    return user_in(item.extra)


def user_in(extra: Mapping[str, Any]) -> Mapping[str, Any]:
    user = extra.get(USER)
    return user if isinstance(user, Mapping) and "brief" in user else {}


def simulated_turns(item: Item, settings: Settings) -> int:
    """The most messages that a model writes as the item's user, after the opening."""
    return int(user.get("max_turns", settings.agent.max_user_turns)) if (user := user_of(item)) else 0


def most_turns(item: Item, settings: Settings) -> int:
    return len(user_turns(item)) + simulated_turns(item, settings)


def user_calls(item: Item, settings: Settings) -> int:
    return simulated_turns(item, settings) + _user_opens(item)


def _user_opens(item: Item) -> bool:
    return bool(user_of(item)) and not item.prompt and not item.extra.get("turns")


async def with_opening(attempt: Attempt) -> Attempt:
    """An item with a user and no prompt takes the user's first message as its prompt."""
    if not _user_opens(attempt.item):
        return attempt
    if (opening := await _simulated(attempt, attempt.item.messages)) is None:
        raise CallError("the simulated user stopped before its first message; give the item a prompt")
    return replace(attempt, item=replace(attempt.item, prompt=opening))


def as_scored(rollout: Rollout, item: Item) -> Rollout:
    """promptfoo's assertions read a simulated conversation whole, in this form."""
    if not user_of(item).get("as_transcript"):
        return rollout
    ends = {"role": "user", "content": item.prompt}, {"role": "assistant", "content": rollout.answer}
    said = [*item.messages, ends[0], *rollout.trajectory, ends[1]]
    lines = (f"{turn['role'].title()}: {turn['content']}" for turn in said if turn.get("role") in ("user", "assistant"))
    return replace(rollout, answer="\n---\n".join(lines))


class User:
    """An agent sends the opening message itself, and gets each later one from `answer`."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._message, *self._scripted = user_turns(attempt.item)
        self._left = simulated_turns(attempt.item, attempt.settings)
        self._said: list[Mapping[str, str]] = list(attempt.item.messages)
        self._turn = 0
        self._before = Rollout("")

    async def hear(self, rollout: Rollout) -> None:
        """`rollout` is all that the target has done so far. A turn's own checks see that turn's part of it."""
        self._turn += 1
        before = self._before
        messages = [number for number, step in enumerate(rollout.trajectory, 1) if step.get("role") == "user"]
        start = next((number for number in messages if number > len(before.trajectory)), 0) if self._turn > 1 else 0
        own = replace(
            rollout,
            trajectory=rollout.trajectory[start:],
            prompt=conversation_text(self._said, self._message),
            turns=rollout.turns and rollout.turns - (before.turns or 0),
            tokens=rollout.tokens and rollout.tokens - (before.tokens or 0),
        )
        if self._attempt.judge_turn:
            await self._attempt.judge_turn(self._turn, rollout if self._attempt.item.extra.get(CUMULATIVE) else own)
        # The user reads what the assistant says as it works, and sees none of its tools.
        remarks = [str(step.get("content")) for step in own.trajectory if step.get("role") == "assistant"]
        heard = "\n\n".join(filter(None, [*remarks, rollout.answer])) or "(no reply)"
        self._said += [{"role": "user", "content": self._message}, {"role": "assistant", "content": heard}]
        self._before = rollout

    async def answer(self, rollout: Rollout) -> str | None:
        """Hear the rollout, and give the next message. None ends the conversation."""
        await self.hear(rollout)
        if self._scripted:
            message: str | None = self._scripted.pop(0)
        else:
            message = await _simulated(self._attempt, self._said) if self._left else None
            self._left -= 1
        self._message = message or ""
        return message


async def _simulated(attempt: Attempt, said: Sequence[Mapping[str, str]]) -> str | None:
    assert attempt.user, "a plan has a model for the user if any item has one"
    brief = user_of(attempt.item)["brief"]
    turns = [tagged("you" if turn["role"] == "user" else "assistant", turn["content"]) for turn in said]
    asked = f"Write your next message, or {STOP}." if turns else "Write your first message."
    request = Request.of(
        f"{_ROLE}\n\n{tagged('brief', brief)}",
        "\n".join([*turns, asked]),
        purpose="user",
        salt=attempt.salt,
        fresh=attempt.fresh,
        hints={"says": STOP if any(turn["content"] == brief for turn in said) else brief},
    )
    try:
        text = await attempt.user.ask(request, lambda reply: reply.text.strip())
    except CallError as error:
        # An empty or refused reply of the target's can count against the skill. The user's never does.
        raise CallError(str(error), Fault.REJECTED if error.fault.is_no_answer else error.fault) from None
    return None if STOP in text else text.removeprefix("<you>").removesuffix("</you>").strip() or None
