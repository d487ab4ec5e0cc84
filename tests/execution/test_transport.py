"""What crosses to a worker and back, over a channel in this process."""

import asyncio
from types import SimpleNamespace

import pytest

from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import InputError, Stopped
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, Item, Outcome, Rollout, Skill
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.peer import Peer
from pytest_skillopt.execution.transport import Receiver, Sender

MEGABYTE = 1_000_000


class End:
    def __init__(self):
        self.sent, self.gateway = 0, SimpleNamespace(_io=SimpleNamespace(write=None))

    def setcallback(self, callback, endmarker):
        self.deliver = callback

    def send(self, data):
        self.sent += len(data)
        self.other.deliver(data)


class SizeRunner:
    async def attempt(self, job):
        return Outcome(job.item, Rollout(f"{job.skill.body} {len(job.skill.files.get('big', ''))}"), ())


def exchange(*jobs):
    here, there = End(), End()
    here.other, there.other = there, here

    async def work():
        receiver = Receiver(SizeRunner(), SimpleNamespace(agents={"chat": None}, checks={}))
        Peer(there, {"attempt": receiver.attempt, "keep": receiver.keep})
        sender = Sender(Peer(here, {}))
        return await asyncio.wait_for(asyncio.gather(*map(sender.attempt, jobs)), 60)

    return asyncio.run(work()), here.sent, there.sent


def job(skill, item):
    return Job("desk", Settings(), "chat", ModelSpec("target", "scripted", ""), None, skill, item)


def test_a_skills_files_cross_once_and_an_items_never_come_back():
    skill, item = Skill("a", files={"big": bytes(10 * MEGABYTE)}), Item("one", "Hello", files={"in": bytes(MEGABYTE)})
    outcomes, sent, returned = exchange(*(job(one, item) for one in (skill, Skill("b"), skill.with_body("c"))))
    assert [outcome.rollout.answer for outcome in outcomes] == ["a 10000000", "b 0", "c 10000000"]
    assert all(outcome.item is item for outcome in outcomes)
    assert (sent // MEGABYTE, returned // MEGABYTE) == (13, 0)


def test_a_check_that_the_worker_lacks_is_named():
    with pytest.raises(InputError, match="no plugin offers the agent or check 'sql'"):
        exchange(job(Skill("a"), Item("one", "Hello", (Check("sql", "x"),))))


def test_a_job_that_the_worker_cannot_unpickle_is_answered():
    class Foreign:
        def __reduce__(self):
            return __import__, ("only_on_the_controller",)

    with pytest.raises(Stopped, match="only_on_the_controller"):
        exchange(job(Skill("a"), Item("one", "Hello", extra={"value": Foreign()})))
