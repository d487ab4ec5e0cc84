"""Reflection for small optimizers: one failure a request, and one plain sentence back.

A reply can lack a fact, which the model then states. Where the whole answer is checked, it can also be too wordy or
the wrong label. A small model cannot word a rule for those, so it at most names the topic, and a pattern does the rest.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_skillopt.core.calls import Reply, Request
from pytest_skillopt.core.text import clip
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import Edit, Outcome, Skill, Status
from pytest_skillopt.training import sampling
from pytest_skillopt.training.stages.optimizer import Optimizer, prompt
from pytest_skillopt.training.stages.transcripts import chunks

LESSON_TOKENS, TOPIC_TOKENS = 48, 20
QUESTION_CHARS = 600
#: Beyond this share of failures, wordiness is worth a step of its own.
WORDY_SHARE = 0.2


async def draw_lessons(optimizer: Optimizer, skill: Skill, failures: Sequence[Outcome], budget: int) -> list[Edit]:
    """Up to `budget` sentences to append, each for a different thing that failed answers lacked."""
    # Alone, since a wrong label cannot be told from a wordy one until the form is right.
    if brevity := _brevity(optimizer, skill, failures):
        return [brevity]
    frame = sampling.frame([failure.prompt for failure in failures])
    groups: dict[tuple[str, ...], list[Outcome]] = {}
    for failure in failures:
        answer = _whole_answer(optimizer, failure)
        own_text = f"{failure.item.context} {_unframed(failure, frame)}"
        if answer in own_text and _holds(own_text, answer):
            continue  # An answer picked out of this item's own text says nothing about the next item.
        lack = tuple(optimizer.missing_texts(failure)) or (_rule(failure),)
        groups.setdefault(lack, []).append(failure)
    # What the skill does not say at all comes first, then what fails most.
    ranked = sorted(groups, key=lambda lack: (all(text in skill.body for text in lack), -len(groups[lack])))
    lessons: dict[tuple[str, ...], Edit] = {}
    for turn in range(2):
        waiting = [lack for lack in ranked if lack not in lessons and len(groups[lack]) > turn]
        for wave in chunks(waiting, budget):
            if len(lessons) < budget:
                edits = await gather(_lesson(optimizer, groups[lack][turn], frame) for lack in wave)
                drawn = zip(wave, edits, strict=True)
                lessons |= {lack: edit for lack, edit in drawn if edit and not optimizer.rejections.bars(edit, skill)}
    return [lessons[lack] for lack in ranked if lack in lessons]


def _rule(failure: Outcome) -> str:
    return "the reply " + " and ".join(r.expected for r in failure.results if r.status is Status.FAILED)


def _whole_answer(optimizer: Optimizer, failure: Outcome) -> str:
    """What the reply should have been, if a failed check wants that and no more."""
    for check, result in zip(failure.item.checks, failure.results, strict=True):
        if result.status is Status.FAILED and (kind := optimizer.checks[check.type]).whole_answer:
            return next(iter(kind.needles(check)), "")
    return ""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def _holds(text: str, answer: str) -> bool:
    return bool(_words(answer)) and " ".join(["", *_words(answer), ""]) in " ".join(["", *_words(text), ""])


def _brevity(optimizer: Optimizer, skill: Skill, failures: Sequence[Outcome]) -> Edit | None:
    """A rule of length that has not been tried, if replies hold the right answer among other words."""
    wanted = [(failure.rollout.answer, _whole_answer(optimizer, failure)) for failure in failures]
    wordy = sum(_holds(reply, answer) and _words(reply) != _words(answer) for reply, answer in wanted)
    if wordy <= WORDY_SHARE * len(failures):
        return None
    lengths = sorted(len(answer.split()) for _, answer in wanted if answer)
    usual = lengths[len(lengths) * 3 // 4]
    rules = [
        "Answer in one word." if usual == 1 else f"Answer in at most {usual} words.",
        "Reply with the answer alone, and nothing else.",
    ]
    edits = (Edit("append", content=rule) for rule in rules if rule not in skill.body)
    return next((edit for edit in edits if edit not in optimizer.rejections), None)


def _unframed(failure: Outcome, frame: tuple[str, str]) -> str:
    return failure.prompt.removeprefix(frame[0]).removesuffix(frame[1])


async def _lesson(optimizer: Optimizer, failure: Outcome, frame: tuple[str, str]) -> Edit | None:
    if answer := _whole_answer(optimizer, failure):
        asked = clip(_unframed(failure, frame), QUESTION_CHARS)
        topic = (await _ask(optimizer, "lesson_topic", f"Message: {asked}", TOPIC_TOKENS) or "").strip('."')
        return Edit("append", content=f'Answer "{answer}" when asked about {topic}.') if topic else None
    missing = optimizer.missing_texts(failure)
    wanted = f"Answer: {', '.join(missing)}" if missing else f"Rule: {_rule(failure)}"
    question = f"Question: {clip(failure.prompt, QUESTION_CHARS)}\n{wanted}"
    sentence = await _ask(optimizer, "lesson", question, LESSON_TOKENS)
    if sentence and all(text in sentence for text in missing):
        return Edit("append", content=sentence)
    return None


async def _ask(optimizer: Optimizer, name: str, question: str, tokens: int) -> str | None:
    request = Request.by_example(prompt(name), question, purpose="lesson", max_tokens=tokens, salt=optimizer.salt)
    return await optimizer.ask(request, _first_line)


def _first_line(reply: Reply) -> str:
    line, more, _ = reply.text.strip().partition("\n")
    if reply.cut_off and not more:
        raise ValueError("the reply was cut off")
    return line.strip()
