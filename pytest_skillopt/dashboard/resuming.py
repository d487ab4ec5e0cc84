"""Whether a stopped run's command would go on with that run, or start a new one."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.dashboard.arguments import recorded_flags
from pytest_skillopt.dashboard.runs import DAMAGE, ConfinedRun, Runs
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.gate.plan import find_subject
from pytest_skillopt.jobs.config_hash import has_same_config
from pytest_skillopt.jobs.manifest import hashes
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.planning.plans import plan_with_baselines, with_every_model
from pytest_skillopt.runs.folder import MANIFEST
from pytest_skillopt.training.plan import plan_training


def why_it_would_start_anew(run: ConfinedRun, runs: Runs, registry: Registry) -> str:
    """In words, or "" if it would resume. Ask only once the run's recorded choices have been checked."""
    manifest, flags = run.json(MANIFEST), recorded_flags(run)[0]
    options = Options(Path.cwd(), runs.output, tuple(manifest["overrides"]), use_cache=not flags.no_cache)
    try:
        plan, providers = _plan(run, flags.split, options, registry), Providers(registry)
        now = hashes(plan, options, providers)
    except InputError:
        return ""  # The job refuses the same input before it pays for anything, and says why.
    changed = [name for name in now if manifest["hashes"].get(name) != now[name]]
    if "config" in changed and has_same_config(run, plan, options, providers):
        changed.remove("config")
    if changed:
        return f"The {' and '.join(changed)} changed since this run stopped."
    return "A later run has done the same job." if _was_done_later(run, runs) else ""


def _plan(run: ConfinedRun, split: str | None, options: Options, registry: Registry) -> Plan:
    suite = run.recorded_path("suite_path")
    if run.json(MANIFEST)["mode"] == "train":
        plans = plan_training([suite], options, registry)
    else:
        subject = find_subject(str(run.recorded_path("skill_path")), [suite], options, registry)
        plans = plan_with_baselines(subject, split, options, registry)
    return with_every_model(plans, options, registry)[0]


def _was_done_later(run: ConfinedRun, runs: Runs) -> bool:
    manifest = run.json(MANIFEST)
    for other in runs.by_id().values():
        if other.path.parent == run.path.parent and other.path.name > run.path.name:
            with suppress(*DAMAGE):
                if all(other.json(MANIFEST)[key] == manifest[key] for key in ("mode", "hashes")):
                    return True
    return False
