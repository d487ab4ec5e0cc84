"""pytest's arguments, built from checked choices. No command line is ever taken from the browser or from a file."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.types import SPLITS
from pytest_skillopt.dashboard.runs import DAMAGE, ConfinedRun, Runs
from pytest_skillopt.dashboard.suites import Suites
from pytest_skillopt.execution.options import GateOptions, Options
from pytest_skillopt.gate import NO_SKILL
from pytest_skillopt.jobs.manifest import hashes
from pytest_skillopt.models.specs import ROLES, Providers
from pytest_skillopt.planning.plans import read_plans, ready
from pytest_skillopt.runs import load_manifest
from pytest_skillopt.runs.folder import BEST_SKILL, MANIFEST
from pytest_skillopt.suites.loading import load_suite

#: Providers that start no program. No address is taken either, since a key could be sent to it.
PROVIDERS = ("openai", "openai-responses", "anthropic", "bedrock", "vertex", "azure", "compatible", "local", "scripted")
_MODEL = re.compile(rf"(?:{'|'.join(PROVIDERS)})(?::(?!.*(?:\.\.|//))\w[\w.:/-]{{0,150}})?", re.ASCII)
_PLAIN_SETTING = re.compile(
    r"(?:(?:train|gradient|optimizer|evaluation)\.(?!compare)\w+|env\.(?:split_ratio|split_seed|exec_timeout)"
    r"|model\.(?:reasoning_effort|\w+_(?:temperature|reasoning_effort|max_tokens|timeout)))=[\w.:-]{1,40}",
    re.ASCII,
)
_PRICE = re.compile(r"model\.\w+_price=\[[\d., ]{1,40}\]", re.ASCII)
_LIMITS = {"max_calls": int, "max_cost": float, "max_time": float, "concurrency": int}

Choices = Mapping[str, Any]


def for_new_job(choices: Choices, suites: Suites, runs: Runs) -> list[str]:
    suite = _among(suites.folders(), choices.get("suite"), "suite")
    settings = [f"model.{role}={name}" for role in ROLES if (name := _typed_model(choices.get(role)))]
    if _among({"train": True, "eval": False, "coverage": False}, choices.get("mode"), "job"):
        job = ["--skillopt-train"]
        if search := choices.get("search"):
            _among(suites.registry.searches, search, "search")
            settings.append(f"train.search={search}")
        if epochs := _number(choices, "epochs", int):
            settings.append(f"train.num_epochs={epochs}")
        if edits := _number(choices, "edit_budget", int):
            settings += [f"optimizer.learning_rate={edits}", f"optimizer.min_learning_rate={min(edits, 2)}"]
    else:
        source = choices.get("skill")
        job = [f"--skillopt-eval={_best_of(_among(runs.by_id(), source, 'run')) if source else suite}"]
        job += ["--skillopt-cov"] if choices["mode"] == "coverage" else []
    dry_run = ["--skillopt-dry-run"] if choices.get("dry_run") else []
    return [*job, str(suite), *_settings(suites, suite, settings), *_limits(choices), *dry_run]


def _typed_model(typed: object) -> str:
    """As the command line reads it, whatever the spaces around its parts and the provider's case."""
    provider, colon, name = str(typed or "").partition(":")
    return f"{provider.strip().lower()}{colon}{name.strip()}"


def for_resuming(run: ConfinedRun, choices: Choices, suites: Suites, runs: Runs) -> list[str]:
    """The run's recorded choices pass the same checks as a browser's. `choices` has the new budget."""
    manifest, (flags, others) = load_manifest(run), recorded_flags(run)
    suite, skill = run.at(manifest.suite_path), run.at(manifest.skill_path)
    if suite not in suites.folders().values():
        raise InputError("this run's suite is not one of the dashboard's. Resume it in a terminal.")
    if others:
        raise InputError(f"the dashboard does not pass {others[0]}. Resume this run in a terminal.")
    job = ["--skillopt-train"]
    if manifest.mode != "train":
        if source := next((one for one in runs.by_id().values() if one.path == skill.parent), None):
            skill = _best_of(source)
        elif not skill.is_relative_to(suite) or (skill.parent / MANIFEST).exists():
            raise InputError("this run's skill is in no suite or run that is listed here. Resume it in a terminal.")
        job = [f"--skillopt-eval={skill}", *([f"--skillopt-split={flags.split}"] if flags.split else [])]
    fresh = ["--skillopt-no-cache"] if flags.no_cache else []
    limits = _limits({**choices, "concurrency": flags.concurrency})
    return [*job, str(suite), *_settings(suites, suite, manifest.overrides), *limits, *fresh]


