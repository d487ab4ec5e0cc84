"""The settings that belong to a version of a skill, as against those that belong to the command that scores it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.settings.models import RATE_KEYS
from pytest_skillopt.core.text import redact
from pytest_skillopt.suites.config import flag_settings

#: By section, the keys that say how this machine runs things. An old commit must not loosen the sandbox.
_OF_THE_MACHINE = {
    "model": {"optimizer_timeout", *RATE_KEYS},
    "agent": {
        "mcp_servers",
        "sandbox",
        "sandbox_network",
        "sandbox_readable",
        "pytest_args",
        "search_calls",
        "train_description",
    },
}


def command_keys(overrides: Sequence[str]) -> dict[str, set[str]]:
    """By section, the keys that hold for both sides of a gate: the machine's, and those that flags set."""
    flagged = flag_settings(overrides)
    return {name: keys | getattr(flagged, name).model_fields_set for name, keys in _OF_THE_MACHINE.items()}


def own_settings(settings: Settings, overrides: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The `model` and `agent` keys that the suite's files set. Secrets are hidden, so they may be stored."""
    own = {}
    for name, shared in command_keys(overrides).items():
        values = getattr(settings, name).model_dump(mode="json", exclude_unset=True, exclude=shared)
        own[name] = {key: without_secrets(value) for key, value in values.items()}
    return own


def without_secrets(value: Any) -> Any:
    return json.loads(redact(json.dumps(value)))
