"""What a plan may take: the dry run's figures, and the refusal of a budget that is too small."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal

from pytest_skillopt.core.calls import Reply
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.text import count, from_here
from pytest_skillopt.coverage import evaluation_rollouts, pruning_estimate
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.gate import EvalPlan
from pytest_skillopt.jobs.small_suite import items_to_vary, repeat_calls, runnable_items, variation_calls
from pytest_skillopt.models import prices
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.skills.document import system_prompt
from pytest_skillopt.skills.parts import parts_of
from pytest_skillopt.training import Estimate, Work, estimate_of, last_pass_work, must_pass_items, sizes_of

CHARS_A_TOKEN = 4
REPLY_TOKENS = {"target": 300, "grader": 150, "user": 50, "optimizer": 1500}
#: A task with tools mostly ends after so many turns, well short of `agent.max_turns`.
USUAL_TURNS = 3
#: Less than this leaves no time to start, let alone to call a model.
SHORTEST_SECONDS = 1.0
#: A field of `Estimate`. The most is with nothing cached, no early stop and no retry.
Case = Literal["first_step", "usual", "most"]


def _estimate(plan: Plan, registry: Registry) -> Estimate:
    return pruning_estimate(plan) if plan.suite.settings.train.prune else estimate_of(plan, registry)


def _calls(plan: Plan, registry: Registry, rollouts: Mapping[str, float], optimizer: int = 0) -> Counter[str]:
    calls = Counter({"optimizer": optimizer})
    for split, number in rollouts.items():
        for role, each in plan.rollout_calls(plan.splits[split], registry).items():
            calls[role] += math.ceil(round(each * number / max(len(plan.splits[split]), 1), 6))
    return +calls


def _search_and_verdict_calls(plan: Plan, registry: Registry, work: Work) -> Counter[str]:
    if plan.suite.is_small and plan.suite.settings.train.prune:
        return _calls(plan, registry, {"train": work.train}, work.optimizer) + repeat_calls(plan, registry)
    if plan.suite.is_small:
        rollouts = {"train": (work.train + work.validation) * sizes_of(plan, registry).repeats}
        runnable = replace(plan, splits={"train": tuple(runnable_items(plan))})
        search = _calls(runnable, registry, rollouts, work.optimizer)
        return search + repeat_calls(plan, registry) + variation_calls(plan, registry)
    rollouts = {"train": work.train, "val": work.validation, "test": 2 * len(plan.splits["test"])}
    return _calls(plan, registry, rollouts, work.optimizer)


def _with_usual_turns(plan: Plan) -> Plan:
    settings = plan.suite.settings
    if settings.agent.max_turns <= USUAL_TURNS:
        return plan
    agent = settings.agent.model_copy(update={"max_turns": USUAL_TURNS})
    return replace(plan, suite=replace(plan.suite, settings=settings.model_copy(update={"agent": agent})))


def _verdict_calls(plan: Plan, registry: Registry) -> Counter[str]:
    must_pass = +Counter(plan.rollout_calls(must_pass_items(plan), registry))
    return _search_and_verdict_calls(plan, registry, Work()) + must_pass


def _spare_turns(plan: Plan, registry: Registry) -> Counter[str]:
    """What a limit keeps back for the verdict beyond its usual calls, since that must not run short."""
    if isinstance(plan, EvalPlan):
        return Counter()
    return _verdict_calls(plan, registry) - _verdict_calls(_with_usual_turns(plan), registry)


def _dearest_calls(plan: Plan, registry: Registry, work: Work) -> Counter[str]:
    """A search chooses its items, and may keep to those that take the most calls."""
    dearest = Counter[str]()
    for item in (*plan.splits["train"], *plan.splits["val"]):
        dearest |= Counter(plan.rollout_calls([item], registry))
    rollouts = (work.train + work.validation) * sizes_of(plan, registry).repeats
    return Counter({"optimizer": work.optimizer, **{role: each * rollouts for role, each in dearest.items()}})


def _planned_calls(plan: Plan, registry: Registry, case: Case) -> Counter[str]:
    """By role, with the final report."""
    most = case == "most"
    plan = plan if most else _with_usual_turns(plan)
    if isinstance(plan, EvalPlan):
        passes = plan.passes(reruns=most) + evaluation_rollouts(plan, most=most) / len(plan.items)
        return _calls(plan, registry, {split: passes * len(items) for split, items in plan.splits.items()})
    work = getattr(_estimate(plan, registry), case)
    if most and not plan.suite.settings.train.prune:
        work += last_pass_work(sizes_of(plan, registry))
        return _dearest_calls(plan, registry, work) + _verdict_calls(plan, registry)
    must_pass = +Counter(plan.rollout_calls(must_pass_items(plan), registry))
    return _search_and_verdict_calls(plan, registry, work) + must_pass


def _items_tokens(plan: Plan, registry: Registry, each: float) -> float:
    """The train items in one request to the optimizer."""
    settings = plan.suite.settings
    shown = settings.gradient.minibatch_size
    if plan.mode == "train":
        shown = _estimate(plan, registry).items_shown or shown
    return min(shown * each, settings.optimizer.max_items_chars / CHARS_A_TOKEN)


def likely_cost(plan: Plan, calls: Counter[str], registry: Registry) -> float | None:
    """What these calls would cost, in dollars. For replies of a usual length. None if a model has no known price."""
    providers, total = Providers(registry), 0.0
    skill = len(system_prompt(plan.skill)) / CHARS_A_TOKEN
    item = fmean(len(one.transcript) for one in plan.items) / CHARS_A_TOKEN
    answered = item + REPLY_TOKENS["target"]
    sent = {
        "target": skill + item,
        "grader": 200 + answered + len(plan.suite.grading.skill) / CHARS_A_TOKEN,
        "user": 200 + answered,
        "optimizer": 400 + skill + _items_tokens(plan, registry, answered),
    }
    for role, number in calls.items():
        each = prices.cost(providers[plan.models[role]], Reply("", math.ceil(sent[role]), REPLY_TOKENS[role]))
        if each is None:
            return None
        total += each * number
    return total


def require_enough(plan: Plan, limits: Limits, registry: Registry) -> None:
    if limits.seconds is not None and limits.seconds < SHORTEST_SECONDS:
        raise InputError(f"--skillopt-max-time {limits.seconds:g} is too short for one step. Allow more time.")
    if plan.mode != "train" or plan.picked:
        return
    if (most := plan.suite.settings.train.max_rollouts) and not plan.suite.settings.train.prune:
        step = _estimate(plan, registry).first_step
        if most < (least := (step.train + step.validation) * sizes_of(plan, registry).repeats):
            raise InputError(f"train.max_rollouts {most} is too small. One step of {plan.suite.name} needs {least}.")
    if not limits:
        return
    calls = _planned_calls(plan, registry, "first_step") + _spare_turns(plan, registry)
    needs = f"One step of {plan.suite.name} and its {_report_name(plan)} need"
    less = " For less, lower train.variations or train.repeats." if plan.suite.is_small else ""
    if _spare_turns(plan, registry):
        less += " That lets each task of the report take agent.max_turns, which you may lower."
    if limits.calls is not None and limits.calls < calls.total():
        raise InputError(f"--skillopt-max-calls {limits.calls} is too small. {needs} {calls.total()} calls.{less}")
    if limits.cost is not None and limits.cost < (cost := _smallest_purse(plan, calls, registry)):
        raise InputError(f"--skillopt-max-cost {limits.cost:g} is too small. {needs} about ${cost:.3g}.{less}")


def _smallest_purse(plan: Plan, calls: Counter[str], registry: Registry) -> float:
    # A call starts only if its longest possible reply is affordable.
    providers, skill_chars = Providers(registry), len(system_prompt(plan.skill))
    bounds = (
        prices.worst_cost(providers[spec], skill_chars, spec.max_tokens or spec.token_cap or 0) or 0
        for spec in plan.models.values()
    )
    return (likely_cost(plan, calls, registry) or 0) + sum(bounds)


def _report_name(plan: Plan) -> str:
    return "final report" if plan.suite.is_small else "held-out report"


def figures(plan: Plan, registry: Registry) -> dict[str, Any]:
    """The dry run, for a program."""

    def priced(case: Case) -> dict[str, Any]:
        calls = _planned_calls(plan, registry, case)
        return {"calls": calls.total(), "by_role": dict(calls), "cost": likely_cost(plan, calls, registry)}

    usually = priced("usual")
    return {
        "name": plan.suite.name,
        "items": {split: len(items) for split, items in plan.splits.items()},
        "models": {role: str(spec) for role, spec in plan.models.items()},
        "usually": usually,
        "at_most": priced("most"),
        "ample_calls": 2 * usually["calls"] + _spare_turns(plan, registry).total(),
        "warnings": [from_here(line) for line in (*plan.notes, *plan.suite.warnings)],
    }


def total(suites: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """The sums of several suites' `figures`."""
    sums = {}
    for case in ("usually", "at_most"):
        calls, costs = ([suite[case][key] for suite in suites] for key in ("calls", "cost"))
        sums[case] = {"calls": sum(calls), "cost": None if None in costs else sum(costs)}
    return sums


