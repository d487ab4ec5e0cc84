"""The errors that reach users, each tied to an exit code by its class."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_skillopt.core.calls import ModelSpec, Reply


class SkilloptError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(SkilloptError):
    """Bad input or usage (exit 4). The message names the place and the fix."""


class StopReason(StrEnum):
    """Why training ended."""

    FINISHED = "finished"
    PERFECT = "validation_perfect"
    NOTHING_TO_LEARN = "nothing_to_learn"
    PATIENCE = "patience"
    INTERRUPTED = "interrupted"
    BUDGET_CALLS = "budget_calls"
    BUDGET_COST = "budget_cost"
    BUDGET_TIME = "budget_time"
    BACKEND = "backend"
    LOST_WORKER = "lost_worker"
    OPTIMIZER_UNREADABLE = "optimizer_unreadable"
    BAD_INPUT = "bad_input"
    STORAGE = "storage"
    INTERNAL = "internal_error"

    @property
    def is_budget(self) -> bool:
        return self.value.startswith("budget_")


class Stopped(SkilloptError):
    """The run cannot go on (exit 2). The same command resumes it."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type[Stopped], tuple[StopReason, str]]:
        return Stopped, (self.reason, str(self))


class Fault(StrEnum):
    """How a call failed, which decides how often it is tried again."""

    CONNECTION = "connection"
    SERVER = "server"
    RATE_LIMIT = "rate_limit"
    TIMEOUT = "timeout"
    #: The model declined to answer.
    REFUSED = "refused"
    #: The provider's moderation turned the request away.
    FLAGGED = "flagged"
    EMPTY = "empty"
    #: The reply reached a limit that the user did not set.
    CUT_OFF = "cut_off"
    #: The request does not fit the model's context: the server said so, or silently cut it.
    TOO_LONG = "too_long"
    UNUSABLE = "unusable"
    UNREADABLE = "unreadable"
    REJECTED = "rejected"

    @property
    def is_outage(self) -> bool:
        return self in (Fault.CONNECTION, Fault.SERVER, Fault.RATE_LIMIT, Fault.TIMEOUT)

    @property
    def is_no_answer(self) -> bool:
        """The back end worked, and this request drew no answer from it. A change to a skill can cause that."""
        return self in (Fault.REFUSED, Fault.FLAGGED, Fault.EMPTY, Fault.CUT_OFF, Fault.TOO_LONG)


class CallError(SkilloptError):
    """One call gave no usable reply. That is never a wrong answer."""

    def __init__(
        self, message: str, fault: Fault = Fault.REJECTED, wait: float | None = None, *, spent: Reply | None = None
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.wait = wait
        #: The tokens and cost of a call that is billed although it failed.
        self.spent = spent


def timed_out(spec: ModelSpec, spent: Reply | None = None) -> CallError:
    key = "model.optimizer_timeout" if spec.role == "optimizer" else "env.exec_timeout or pytest's --timeout"
    return CallError(f"timeout: no reply in {spec.timeout:g} s ({key})", Fault.TIMEOUT, spent=spent)


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to a misspelt one."""
    names = sorted(known)
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(names)}."


class Unrunnable(Exception):
    """What cannot be run here, and is skipped with this reason."""
