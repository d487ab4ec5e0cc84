"""From pytest's command line to a command's options."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here, printable, redact, remember_secrets
from pytest_skillopt.execution.options import GateOptions, Limits, Options
from pytest_skillopt.importers.promptfoo.reader import config_overrides


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        remember_secrets()
        raise pytest.UsageError(printable(redact(from_here(error)))) from None


def arguments(config: pytest.Config) -> list[tuple[Path, str]]:
    """Each path that the user typed, with the test id after it. `testpaths` is for their other tests."""
    typed = (argument.partition("::") for argument in config.getoption("file_or_dir") or [])
    return [(Path(path).resolve(), name) for path, _, name in typed]


def read_options(config: pytest.Config) -> Options:
    """The command's `Options`, from pytest's flags."""
    option, paths = config.option, tuple(path for path, _ in arguments(config))
    root_is_known = bool(config.inipath or option.rootdir)
    # pytest takes the value of `--skillopt-eval ../x.md` for a path argument when it picks the rootdir.
    root = config.rootpath if root_is_known or paths else config.invocation_params.dir
    return Options(
        root=root,
        paths=paths,
        root_is_guessed=not root_is_known,
        output=Path(option.skillopt_output).expanduser().resolve() if option.skillopt_output else None,
        overrides=(*config_overrides(paths), *option.skillopt_set, *_flags_as_overrides(config)),
        concurrency=option.skillopt_concurrency,
        limits=Limits(option.skillopt_max_calls, option.skillopt_max_cost, option.skillopt_max_time),
        use_cache=not option.skillopt_no_cache,
        allow_exec=option.skillopt_allow_exec,
        dry_run=option.skillopt_dry_run,
        timeout=_timeout(config),
        max_failures=option.maxfail or 0,
        gate=GateOptions(
            option.skillopt_eval,
            option.skillopt_split,
            option.skillopt_baseline,
            option.skillopt_record,
            todays_settings=option.skillopt_baseline_settings == "today",
            accept=tuple(option.skillopt_accept or ()),
            changed=option.skillopt_changed,
        ),
        command=("pytest", *map(str, config.invocation_params.args)),
    )


def _flags_as_overrides(config: pytest.Config) -> list[str]:
    """`key=value` for each given flag that is short for a setting."""
    option = config.option
    values = {
        "model.target": option.skillopt_target or None,
        "model.optimizer": option.skillopt_optimizer or None,
        "model.grader": option.skillopt_grader or None,
        "model.user": option.skillopt_user or None,
        "evaluation.min_score": option.skillopt_min_score,
        "evaluation.max_token_increase": option.skillopt_max_token_increase,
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
