"""The limit, the rate caps and the waits between attempts, on a simulated clock."""

import asyncio
import selectors
import time
from contextlib import closing
from email.utils import formatdate
from itertools import pairwise

import pytest

from pytest_skillopt.core.calls import ModelSpec, Provider, Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, Stopped
from pytest_skillopt.execution.broker import CallBroker
from pytest_skillopt.execution.budget import Budget
from pytest_skillopt.execution.cache import CallStore
from pytest_skillopt.execution.limiter import Limiter
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.models.anthropic_messages import Anthropic
from pytest_skillopt.models.client import Model
from pytest_skillopt.models.openai_providers import OpenAI
from tests.support.server import Raw, completion

TARGET, OPTIMIZER = ModelSpec("target", "fake", "small"), ModelSpec("optimizer", "fake", "large")


class SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting for another"
        self.now += timeout
        return []


class Backend(Provider):
    """Takes a second over each call that `refuse` lets through."""

    free = True

    def __init__(self, spec=TARGET, refuse=lambda backend: None, tokens=(1, 1)):
        super().__init__(spec)
        self.refuse, self.tokens = refuse, tokens
        self.starts, self.loads, self.in_flight = [], [], 0

    async def complete(self, request):
        self.starts.append(asyncio.get_running_loop().time())
        if error := self.refuse(self):
            raise error
        self.in_flight += 1
        self.loads.append(self.in_flight)
        await asyncio.sleep(1)
        self.in_flight -= 1
        return Reply("Yes", *self.tokens)


@pytest.fixture
def ask(tmp_path):
    """Makes so many calls to each back end, from as many lanes as the limit, as a run does."""

    async def work(limiter, calls, store):
        providers = {backend.spec: backend for backend in calls}
        budget = Budget(Limits(), limiter.most, time.monotonic())
        desk = CallBroker(providers, limiter, budget, journal=store, cache=store, use_cache=False)

        async def lane(model, numbers):
            for number in numbers:
                await model.ask(Request.of("", "word " * 20, salt=str(number)), lambda reply: reply)

        work = [(Model(backend, desk), iter(range(count))) for backend, count in calls.items()]
        await asyncio.gather(*(lane(*one) for one in work for _ in range(limiter.most)))

    def run(limiter, calls):
        clock = SkippingSelector()
        loop = asyncio.SelectorEventLoop(clock)
        loop.time = lambda: clock.now
        with closing(CallStore(tmp_path)) as store, asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(work(limiter, calls, store))

    return run


def test_the_limit_falls_to_what_the_server_takes_and_recovers(ask):
    refused = []

    def refuse(backend):
        if backend.starts[-1] < 60 and backend.in_flight >= 4:
            refused.append(backend.starts[-1])
            return CallError("busy", Fault.RATE_LIMIT)
        return None

    backend = Backend(refuse=refuse)
    ask(Limiter(16), {backend: 600})
    served_meanwhile = sum(start < 60 for start in backend.starts) - len(refused)
    assert served_meanwhile > 0.6 * 4 * 60
    assert len(refused) < 0.4 * served_meanwhile
    assert max(backend.loads[-100:]) == 16


def test_a_rate_limit_that_lasts_its_whole_minute_is_waited_out(ask):
    backend = Backend(refuse=lambda backend: backend.starts[-1] < 61 and CallError("busy", Fault.RATE_LIMIT))
    ask(Limiter(8), {backend: 8})
    assert len(backend.loads) == 8


def test_no_attempt_comes_sooner_than_the_server_asked(ask):
    backend = Backend(refuse=lambda backend: len(backend.starts) == 1 and CallError("busy", Fault.RATE_LIMIT, 100))
    ask(Limiter(1), {backend: 1})
    assert 100 <= backend.starts[1] <= 125


def test_a_wait_of_hours_stops_the_run(ask):
    backend = Backend(refuse=lambda backend: CallError("a day's limit", Fault.RATE_LIMIT, 7200))
    with pytest.raises(Stopped, match="asks for a wait of 7,200 s"):
        ask(Limiter(1), {backend: 1})
    assert len(backend.starts) == 1


def test_requests_are_spaced_and_a_capped_model_holds_up_no_other(ask):
    limiter, capped, free = Limiter(4), Backend(), Backend(OPTIMIZER)
    limiter.cap(TARGET, 6, None)
    limiter.cap(ModelSpec("grader", "fake", "small"), 600, None)
    ask(limiter, {capped: 10, free: 20})
    assert [later - earlier for earlier, later in pairwise(capped.starts)] == pytest.approx([10] * 9, abs=0.01)
    assert free.starts[-1] < 8


