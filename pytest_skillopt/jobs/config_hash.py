"""The hash of the settings that must hold for a stopped run to resume."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import yaml

from pytest_skillopt.core.settings.models import RATE_KEYS
from pytest_skillopt.core.text import digest
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.runs.folder import MANIFEST, RunFolder

_FREE_TO_CHANGE = {"env": {"exec_timeout"}, "model": {"optimizer_timeout", *RATE_KEYS}}
#: Keys that are gone, but that the hashes of stored runs include.
_RETIRED = (("evaluation", "quick_gate"), ("gradient", "end_batch_early"))


def config_hash(
    plan: Plan, options: Options, providers: Providers, left_out: Collection[tuple[str, str]] = (), stored: Any = None
) -> str:
    """`left_out` holds pairs of section and key. `stored` is the config of the run to compare with."""
    settings = plan.suite.settings.model_dump(exclude=_FREE_TO_CHANGE)
    for name, key in left_out:
        settings[name].pop(key, None)
    if stored:
        for name, key in _RETIRED:
            if key in stored.get(name, ()):
                settings[name][key] = stored[name][key]
    sections = {name: keys for name, keys in settings.items() if keys}
    models = [(replace(spec, timeout=None, token_cap=None), providers[spec].identity) for spec in plan.models.values()]
    return digest(sections, models, options.use_cache)


def has_same_config(run: RunFolder, plan: Plan, options: Options, providers: Providers) -> bool:
    """Whether a stored run had the plan's settings.

    For a run of an earlier release, whose hash lacks the keys that were added since. They must not be set.
    """
    added = set()
    try:
        known = yaml.safe_load(run.text("config.yaml"))
        for name, section in plan.suite.settings:
            unset = type(section).model_fields.keys() - section.model_fields_set
            added |= {(name, key) for key in unset if key not in known.get(name, ())}
    except (yaml.YAMLError, AttributeError, TypeError, OSError):
        return False
    return bool(run.json(MANIFEST)["hashes"].get("config") == config_hash(plan, options, providers, added, known))
