"""One suite's run: its folder, its broker, and a result however it ends."""

from __future__ import annotations

import asyncio
import shutil
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from typing import Any, Literal

from pytest_skillopt.core.calls import Usage
from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.events import Event, Listener
from pytest_skillopt.core.text import from_here, redact
from pytest_skillopt.core.types import Verdict
from pytest_skillopt.execution.broker import CallBroker
from pytest_skillopt.execution.cache import CallStore
from pytest_skillopt.execution.evaluator import Evaluator
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.findings import Conclusion, Findings
from pytest_skillopt.jobs.live import LiveState, earlier_usage
from pytest_skillopt.jobs.manifest import hashes, write_manifest
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.models.client import Model
from pytest_skillopt.report import render
from pytest_skillopt.runs import RunRecord, decide
from pytest_skillopt.runs.folder import HISTORY, RESULT
from pytest_skillopt.runs.opening import open_run
from pytest_skillopt.runs.record import CheckCounts

_FAILURES = (StopReason.OPTIMIZER_UNREADABLE, StopReason.INTERNAL)


class Run:
    """A job fills in `record`, `findings` and `caveats`, and raises `Stopped` to end early."""

    def __init__(self, plan: Plan, session: Session, cleanup: ExitStack) -> None:
        self.plan, self.session = plan, session
        self.findings: Findings = {}
        self.caveats = list(plan.suite.warnings)
        self._started = time.monotonic()
        hashed = hashes(plan, session.options, session.providers)
        self.folder, self._opening = open_run(plan.output, plan.suite.name, plan.kind, hashed, session.batch)
        cleanup.callback(self.folder.release)
        self._earlier_usage = earlier_usage(self.folder)
        # A resumed run writes these again as it replays its journal.
        for name in (RESULT, HISTORY):
            (self.folder.path / name).unlink(missing_ok=True)
        for name in ("steps", "predictions"):
            shutil.rmtree(self.folder.path / name, ignore_errors=True)
        self.record = RunRecord(
            folder=self.folder,
            manifest=write_manifest(self.folder, plan, session.options, hashed, session.batch),
            mode=plan.mode,
            suite=plan.suite.name,
            status="completed",
            stop_reason=StopReason.FINISHED,
            message="",
            run_type=self.run_type,
            partial=plan.partial,
            verdict=Verdict.NO_HELD_OUT,
            held_out=None,
        )
        self.broker = session.brokers[plan.suite.name] = CallBroker(
            session.providers,
            session.limiter,
            session.budget,
            journal=cleanup.enter_context(closing(CallStore(self.folder.path / "logs", self.caveats.append))),
            cache=cleanup.enter_context(closing(CallStore(plan.output / ".cache", self.caveats.append))),
            use_cache=session.options.use_cache,
        )
        live = LiveState(self.folder, self._usage_total, lambda: self.broker.last_error)
        self._listeners: list[Listener] = [live, *session.listeners]
        self.evaluate = Evaluator(plan, session.runner, session.options.concurrency, self.emit)

    def model(self, role: str) -> Model:
        return Model(self.session.providers[self.plan.models[role]], self.broker)

    def emit(self, kind: str, /, **data: Any) -> None:
        event = Event(kind, self.plan.suite.name, data)
        for listener in self._listeners:
            listener(event)

    async def perform(self, job: Callable[[Run], Awaitable[None]]) -> None:
        try:
            models = {role: str(spec) for role, spec in self.plan.models.items()}
            self.emit("start", mode=self.plan.mode, folder=str(self.folder.path), models=models, run_type=self.run_type)
            for note in filter(None, (*self.plan.notes, self._opening, *self.plan.suite.warnings)):
                self.emit("note", text=note)
            await job(self)
        except asyncio.CancelledError:
            self._stop(StopReason.INTERRUPTED, "interrupted")
            raise
        except Stopped as stop:
            self._stop(stop.reason, str(stop))
        except InputError as error:
            self._stop(StopReason.BAD_INPUT, str(error))
        except OSError as error:
            self._stop(StopReason.STORAGE, storage_message(error))
        except Exception:
            self._stop(StopReason.INTERNAL, traceback.format_exc())
        finally:
            await self.broker.drain()
            self._conclude()

    def _stop(self, reason: StopReason, message: str) -> None:
        self.record.status = "failed" if reason in _FAILURES else "stopped"
        self.record.stop_reason, self.record.message = reason, redact(message)

    @property
    def run_type(self) -> Literal["live", "mechanics", "mixed"]:
        scripted = [self.session.providers[spec].scripted for spec in self.plan.models.values()]
        if all(scripted):
            return "mechanics"
        return "mixed" if any(scripted) else "live"

    def _usage_total(self) -> dict[str, Usage]:
        """What was paid over every command that worked on this run."""
        now = {role: used.after(self._earlier_usage.get(role, Usage())) for role, used in self.broker.usage.items()}
        return {**self._earlier_usage, **now}

    def _check_counts(self) -> CheckCounts:
        """Some checks are known to be skipped from the start, and some only once the target has answered."""
        checks = {(item.id, index): check for item in self.plan.items for index, check in enumerate(item.checks)}
        skipped = {key for key, check in checks.items() if check.skip}
        skipped |= {key for key, found in self.findings.items() if found.outcome == "skipped" and key in checks}
        return CheckCounts(total=len(checks), skipped=len(skipped))

    def _conclude(self) -> None:
        record = self.record
        conclusion = Conclusion(record.suite, record.exit_code, None, self.findings, record.message)
        self.session.conclusions.append(conclusion)
        record.checks, record.caveats = self._check_counts(), list(map(from_here, self.caveats))
        record.usage, record.usage_total = dict(self.broker.usage), self._usage_total()
        record.seconds = round(time.monotonic() - self._started, 2)
        record.decision = decide(record)
        try:
            self.folder.write_json(RESULT, record.as_json())
            render(record)
            conclusion.record = record
        except OSError as error:
            conclusion.exit_code, conclusion.message = 2, storage_message(error)
        self.emit("finish", **record.as_json())


def storage_message(error: OSError) -> str:
    return f"cannot use {error.filename or 'the output folder'} ({error.strerror}). Free space or fix permissions."
