"""Improve an agent skill with tests, then guard it in CI.

pytest imports this module on every start, so public names load on first use. __init__.pyi has their types.
"""

from __future__ import annotations

from importlib import import_module

__version__ = "0.2.0"

_HOMES = {
    "agents.python_tests.inputs": "skill_inputs",
    "agents.python_tests.messages": "Answer RunSkill",
    "agents.tool_loop": "ToolLoop",
    "agents.tools": "Tool",
    "agents.workspace": "Refused Workspace",
    "core.calls": "ModelSpec Provider Reply Request",
    "core.errors": "CallError Fault InputError SkilloptError StopReason Stopped",
    "core.events": "Event",
    "core.extensions": "Agent Attempt CheckType Reader Setup",
    "core.settings": "Settings",
    "core.types": "Check CheckResult Edit Item Outcome Place Rollout Skill Status Verdict",
    "envs.environment": "Environment",
    "formats.transcripts": "TranscriptFile TranscriptReader Turn",
    "plugin.api": "Result evaluate promote train",
    "runs": "Decision RunRecord load_run",
    "training.candidates": "Candidate",
    "training.context": "Training",
    "training.search": "Search",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
# skill_inputs needs Hypothesis, which `import *` must not.
__all__ = sorted(_HOME_OF.keys() - {"skill_inputs"})


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
