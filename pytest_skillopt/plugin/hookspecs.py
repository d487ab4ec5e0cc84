"""The hooks that plugins and conftest.py files can implement. The built-ins use the same ones.

Where two implementations give the same name, the one registered later wins, so a conftest.py
can replace a built-in.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from pluggy import HookspecMarker

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from pytest_skillopt.core.calls import ModelSpec, Provider
    from pytest_skillopt.core.events import Event
    from pytest_skillopt.core.extensions import Agent, CheckType, Reader
    from pytest_skillopt.formats.transcripts import TranscriptReader
    from pytest_skillopt.training.search import Search

hookspec = HookspecMarker("pytest")


@hookspec
def pytest_skillopt_providers() -> Mapping[str, Callable[[ModelSpec], Provider]] | None:
    """Provider classes, by the name before the colon in `provider:model`."""


@hookspec
def pytest_skillopt_agents() -> Mapping[str, Agent] | None:
    """Agents, by the name that `agent.name` gives."""


@hookspec
def pytest_skillopt_checks() -> Mapping[str, CheckType] | None:
    """Check types, by the name that a check's `type` gives."""


@hookspec
def pytest_skillopt_readers() -> Sequence[Reader] | None:
    """Readers of suite layouts. The first that claims a folder reads it."""


@hookspec
def pytest_skillopt_searches() -> Mapping[str, Search] | None:
    """Searches, by the name that `train.search` gives."""


@hookspec
def pytest_skillopt_transcripts() -> Sequence[TranscriptReader] | None:
    """Readers of transcripts, for `pytest-skillopt harvest`. The first that claims a file reads it."""


@hookspec
def pytest_skillopt_event(event: Event) -> None:
    """Hear of a job's progress. Called in the main process, on the job's thread."""
