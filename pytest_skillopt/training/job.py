"""The training job: a search on the train and validation items, then the evidence for what it found."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.extensions import Attempt
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.types import Item, Scores, Skill, Status, mean_scores
from pytest_skillopt.drafting import write_variations
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.runs.of_training import BeforeAndAfter
from pytest_skillopt.runs.trained_skill import write_best
from pytest_skillopt.skills.guards import Guards
from pytest_skillopt.skills.references import reference_texts, text_files
from pytest_skillopt.training.allowance import Allowance, OutOfRollouts
from pytest_skillopt.training.candidates import Candidate
from pytest_skillopt.training.commands import Commands
from pytest_skillopt.training.context import Items, Training
from pytest_skillopt.training.credit import Credit
from pytest_skillopt.training.disputes import Disputes
from pytest_skillopt.training.held_out_files import held_out_files
from pytest_skillopt.training.history import History
from pytest_skillopt.training.judge import Judge
from pytest_skillopt.training.race import score_first_skill
from pytest_skillopt.training.scripts import ScriptRuns
from pytest_skillopt.training.search import search_of
from pytest_skillopt.training.shrink import LastPass
from pytest_skillopt.training.stages.optimizer import Optimizer
from pytest_skillopt.training.stages.transcripts import describe_target
from pytest_skillopt.training.table import ScoreTable


async def train(run: Run) -> None:
    await _Job(run).run()


async def judge_picked(run: Run) -> None:
    """Judge a part of a trained skill as the whole was judged."""
    plan, picked, judge = run.plan, run.plan.picked, Judge(run)
    assert picked

    async def vary() -> None:
        if plan.suite.is_small:  # The cache has those of the run that trained it.
            judge.add_variations(await write_variations(run))

    write_best(run.folder, plan.skill, picked, plan.skill_path)
    await judge.after(vary, lambda: picked)


class _Job:
    def __init__(self, run: Run) -> None:
        self._run, self._plan = run, run.plan
        self._judge = Judge(run)
        self._search = search_of(run.plan.suite, run.session.registry)
        self._training = _training(run, quotes_examples=self._search.quotes_examples)
        self._last_pass = LastPass(self._training)
        self._credit = Credit(run, self._training, self._last_pass.needed_by)

    async def run(self) -> None:
        try:
            await self._judge.after(self._optimize, lambda: self._training.best.skill)
        finally:
            self._export()

    async def _optimize(self) -> None:
        await self._score_first_skill()
        if self._plan.suite.is_small:
            self._judge.add_variations(await write_variations(self._run))
        reason = None
        with suppress(OutOfRollouts):
            reason = await self._search.run(self._training)
        self._require_evidence()
        await self._last_pass.run()
        await self._credit.measure()
        self._run.record.stop_reason = reason or StopReason.FINISHED

    async def _score_first_skill(self) -> None:
        training = self._training
        await score_first_skill(training)
        # A sample may hold nothing but the must_pass items of train.
        if not training.table.scores(training.first):
            await training.score(training.first, training.validation, "first skill on validation")
        outcomes = training.table.scores(training.first).values()
        if not any(outcome.scored for outcome in outcomes):
            why = next((r.evidence for outcome in outcomes for r in outcome.results), "none has a check")
            raise InputError(f"no validation item could be scored ({why}). Give them checks that can run.")
        self._run.emit("best", skill="first", small_suite=self._plan.suite.is_small, **mean_scores(outcomes).as_json())

    def _require_evidence(self) -> None:
        """A run in which the optimizer or the candidates' rollouts failed has not shown that nothing helps."""
        self._training.optimizer.require_answers()
        troubles = self._troubles()
        if troubles and self._training.best is self._training.first:
            raise Stopped(StopReason.BACKEND, f"a candidate could not be scored, since {troubles[-1]}")

    def _troubles(self) -> list[str]:
        troubles = map(self._training.table.trouble, self._training.history.losers)
        return [trouble for trouble in troubles if trouble]

    def _export(self) -> None:
        run, training, best = self._run, self._training, self._training.best
        write_best(run.folder, self._plan.skill, best.skill, self._plan.skill_path)
        run.record.wrong_tests = training.optimizer.disputes.listed
        before, after = training.table.scores(training.first), training.table.scores(best)
        if not before:
            return
        run.folder.write_predictions("val_initial", before.values())
        run.folder.write_predictions("val_best", after.values())
        self._store_train_answers()
        self._credit.store_reruns()
        run.record.search = self._plan.suite.settings.train.search
        run.record.validation = BeforeAndAfter(baseline=mean_scores(before.values()), best=mean_scores(after.values()))
        run.record.edits = self._credit.kept_edits()
        run.record.removed = self._credit.removed_edits(self._last_pass.dropped)
        run.caveats += self._caveats(after)

    def _store_train_answers(self) -> None:
        """A search runs each skill on only some train items, so a report needs those of every skill that led."""
        training = self._training
        if training.sizes.small:  # They are the validation items.
            return
        skills = {"initial": training.first, "best": training.best}
        for step, candidate in training.history.accepted.items():
            if candidate.key != training.best.key:
                skills[f"step_{step:04d}"] = candidate
        for name, candidate in skills.items():
            if scores := training.table.scores(candidate, training.train):
                self._run.folder.write_predictions(f"train_{name}", scores.values())

    def _caveats(self, best: Scores) -> list[str]:
        found = []
        errored = [key for key, outcome in best.items() if outcome.status is Status.ERRORED]
        if errored:
            names = one_line(", ".join(errored), 200)
            found.append(f"The best skill's validation score leaves out some items, since they errored: {names}.")
        if troubles := self._troubles():
            found.append(f"{count(len(troubles), 'candidate')} had to be set aside. In the last, {troubles[-1]}")
        if failures := self._training.optimizer.failures:
            found.append(f"{count(len(failures), 'request')} to the optimizer failed. In the last, {failures[-1]}")
        return found


