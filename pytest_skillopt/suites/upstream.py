"""Microsoft SkillOpt's config keys, turned into ours or named as having no effect."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import nearest
from pytest_skillopt.core.text import remember_secrets
from pytest_skillopt.formats.values import as_flag, as_number, as_text, is_blank
from pytest_skillopt.suites.problems import Problems


@dataclass(frozen=True)
class Entry:
    value: Any
    #: Where it was set, for messages.
    source: str
    #: None for a flag.
    file: Path | None = None
    #: The folder of the skillopt.yaml that gave it, if that lies above the suite. Its paths start there.
    above: Path | None = None


#: Entries by dotted key.
Layer = dict[str, Entry]

_CLIS = ("claude-code", "codex", "gemini", "cursor", "copilot", "opencode")
PROVIDERS = ("openai", "anthropic", "azure", "compatible", "local", "scripted", "command", "bridge", *_CLIS)
_BACKENDS = {
    alias: names.split()[0]
    for names in (
        "openai_chat openai",
        "azure_openai azure",
        "claude_chat claude anthropic",
        "claude_code_exec",
        "codex_exec codex",
        "cursor_exec cursor cursor_agent",
        "copilot_chat copilot copilot_cli github_copilot",
        "copilot_exec",
        "qwen_chat qwen",
        "minimax_chat minimax",
        "openai_compatible openai_compatible_chat compat",
    )
    for alias in names.split()
}
#: With `model.backend` set to one of these, SkillOpt's optimizer stays on openai_chat.
_TARGET_ONLY = ("claude_code_exec", "cursor_exec", "copilot_exec", "qwen_chat", "minimax_chat")
#: The model that SkillOpt's base config names, whatever the back end.
_BASE_MODELS = ("gpt-5.4", "gpt-5.5")
_MINIMAX_URLS = {"global_en": "https://api.minimax.io/v1", "cn_zh": "https://api.minimaxi.com/v1"}

_SHARED_AND_BY_ROLE = {
    "azure_openai": "endpoint api_version api_key auth_mode ad_scope managed_identity_client_id",
    "qwen_chat": "base_url api_key temperature timeout_seconds max_tokens enable_thinking thinking_mode",
    "minimax": "region base_url api_key model temperature max_tokens enable_thinking",
    "openai_compatible": "base_url api_key temperature max_tokens timeout_seconds",
}
_BY_PREFIX = {
    "model.": "backend optimizer_backend target_backend rewrite_reasoning_effort rewrite_max_completion_tokens sandbox",
    "model.azure_": "endpoint api_version api_key",
    "model.codex_": "path bin cli_bin sandbox trace_to_optimizer",
    "model.codex_exec_": "path sandbox profile full_auto reasoning_effort use_sdk network_access web_search "
    "approval_policy",
    "model.claude_code_exec_": "path profile use_sdk effort max_thinking_tokens",
    "model.cursor_exec_": "path sandbox",
    "model.copilot_": "exec_path exec_home exec_allow_all_tools chat_optimizer_model chat_target_model chat_timeout",
    "train.": "train_size steps_per_epoch",
    "gradient.": "analyst_workers max_analyst_rounds",
    "optimizer.": "lr_control_mode meta_learning_rate slow_update_gate_with_selection longitudinal_pair_policy "
    "use_skill_aware_reflection skill_aware_appendix_source skill_aware_consolidate_threshold",
    "evaluation.": "use_semantic_density semantic_density_weight leading_words sel_env_num test_env_num eval_test",
    "env.": "split_output_dir out_root workers max_api_workers limit mode image_detail max_turns max_tool_turns "
    "max_completion_tokens max_queries_per_turn",
    "env.search_": "mode api_url auth_env provider max_num_results timeout_seconds",
    **{
        f"model.{role}{family}_": names
        for family, names in _SHARED_AND_BY_ROLE.items()
        for role in ("", "optimizer_", "target_")
    },
}
KEYS = [prefix + name for prefix, names in _BY_PREFIX.items() for name in names.split()]
FLAT_NAMES = {
    "env": "env.name",
    "model_backend": "model.backend",
    "optimizer_model": "model.optimizer",
    "target_model": "model.target",
    "edit_budget": "optimizer.learning_rate",
    "min_edit_budget": "optimizer.min_learning_rate",
    "meta_edit_budget": "optimizer.meta_learning_rate",
}
_INSTEAD = {
    "env.out_root": "--skillopt-output",
    "env.workers": "--skillopt-concurrency",
    "gradient.analyst_workers": "--skillopt-concurrency",
}


def translate(layer: Layer, ours: Collection[str], providers: Collection[str], problems: Problems) -> None:
    """Replace SkillOpt's keys in the layer with ours, and warn of those that nothing uses."""
    theirs = {key: layer.pop(key) for key in list(layer) if key in KEYS and key not in ours}
    config = _Config({key: entry for key, entry in theirs.items() if not is_blank(entry.value)}, layer)
    remember_secrets(*(str(entry.value) for key, entry in theirs.items() if key.endswith("api_key")))
    for role in ("target", "optimizer"):
        named = config.theirs.get(f"model.{role}_backend") or config.theirs.get("model.backend")
        given = layer[f"model.{role}"].value if f"model.{role}" in layer else None
        if named and str(given).partition(":")[0].strip().lower() not in providers:
            with problems.at(named.source):
                config.choose_model(role, named)
    for key in ("env.max_completion_tokens", "env.max_turns", "env.max_tool_turns", "optimizer.lr_control_mode"):
        if entry := config.theirs.get(key):
            with problems.at(entry.source):
                config.carry_over(key, entry)
    unused: dict[str, list[str]] = {}
    for key, entry in config.theirs.items():
        if key not in config.used:
            instead = "an environment variable" if key.endswith("api_key") else _INSTEAD.get(key)
            name = f"{key} (use {instead})" if instead else key
            unused.setdefault(str(entry.file or "--skillopt-set"), []).append(name)
    problems.warnings += [f"{source}: no effect here: {', '.join(keys)}." for source, keys in unused.items()]


