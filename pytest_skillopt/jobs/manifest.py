"""What identifies a run, and what it records of how it was started."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import yaml

from pytest_skillopt import __version__
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.text import digest, redact
from pytest_skillopt.core.types import Item
from pytest_skillopt.execution.options import Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.jobs.own_settings import own_settings
from pytest_skillopt.models.specs import Providers, model_spec
from pytest_skillopt.runs import Manifest
from pytest_skillopt.runs.folder import MANIFEST, RunFolder, file_hashes
from pytest_skillopt.runs.manifest import GraderFacts, settings_hash
from pytest_skillopt.runs.skill_texts import store_texts
from pytest_skillopt.skills.document import read_skill
from pytest_skillopt.skills.references import named_files
from pytest_skillopt.suites.grading import read_agreements


def hashes(plan: Plan, options: Options, providers: Providers) -> dict[str, str]:
    """What must be unchanged for a stopped run to resume. Budgets and concurrency are free to change."""
    hashed = {"skill": plan.skill.fingerprint}
    for split, items in plan.splits.items():
        hashed[f"{split} items"] = digest([item.fingerprint for item in items])
    models = [(replace(spec, timeout=None, token_cap=None), providers[spec].identity) for spec in plan.models.values()]
    hashed["config"], hashed["models"] = settings_hash(plan.suite.settings, options.use_cache), digest(models)
    instructions = plan.suite.grading.instructions
    if instructions and "grader" in plan.models:
        hashed["grader instructions"] = digest(instructions)
    if plan.picked:
        hashed["chosen changes"] = plan.picked.fingerprint
    return hashed


def _trained_on(plan: Plan) -> list[str]:
    """For a suite that its author did not split, whose splits may change as it grows."""
    if plan.mode != "train" or not plan.suite.unsplit:
        return []
    return sorted({*plan.suite.trained_on, *(item.id for split in ("train", "val") for item in plan.splits[split])})


def write_manifest(folder: RunFolder, plan: Plan, options: Options, hashed: dict[str, str], batch: str) -> Manifest:
    """Record in the run's folder how it was started, and with what settings and files."""
    settings = plan.suite.settings
    manifest = Manifest(
        mode=plan.mode,
        suite=plan.suite.name,
        suite_path=relative(plan.suite.root, folder.path),
        skill_path=relative(plan.skill_path, folder.path),
        started=folder.json(MANIFEST).get("started") or datetime.now(UTC).isoformat(timespec="seconds"),
        command=[redact(word) for word in options.command],
        working_folder=relative(os.curdir, folder.path),
        overrides=[redact(text) for text in plan.overrides],
        versions={"pytest-skillopt": __version__, "pytest": version("pytest"), "python": platform.python_version()},
        models=model_names(plan),
        grader=_grader(plan),
        settings=own_settings(settings, plan.overrides),
        seeds={"train": settings.train.seed, "split": settings.env.split_seed},
        items={split: len(items) for split, items in plan.splits.items()},
        model_written={split: _count_model_written(items) for split, items in plan.splits.items()},
        small=plan.suite.is_small,
        trained_on=_trained_on(plan),
        batch=batch,
        hashes=hashed,
        skill_files=file_hashes({**named_files(read_skill(plan.skill_path)), **plan.skill.files})
        if plan.mode == "train"
        else {},
    )
    folder.write_json(MANIFEST, manifest.as_json())
    config = yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
    folder.write("config.yaml", redact(config))
    store_texts(folder, plan.skill.files)
    return manifest


def _count_model_written(items: Iterable[Item]) -> int:
    return sum(bool(item.extra.get("written_by")) for item in items)


def model_names(plan: Plan) -> dict[str, str]:
    """By role. The grader's name covers its instructions, since with others it is another grader."""
    names = {role: redact(str(spec)) for role, spec in plan.models.items()}
    if "grader" in names:
        names["grader"] = plan.suite.grading.name(names["grader"])
    return names


def _grader(plan: Plan) -> GraderFacts | None:
    if "grader" not in plan.models:
        return None
    settings = plan.suite.settings
    # An evaluation calls no optimizer, but the one that is set may well have written the skill.
    roles = ["target", "optimizer"] if settings.model.optimizer or plan.mode == "train" else ["target"]
    also = [role for role in roles if str(model_spec(role, settings)) == str(plan.models["grader"])]
    try:
        measured = read_agreements(plan.suite.root).graders.get(model_names(plan)["grader"])
    except InputError:  # The run does not need the file, and `calibrate` says what is wrong with it.
        measured = None
    return GraderFacts(also=also, measured=measured)