def _training(run: Run, *, quotes_examples: bool) -> Training:
    """All that a search gets. The test split stays here."""
    plan, settings, registry = run.plan, run.plan.suite.settings, run.session.registry
    small = plan.suite.is_small
    validation = plan.splits["train" if small else "val"]
    runnable = [item for item in validation if not all(check.skip for check in item.checks)] or validation
    held_out = () if small else (*plan.splits["val"], *plan.splits["test"])
    withheld = held_out_files(plan.splits["train"], held_out, plan.skill)
    items = Items(runnable if small else plan.splits["train"], runnable, small, withheld)
    optimizer = Optimizer(run.model("optimizer"), settings, registry.checks, describe_target(plan))
    optimizer.disputes, optimizer.files_of = Disputes(items.train, registry.checks), _files_seen(plan)
    table = ScoreTable(Candidate(plan.skill), items.validation, settings.evaluation, optimizer.disputes, items.train)
    # On a small suite, a quoted item would be the answer to a test.
    quotes = quotes_examples and not small
    limit = settings.optimizer.max_skill_chars
    guards = Guards(
        plan.skill,
        items.train,
        limit,
        quotes_examples=quotes,
        allow_exec=plan.allow_exec,
        checks=registry.checks,
        path=plan.skill_path if settings.env.references else None,
        for_chat=all((item.agent or plan.agent) == "chat" for item in items.train),
    )
    first = Attempt(plan.skill, Item("", ""), settings, run.model("optimizer"), None, allow_exec=plan.allow_exec)
    history = History(run.folder, table, partial(run.emit, small_suite=small))
    everything = (*plan.suite.items, *plan.aside)
    secret = {plan.suite.root, plan.output, *(Path(item.place.path) for item in everything if item.place.path)}
    return Training(
        table,
        items,
        optimizer,
        guards,
        run.evaluate,
        history,
        allowance=Allowance(run.broker, settings.train.max_rollouts),
        scripts=ScriptRuns(first, items.train, run.folder),
        commands=Commands(first, secret, run.broker),
    )


def _files_seen(plan: Plan) -> Callable[[Skill], Mapping[str, str]]:
    """A chat model is sent the skill's references, and an agent can open its scripts too."""
    if plan.suite.settings.agent.train_description:
        return lambda _: {}
    return reference_texts if plan.agent == "chat" else text_files