class _Config:
    def __init__(self, theirs: Layer, ours: Layer) -> None:
        self.theirs, self.ours = theirs, ours
        self.used: set[str] = set()

    def _take(self, *names: str) -> str:
        """The first of these `model` keys that is set."""
        key = next((f"model.{name}" for name in names if f"model.{name}" in self.theirs), None)
        if key is None:
            return ""
        self.used.add(key)
        return as_text(self.theirs[key].value, key).strip()

    def _option(self, role: str, name: str) -> str:
        return self._take(f"{role}_{name}", name)

    def _default(self, key: str, value: Any, like: Entry) -> None:
        if value and (key not in self.ours or is_blank(self.ours[key].value)):
            self.ours[key] = replace(like, value=value)

    def carry_over(self, key: str, entry: Entry) -> None:
        if key == "optimizer.lr_control_mode":
            if entry.value not in ("fixed", "autonomous"):
                return
            if entry.value == "autonomous":
                self.ours["optimizer.lr_scheduler"] = entry
        elif key == "env.max_completion_tokens":
            self._default("model.target_max_tokens", entry.value, entry)
        elif as_number(entry.value, key) > 1:
            self._default("agent.max_turns", entry.value, entry)
        else:
            return
        self.used.add(key)

    def _backend(self, name: str) -> str:
        given = self._take(name).lower().replace("-", "_")
        if given and given not in _BACKENDS:
            raise ValueError(f"unknown model.{name} {given!r}. {nearest(given, _BACKENDS)}")
        return _BACKENDS.get(given, "")

    def choose_model(self, role: str, named: Entry) -> None:
        own, shared = self._backend(f"{role}_backend"), self._backend("backend")
        if role == "optimizer" and shared in _TARGET_ONLY:
            shared = ""
        backend = shared if own in ("", "openai_chat") and shared else own or "openai_chat"
        given = self.ours.get(f"model.{role}", named)
        name = "" if given is named else as_text(given.value, f"model.{role}").strip()
        if backend == "minimax_chat" and name in ("", *_BASE_MODELS):
            name = self._option(role, "minimax_model") or name
        elif backend.startswith("copilot"):
            name = self._take(f"copilot_chat_{role}_model") or name
        provider = self._provider(role, backend, named, either=own == "openai_chat")
        if name in _BASE_MODELS and backend.startswith(("claude", "cursor", "copilot", "qwen", "minimax")):
            if provider not in _CLIS:
                raise ValueError(f"the {role}'s back end is {backend}, but its model is {name}. Set model.{role}")
            name = ""
        if name or provider in _CLIS:
            self.ours[f"model.{role}"] = replace(given, value=f"{provider}:{name}" if name else provider)

    def _provider(self, role: str, backend: str, named: Entry, *, either: bool) -> str:
        """`either` means openai_chat, which SkillOpt uses for both OpenAI and Azure."""
        if backend in ("openai_chat", "azure_openai"):
            endpoint = self._option(role, "azure_openai_endpoint") or self._take("azure_endpoint")
            self._default(f"model.{role}_base_url", endpoint, named)
            if self._option(role, "azure_openai_auth_mode") == "openai_compatible":
                self._default(f"model.{role}_base_url", os.environ.get("AZURE_OPENAI_ENDPOINT"), named)
                self._default(f"model.{role}_api_key_env", "AZURE_OPENAI_API_KEY", named)
                return "compatible"
            on_azure = backend == "azure_openai" and (not either or os.environ.get("AZURE_OPENAI_ENDPOINT"))
            return "azure" if endpoint or on_azure else "openai"
        if backend in ("qwen_chat", "minimax_chat", "openai_compatible"):
            self._server(role, "minimax" if backend == "minimax_chat" else backend, named)
            return "compatible"
        return {"claude_chat": "anthropic", "claude_code_exec": "claude-code"}.get(backend, backend.partition("_")[0])

    def _server(self, role: str, family: str, named: Entry) -> None:
        def variable(name: str) -> str:
            names = (f"{role}_{family}_{name}".upper(), f"{family}_{name}".upper())
            return next((each for each in names if os.environ.get(each)), "")

        url = self._option(role, f"{family}_base_url") or os.environ.get(variable("base_url"))
        if family == "minimax":
            url = url or _MINIMAX_URLS.get(self._option(role, "minimax_region") or "global_en")
        if "model.base_url" not in self.ours:
            self._default(f"model.{role}_base_url", url, named)
        self._default(f"model.{role}_api_key_env", variable("api_key"), named)
        for key in ("temperature", "max_tokens"):
            self._default(f"model.{role}_{key}", self._option(role, f"{family}_{key}"), named)
        if family == "qwen_chat":
            legacy = as_flag(self._option(role, "qwen_chat_enable_thinking"), "qwen_chat_enable_thinking")
            mode = self._option(role, "qwen_chat_thinking_mode") or ("enabled" if legacy else "")
            if mode in ("enabled", "disabled"):
                body = {"chat_template_kwargs": {"enable_thinking": mode == "enabled"}}
                self._default(f"model.{role}_extra_body", body, named)
