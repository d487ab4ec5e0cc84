"""Doing one rollout and its checks. The same code runs on a worker and in a single process."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from pytest_skillopt.agents.conversation import user_turns
from pytest_skillopt.agents.user import as_scored, with_opening
from pytest_skillopt.agents.written import artifacts
from pytest_skillopt.checks.grader_files import WRITTEN_CHARS, as_text
from pytest_skillopt.checks.needs import needs_answer
from pytest_skillopt.checks.spending import Meter
from pytest_skillopt.core.calls import Broker, ModelSpec, Provider
from pytest_skillopt.core.errors import CallError, Fault, SkilloptError
from pytest_skillopt.core.extensions import Agent, Attempt, CheckType, Registry
from pytest_skillopt.core.text import redact
from pytest_skillopt.core.threads import in_daemon_thread
from pytest_skillopt.core.types import Check, CheckResult, Item, Outcome, Rollout, Status
from pytest_skillopt.execution.job import Job
from pytest_skillopt.execution.thresholds import with_thresholds
from pytest_skillopt.models.client import Model
from pytest_skillopt.skills.invoking import in_one_folder
from pytest_skillopt.skills.variables import vars_of, with_vars


class Runner(Protocol):
    async def attempt(self, job: Job) -> Outcome: ...


class Split:
    """Keeps the jobs of a target that needs it in the main process, and gives the workers the rest."""

    def __init__(self, here: Runner, workers: Runner, provider_for: Callable[[ModelSpec], Provider]) -> None:
        self._here, self._workers, self._provider_for = here, workers, provider_for

    async def attempt(self, job: Job) -> Outcome:
        runner = self._here if self._provider_for(job.target).main_process_only else self._workers
        return await runner.attempt(job)


class RolloutRunner:
    """Does rollouts in this process: the agent acts on the item, then the checks judge."""

    def __init__(
        self, registry: Registry, provider_for: Callable[[ModelSpec], Provider], broker_for: Callable[[str], Broker]
    ) -> None:
        self._registry, self._provider_for, self._broker_for = registry, provider_for, broker_for
        self._models: dict[tuple[str, ModelSpec], Model] = {}
        self._one_test_at_a_time = asyncio.Lock()

    def _model(self, suite: str, spec: ModelSpec) -> Model:
        if (suite, spec) not in self._models:
            self._models[suite, spec] = Model(self._provider_for(spec), self._broker_for(suite))
        return self._models[suite, spec]

    async def attempt(self, job: Job) -> Outcome:
        if all(check.skip for check in job.item.checks):
            return self._outcome(job.item, Rollout(""), {})
        grader = self._model(job.suite, job.grader) if job.grader else None
        target = Meter(self._model(job.suite, job.target))
        agents = self._registry.agents
        skill = with_vars(job.skill, vars_of(job.item))
        skill = skill if job.agent == "chat" else in_one_folder(skill)
        attempt = Attempt(
            skill, job.item, job.settings, target, grader, job.repeat, job.fresh, job.allow_exec, agents[job.agent]
        )
        attempt = replace(attempt, grading=job.grading, needs_answer=needs_answer(job.item, self._registry.checks))
        if job.user:
            attempt = replace(attempt, user=self._model(job.suite, job.user))
        try:
            outcome = await self._run(agents[job.item.agent or job.agent], attempt)
            return replace(outcome, rollout=target.noted(outcome.rollout, priced=bool(job.settings.evaluation.compare)))
        except CallError as error:
            errored = dict.fromkeys(range(len(job.item.checks)), CheckResult(Status.ERRORED, str(error)))
            kind = "timeout" if error.fault is Fault.TIMEOUT else "error"
            outcome = self._outcome(job.item, Rollout(""), errored, kind)
            return replace(outcome, no_answer=error.fault.is_no_answer)

    async def _run(self, agent: Agent, attempt: Attempt) -> Outcome:
        item = attempt.item
        attempt = await with_opening(attempt)
        results: dict[int, CheckResult] = {}

        async def judge_turn(turn: int, rollout: Rollout) -> None:
            results.update((await self._judged(turn, rollout, attempt))[1])

        async with agent.session(replace(attempt, judge_turn=judge_turn)) as rollout:
            if attempt.item.prompt != item.prompt:
                rollout = replace(rollout, prompt=attempt.item.prompt)
            rollout, at_the_end = await self._judged(0, as_scored(rollout, attempt.item), attempt)
        results |= at_the_end
        for index, check in enumerate(item.checks):
            if check.turn and index not in results:
                # A simulated user may be content sooner, which is no fault.
                status = Status.SKIPPED if check.turn > len(user_turns(item)) else Status.FAILED
                results[index] = CheckResult(status, "the conversation ended before this turn")
        errored = any(result.status is Status.ERRORED for result in results.values())
        return self._outcome(item, replace(rollout, workspace=None), results, "judge_error" if errored else "")

    async def _judged(self, turn: int, rollout: Rollout, attempt: Attempt) -> tuple[Rollout, dict[int, CheckResult]]:
        """The rollout as it was judged, and the results of one turn's checks by their index."""
        by_type: dict[str, dict[int, Check]] = {}
        for index, check in enumerate(attempt.item.checks):
            if check.turn == turn and not check.skip:
                by_type.setdefault(check.type, {})[index] = check
        # Before any check, since one that runs a command may write files too.
        if (workspace := rollout.workspace) and (by_type or not turn):
            made = await in_daemon_thread(lambda: artifacts(workspace, attempt))
            rollout = replace(rollout, artifacts=made)
            if any(self._registry.checks[name].uses_grader for name in by_type):
                texts = await in_daemon_thread(lambda: as_text(made, WRITTEN_CHARS))
                rollout = replace(rollout, files_written=texts)
        results: dict[int, CheckResult] = {}
        for name, checks in by_type.items():
            judged = await self._judge(self._registry.checks[name], list(checks.values()), rollout, attempt)
            results.update(zip(checks, judged, strict=True))
        return rollout, results

    def _outcome(self, item: Item, rollout: Rollout, results: dict[int, CheckResult], error_kind: str = "") -> Outcome:
        described = tuple(
            CheckResult(Status.SKIPPED, check.why_skipped, expected=check.type)
            if check.skip
            else replace(results[index], expected=self._describe(check, results[index]))
            for index, check in enumerate(item.checks)
        )
        return Outcome(item, rollout, with_thresholds(item.checks, described), error_kind)

    def _describe(self, check: Check, result: CheckResult) -> str:
        expected = result.expected or self._registry.checks[check.type].describe(check)
        return f"in its reply to message {check.turn}, {expected}" if check.turn else expected

    async def _judge(
        self, kind: CheckType, checks: list[Check], rollout: Rollout, attempt: Attempt
    ) -> list[CheckResult]:
        try:
            if kind.instant or type(kind).judge is not CheckType.judge:
                return await kind.judge(checks, rollout, attempt)
            # A slow `test` on the event loop would hold up the time budget, Ctrl-C and every call's deadline.
            async with self._one_test_at_a_time:
                return await in_daemon_thread(lambda: kind.test_all(checks, rollout))
        except CallError as error:
            cause = str(error)
        except SkilloptError:
            raise
        except Exception as error:  # A fault in a plugin's check is not the model's wrong answer.
            cause = redact(f"the {checks[0].type} check raised {type(error).__name__}: {error}")
        return [CheckResult(Status.ERRORED, cause)] * len(checks)
