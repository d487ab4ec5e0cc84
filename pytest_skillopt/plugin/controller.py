"""The plugin in the main process: plan, run the job before any test is reported, and set the exit code."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import pytest

from pytest_skillopt.core.errors import Stopped
from pytest_skillopt.core.text import from_here, printable, redact
from pytest_skillopt.execution.background import run_in_background
from pytest_skillopt.execution.pool import WorkerPool
from pytest_skillopt.execution.rollouts import Split
from pytest_skillopt.jobs.dispatch import carry_out, exit_code
from pytest_skillopt.jobs.findings import Conclusion, Finding
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.planning.estimate import describe, describe_total, figures
from pytest_skillopt.planning.plans import planned_job, read_plans, ready
from pytest_skillopt.plugin import outputs
from pytest_skillopt.plugin.collection import CONCLUSIONS, NOT_RUN, Collection, narrowed
from pytest_skillopt.plugin.options import arguments, as_usage_errors, read_options
from pytest_skillopt.plugin.registry import load_registry
from pytest_skillopt.plugin.terminal import Progress, drop_silent_reports, write_summary
from pytest_skillopt.plugin.workers import Workers
from pytest_skillopt.report import Overview


class Controller:
    """The hooks of the main process."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = read_options(config)
        self._session: Session | None = None
        self._reported = self._expected = 0
        self._finished = False
        if config.option.skillopt_dry_run:
            config.option.dist = "no"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self._config
        with as_usage_errors():
            self._plans, self._registry, not_run = read_plans(self._options, partial(load_registry, config))
            config.stash[NOT_RUN] = not_run
            if not config.option.collectonly:
                self._plans = [ready(plan, self._options, self._registry) for plan in self._plans]
        named = arguments(config)
        self._collection, self._workers = Collection(self._plans, named), Workers(self._plans, named)
        config.pluginmanager.register(self._collection, "skillopt-collection")
        config.pluginmanager.register(self._workers, "skillopt-workers")
        config.pluginmanager.register(outputs, "skillopt-outputs")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if self._config.option.collectonly or session.testsfailed:
            return (yield)
        hook = self._config.hook.pytest_skillopt_event
        self._session = work = Session(self._options, self._registry, [lambda event: hook(event=event)])
        if self._config.pluginmanager.has_plugin("terminalreporter") and self._config.option.verbose > -2:
            work.listeners.append(Progress(self._config, lambda: work.calls))
        conclusions: dict[str, Conclusion] = {}
        try:
            with as_usage_errors():
                run_in_background(lambda: self._work(work))
            conclusions = {conclusion.suite: conclusion for conclusion in work.conclusions}
        except Stopped as stop:
            pytest.exit(printable(redact(str(stop))), returncode=2)
        finally:
            self._prepare_reports(conclusions)
            self._config.stash[CONCLUSIONS] = conclusions
            if work.conclusions or not (self._plans or self._options.dry_run):
                not_run = self._config.stash.get(NOT_RUN, ())
                self._config.stash[outputs.OVERVIEW] = outputs.overview(work.conclusions, not_run)
            self._workers.dismiss({suite: replace(one, record=None) for suite, one in conclusions.items()})
        if self._config.option.skillopt_dry_run:
            self._config.get_terminal_writer().line("dry run: no model was called")
            self._config.option.collectonly = True
        self._finished = True
        return (yield)

    async def _work(self, session: Session) -> None:
        self._selection = self._collection.selection
        if self._workers.links:
            pool = WorkerPool(self._workers.links, session.providers, session.brokers.__getitem__)
            session.runner = Split(session.runner, pool, session.providers.__getitem__)
            self._selection = await pool.greeting()
        self._plans = narrowed(self._plans, self._selection) if self._plans else []
        if not self._config.option.skillopt_dry_run:
            await carry_out(self._plans, session, planned_job)
            return
        estimates = self._config.stash[outputs.ESTIMATES] = [figures(plan, self._registry) for plan in self._plans]
        for plan in self._plans:
            for line in (*describe(plan, self._registry), *plan.notes, *plan.suite.warnings):
                self._config.get_terminal_writer().line(printable(redact(from_here(line))))
        for line in Overview((), not_run=self._config.stash[NOT_RUN]).not_run_lines(fewest=1):
            self._config.get_terminal_writer().line(printable(line))
        if len(estimates) > 1:
            self._config.get_terminal_writer().line(describe_total(estimates))

    def _prepare_reports(self, conclusions: dict[str, Conclusion]) -> None:
        for plan in self._plans:
            if not (conclusion := conclusions.get(plan.suite.name)):
                continue
            items = plan.splits[plan.reported_split] if plan.mode == "train" else plan.items
            every = ((item.id, index) for item in items for index in range(len(item.checks)))
            reported = [key for key in every if (plan.suite.name, *key) in self._selection]
            self._expected += len(reported)
            # A suite that stopped with nothing scored shows one error, so that no JUnit file looks green.
            if reported and conclusion.message and not conclusion.findings:
                conclusion.findings[reported[0]] = Finding("errored", printable(from_here(conclusion.message)))

    def pytest_runtest_logfinish(self) -> None:
        self._reported += 1

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        drop_silent_reports(self._config)
        if not (self._session and self._finished) or session.exitstatus == pytest.ExitCode.INTERNAL_ERROR:
            return
        has_work = self._plans and not self._config.option.skillopt_dry_run
        code = exit_code(self._session.conclusions) if has_work else 0
        # With --max-worker-restart=0, xdist exits 0 after a crash that left tests unreported.
        unreported = self._reported < self._expected
        session.exitstatus = code or (pytest.ExitCode.INTERRUPTED if unreported else pytest.ExitCode.OK)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if whole := self._config.stash.get(outputs.OVERVIEW, None):
            write_summary(terminalreporter, whole, self._config.stash.get(outputs.INDEX, None))
