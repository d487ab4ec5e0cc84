"""Turning `provider:model` and the settings into a provider for each role."""

from __future__ import annotations

import json
import re
from typing import Any

from pytest_skillopt.core.calls import ModelSpec, Provider
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.extensions import Registry
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.models import bounds

ROLES = ("user", "grader", "optimizer", "target")
#: The longest reply of each role under a cost budget, which needs a bound on every call.
TOKEN_CAPS = {"target": 4096, "grader": 4096, "user": 4096, "optimizer": 8192}
_INLINE_URL = re.compile(r"(\S+?)@(https?://\S+)")
CHOICES = """\
  --skillopt-target local                  a small embedded model; no key, no server
  --skillopt-target openai:MODEL           with OPENAI_API_KEY
  --skillopt-target anthropic:MODEL        with ANTHROPIC_API_KEY
  --skillopt-target azure:DEPLOYMENT       with AZURE_OPENAI_ENDPOINT, and AZURE_OPENAI_API_KEY or Entra ID
  --skillopt-target bedrock:MODEL          Claude with an AWS login; vertex:MODEL with a Google Cloud one
  --skillopt-target compatible:MODEL@URL   vLLM, Ollama, llama.cpp and the like
  --skillopt-target scripted               canned replies, to try the mechanics"""


def model_spec(role: str, settings: Settings, *, capped: bool = False) -> ModelSpec:
    section = settings.model
    # A role with no model of its own takes the next one's, with its settings.
    chain = (role,) if role == "target" else (role, "optimizer", "target")
    source = next((name for name in chain if getattr(section, name)), None)
    if source is None:
        raise InputError(f"no {role} model is set. Set model.{role} in skillopt.yaml, or pass one of:\n{CHOICES}")
    provider, _, name = (part.strip() for part in getattr(section, source).partition(":"))
    inline = _INLINE_URL.fullmatch(name)

    def inherited(key: str) -> Any:
        return getattr(section, f"{role}_{key}") or getattr(section, f"{source}_{key}")

    timeout: float | None = section.optimizer_timeout if role == "optimizer" else settings.env.exec_timeout
    if provider == "local" and (role == "optimizer" or "exec_timeout" not in settings.env.model_fields_set):
        timeout = None  # Its calls queue for one CPU and always end.
    extra_body, token_cap = inherited("extra_body"), None
    if capped:
        owner = role if getattr(section, f"{role}_extra_body") else source
        bounds.require_bounded(extra_body, f"model.{owner}_extra_body", priced=bool(inherited("price")))
        token_cap = bounds.limit_in(extra_body) or TOKEN_CAPS[role]
    return ModelSpec(
        role,
        provider.lower(),
        inline[1] if inline else name,
        base_url=inline[2] if inline else inherited("base_url") or section.base_url,
        api_key_env=inherited("api_key_env"),
        temperature=getattr(section, f"{role}_temperature"),
        reasoning_effort=getattr(section, f"{role}_reasoning_effort") or section.reasoning_effort,
        max_tokens=getattr(section, f"{role}_max_tokens"),
        score_cut_off=role == "target" and section.scores_cut_off,
        token_cap=token_cap,
        timeout=timeout,
        extra_body=json.dumps(extra_body, sort_keys=True, default=str),
        price=inherited("price"),
    )


def with_target(settings: Settings, name: str) -> Settings:
    model = settings.model
    if name == model.target:
        return settings
    update: dict[str, Any] = {"target": name, "target_price": None}
    # No provider's key may go to another's address.
    if name.partition(":")[0] != model.target.partition(":")[0] or "@http" in name:
        update.update(base_url="", target_base_url="", target_api_key_env="", target_extra_body={})
        update["grader_base_url"] = model.grader_base_url or model.optimizer_base_url or model.base_url
    return settings.model_copy(update={"model": model.model_copy(update=update)})


class Providers:
    """One provider for each spec in this process, so that connections are shared."""

    def __init__(self, registry: Registry) -> None:
        self._factories = registry.providers
        self._made: dict[ModelSpec, Provider] = {}

    def __getitem__(self, spec: ModelSpec) -> Provider:
        if spec not in self._made:
            if spec.provider not in self._factories:
                raise InputError(
                    f"the {spec.role} {str(spec)!r} has no known provider. Write provider:model. "
                    + nearest(spec.provider, self._factories)
                )
            self._made[spec] = self._factories[spec.provider](spec)
        return self._made[spec]

    async def close(self) -> None:
        for provider in self._made.values():
            await provider.close()