def recorded_flags(run: ConfinedRun) -> tuple[argparse.Namespace, list[str]]:
    """What the run's command asked for, and its flags that the dashboard does not know."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in _LIMITS:
        parser.add_argument(_flag(name), dest=name)
    parser.add_argument("--skillopt-split", dest="split", choices=(*SPLITS, "all"))
    parser.add_argument("--skillopt-no-cache", dest="no_cache", action="store_true")
    # The manifest has these as overrides and paths, or they change no result.
    for name in (*map(_flag, (*ROLES, "set", "eval", "output")), "-n", "--tb", "--color"):
        parser.add_argument(name)
    for name in ("--skillopt-train", "--skillopt-cov", "-q", "-v"):
        parser.add_argument(name, action="count")
    try:
        flags, rest = parser.parse_known_args(load_manifest(run).command[1:])
    except argparse.ArgumentError as error:
        raise InputError(f"this run's command cannot be read ({error}). Resume it in a terminal.") from None
    return flags, [word for word in rest if word.startswith("-") or "::" in word]


def _best_of(run: ConfinedRun) -> Path:
    # pytest scores a trained skill with the settings that its run recorded, so they are checked too.
    for text in load_manifest(run).overrides:
        _setting(text)
    if not run.holds(BEST_SKILL):
        raise InputError(f"{run.path / BEST_SKILL} leads out of the run's folder. Evaluate it in a terminal.")
    return run.path / BEST_SKILL


def _flag(name: str) -> str:
    return f"--skillopt-{name.replace('_', '-')}"


def _among(known: Mapping[str, Any], name: object, what: str) -> Any:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"there is no such {what}. Reload the page and choose one from the list.")
    return known[name]


def _settings(suites: Suites, suite: Path, texts: Sequence[str]) -> list[str]:
    """The flags, once it is sure that skillopt.yaml adds no model that is a program."""
    flags, settings = list(map(_setting, texts)), load_suite(suite, suites.registry, texts).settings
    for model in (*(getattr(settings.model, role) for role in ROLES), *settings.evaluation.compare):
        if (provider := model.partition(":")[0].strip().lower()) not in (*PROVIDERS, NO_SKILL, ""):
            raise InputError(
                f"the dashboard does not start the {provider} provider. Choose a model, or use a terminal."
            )
    return flags


def _setting(text: str) -> str:
    key, _, value = text.partition("=")
    if key in (f"model.{role}" for role in ROLES):
        if not _MODEL.fullmatch(value):
            raise InputError(
                f"the dashboard takes a {key.removeprefix('model.')} as provider:model, with no address or program, "
                f"from {', '.join(PROVIDERS)}. An address goes in skillopt.yaml; for a program, use a terminal."
            )
    elif not (_PLAIN_SETTING.fullmatch(text) or _PRICE.fullmatch(text)):
        raise InputError(f"the dashboard does not set {key}, which that run used. Use a terminal.")
    return f"--skillopt-set={text}"


def _limits(choices: Choices) -> list[str]:
    return [f"{_flag(name)}={value}" for name, kind in _LIMITS.items() if (value := _number(choices, name, kind))]


def _number(choices: Choices, name: str, kind: type) -> float | None:
    if choices.get(name) in (None, ""):
        return None
    with suppress(ValueError):
        if 0 < (value := kind(str(choices[name]))) < math.inf:
            return value  # type: ignore[no-any-return]
    raise InputError(f"{name.replace('_', ' ')} must be a {'whole ' * (kind is int)}number above 0.")


def why_it_would_start_anew(run: ConfinedRun, runs: Runs, registry: Registry) -> str:
    """In words, or "" if the run would resume. Ask only once `for_resuming` has checked its recorded choices."""
    manifest, flags = load_manifest(run), recorded_flags(run)[0]
    gate = GateOptions(str(run.at(manifest.skill_path)) if manifest.mode == "eval" else None, flags.split)
    suites, overrides = (run.at(manifest.suite_path),), tuple(manifest.overrides)
    options = Options(Path.cwd(), runs.output, overrides, paths=suites, use_cache=not flags.no_cache, gate=gate)
    try:
        plan, *_ = read_plans(options, lambda _: registry)[0]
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
