"""Asking the target to choose among skills, and checking its choice."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Collection, Mapping

from pytest_skillopt.agents.programs.agent_cli import AgentCli, installed_name
from pytest_skillopt.agents.programs.program import Task
from pytest_skillopt.core.calls import Reply, Request
from pytest_skillopt.core.errors import CallError, Fault, InputError
from pytest_skillopt.core.extensions import Agent, Attempt, Setup
from pytest_skillopt.core.types import Rollout, Skill
from pytest_skillopt.skills.description import frontmatter_value, listing_of
from pytest_skillopt.skills.invoking import arguments_in

#: The company that a skill keeps unless `agent.other_skills` names its real neighbours.
OTHER_SKILLS = {
    "code-helper": "Writes, fixes and refactors source code, tests and build scripts.",
    "data-analysis": "Cleans, queries and charts data in spreadsheets, CSV files and databases.",
    "pdf-tools": "Reads, fills in, merges and splits PDF files.",
    "translator": "Translates text from one language into another.",
    "web-research": "Searches the web and reports what it finds, with sources.",
}
INSTRUCTIONS = "You have these skills:\n\n{skills}\n\nFor each request, decide which skill you would load, if any."
QUESTION = "Request: {query}\n\nWhich skill fits this request? Reply with its name only, or with none."
#: Only the embedded model is cut short: a hosted one may need to think first.
EMBEDDED_TOKENS = 24


class Trigger(Agent):
    def require(self, setup: Setup) -> None:
        if setup.target.agent == "bridge":
            raise InputError("a bridge is handed its skill, so it cannot run trigger tests. Choose a model or a CLI.")
        if not listing_of(setup.skill):
            raise InputError("trigger tests need a `description:` in the skill's frontmatter. Add one.")
        if isinstance(setup.target, AgentCli):
            setup.target.require_triggers(setup)
        elif frontmatter_value(setup.skill, "disable-model-invocation") == "true":
            setup.warnings.append(
                "The skill sets disable-model-invocation, so Claude Code never offers it as this test does."
            )

    async def run(self, attempt: Attempt) -> Rollout:
        name = installed_name(attempt.skill)
        given = {other: text for other, text in attempt.item.extra.get("other_skills", {}).items() if other != name}
        others = given or {other: text for other, text in OTHER_SKILLS.items() if other != name}
        if isinstance(attempt.target.provider, AgentCli):
            return await _watch(attempt, others)
        if arguments_in(attempt.item.prompt, attempt.skill) is not None:  # The agent loads it, and asks no model.
            is_loaded = frontmatter_value(attempt.skill, "user-invocable") != "false"
            return Rollout(name if is_loaded else "none", data={"triggered": is_loaded, "picked": name * is_loaded})
        listed = sorted({**others, name: listing_of(attempt.skill)}.items())
        if attempt.repeat:  # The body is not shown, so only another order makes a rerun new evidence.
            random.Random(attempt.repeat).shuffle(listed)
        skills = dict(listed)
        request = Request.of(
            INSTRUCTIONS.format(skills="\n".join(f"- {one}: {' '.join(text.split())}" for one, text in skills.items())),
            QUESTION.format(query=attempt.item.prompt),
            purpose="trigger",
            max_tokens=EMBEDDED_TOKENS if attempt.target.provider.embedded else None,
            salt=attempt.salt,
            fresh=attempt.fresh,
            hints={"skills": skills, "query": attempt.item.prompt},
        )
        answer = await attempt.target.ask(request, lambda reply: _choice(reply, skills))
        picked = first_named(answer, skills)
        return Rollout(answer, data={"triggered": picked == name, "picked": picked})


def _choice(reply: Reply, skills: Collection[str]) -> str:
    """The first name decides, so what follows it may be cut off."""
    if reply.cut_off and not first_named(reply.text, [*skills, "none"]):
        raise CallError("its reply was cut off before it chose a skill", Fault.CUT_OFF)
    return reply.text


async def _watch(attempt: Attempt, others: Mapping[str, str]) -> Rollout:
    """A CLI is given the query as a user would give it, and is watched for loading the skill."""
    rivals = {
        name: Skill("Do as the user asks.\n", f"---\nname: {name}\ndescription: {json.dumps(text)}\n---\n")
        for name, text in others.items()
    }
    task = Task.of(attempt, {}, list(rivals.values()))
    reply = await attempt.target.ask(task.request([attempt.item.prompt], attempt), lambda reply: reply)
    steps, own = tuple(reply.data["steps"]), installed_name(attempt.skill)
    picked = next(iter(reply.data["loaded"]), "")
    return Rollout(reply.text, steps, {"triggered": picked == own, "picked": picked})


def first_named(answer: str, names: Collection[str]) -> str:
    """The skill that the answer names first. Empty if it says "none" before that, or names none."""
    found = []
    for name in ("none", *names):
        pattern = r"[\s_-]+".join(map(re.escape, re.split(r"[_-]+", name)))
        if match := re.search(rf"(?<![a-z0-9-]){pattern}(?![a-z0-9-])", answer, re.IGNORECASE):
            found.append((match.start(), -len(name), name))
    first = min(found)[2] if found else ""
    return first if first in names else ""
