"""Jobs and outcomes as they cross to a worker and back, without the files that the other side has already."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.types import Item, Outcome
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.peer import Peer
from pytest_skillopt.execution.rollouts import Runner

Files = Mapping[str, bytes]


@dataclass
class Sender:
    """The controller's end. Every version of a skill shares one bundle of files, which is sent once."""

    peer: Peer
    _sent: tuple[Files, ...] = ()

    async def attempt(self, job: Job) -> Outcome:
        files = job.skill.files
        if files not in self._sent:
            self._sent += (files,)
            self.peer.notify("keep", files)
        light = replace(job, skill=replace(job.skill, files={}))
        outcome: Outcome = await self.peer.call("attempt", light, self._sent.index(files))
        return replace(outcome, item=job.item)


class Receiver:
    """A worker's end."""

    def __init__(self, runner: Runner, registry: Registry) -> None:
        self._runner, self._registry = runner, registry
        self._kept: list[Files] = []

    def keep(self, files: Files) -> None:
        self._kept.append(files)

    async def attempt(self, job: Job, bundle: int) -> Outcome:
        agents = {job.agent, job.item.agent or job.agent} - self._registry.agents.keys()
        checks = {check.type for check in job.item.checks if not check.skip} - self._registry.checks.keys()
        if missing := sorted(agents | checks):
            raise InputError(
                f"no plugin offers the agent or check {missing[0]!r}. Install its plugin on that machine, "
                "or add //chdir= to --tx with a checkout that has its conftest.py."
            )
        outcome = await self._runner.attempt(replace(job, skill=replace(job.skill, files=self._kept[bundle])))
        return replace(outcome, item=Item(job.item.id, ""))
