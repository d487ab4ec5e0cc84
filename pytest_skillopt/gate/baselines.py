"""Finding each suite's baseline: in a file, at a commit, or in the run that trained the skill."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.types import SPLITS, Status
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.execution.options import Options
from pytest_skillopt.gate.commit_baseline import at_commit
from pytest_skillopt.gate.git import Snapshot
from pytest_skillopt.gate.plan import EvalPlan, skill_for
from pytest_skillopt.runs import load_manifest
from pytest_skillopt.runs.folder import Prediction, RunFolder
from pytest_skillopt.runs.trained_skill import scored_skill
from pytest_skillopt.skills.embedded import file_of, name_in
from pytest_skillopt.suites.baseline import (
    BASELINE_FILE,
    HASH_CHARS,
    Baseline,
    baseline_of,
    read_baseline,
    require_replaceable,
)
from pytest_skillopt.suites.layout import skill_in

NONE = "none"
SKILL_SUFFIXES = (".md", ".markdown", ".txt")


def with_baselines(plans: Sequence[EvalPlan], options: Options) -> list[EvalPlan]:
    """With each baseline that is not a commit's, and where to record."""
    gate = options.gate
    given = gate.baseline or ""
    if given and given != NONE and gate.commit is None:
        if len(plans) > 1:
            raise InputError(f"--skillopt-baseline {given} is one suite's baseline. Name that suite, or use git:REF.")
        path = Path(given).expanduser().resolve()
        if gate.record and path.suffix == ".json":
            return [_recording(plans[0], path)]
        plans = [replace(plans[0], baseline=_from_file(path, plans[0]))]
    elif not given and not gate.record:
        plans = [replace(plan, baseline=_own(plan)) for plan in plans]
    if gate.record:
        return [_recording(plan, baseline_of(plan.suite.root)) for plan in plans]
    return list(plans)


def _recording(plan: EvalPlan, path: Path) -> EvalPlan:
    require_replaceable(path)
    return replace(plan, record_to=path)


def _own(plan: EvalPlan) -> Baseline | None:
    if (path := baseline_of(plan.suite.root)).exists():
        return read_baseline(path)
    if not plan.source_run:
        return None
    trained = from_run(RunFolder(plan.source_run), plan.suite.skill.files)
    if plan.whole_splits != trained.splits:  # The run's own results are of other items.
        scored = "+".join(plan.whole_splits)
        trained = replace(trained, source=f"the {scored} items, for the best skill of {plan.source_run.name}")
    return trained if trained.tallies else None


def _from_file(path: Path, plan: EvalPlan) -> Baseline:
    if path.is_dir():
        path = skill_in(path) or path
    if not file_of(path).is_file():
        raise InputError(f"--skillopt-baseline {path}: no such file. Name a {BASELINE_FILE}, a skill or git:REF.")
    if path.suffix.lower() in SKILL_SUFFIXES or name_in(path):
        return Baseline(str(path), skill_for(plan.suite, path))
    return read_baseline(path)


def from_run(run: RunFolder, files: Mapping[str, bytes]) -> Baseline:
    """A training run's best skill with its held-out results, or for a small suite those on its items."""
    manifest = load_manifest(run)
    small = manifest.small
    predictions = run.predictions("suite_best" if small else "test_best")
    try:
        baseline = Baseline(
            f"the {'results' if small else 'held-out results'} of {run.path.name}",
            scored_skill(run, files),
            models=manifest.scoring_models,
            settings=manifest.settings,
            trained=True,
            trained_on=tuple(manifest.trained_on),
        )
        return _with_results(baseline, predictions, SPLITS if small else ("test",))
    except (KeyError, TypeError):
        raise InputError(f"{run.path}: its held-out results are damaged. Train again.") from None


def _with_results(baseline: Baseline, predictions: Sequence[Prediction], splits: tuple[str, ...]) -> Baseline:
    """The baseline with a run's stored results. An item may have several predictions, one for each repeat."""
    tallies: dict[str, Tally] = {}
    for row in predictions:
        if row["hard"] is not None:
            tallies[row["id"]] = tallies[row["id"]] + _tally(row) if row["id"] in tallies else _tally(row)
    return replace(
        baseline,
        splits=splits if predictions else (),
        hashes={row["id"]: row["item_hash"][:HASH_CHARS] for row in predictions},
        tallies=tallies,
        predictions={row["id"]: row for row in predictions},
    )


def _tally(row: Prediction) -> Tally:
    checks = []
    for check in row["evidence"]:
        status = check["status"]
        checks.append(None if status == Status.SKIPPED else int(status == Status.PASSED))
    return Tally(1, int(row["hard"] or 0), tuple(checks), row["soft"] or 0, row.get("tokens"), row.get("turns"))


def with_commit(plans: Sequence[EvalPlan], ref: str, old: Snapshot, registry: Registry) -> list[EvalPlan]:
    # A pull request that adds a suite must not stop the others from being gated.
    warning = f"The skill is new since {ref}, so git has no baseline."
    gated = [
        plan if plan.baseline else replace(plan, baseline=_own(plan)).warned(warning)
        for plan in at_commit(plans, ref, old, registry)
    ]
    if gated and not any(plan.baseline for plan in gated):
        raise InputError(
            f"{plans[0].suite.skill_path} is not in git at {ref}. Name a commit that has it, or drop "
            "--skillopt-baseline and use --skillopt-record."
        )
    return gated
