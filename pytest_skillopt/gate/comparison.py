"""`--skillopt-compare`: the same items with no skill at all, and on other target models."""

from __future__ import annotations

from dataclasses import replace

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.text import redact
from pytest_skillopt.core.types import Scores, Skill, Status, mean_scores
from pytest_skillopt.evidence import compare, paired
from pytest_skillopt.evidence.effort import spent
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan, only_items
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.gate.plan import NO_SKILL, EvalPlan
from pytest_skillopt.jobs.draws import as_selected, evaluator, require_scored
from pytest_skillopt.jobs.run import Run
from pytest_skillopt.models.specs import with_target
from pytest_skillopt.runs.of_evaluation import ModelRow, NamedCheck, NoSkill
from pytest_skillopt.suites.rivals import is_trigger_test


def with_other_targets(plan: EvalPlan, options: Options, registry: Registry) -> EvalPlan:
    """Resolve and check each further model as if it were the target. The grader stays as it is."""
    models = dict(plan.models)
    agents: dict[str, str] = {}
    for name in plan.suite.settings.evaluation.compare:
        if name == NO_SKILL:
            continue
        suite = replace(plan.suite, settings=with_target(plan.suite.settings, name))
        try:
            other = with_models(replace(plan, suite=suite), options, registry)
        except InputError as error:
            raise InputError(f"--skillopt-compare {name} (a model, or {NO_SKILL}): {error}") from None
        if other.models["target"] not in models.values():
            role = f"target {len(agents) + 2}"
            models[role], agents[role] = other.models["target"], other.agent
    return replace(plan, models=models, other_targets=agents)


async def comparison(run: Run, plan: EvalPlan, scores: Scores) -> list[ModelRow]:
    """One row for each target model. `scores` are the skill's on the main one."""
    rows = []
    if not all(map(is_trigger_test, plan.items)):  # No skill is never picked, which would pass for a gain of its text.
        plan = replace(plan, splits=only_items(plan.splits, lambda item: not is_trigger_test(item)))
        scores = {item.id: scores[item.id] for item in plan.items}
    for number, (role, agent) in enumerate({"target": plan.agent, **plan.other_targets}.items(), 1):
        variant = replace(plan, models={**plan.models, "target": plan.models[role]}, agent=agent)
        name, suffix = redact(str(plan.models[role])), f"_target_{number}" if number > 1 else ""
        skilled = await _score(run, variant, plan.skill, name, f"eval{suffix}") if suffix else scores
        row = ModelRow(model=name, score=mean_scores(skilled.values()), no_skill=None, spent=spent(skilled.values()))
        if NO_SKILL in plan.suite.settings.evaluation.compare:
            bare = await _score(run, variant, Skill(""), f"{name} with no skill", f"no_skill{suffix}")
            row.no_skill = _without_skill(bare, skilled)
        rows.append(row)
    return rows


async def _score(run: Run, plan: Plan, skill: Skill, phase: str, file: str) -> Scores:
    evaluate = evaluator(run, plan, no_answer_fails=skill != plan.skill)
    scores = {key: as_selected(run, outcome) for key, outcome in (await evaluate(skill, plan.items, phase)).items()}
    run.folder.write_predictions(file, scores.values())
    require_scored(scores.values(), phase)
    return scores


def _without_skill(bare: Scores, skilled: Scores) -> NoSkill:
    found = compare(paired((bare, skilled)))
    results = [(key, result) for key, one in bare.items() for result in one.results if result.status != Status.SKIPPED]
    return NoSkill(
        score=mean_scores(bare.values()),
        delta=found.delta if found else None,
        checks=len(results),
        spent=spent(bare.values()),
        checks_passed=[NamedCheck(id=key, check=r.expected) for key, r in results if r.status is Status.PASSED],
    )
