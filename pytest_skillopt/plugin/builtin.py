"""The built-in providers, agents, checks and readers, registered as any plugin's are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pluggy import HookimplMarker

from pytest_skillopt import envs
from pytest_skillopt.agents.bridge.agent import BridgeAgent
from pytest_skillopt.agents.bridge.provider import Bridge
from pytest_skillopt.agents.chat import Chat
from pytest_skillopt.agents.prepared import PREPARED, Prepared
from pytest_skillopt.agents.programs.claude_code import ClaudeCode
from pytest_skillopt.agents.programs.codex import Codex
from pytest_skillopt.agents.programs.command import Command
from pytest_skillopt.agents.programs.copilot import Copilot
from pytest_skillopt.agents.programs.cursor import Cursor
from pytest_skillopt.agents.programs.gemini import Gemini
from pytest_skillopt.agents.programs.opencode import Opencode
from pytest_skillopt.agents.programs.program import ProgramAgent
from pytest_skillopt.agents.python_tests.agent import PythonTests
from pytest_skillopt.agents.tool_loop import ToolLoop
from pytest_skillopt.agents.trigger import Trigger
from pytest_skillopt.checks import CHECKS
from pytest_skillopt.core.calls import Provider
from pytest_skillopt.core.extensions import Agent, CheckType, Reader
from pytest_skillopt.importers import HarborReader, PluginEvalReader, PromptfooReader, VallyReader, WazaReader
from pytest_skillopt.models.anthropic_clouds import Bedrock, Vertex
from pytest_skillopt.models.anthropic_messages import Anthropic
from pytest_skillopt.models.local.provider import Local
from pytest_skillopt.models.openai_providers import Azure, Compatible, OpenAI, OpenAIResponses
from pytest_skillopt.models.scripted import Scripted
from pytest_skillopt.suites.evals_json import EvalsReader, SeparateEvalsReader
from pytest_skillopt.suites.native import GrownReader, NativeReader
from pytest_skillopt.suites.python_tests import PythonTestReader
from pytest_skillopt.suites.trigger_reader import TriggerReader
from pytest_skillopt.training import SEARCHES, Search

# Called last, so that every other plugin can replace what is here.
last = HookimplMarker("pytest")(trylast=True)


@last
def pytest_skillopt_providers() -> Mapping[str, type[Provider]]:
    return {
        "openai": OpenAI,
        "openai-responses": OpenAIResponses,
        "anthropic": Anthropic,
        "bedrock": Bedrock,
        "vertex": Vertex,
        "azure": Azure,
        "compatible": Compatible,
        "local": Local,
        "scripted": Scripted,
        "command": Command,
        "bridge": Bridge,
        "claude-code": ClaudeCode,
        "codex": Codex,
        "gemini": Gemini,
        "cursor": Cursor,
        "copilot": Copilot,
        "opencode": Opencode,
    }


@last
def pytest_skillopt_agents() -> Mapping[str, Agent]:
    return {
        "chat": Chat(),
        "tools": ToolLoop(),
        "program": ProgramAgent(),
        "bridge": BridgeAgent(),
        "trigger": Trigger(),
        PREPARED: Prepared(),
        "python": PythonTests(),
        **envs.AGENTS,
    }


@last
def pytest_skillopt_checks() -> Mapping[str, CheckType]:
    return {**CHECKS, **envs.CHECKS}


@last
def pytest_skillopt_searches() -> Mapping[str, Search]:
    return SEARCHES


@last
def pytest_skillopt_readers() -> Sequence[Reader]:
    first = [NativeReader(), EvalsReader(), WazaReader(), PromptfooReader(), GrownReader()]
    # These come after every other reader, so that a folder that one of those reads is still read by it.
    last = [PluginEvalReader(), VallyReader(), HarborReader(), SeparateEvalsReader()]
    return [*first, TriggerReader(), PythonTestReader(), *last, *envs.READERS]
