"""Gating the choice among skills: each side is asked among its own neighbours, as they were or are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.agents.programs.agent_cli import AgentCli
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.text import from_here, one_line
from pytest_skillopt.core.types import Item
from pytest_skillopt.gate.plan import REQUESTS, EvalPlan
from pytest_skillopt.skills.description import listing_of
from pytest_skillopt.suites.baseline import item_hash
from pytest_skillopt.suites.rivals import among, home_of, is_offered, is_trigger_test, offered_in
from pytest_skillopt.suites.splits import is_runnable
from pytest_skillopt.suites.trigger_sets import trigger_item

#: Every neighbour pays for these when one description changes, on both sides.
MOST_REQUESTS = 10


def with_neighbours(plan: EvalPlan, registry: Registry) -> EvalPlan:
    """The plan with the trigger tests that a changed description calls for, its own or a neighbour's."""
    if not (baseline := plan.baseline):
        return plan
    now = plan.rivals
    then = now if baseline.rivals is None else baseline.rivals
    if then == now and listing_of(baseline.skill) == listing_of(plan.skill):
        return plan
    if requests := _requests(plan, registry):
        plan = replace(plan, splits={**plan.splits, REQUESTS: requests})
    tests = list(filter(is_trigger_test, plan.items))
    if then == now or not tests:
        return plan
    # A test whose rivals alone have changed was not edited.
    same = {one.id: item_hash(one) for one in tests if baseline.hashes.get(one.id) == item_hash(among(one, then))}
    names = ", ".join(sorted(name for name in {*then, *now} if then.get(name) != now.get(name)))
    return replace(
        plan,
        baseline=replace(baseline, hashes={**baseline.hashes, **same}),
        baseline_rivals=then,
        notes=(*plan.notes, f"neighbours that have changed since the baseline: {one_line(names, 300)}"),
    )


def with_blind_spots(plans: Sequence[EvalPlan], itemless: Sequence[Path]) -> list[EvalPlan]:
    """With a warning on each changed description whose effect this command cannot show."""
    named = {*(plan.suite.skill_path.parent.resolve() for plan in plans), *(folder.resolve() for folder in itemless)}

    def warned(plan: EvalPlan) -> EvalPlan:
        if not plan.baseline or plan.record_to:
            return plan
        if not is_offered(plan.skill):
            lost = "An agent is no longer offered this skill: it has no description, or sets disable-model-invocation."
            return plan.warned(lost) if is_offered(plan.baseline.skill) else plan
        if listing_of(plan.baseline.skill) == listing_of(plan.skill) or not (home := home_of(plan.suite.skill_path)):
            return plan
        if not (left := sorted(path.parent.name for path in offered_in(home) if path.parent.resolve() not in named)):
            return plan
        return plan.warned(
            f"The description has changed, and may take the requests of skills that were not run: "
            f"{one_line(', '.join(left), 200)}. To gate those, pass --skillopt-eval {from_here(home)}."
        )

    return list(map(warned, plans))


def _requests(plan: EvalPlan, registry: Registry) -> tuple[Item, ...]:
    """Where no trigger test says which requests are the skill's, the prompts of its items do."""
    tests = list(filter(is_trigger_test, plan.items))
    if plan.record_to or not (plan.rivals and is_offered(plan.skill) and _chooses_skills(plan, registry)):
        return ()
    if any(check.value is True for test in tests for check in test.checks):
        return ()
    asked, taken = {test.prompt for test in tests}, {item.id for item in plan.items}
    requests = {
        item.prompt: among(trigger_item(f"request-{item.id}", item.prompt, True, item.place), plan.rivals)
        for item in plan.items
        if item.agent in ("", PREPARED) and is_runnable(item) and not item.messages and item.prompt not in asked
    }
    return tuple(request for request in requests.values() if request.id not in taken)[:MOST_REQUESTS]


def _chooses_skills(plan: EvalPlan, registry: Registry) -> bool:
    """A bridge or the user's own program is handed its skill."""
    provider = registry.providers.get(plan.suite.settings.model.target.partition(":")[0].strip().lower())
    return not getattr(provider, "agent", "") or (isinstance(provider, type) and issubclass(provider, AgentCli))
