"""Mocks as the tool loop offers them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_skillopt.agents.mocks.answering import Mocks, schema_of
from pytest_skillopt.agents.mocks.serving import serve
from pytest_skillopt.agents.tools import TOOLS, Offered, Step, as_typed, run_in_shell
from pytest_skillopt.agents.workspace import Refused, Workspace
from pytest_skillopt.core.extensions import Attempt

_OPERATORS = "();<>|&\n"


def mocked_tools(mocks: Mocks, workspace: Workspace, attempt: Attempt, *, shell: bool) -> dict[str, Offered]:
    """Mocked commands come through `run`. Without a `shell` it runs nothing else, so it needs no permission."""
    offered = {name: _tool(mocks, name) for name in mocks.tools}
    if mocks.commands:
        offered.setdefault("run", _run(mocks, workspace, attempt, shell))
    return offered


def _tool(mocks: Mocks, name: str) -> Offered:
    schema = schema_of(mocks.tools[name])
    kinds = {
        key: each.get("type") for key, each in schema["parameters"]["properties"].items() if isinstance(each, dict)
    }

    async def call(arguments: Any) -> Sequence[Step]:
        if isinstance(arguments, dict):
            arguments = {key: as_typed(value, kinds.get(key)) for key, value in arguments.items()}
        return [mocks.call(name, arguments)[1]]

    return Offered(schema, call)


def _run(mocks: Mocks, workspace: Workspace, attempt: Attempt, shell: bool) -> Offered:
    made: list[Step] = []

    async def use(arguments: Mapping[str, Any], *_: object) -> str:
        if shell:
            async with serve(mocks, workspace) as served:
                result = await run_in_shell(arguments, workspace, attempt, served.programs)
            made.extend(served.calls)
            return result
        name, *words = _words(arguments["command"], list(mocks.commands))
        made.append(mocks.call(name, words)[1])
        return str(made[-1]["result"])

    programs = (
        f"{name} ({mock['description']})" if "description" in mock else name for name, mock in mocks.commands.items()
    )
    what = "Run a shell command in the workspace. Installed" if shell else "Run one command, with no pipes. Programs"
    run = replace(TOOLS["run"], description=f"{what}: {', '.join(programs)}", use=use).offered(workspace, attempt)

    async def call(arguments: Any) -> Sequence[Step]:
        made.clear()
        (step,) = await run.call(arguments)
        return [step, *made] if made or shell else [{**step, "refused": True}]

    return Offered(run.schema, call)


def _words(command: str, programs: Sequence[str]) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", " ").strip(), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.commenters, lexer.whitespace_split = " \t\r", "", True
    try:
        words = list(lexer)
    except ValueError as error:
        raise Refused(str(error).lower()) from None
    if not words or words[0] not in programs:
        raise Refused(f"only these programs can be run: {', '.join(programs)}")
    if any(word and not word.strip(_OPERATORS) for word in words):
        raise Refused("run one command at a time, with no pipe or redirection")
    return words
