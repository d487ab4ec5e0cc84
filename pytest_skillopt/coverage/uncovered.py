"""The work of `grow --uncovered`: find the untested parts, draft items for each, and keep those that need it."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import count as numbers
from pathlib import Path
from typing import Any

from pytest_skillopt.cli.commands import BAD_INPUT
from pytest_skillopt.cli.project import say
from pytest_skillopt.core.calls import Asker, Request
from pytest_skillopt.core.errors import CallError, InputError, Stopped, StopReason
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.text import count, one_line, redact, tagged
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import SPLITS, Item, Skill
from pytest_skillopt.coverage.measuring import State
from pytest_skillopt.coverage.work import require_parts
from pytest_skillopt.drafting.drafting import Drafter, JsonDrafter, LineDrafter
from pytest_skillopt.drafting.drafts import Draft
from pytest_skillopt.drafting.facts import facts_in
from pytest_skillopt.drafting.grown_file import append_draft
from pytest_skillopt.drafting.placing import OF_ANOTHER_SPLIT, Placer
from pytest_skillopt.drafting.screening import Screen
from pytest_skillopt.evidence.ablation import fails, passes
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.roles import Roles, with_models
from pytest_skillopt.formats.json_text import opened_list
from pytest_skillopt.gate.job import evaluate
from pytest_skillopt.gate.plan import EvalPlan, Subject, plan_evaluation
from pytest_skillopt.jobs.dispatch import carry_out
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.jobs.trials import Trials
from pytest_skillopt.report import coverage
from pytest_skillopt.report.wording import usage_sentence
from pytest_skillopt.skills.parts import Part, parts_of, without
from pytest_skillopt.suites.native import GROWN_FILE

DRAFTS_A_PART, KEPT_A_PART, ROUNDS = 4, 2, 2
_ONLY_COVERAGE = ("evaluation.coverage=true", "evaluation.repeats=1", "evaluation.compare=[]")
_FOCUS = (
    "Every item must test this part of the skill: a model that has read it passes, and one that has read all the "
    "rest of the skill fails. Ask for what only this part says and nobody could guess, and check nothing else. "
    "Give the items families of their own."
)


def grow_uncovered(
    folder: Path, split: str | None, wanted: int, options: Options, registry: Registry
) -> list[dict[str, Any]]:
    """Add up to so many items to the suite's grown file, and give them. A stop keeps the items so far."""
    opened_list(folder / GROWN_FILE)
    plan = _plan(folder, split, replace(options, overrides=(*options.overrides, *_ONLY_COVERAGE)), registry)
    session = Session(options, registry)
    added: list[dict[str, Any]] = []

    async def job(run: Run) -> None:
        say(f"Measuring coverage on {count(len(plan.items), 'item')} with {plan.models['target']}")
        await evaluate(run)
        growth = _Growth(run, plan, wanted)
        try:
            await growth.run()
        finally:
            say(*growth.account())
        added.extend(growth.items)

    asyncio.run(carry_out([plan], session, job))
    for role, used in session.brokers[plan.suite.name].usage.items() if session.brokers else ():
        if used.calls or used.cached:
            say(usage_sentence(role, vars(used)))
    (conclusion,) = session.conclusions
    if conclusion.exit_code == BAD_INPUT:
        raise InputError(conclusion.message)
    if conclusion.message:
        raise Stopped(StopReason.BACKEND, conclusion.message)
    return added


def _plan(folder: Path, split: str | None, options: Options, registry: Registry) -> EvalPlan:
    try:
        (plan,) = plan_evaluation(Subject(None, [folder]), split, options, registry)
    except InputError as error:
        raise InputError(str(error).replace("--skillopt-split", "--split")) from None
    require_parts(plan)
    roles = Roles(registry, plan.suite.settings, folder, options.limits)
    models = with_models(plan, options, registry)
    assert isinstance(models, EvalPlan)
    return replace(models, models={**models.models, **{role: roles[role].spec for role in ("optimizer", "grader")}})


def _only_split(plan: EvalPlan) -> str | None:
    """The items go where coverage was measured, or it would not rise. One validation item would split a small suite."""
    if plan.suite.is_small:
        return "train"
    return None if plan.whole_splits == SPLITS else plan.whole_splits[0]


class _PartDrafter(JsonDrafter):
    def __init__(self, model: Asker, skill: Skill, part: Part) -> None:
        super().__init__(model, skill)
        self._part, self._facts = part, facts_in(part.text)

    def _request(self, number: int, size: int, train: Sequence[Item]) -> Request:
        request = super()._request(number, size, train)
        content = "\n\n".join([request.messages[-1]["content"], tagged("untested_part", self._part.text), _FOCUS])
        # Whoever runs the command again wants new drafts.
        return replace(request, messages=({"role": "user", "content": content},), fresh=True)


