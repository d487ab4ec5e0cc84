"""What a small optimizer teaches where the whole answer is checked."""

import asyncio
from types import SimpleNamespace

from pytest_skillopt import Check, CheckResult, Item, Outcome, Reply, Rollout, Skill, Status
from pytest_skillopt.checks import CHECKS
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.envs.answers import Answer
from pytest_skillopt.training.stages.lessons import draw_lessons
from pytest_skillopt.training.stages.optimizer import Optimizer

SKILL = Skill("Route the message.\n")


class Small:
    """Echoes the last line's text, after its colon."""

    provider = SimpleNamespace(embedded=True)

    def __init__(self):
        self.asked = []

    async def ask(self, request, read):
        self.asked.append(request.messages[-1]["content"])
        return read(Reply(self.asked[-1].rpartition(": ")[2]))


def failure(prompt, wanted, reply, kind="answer", context=""):
    item = Item(prompt, prompt, (Check(kind, wanted),), context)
    return Outcome(item, Rollout(reply), (CheckResult(Status.FAILED),))


def optimizer_on(model):
    return Optimizer(model, Settings(), {**CHECKS, "answer": Answer()})


def lessons(optimizer, failures, skill=SKILL):
    return [edit.content for edit in asyncio.run(draw_lessons(optimizer, skill, failures, 4))]


def test_wordy_replies_get_each_rule_of_length_once_and_then_topics():
    model, failures = Small(), [failure("a lost card", "cards", "It is about cards, I think.")]
    optimizer = optimizer_on(model)
    (first,) = asyncio.run(draw_lessons(optimizer, SKILL, failures, 4))
    assert (first.content, model.asked) == ("Answer in one word.", [])
    optimizer.rejections.add([first], "its patch broke as much as it fixed", barred=False)
    (second,) = lessons(optimizer, failures)
    assert second == "Reply with the answer alone, and nothing else."
    assert lessons(optimizer, failures, Skill(second)) == ['Answer "cards" when asked about a lost card.']


def test_the_length_is_that_of_most_answers():
    answers = ["tin", "river Oska", "Ilsa Brandvold", "the Lantern Press", "a b c d e f g h i"]
    failures = [failure(f"Question {n}", answer, f"It is {answer}.") for n, answer in enumerate(answers)]
    assert lessons(optimizer_on(Small()), failures) == ["Answer in at most 3 words."]


def test_the_topic_is_asked_for_without_the_words_that_every_prompt_shares():
    topics = {"paying": "fees", "pins": "codes", "parcels": "post", "prices": "rates"}
    failures = [
        failure(f'Is it fees, codes, post or rates? "{topic}"?', label, "Hello") for topic, label in topics.items()
    ]
    expected = [f'Answer "{label}" when asked about {topic}.' for topic, label in topics.items()]
    assert lessons(optimizer_on(Small()), failures) == expected


def test_an_answer_taken_from_the_items_own_text_is_not_learnt_as_a_fact():
    model = Small()
    assert lessons(optimizer_on(model), [failure("Which river?", "Oska", "Velmont", context="It is the Oska.")]) == []
    assert model.asked == []


def test_a_fact_that_the_reply_must_contain_is_still_stated_by_the_model():
    model = Small()
    assert lessons(optimizer_on(model), [failure("Who helps?", "Priya", "Ask priya.", kind="contains")]) == ["Priya"]
    assert model.asked == ["Question: Who helps?\nAnswer: Priya"]
