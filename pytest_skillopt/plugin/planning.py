"""From pytest's command line to plans. All bad input is found here, before any call."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.text import from_here, printable, redact, remember_secrets
from pytest_skillopt.coverage.work import require_parts
from pytest_skillopt.execution.options import GateOptions, Limits, Options
from pytest_skillopt.execution.plan import Plan
from pytest_skillopt.gate.plan import find_subject
from pytest_skillopt.importers.promptfoo.owners import config_overrides
from pytest_skillopt.planning.estimate import require_enough
from pytest_skillopt.planning.plans import plan_with_baselines, with_every_model
from pytest_skillopt.plugin.registry import load_registry
from pytest_skillopt.suites.discovery import suite_folders
from pytest_skillopt.training.plan import plan_training


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        remember_secrets()
        raise pytest.UsageError(printable(redact(from_here(error)))) from None


def arguments(config: pytest.Config) -> list[str]:
    """The paths and test ids that the user typed. `testpaths` is for their other tests."""
    return list(config.getoption("file_or_dir") or [])


def _paths(config: pytest.Config) -> list[Path]:
    return [Path(argument.partition("::")[0]).resolve() for argument in arguments(config)]


def read_options(config: pytest.Config) -> Options:
    """The command's `Options`, from pytest's flags."""
    option = config.option
    root_is_known = bool(config.inipath or option.rootdir)
    # pytest takes the value of `--skillopt-eval ../x.md` for a path argument when it picks the rootdir.
    root = config.rootpath if root_is_known or arguments(config) else config.invocation_params.dir
    todays_settings = option.skillopt_baseline_settings == "today"
    return Options(
        root=root,
        root_is_guessed=not root_is_known,
        output=Path(option.skillopt_output).expanduser().resolve() if option.skillopt_output else None,
        overrides=(*config_overrides(_paths(config)), *option.skillopt_set, *_flags_as_overrides(config)),
        concurrency=option.skillopt_concurrency,
        limits=Limits(option.skillopt_max_calls, option.skillopt_max_cost, option.skillopt_max_time),
        use_cache=not option.skillopt_no_cache,
        allow_exec=option.skillopt_allow_exec,
        dry_run=option.skillopt_dry_run,
        timeout=_timeout(config),
        max_failures=option.maxfail or 0,
        gate=GateOptions(option.skillopt_baseline, option.skillopt_record, todays_settings),
        command=("pytest", *map(str, config.invocation_params.args)),
    )


def _flags_as_overrides(config: pytest.Config) -> list[str]:
    """`key=value` for each given flag that is short for a setting."""
    option = config.option
    values = {
        "model.target": option.skillopt_target or None,
        "model.optimizer": option.skillopt_optimizer or None,
        "model.grader": option.skillopt_grader or None,
        "evaluation.min_score": option.skillopt_min_score,
        "evaluation.repeats": option.skillopt_repeats,
        "evaluation.compare": option.skillopt_compare and json.dumps(option.skillopt_compare),
        "train.prune": "true" if option.skillopt_prune else None,
        "evaluation.coverage": "true" if option.skillopt_cov else None,
        "evaluation.coverage_fail_under": option.skillopt_cov_fail_under,
    }
    return [f"{key}={value}" for key, value in values.items() if value is not None]


def _timeout(config: pytest.Config) -> float | None:
    if not config.pluginmanager.has_plugin("timeout"):
        return None
    from pytest_timeout import get_env_settings

    return float(get_env_settings(config).timeout or 0) or None


def make_plans(config: pytest.Config, options: Options) -> tuple[list[Plan], Registry]:
    """A plan for each suite, and the registry with what those suites' own plugins add."""
    paths = _paths(config)
    registry = load_registry(config)
    if config.option.skillopt_train:
        folders = suite_folders(paths or [config.invocation_params.dir], registry)
        registry = load_registry(config, folders)
        plans = plan_training(folders, options, registry)
    else:
        subject = find_subject(config.option.skillopt_eval, paths, options, registry)
        registry = load_registry(config, subject.folders)
        plans = plan_with_baselines(subject, config.option.skillopt_split, options, registry)
    if config.option.collectonly:
        return plans, registry
    for plan in plans:
        require_parts(plan)
    plans = with_every_model(plans, options, registry)
    require_enough(plans, options.limits, registry)
    for plan in plans:
        _require_a_folder(plan.output)
    return plans, registry


def _require_a_folder(output: Path) -> None:
    for path in (output, *output.parents):
        if path.is_file():
            raise InputError(f"{path} is a file, so runs cannot go in {output}. Pass --skillopt-output DIR.")
