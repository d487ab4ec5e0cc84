"""What the settings in a baseline or a run folder may do unasked. Anyone may have written them, or long ago."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pytest_skillopt.core.calls import ModelSpec
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import one_line, redact
from pytest_skillopt.execution.options import Options
from pytest_skillopt.models.openai_providers import Compatible
from pytest_skillopt.models.specs import ROLES, model_spec, with_target
from pytest_skillopt.runs import load_manifest, suite_of
from pytest_skillopt.runs.folder import RunFolder
from pytest_skillopt.suites.config import gather_settings
from pytest_skillopt.suites.problems import Problems


def suite_beside(run: RunFolder) -> Path:
    """A run's suite, whose conftest.py will be imported. So it must be the user's, and no part of the run."""
    suite = suite_of(run)
    if suite.resolve().is_relative_to(run.path.resolve()):
        raise InputError(f"{run.path} names a suite inside itself. Copy its skill out, and name your own suite.")
    return suite


def stored_overrides(run: RunFolder, options: Options, registry: Registry) -> tuple[str, ...]:
    """A trained skill is scored with its run's flags, so that it meets the same models and splits."""
    stored = load_manifest(run).overrides
    if any(text.startswith("model.target=") for text in options.overrides):
        stored = [text for text in stored if not text.startswith("model.target")]
    then, today = (gather_settings(suite_beside(run), [*one, *options.overrides], Problems()) for one in (stored, ()))
    for key in ("sandbox", "sandbox_network", "sandbox_readable"):
        if getattr(then.agent, key) != getattr(today.agent, key):
            raise InputError(f"{run.path} sets agent.{key}, which only you may. Set it with --skillopt-set.")
    require_allowed(then, today, options, registry, f"the run {run.path}")
    return tuple(stored)


def require_allowed(then: Settings, today: Settings, options: Options, registry: Registry, source: str) -> None:
    """Refuse a program, or an address for a key, that only the stored settings have."""
    known = list(_specs(today))
    programs = [
        f"agent.{key} = {list(getattr(then.agent, key))}"
        for key in ("cli_args", "pytest_args")
        if getattr(then.agent, key) not in ((), getattr(today.agent, key))
    ]
    for spec in _specs(then):
        provider = registry.providers.get(spec.provider)
        if getattr(provider, "agent", ""):
            programs += [str(spec)] * all(str(spec) != str(other) for other in known)
        elif provider and not getattr(provider, "free", False) and _strays(spec, known):
            address = _address(spec) or spec.provider
            if not any(address in (text, _origin(text)) for text in options.gate.accept):
                key = f"the key in {spec.api_key_env}" if spec.api_key_env else f"your {spec.provider} key"
                raise InputError(
                    f"{source} would send {key} to {address}, which today's settings do not. If you trust that, "
                    f"pass --skillopt-accept={address}."
                )
    if programs and not options.allow_exec:
        raise InputError(
            f"{source} would start a program that today's settings do not: {one_line(redact(programs[0]), 200)}. "
            "If you trust it, pass --skillopt-allow-exec."
        )


def _specs(settings: Settings) -> Iterator[ModelSpec]:
    for one in (settings, *(with_target(settings, name) for name in settings.evaluation.compare)):
        for role in ROLES:
            with suppress(InputError):  # No model is set.
                yield model_spec(role, one)


def _strays(spec: ModelSpec, known: list[ModelSpec]) -> bool:
    """Whether it takes a key to another place than today's settings do."""
    if spec.provider == "compatible" and not (spec.api_key_env or os.environ.get(Compatible.key_variable)):
        return False
    places = {_address(other) for other in known if _key(other) == _key(spec)}
    # A provider's usual key may go to its usual address, unless today that key is another server's.
    return _address(spec) not in (places or (() if spec.api_key_env else ("",)))


def _key(spec: ModelSpec) -> tuple[str, str]:
    return spec.provider.removesuffix("-responses"), spec.api_key_env


def _address(spec: ModelSpec) -> str:
    """Empty for the provider's usual one."""
    return _origin(spec.base_url) if spec.base_url else ""


def _origin(url: str) -> str:
    """A URL with no password or query."""
    with suppress(ValueError):
        parts = urlsplit(url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return redact(url)
