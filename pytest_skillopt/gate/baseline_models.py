"""Giving a baseline its own models and settings, so that a change to either meets the gate as a skill's would."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from pytest_skillopt.core.calls import SCORING_ROLES, ModelSpec
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import one_line, redact
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.execution.roles import with_models
from pytest_skillopt.gate.plan import OF_BASELINE, EvalPlan
from pytest_skillopt.gate.trust import require_allowed
from pytest_skillopt.jobs.own_settings import command_keys, own_settings, without_secrets
from pytest_skillopt.models.specs import with_target
from pytest_skillopt.suites.baseline import Baseline

USE_TODAYS = "To score both skills on today's settings, pass --skillopt-baseline-settings=today."
_WHERE_THE_TARGET_IS = ("target", "base_url", "target_base_url", "target_api_key_env")


def with_baseline_models(plan: EvalPlan, options: Options, registry: Registry) -> EvalPlan:
    """The plan with the baseline's own models and settings.

    The plan stays as it is unless the baseline's settings could shape an answer differently.
    """
    if not plan.baseline:
        return plan
    if options.gate.todays_settings:
        still_hold = plan.baseline.settings in (None, own_settings(plan.suite.settings, plan.overrides))
        return plan if still_hold else replace(plan, baseline=replace(plan.baseline, tallies={}, predictions={}))
    try:
        settings = _settings_then(plan, plan.baseline)
        if settings == plan.suite.settings:
            return plan
        require_allowed(settings, plan.suite.settings, options, registry, "it")
        then = with_models(replace(plan, suite=replace(plan.suite, settings=settings)), options, registry)
    except (InputError, ValidationError) as error:
        cause = one_line(str(error), 600)
        raise InputError(f"the baseline ({plan.baseline.source}) cannot run as it was: {cause} {USE_TODAYS}") from None
    if _what_shapes_answers(then) == _what_shapes_answers(plan):
        return plan
    its_models = {OF_BASELINE + role: spec for role, spec in then.models.items() if role in SCORING_ROLES}
    return replace(plan, models={**plan.models, **its_models}, baseline_settings=settings, baseline_agent=then.agent)


def changed_settings(plan: EvalPlan) -> dict[str, dict[str, Any]]:
    """By dotted key, the value `before` and `after`."""
    changed = {}
    for name in ("model", "agent") if plan.baseline_settings else ():
        today = getattr(plan.suite.settings, name).model_dump(mode="json")
        for key, before in getattr(plan.baseline_settings, name).model_dump(mode="json").items():
            if before != today[key] and not key.endswith("_price"):
                changed[f"{name}.{key}"] = without_secrets({"before": before, "after": today[key]})
    return changed


def _settings_then(plan: EvalPlan, baseline: Baseline) -> Settings:
    today = plan.suite.settings
    stored = own_settings(today, plan.overrides) if baseline.settings is None else baseline.settings
    shared, sections = command_keys(plan.overrides), {}
    for name, keys in shared.items():
        section = getattr(today, name)
        values = _merged(dict(stored.get(name, {})), section.model_dump(mode="json", exclude_unset=True), keys)
        sections[name] = type(section).model_validate(values)
    settings = today.model_copy(update=sections)
    names_its_target = baseline.settings is not None and settings.model.target
    if not names_its_target and "target" not in shared["model"]:
        settings = _with_scored_target(settings, plan, baseline.models.get("target", ""))
    return _with_todays_prices(settings, today)


def _merged(stored: dict[str, Any], today: dict[str, Any], shared: set[str]) -> dict[str, Any]:
    values = {key: value for key, value in stored.items() if key not in shared}
    for key, value in today.items():
        # A stored value has its secrets hidden, so today's is the one that works.
        if key in shared or (key in values and values[key] == without_secrets(value)):
            values[key] = value
    return values


def _with_scored_target(settings: Settings, plan: EvalPlan, name: str) -> Settings:
    """The baseline's files name no target, so it has the one that scored it, or else today's."""
    todays = {key: getattr(plan.suite.settings.model, key) for key in _WHERE_THE_TARGET_IS}
    settings = _updated(settings, todays)
    target = plan.models["target"]
    if name in ("", redact(str(target))) or name.startswith("scripted"):
        return settings
    settings = with_target(settings, name)
    if name.partition(":")[0] == target.provider and target.base_url:
        settings = _updated(settings, {"target_base_url": target.base_url})
    return settings


def _with_todays_prices(settings: Settings, today: Settings) -> Settings:
    prices = {}
    for role in ("optimizer", *SCORING_ROLES):
        if getattr(settings.model, role) == getattr(today.model, role):
            prices[f"{role}_price"] = getattr(today.model, f"{role}_price")
    return _updated(settings, prices)


def _updated(settings: Settings, model_keys: dict[str, Any]) -> Settings:
    return settings.model_copy(update={"model": settings.model.model_copy(update=model_keys)})


def _what_shapes_answers(plan: Plan) -> tuple[list[ModelSpec], str, dict[str, Any]]:
    specs = [plan.models[role] for role in SCORING_ROLES if role in plan.models]
    bare = [replace(spec, timeout=None, price=None, api_key_env="") for spec in specs]
    return bare, plan.agent, plan.suite.settings.agent.model_dump()
