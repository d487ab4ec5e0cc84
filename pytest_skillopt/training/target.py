"""What the target is and can do, as the optimizer is told."""

from __future__ import annotations

from pytest_skillopt.core.text import redact
from pytest_skillopt.execution.plan import Plan

_AGENTS = {
    "chat": "It gets the skill as its system prompt and gives one reply. It has no tools, and can open no file.",
    "tools": "It gets the skill as its system prompt, and works in a folder with tools.",
    "program": "It is a program or a coding agent that is given the skill's files, and works in a folder.",
    "bridge": "It acts on a device or in another program.",
}


def describe_target(plan: Plan) -> str:
    spec, settings = plan.models["target"], plan.suite.settings
    lines = [f"It is {redact(str(spec))}."]
    if settings.agent.train_description:
        lines.append("The text to improve is only the skill's description, from which it decides whether to load it.")
    else:
        lines.append(_AGENTS.get(plan.agent, f"It works as the agent {plan.agent!r}."))
    if plan.agent == "tools":
        lines.append(f"Its tools: {', '.join(settings.agent.tools)}.")
    if spec.max_tokens:
        lines.append(f"Its reply is cut off after {spec.max_tokens:,} tokens.")
    return " ".join(lines)
