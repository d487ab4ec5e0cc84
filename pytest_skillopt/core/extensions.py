"""What plugins can add besides providers, and the registry that holds it all."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pytest_skillopt.core.calls import Asker, ModelSpec, Provider
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.grading import Grading
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Check, CheckResult, Item, Rollout, Skill, Status


@dataclass(frozen=True)
class Setup:
    """What an agent or a check type is about to work with. No model has been called yet."""

    #: "train" or "eval".
    mode: str
    skill: Skill
    #: Only the items that it will be given.
    items: Sequence[Item]
    settings: Settings
    target: Provider
    allow_exec: bool
    #: Add to these for the run's caveats.
    warnings: list[str] = field(default_factory=list)

    def need_exec(self, what: str) -> None:
        if not self.allow_exec:
            raise InputError(
                f"{what} runs commands or model-written code here. Pass --skillopt-allow-exec to permit it."
            )


@dataclass(frozen=True)
class Attempt:
    """One skill on one item, with the models to use."""

    skill: Skill
    item: Item
    settings: Settings
    target: Asker
    grader: Asker | None
    repeat: int = 0
    fresh: bool = False
    #: The user passed --skillopt-allow-exec. No file in a suite can set this.
    allow_exec: bool = False
    #: The suite's agent. One that an item names for itself can hand work on to it.
    agent: Agent | None = None
    grading: Grading = field(default_factory=Grading)
    #: A check reads the target's reply, so an empty one is a failed call even after tool calls.
    needs_answer: bool = False
    #: The model that plays the item's user.
    user: Asker | None = None
    #: Runs the checks of the turn with this number, on what the target did in it.
    judge_turn: Callable[[int, Rollout], Awaitable[None]] | None = None

    @property
    def salt(self) -> str:
        return f"{self.item.id}#{self.repeat}"


class Agent(ABC):
    """Acts on items. One instance serves many rollouts at once."""

    #: Which it carries out of an item's "mocks", "user" and "turn checks". An item that has another is refused.
    supports: ClassVar[Collection[str]] = ()

    def require(self, setup: Setup) -> None:  # noqa: B027
        """Raise `InputError`, naming the fix, to refuse the run before any call."""

    def most_calls(self, item: Item, settings: Settings) -> int:
        """The most target calls that one rollout takes, for plans and budgets."""
        return 1

    @abstractmethod
    async def run(self, attempt: Attempt) -> Rollout: ...

    @asynccontextmanager
    async def session(self, attempt: Attempt) -> AsyncIterator[Rollout]:
        """Checks run inside this block. Override it to keep a workspace until they are done."""
        yield await self.run(attempt)


class SessionAgent(Agent):
    """An agent that does its work in `session`, so that its workspace lasts until the checks have run."""

    async def run(self, attempt: Attempt) -> Rollout:
        async with self.session(attempt) as rollout:
            return rollout


class CheckType:
    """A kind of check. Override `test`, or `judge` for one that must wait on something."""

    #: An item's checks of this type cost one grader call together.
    uses_grader: ClassVar[bool] = False
    #: It looks at files or tool calls, so a suite that names no agent gets the tool loop.
    needs_tools: ClassVar[bool] = False
    #: As `needs_tools` for a target that can call them. With any other target it reports itself as skipped.
    wants_tools: ClassVar[bool] = False
    #: A passing answer is its needle and no more, such as a label. A small optimizer teaches those differently.
    whole_answer: ClassVar[bool] = False
    #: `test` takes next to no time on any answer, so it needs no thread to keep it from blocking the run.
    instant: bool = False

    def require(self, setup: Setup) -> None:
        """Raise `InputError`, naming the fix, to refuse the run before any call."""

    def validate(self, check: Check) -> None:
        """Raise ValueError, naming the fix, for a check that cannot be run."""

    def describe(self, check: Check) -> str:
        """What is expected of the answer. Failures and the optimizer both show this."""
        return f"{check.type}: {check.value}"

    def needles(self, check: Check) -> Sequence[str]:
        """Texts that a passing answer holds, if they are known."""
        return ()

    def test(self, check: Check, rollout: Rollout) -> bool | CheckResult:
        raise NotImplementedError(f"{type(self).__name__} must define test() or judge()")

    async def judge(self, checks: Sequence[Check], rollout: Rollout, attempt: Attempt) -> list[CheckResult]:
        """Results for all of one item's checks of this type."""
        return self.test_all(checks, rollout)

    def test_all(self, checks: Sequence[Check], rollout: Rollout) -> list[CheckResult]:
        found = [self.test(check, rollout) for check in checks]
        return [r if isinstance(r, CheckResult) else CheckResult(Status.PASSED if r else Status.FAILED) for r in found]


class Reader(ABC):
    """Reads one layout of suite."""

    #: The `env.name` that chooses this reader, whichever claims the folder.
    name: str = ""
    #: Config values by dotted key, such as "agent.name". skillopt.yaml and flags beat them.
    defaults: Mapping[str, Any] = {}

    @abstractmethod
    def claims(self, folder: Path) -> bool:
        """Whether the folder is a suite in this layout."""

    @abstractmethod
    def read(self, folder: Path, settings: Settings) -> Mapping[str, Sequence[Item]]:
        """Items by split, or all under "all" to have them split by ratio."""


@dataclass(frozen=True)
class Registry:
    providers: Mapping[str, Callable[[ModelSpec], Provider]]
    agents: Mapping[str, Agent]
    checks: Mapping[str, CheckType]
    readers: Sequence[Reader]
    #: Instances of `training.Search`, which lies above this layer.
    searches: Mapping[str, object] = field(default_factory=dict)
