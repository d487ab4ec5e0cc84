"""`grow --uncovered`: find the untested parts, draft items for each, and keep those that need it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from pytest_skillopt.core.errors import InputError, Stopped, StopReason
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.text import count, one_line
from pytest_skillopt.core.threads import gather
from pytest_skillopt.core.types import SPLITS, Item, mean_scores
from pytest_skillopt.coverage.measuring import Coverage, State
from pytest_skillopt.coverage.record import measure
from pytest_skillopt.coverage.work import coverage_items, require_parts
from pytest_skillopt.drafting import OF_ANOTHER_SPLIT, Draft, Growth, Source, Wave, draft, target_of, writer_for
from pytest_skillopt.evidence import fails, passes
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import Roles, with_models
from pytest_skillopt.jobs.dispatch import carry_out_one
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.jobs.session import Session
from pytest_skillopt.jobs.trials import Trials
from pytest_skillopt.report.coverage import headline
from pytest_skillopt.report.wording import usage_lines
from pytest_skillopt.skills.parts import Part, without
from pytest_skillopt.suites.loading import load_suites

DRAFTS_A_PART, KEPT_A_PART, ROUNDS = 4, 2, 2
_ONLY_COVERAGE = ("evaluation.coverage=true", "evaluation.repeats=1", "evaluation.compare=[]")


def grow_uncovered(
    suite: Suite, split: str | None, wanted: int, options: Options, registry: Registry, say: Callable[..., None]
) -> list[Item]:
    """Add up to so many items to the suite's grown file, and give them. A stop keeps the items so far."""
    # One validation item would split a small suite.
    split = "train" if suite.is_small else split or ("all" if suite.unsplit else "test")
    plan, session = _plan(suite, split, options, registry), Session(options, registry)
    added: list[Item] = []

    async def job(run: Run) -> None:
        target = target_of(plan.suite, registry, allow_exec=plan.allow_exec)
        growth = Growth(plan.suite, registry, run.model("optimizer"), run.model("grader"), target, say)
        if split != "all":  # The items go where coverage was measured, or it would not rise.
            growth.split, growth.only_there = split, True
        say(f"Measuring coverage on {count(len(plan.items), 'item')} with {plan.models['target']}")
        await _cover(run, await _measure(run, say), growth, wanted, say)
        added.extend(growth.items)

    record = asyncio.run(carry_out_one(plan, session, job))
    say(*usage_lines(record.usage))
    if record.stop_reason is StopReason.BAD_INPUT:
        raise InputError(record.message)
    if record.message:
        raise Stopped(record.stop_reason, record.message)
    return added


def _plan(suite: Suite, split: str, options: Options, registry: Registry) -> Plan:
    if not any(suite.splits.values()):
        raise InputError(f"{suite.root} has no items yet, so nothing is covered. Run grow without --uncovered first.")
    if not suite.settings.model.target:
        raise InputError("--uncovered tries each item on the target, and none is set. Pass --target PROVIDER:MODEL.")
    if split != "all" and not suite.splits[split]:
        raise InputError(f"{suite.root}: the {split} split has no items. Add some, or pass --split.")
    overrides = (*options.overrides, *_ONLY_COVERAGE)
    (suite,) = load_suites([suite.root], registry, overrides, allow_exec=options.allow_exec)
    # As in any evaluation, the must_pass items of the other splits take part.
    splits = {name: tuple(i for i in suite.splits[name] if split in (name, "all") or i.must_pass) for name in SPLITS}
    output = options.output_for(suite.skill_path.parent)
    plan = Plan("eval", suite, suite.skill, suite.skill_path, splits, output, overrides)
    require_parts(plan)
    plan, roles = with_models(plan, options, registry), Roles(registry, suite.settings, suite.root, options.limits)
    return replace(plan, models={**plan.models, **{role: roles[role].spec for role in ("optimizer", "grader")}})


async def _measure(run: Run, say: Callable[..., None]) -> Coverage:
    """The run is stored as an evaluation that has no gate."""
    skill, items = run.plan.skill, coverage_items(run.plan.items)
    run.folder.write("skill.md", skill.encode())
    outcomes = list((await run.evaluate(skill, items, "evaluate")).values())
    run.folder.write_predictions("eval", outcomes)
    run.record.score = mean_scores(outcomes)
    coverage = await measure(run, [outcome for outcome in outcomes if outcome.scored])
    assert run.record.coverage
    say(headline(run.record.coverage))
    return coverage


class _UntestedPart(Source):
    def __init__(self, part: Part, wanted: int, growth: Growth, trials: Trials[Part]) -> None:
        super().__init__(wanted)
        self.part, self.about, self._draw = part, f"needs {part.title}", trials.draw
        self._writer, self._train = writer_for(growth, part.text), growth.suite.splits["train"]

    def waves(self) -> Iterator[Wave]:
        for _ in range(ROUNDS):
            if not self.kept:
                yield [self._drafts()]

    async def _drafts(self) -> list[Draft]:
        """As one list, so that they are tried in turn, and none once the part has enough."""
        return [one for drafts in await gather(self._writer.wave(DRAFTS_A_PART, self._train)) for one in drafts]

    async def objection(self, item: Item) -> str:
        item = replace(item, id=f"{item.id}-draft-{item.fingerprint[:8]}")
        if not await passes(self._draw, frozenset(), item):
            return "that fail with the whole skill"
        if not await fails(self._draw, frozenset({self.part}), item):
            return "that pass without their part"
        return ""


async def _cover(run: Run, coverage: Coverage, growth: Growth, wanted: int, say: Callable[..., None]) -> None:
    # One flaky item can make an untested part unclear, and an item that needs the part settles it.
    untested = coverage.having(State.UNTESTED, State.UNCLEAR)
    if not untested:
        say("No part is untested, so no item was drafted.")
        return
    # Each item covers one part, so a small --items goes to the longest parts.
    parts = sorted(untested, key=lambda part: -part.tokens)[:wanted]
    trials = Trials[Part](run, lambda gone: without(coverage.skill, gone))
    sources = [_UntestedPart(part, min(KEPT_A_PART, wanted // len(parts)), growth, trials) for part in parts]
    provider = growth.model.provider
    say(f"Drafting items for {count(len(parts), 'untested part')} with {provider.spec}")
    await provider.prepare()
    try:
        await draft(growth, *sources)
    finally:
        covered = [source.part for source in sources if source.kept]
        say(*growth.account())
        if bare := [part.title for part in untested if part not in covered]:
            say(f"Still untested: {one_line('; '.join(bare), 600)}")
            if growth.dropped[OF_ANOTHER_SPLIT]:
                say("Items of another split may test some of these already. To count them, pass --split all.")
            if growth.suite.settings.optimizer.writes_lines(provider.embedded):
                say("A small model drafts only for facts in plain sentences. Try a stronger --optimizer.")
        if covered:
            needed = sum(part.tokens for part in (*coverage.having(State.NEEDED), *covered))
            say(f"With the new items, coverage should rise to {needed / sum(p.tokens for p in coverage.parts):.0%}.")
        if run.run_type != "live":
            say("A model was scripted, so this proves the mechanics only.")
    if growth.failures and not growth.items:
        raise Stopped(StopReason.BACKEND, str(growth.failures[-1]))
