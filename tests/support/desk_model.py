"""The hidden-rules desk with a model inside the test's own process, so that a whole command takes milliseconds."""

import json
import re
import subprocess
from collections import Counter

# pytester unloads whatever a run imports, so these are loaded once, ahead of it.
import pytest_skillopt.plugin.controller
import pytest_skillopt.report.page.rendering  # noqa: F401
from pytest_skillopt.core.calls import Provider, Reply
from pytest_skillopt.core.errors import CallError, Stopped, StopReason
from tests.support import hidden_rules
from tests.support.hidden_rules import TOPICS, rule

NO_ANSWERS = {"refused": Reply("I will not.", refused=True), "empty": Reply(""), "cut off": Reply("See", cut_off=True)}


def skill(topics=TOPICS, heading="# Desk"):
    return hidden_rules.SKILL.replace("# Desk", heading) + "".join(f"{rule(topic)}\n" for topic in topics)


def without(*topics):
    return skill([topic for topic in TOPICS if topic not in topics])


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=Change the desk")


def refuse(*_):
    raise CallError("the back end said no")


class Desk:
    """`answers` maps a word of a question to `answer(skill, times_asked)`, which gives None for the usual reply."""

    def __init__(self, project):
        self.project = project
        self.folder = project.suite(skill=skill())
        self.answers, self.calls, self._asked = {}, [], Counter()

    def pytest_skillopt_providers(self):
        reply = self._reply

        class Simulated(Provider):
            free = True

            async def complete(self, request):
                model = "weak" if self.spec.reasoning_effort == "none" else self.spec.name
                given = reply(model, request.system, request.messages[-1]["content"])
                return given if isinstance(given, Reply) else Reply(given)

        return {"sim": Simulated}

    def _reply(self, model, system, question):
        self.calls.append((model, system, question))
        if model == "retired":
            raise Stopped(StopReason.BACKEND, "there is no such model")
        if model == "weak":
            return "I am not sure."
        if model != "optimizer":
            # Reruns restyle a skill, and count as asking it again.
            asked = (tuple(re.sub("<!--.*?-->", "", system).split()), question)
            self._asked[asked] += 1
            for word, answer in self.answers.items():
                if word in question and (text := answer(system, self._asked[asked])):
                    return text
        return hidden_rules.HiddenRules().reply("optimizer" if model == "optimizer" else "target", system, question)

    def pytest(self, *arguments):
        self.calls.clear()
        models = ("--skillopt-target=sim:target", "--skillopt-optimizer=sim:optimizer")
        return self.project.pytester.runpytest_inprocess("-rx", "--assert=plain", *models, *arguments, plugins=[self])

    def gate(self, *arguments):
        return self.pytest("--skillopt-eval=suites", *arguments)

    def record(self, *arguments):
        assert self.gate("--skillopt-record", *arguments).ret == 0

    def write_skill(self, text):
        (self.folder / "SKILL.md").write_bytes(text.encode())

    def edit_items(self, edit):
        path = self.folder / "test" / "items.json"
        items = json.loads(path.read_text())
        edit(items)
        path.write_text(json.dumps(items))

    @property
    def result(self):
        return self.project.result()

    @property
    def changes(self):
        return {change["id"]: change["change"] for change in self.result["gate"]["changes"]}