@pytest.mark.parametrize("tokens", [(5, 5), (30, 470), (900, 100)])
def test_tokens_keep_to_the_cap_whatever_was_estimated(ask, tokens):
    limiter, backend = Limiter(16), Backend(tokens=tokens)
    limiter.cap(TARGET, None, 20 * sum(tokens))
    ask(limiter, {backend: 200})
    assert 60 * 199 / backend.starts[-1] == pytest.approx(20, rel=0.03)
    # Calls that start before the first reply go on an estimate alone.
    later = [start for start in backend.starts if start > 1]
    assert max(sum(start <= other < start + 60 for other in later) for start in later) <= 21


def test_a_reply_cut_at_the_requests_own_limit_is_for_the_asker_to_judge(server):
    server.respond = lambda call: completion(call, "One line.\nAnd mo", cut_off=True)

    class OpenBroker:
        async def admit(self, ticket):
            return None

        def settle(self, ticket_id, receipt):
            pass

    async def work():
        model = Model(OpenAI(ModelSpec("optimizer", "openai", "optimizer")), OpenBroker())
        assert await model.ask(Request.of("", "Hello", max_tokens=20), lambda reply: reply.cut_off)
        with pytest.raises(CallError, match="cut off"):
            await model.ask(Request.of("", "Hello"), lambda reply: reply)
        await model.provider.close()

    asyncio.run(work())


def failure(status, message="no", **headers):
    return Raw(status, {"error": {"message": message}}, {name.replace("_", "-"): v for name, v in headers.items()})


@pytest.mark.parametrize("provider", [OpenAI, Anthropic])
def test_each_documented_error_gets_its_treatment(server, provider):
    soon = formatdate(time.time() + 3600, usegmt=True)
    cases = [
        (failure(429, retry_after=7), (Fault.RATE_LIMIT, 7)),
        (failure(429, retry_after=7, retry_after_ms=6500), (Fault.RATE_LIMIT, 6.5)),
        (failure(429, retry_after=soon), (Fault.RATE_LIMIT, pytest.approx(3300, abs=300))),
        (failure(429, retry_after="tomorrow"), (Fault.RATE_LIMIT, None)),
        (failure(529), (Fault.RATE_LIMIT, None)),
        *((failure(status), (Fault.SERVER, None)) for status in (408, 409, 500, 503, 504)),
        (failure(400, x_should_retry="true"), (Fault.SERVER, None)),
        (failure(500, x_should_retry="false"), (Fault.REJECTED, None)),
        (failure(429, "Request too large for the model on tokens per min"), (Fault.TOO_LONG, None)),
        (failure(400, "This model's maximum context length is 8192 tokens"), (Fault.TOO_LONG, None)),
        (failure(413), (Fault.TOO_LONG, None)),
        *((failure(status), (Fault.REJECTED, None)) for status in (400, 422)),
        *((failure(status), Stopped) for status in (401, 402, 403, 404)),
        (failure(429, "credit_balance_exhausted"), Stopped),
        (failure(429, "organization_usage_limit_exceeded"), Stopped),
        (failure(400, "You have reached your specified API usage limits"), Stopped),
        (failure(429, "enforced_spend_limit_reached"), Stopped),
    ]

    async def treatments():
        model, found = provider(ModelSpec("target", "any", "target")), []
        for raw, _ in cases:
            server.respond = lambda call, raw=raw: raw
            with pytest.raises((CallError, Stopped)) as raised:
                await model.complete(Request.of("", "Hello"))
            found.append(Stopped if raised.type is Stopped else (raised.value.fault, raised.value.wait))
        await model.close()
        return found

    assert asyncio.run(treatments()) == [treatment for _, treatment in cases]
    assert len(server.calls) == len(cases)


def test_a_cap_in_the_settings_holds_over_workers_and_may_change_before_a_resume(project, server):
    project.suite(model={"target_requests_per_minute": 100_000})
    server.respond = lambda call: failure(402)
    command = ("--skillopt-eval=suites", "--skillopt-target=openai:target")
    assert project.pytest(*command).ret == 2

    server.respond = lambda call: "Hello"
    project.pytest(*command, "-n2", "--skillopt-set=model.target_requests_per_minute=200")
    assert len(project.runs()) == 1
    assert project.result()["seconds"] >= 15 * 60 / 200
