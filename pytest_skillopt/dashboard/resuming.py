"""Whether a stopped run's command would go on with that run, or start a new one."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.dashboard.arguments import recorded_flags
from pytest_skillopt.dashboard.runs import DAMAGE, ConfinedRun, Runs
from pytest_skillopt.execution.options import GateOptions, Options
from pytest_skillopt.jobs.manifest import hashes
from pytest_skillopt.models.specs import Providers
from pytest_skillopt.planning.plans import read_plans, ready
from pytest_skillopt.runs import load_manifest


def why_it_would_start_anew(run: ConfinedRun, runs: Runs, registry: Registry) -> str:
    """In words, or "" if it would resume. Ask only once the run's recorded choices have been checked."""
    manifest, flags = load_manifest(run), recorded_flags(run)[0]
    gate = GateOptions(str(run.at(manifest.skill_path)) if manifest.mode == "eval" else None, flags.split)
    suites, overrides = (run.at(manifest.suite_path),), tuple(manifest.overrides)
    options = Options(Path.cwd(), runs.output, overrides, paths=suites, use_cache=not flags.no_cache, gate=gate)
    try:
        (plan, *_), _ = read_plans(options, lambda _: registry)
        now = hashes(ready(plan, options, registry), options, Providers(registry))
    except InputError:
        return ""  # The job refuses the same input before it pays for anything, and says why.
    changed = manifest.changed(now)
    if changed:
        return f"The {' and '.join(changed)} changed since this run stopped."
    return "A later run has done the same job." if _was_done_later(run, runs) else ""


def _was_done_later(run: ConfinedRun, runs: Runs) -> bool:
    manifest = load_manifest(run)
    for other in runs.by_id().values():
        if other.path.parent == run.path.parent and other.path.name > run.path.name:
            with suppress(*DAMAGE):
                theirs = load_manifest(other)
                if (theirs.mode, theirs.hashes) == (manifest.mode, manifest.hashes):
                    return True
    return False
