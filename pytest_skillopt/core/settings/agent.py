"""The `agent` section."""

from __future__ import annotations

from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from pytest_skillopt.core.settings.base import Section, key


class AgentSettings(Section):
    name: str = key(
        "",
        "How the target acts: `chat`, `tools` or a plugin's agent. Unset, it is `tools` if a check or "
        "`agent.tools` calls for that, and otherwise `chat`. A command, agent CLI or bridge as target brings its "
        "own.",
    )
    tools: tuple[Literal["list", "glob", "grep", "read", "write", "run"], ...] = key(
        ("list", "glob", "grep", "read", "write"),
        "The tools that the [tool loop](agents.md#the-tool-loop) offers. `run` also needs `--skillopt-allow-exec`.",
    )
    max_turns: PositiveInt = key(
        12,
        "The most model calls for each user message. At the limit the answer is empty, and is scored. OfficeQA's "
        "default is 24, and SpreadsheetBench's 30.",
    )
    mcp_servers: tuple[str, ...] = key(
        (),
        "[Real MCP servers](mocks.md#a-real-mcp-server) whose tools the loop offers: each a command or a URL. They "
        "need `--skillopt-allow-exec`.",
    )
    max_user_turns: NonNegativeInt = key(
        6, "The most messages that a [simulated user](mocks.md#a-simulated-user) adds to a conversation."
    )
    max_output_chars: PositiveInt = key(16_000, "A tool result that is longer than this loses its middle.")

    command_timeout: PositiveFloat = key(60, "Seconds for one shell command.")
    command_memory_mb: PositiveInt = key(2048, "Megabytes of memory for each process of a shell command.")
    sandbox: Literal["auto", "required", "off"] = key(
        "auto",
        "With `auto` or `required`, commands run in a [sandbox](agents.md#running-commands) or not at all. `off` "
        "accepts that they can reach your files and the network.",
    )
    sandbox_network: bool = key(False, "Let sandboxed commands reach the network.")
    sandbox_readable: tuple[str, ...] = key(
        (),
        "More folders for sandboxed commands to read, such as `~/.cargo`. A relative one starts at the working folder.",
    )

    cli_args: tuple[str, ...] = key((), "More arguments for an [agent CLI](agents.md#agent-clis) that is the target.")

    other_skills: tuple[str, ...] = key(
        (),
        "The skills that yours competes with in [trigger tests](triggers.md): their folders, or folders of those, "
        "relative to the config. Unset, they are its neighbours.",
    )
    train_description: bool = key(False, "With trigger tests, train the skill's description in place of its body.")

    pytest_args: tuple[str, ...] = key(
        (), "Options for the pytest process that runs a suite's [Python tests](python-tests.md)."
    )
    search_calls: NonNegativeInt = key(
        0, "The calls that each `skill_inputs` test may spend on looking for an input that fails."
    )