class _Growth:
    def __init__(self, run: Run, plan: EvalPlan, wanted: int) -> None:
        suite = plan.suite
        self._run, self._plan, self._wanted = run, plan, wanted
        self._coverage = run.result["coverage"]
        states = zip(parts_of(plan.skill), self._coverage["sections"], strict=True)
        # One flaky item can make an untested part unclear, and an item that needs the part settles it.
        self._untested = [part for part, section in states if section["state"] in (State.UNTESTED, State.UNCLEAR)]
        self._optimizer = run.model("optimizer")
        self._writes_lines = suite.settings.optimizer.writes_lines(self._optimizer.provider.embedded)
        self._screen = Screen(run.session.registry, suite, run.model("grader"))
        self._trials = Trials[Part](run, lambda parts: without(plan.skill, parts))
        self._placer = Placer(suite.splits, _only_split(plan))
        self._ids = {item.id for items in suite.splits.values() for item in items}
        self._trial_ids = numbers(1)
        self.items: list[dict[str, Any]] = []
        self._kept: Counter[Part] = Counter()
        self._dropped: Counter[str] = Counter()
        self._failures: list[CallError] = []

    async def run(self) -> None:
        say(coverage.headline(self._coverage))
        if not self._untested:
            return
        # Each item covers one part, so a small --items goes to the longest parts.
        parts = sorted(self._untested, key=lambda part: -part.tokens)[: self._wanted]
        each = min(KEPT_A_PART, self._wanted // len(parts))
        say(f"Drafting items for {count(len(parts), 'untested part')} with {self._optimizer.provider.spec}")
        await self._optimizer.provider.prepare()
        await gather(self._cover(part, each) for part in parts)
        if self._failures and not self._kept:
            raise Stopped(StopReason.BACKEND, str(self._failures[-1]))

    def _drafter(self, part: Part) -> Drafter:
        if self._writes_lines:
            return LineDrafter(self._optimizer, Skill(part.text), set())
        return _PartDrafter(self._optimizer, self._plan.skill, part)

    async def _cover(self, part: Part, wanted: int) -> None:
        drafter = self._drafter(part)
        # The line drafter would reword train items, which test other parts.
        examples = self._plan.suite.splits["train"] if isinstance(drafter, JsonDrafter) else ()
        for _ in range(ROUNDS):
            try:
                for drafts in await gather(drafter.requests(DRAFTS_A_PART, examples)):
                    for draft in drafts:
                        if self._kept[part] < wanted:
                            await self._consider(draft, part)
            except CallError as error:
                self._failures.append(error)
            if self._kept[part]:
                return

    async def _consider(self, draft: Draft, part: Part) -> None:
        objection = self._placer.objection(draft) if draft.prompt else "without a usable question"
        sound = None if objection else await self._screen.sound(draft)
        if sound:
            # The placer is asked again, since others were placed during the trial.
            objection = await self._try(sound, part) or self._placer.objection(sound)
        if sound and not objection:
            self._add(sound, part)
        else:
            self._dropped[objection or "left with no check that can fail"] += 1

    async def _try(self, draft: Draft, part: Part) -> str:
        """Why the draft is no test of the part, or ""."""
        item = Item(f"{draft.family}-draft-{next(self._trial_ids)}", draft.prompt, draft.checks)
        if not await passes(self._trials.draw, frozenset(), item):
            return "that fail with the whole skill"
        if not await fails(self._trials.draw, frozenset({part}), item):
            return "that pass without their part"
        return ""

    def _add(self, draft: Draft, part: Part) -> None:
        split, author = self._placer.place(draft), redact(str(self._optimizer.provider.spec))
        self.items.append(append_draft(self._plan.suite.root / GROWN_FILE, draft, split, author, self._ids))
        self._kept[part] += 1
        say(f"  {split:<5} {one_line(draft.prompt, 100)}  [needs {one_line(part.title, 40)}]")

    def account(self) -> list[str]:
        if not self._untested:
            return ["No part is untested, so no item was drafted."]
        lines = []
        if self._dropped:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in self._dropped.most_common())
            lines.append(f"Dropped items: {reasons}.")
        if self._failures and self._kept:
            lines.append(f"{count(len(self._failures), 'request')} gave nothing: {self._failures[-1]}")
        if bare := [part.title for part in self._untested if not self._kept[part]]:
            lines.append(f"Still untested: {one_line('; '.join(bare), 600)}")
            if self._dropped[OF_ANOTHER_SPLIT]:
                lines.append("Items of another split may test some of these already. To count them, pass --split all.")
            if self._writes_lines:
                lines.append("A small model drafts only for facts in plain sentences. Try a stronger --optimizer.")
        if self._kept:
            needed = self._coverage["needed_tokens"] + sum(part.tokens for part in self._kept)
            added, path = count(self._kept.total(), "model-written item"), self._plan.suite.root / GROWN_FILE
            lines.append(f"Added {added} to {path}. Review them: mend or delete any that is wrong.")
            lines.append(f"With them, coverage should rise to {100 * needed / self._coverage['tokens']:.0f}%.")
        if self._run.run_type != "live":
            lines.append("A model was scripted, so this proves the mechanics only.")
        return lines