def describe_total(suites: Sequence[Mapping[str, Any]]) -> str:
    usually, most = (f"{count(case['calls'], 'call')}, {_price(case['cost'])}" for case in total(suites).values())
    return f"total for {count(len(suites), 'suite')}: usually {usually}; at most {most}"


def _price(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"about ${cost:,.2f}"


def describe(plan: Plan, registry: Registry) -> list[str]:
    """The dry run, as lines for the terminal."""

    def priced(calls: Counter[str]) -> str:
        cost = likely_cost(plan, calls, registry)
        by_role = ", ".join(f"{role} {number:,}" for role, number in calls.items())
        return f"{count(calls.total(), 'call')} ({by_role}), {_price(cost)}"

    usually = priced(_planned_calls(plan, registry, "usual"))
    rows = {
        "skill": str(plan.skill_path),
        "items": ", ".join(f"{split} {len(items)}" for split, items in plan.splits.items()),
        "models": ", ".join(f"{role} {spec}" for role, spec in plan.models.items()),
    }
    if plan.mode == "train":
        rows["search"] = f"{plan.suite.settings.train.search}, in up to {count(sizes_of(plan, registry).steps, 'step')}"
        if budget := _estimate(plan, registry).budget:
            rows["budget"] = f"{count(budget, 'rollout')}, spent while there is something to gain (train.max_rollouts)"
        rows["one step"] = f"{priced(_planned_calls(plan, registry, 'first_step'))}, with the {_report_name(plan)}"
        rows["usually"] = usually
    if plan.mode == "train" and plan.suite.is_small:
        train, varied = plan.suite.settings.train, len(items_to_vary(plan, registry))
        rows["items"] = f"{len(runnable_items(plan))} that can be run, too few to hold any out, so all are trained on"
        repeats = count(train.repeats, "repeat")
        usual = _with_usual_turns(plan)
        rows["of which"] = f"{priced(repeat_calls(usual, registry))}, for {repeats} (train.repeats)"
        if varied:
            written = count(varied * train.variations, "variation")
            rows["and"] = f"{priced(variation_calls(usual, registry))}, for {written} (train.variations=0 for none)"
    if isinstance(plan, EvalPlan) and plan.baseline:
        rows["baseline"] = plan.baseline.source
        rows["usually"] = f"{usually}, and reruns of items that change"
    if isinstance(plan, EvalPlan) and plan.suite.settings.evaluation.measures_coverage:
        rows["coverage"] = f"of {count(len(parts_of(plan.skill)), 'part')}"
        rows["usually"] = usually
    if plan.mode == "train" and plan.suite.settings.train.prune:
        rows["search"] = f"prune {count(len(parts_of(plan.skill, by_sentence=True)), 'part')}"
        del rows["one step"]
    rows["at most"] = f"{priced(_planned_calls(plan, registry, 'most'))}, without retries"
    if _spare_turns(plan, registry):
        kept = count(_verdict_calls(plan, registry).total(), "call")
        rows["a limit"] = f"keeps back {kept} for the {_report_name(plan)}, in case each task takes agent.max_turns"
    rows["files"] = str(plan.output / plan.suite.name)
    return [f"{plan.suite.name}: {plan.mode}", *(f"  {name:<10}{text}" for name, text in rows.items())]
