"""Which models the environment can reach. Only the names of variables are ever shown."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from pytest_skillopt.cli.project import say
from pytest_skillopt.core.calls import ModelSpec, Request
from pytest_skillopt.core.errors import CallError, SkilloptError
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.execution.calling import open_models
from pytest_skillopt.execution.options import Limits
from pytest_skillopt.models import catalog
from pytest_skillopt.models.sdk import SdkProvider
from pytest_skillopt.models.specs import Providers

#: The providers for which the catalog recommends models, by their keys.
KEYS = {"ANTHROPIC_API_KEY": "anthropic", "OPENAI_API_KEY": "openai"}
#: Only their owner knows what these serve.
OTHERS = {
    "AZURE_OPENAI_ENDPOINT": "azure:DEPLOYMENT",
    "AWS_BEARER_TOKEN_BEDROCK": "bedrock:MODEL",
    "ANTHROPIC_VERTEX_PROJECT_ID": "vertex:MODEL",
    "SKILLOPT_BASE_URL": "compatible:MODEL",
}


def variables_set() -> list[str]:
    return [name for name in (*KEYS, *OTHERS) if os.environ.get(name, "").strip()]


def describe_accounts() -> list[str]:
    offers = {variable: f"{provider}:MODEL" for variable, provider in KEYS.items()} | OTHERS
    found = [f"{name} is set, so you can use {offers[name]}." for name in variables_set()]
    return [
        *(found or [f"No key is set ({', '.join(KEYS)})."]),
        "With no key: local (a small embedded model), compatible:MODEL@URL (your own server), scripted (mechanics).",
    ]


def paid_models(registry: Registry, *, ask: bool) -> tuple[str, str]:
    """The target and the optimizer to recommend, both empty with no key. With `ask`, the provider has its say."""
    variables = [variable for variable in variables_set() if variable in KEYS]
    for variable in variables if ask else ():
        try:
            listed = asyncio.run(_listed(registry, KEYS[variable]))
        except SkilloptError as error:
            say(f"{variable} does not work: {error}")
            continue
        if listed:
            say(f"{variable} can use {catalog.names_of(listed) or 'only models that are being retired'}.")
        if any(pair := _recommended(KEYS[variable], listed)):
            return pair
    # Someone who has set a key expects it to be tried, not passed over for the embedded model.
    return _recommended(KEYS[variables[0]], []) if variables else ("", "")


def _recommended(provider: str, listed: Sequence[catalog.Listed]) -> tuple[str, str]:
    target = catalog.recommend(provider, "target", listed)
    optimizer = catalog.recommend(provider, "optimizer", listed)
    if not (target or optimizer):
        return "", ""
    return f"{provider}:{target or optimizer}", f"{provider}:{optimizer or target}"


async def _listed(registry: Registry, name: str) -> list[catalog.Listed]:
    provider = Providers(registry)[ModelSpec("target", name, catalog.recommend(name, "target", []))]
    try:
        return await provider.models() if isinstance(provider, SdkProvider) else []
    finally:
        await provider.close()


def free_target() -> str:
    return "local" if find_spec("ctranslate2") else "scripted"


def try_models(registry: Registry, settings: Settings, roles: Sequence[str], folder: Path) -> None:
    async def work() -> None:
        async with open_models(registry, settings, Limits(), folder) as models:
            tried = set()
            for role in roles:
                model = models[role]
                if str(model.provider.spec) in tried:
                    continue
                tried.add(str(model.provider.spec))
                await model.provider.prepare()
                if model.provider.agent != "bridge":  # A bridge takes tasks only, and has just answered.
                    await model.ask(
                        Request.of("Reply with one word.", "Say OK.", purpose="connect"), lambda reply: None
                    )
                say(f"  {model.provider.spec} answers.")
                if isinstance(model.provider, SdkProvider):
                    _warn_if_retiring(model.provider.spec, await model.provider.models())

    try:
        asyncio.run(work())
    except CallError as error:
        raise CallError(f"{error}. Nothing was written. To skip this test, pass --no-connect.", error.fault) from None


def _warn_if_retiring(spec: ModelSpec, listed: Sequence[catalog.Listed]) -> None:
    for model in listed:
        if model.name == spec.name and model.retiring:
            when = f"on {model.ends}" if model.ends else "soon"
            say(f"  It will be retired {when}. {catalog.what_to_pick(spec.provider, spec.role, listed)}")
