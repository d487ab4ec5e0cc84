"""The optimizer's `run` tool, which it has only where no command can reach a held-out item."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.sandbox import chosen_sandbox, is_hidden
from pytest_skillopt.agents.tools import TOOLS, Tool
from pytest_skillopt.agents.workspace import Refused, Workspace
from pytest_skillopt.core.errors import CallError, InputError
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.execution.broker import CallBroker


class Commands:
    def __init__(self, attempt: Attempt, secret: Iterable[Path], broker: CallBroker) -> None:
        """`attempt` has the run's settings and permissions. `secret` are the places of held-out items and answers."""
        self._secret = [path.resolve() for path in secret if path.exists()]
        agent = attempt.settings.agent
        harmless = tuple(path for path in agent.sandbox_readable if not self._overlaps(Path(path).expanduser()))
        # The dashboard serves those answers on loopback.
        self._agent = agent.model_copy(update={"sandbox_readable": harmless, "sandbox_network": False})
        #: For the optimizer's tools.
        self.attempt = replace(attempt, settings=attempt.settings.model_copy(update={"agent": self._agent}))
        self._broker, self._ran = broker, 0

    def _overlaps(self, folder: Path) -> bool:
        real = folder.resolve()
        return any(path.is_relative_to(real) or real.is_relative_to(path) for path in self._secret)

    def tools(self) -> list[Tool]:
        if not (self.attempt.allow_exec and _has_sandbox(self._agent)):
            return []
        is_safe = all(is_hidden(path, self._agent) for path in self._secret)
        return [replace(TOOLS["run"], use=self._run)] if is_safe else []

    async def _run(self, arguments: Mapping[str, Any], workspace: Workspace, attempt: Attempt) -> str:
        """A resumed run needs the command's files again, but its old output, or no later reply would be cached."""
        self._ran += 1
        try:
            output = await TOOLS["run"].use(arguments, workspace, attempt)
        except CallError as error:
            raise Refused(str(error)) from None
        return self._broker.as_before(f"command {self._ran}: {arguments['command']!a}", lambda: output)


def _has_sandbox(settings: AgentSettings) -> bool:
    try:
        return bool(chosen_sandbox(settings))
    except InputError:
        return False
