"""A plugin with a deterministic desk model that logs each call, from any process, and can bring about a stop."""

import asyncio
import json
import os
import random
import signal
import time
from pathlib import Path

from pytest_skillopt.core.calls import Provider, Reply
from pytest_skillopt.core.errors import Stopped, StopReason
from tests.support.hidden_rules import HiddenRules, rule

#: JSON: the `log` file, and the `fault` that starts `after` so many calls.
SCRIPT = "LOGGED_MODEL"
SIGNALS = {"ctrl-c": signal.SIGINT, "kill -9": signal.SIGKILL}
INPUT_TOKENS, OUTPUT_TOKENS = 10, 20
#: A question with the first word passes or fails by the skill's exact text. One with the second fails beside a rule.
FRAGILE, EXCLUSIVE, RIVAL_TOPIC = "vaguely", "solely", "vouchers"


class Logged(Provider):
    async def complete(self, request):
        script = json.loads(os.environ[SCRIPT])
        log = Path(script["log"])
        with log.open("a") as file:
            file.write(f"{time.time()}\n")
        await asyncio.sleep(random.uniform(0, 0.004))
        if len(log.read_text().split()) > script["after"]:
            await self._fail(script["fault"], log)
        text = HiddenRules().reply(self.spec.name, request.system, request.messages[-1]["content"])
        question = request.messages[-1]["content"]
        is_thrown = FRAGILE in question and random.Random(request.system + question).random() < 0.5
        is_lost = EXCLUSIVE in question and rule(RIVAL_TOPIC) in request.system
        if self.spec.name == "target" and (self.spec.reasoning_effort == "none" or is_thrown or is_lost):
            text = "Hmm."
        return Reply(text, INPUT_TOKENS, OUTPUT_TOKENS)

    async def _fail(self, fault, log):
        if fault == "401":
            raise Stopped(StopReason.BACKEND, "the key was refused")
        if fault in SIGNALS:
            _signal_once(SIGNALS[fault], log.with_suffix(".signalled"))
        if fault in (*SIGNALS, "time"):
            await asyncio.sleep(600)


def _signal_once(number, marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(json.loads(os.environ[SCRIPT])["controller"], number)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        os.environ[SCRIPT] = json.dumps({**json.loads(os.environ[SCRIPT]), "controller": os.getpid()})


def pytest_skillopt_providers():
    return {"logged": Logged}
