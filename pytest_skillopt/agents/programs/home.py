"""A home folder for one run of an agent CLI. Of the user's own it gets the sign-in and the choice of model."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.mocks import SERVER_NAME, Served
from pytest_skillopt.agents.programs.program import without_path
from pytest_skillopt.agents.programs.stream import events
from pytest_skillopt.agents.workspace import Workspace
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.paths import WINDOWS
from pytest_skillopt.core.text import remember_secrets


class Home(Workspace):
    def __init__(self, root: Path, workspace: Workspace, mocks: Served) -> None:
        super().__init__(root)
        self.workspace, self.mocks = workspace, mocks
        #: The run's temporary folder. The system's holds other rollouts.
        self.temp = self.root / "tmp"
        self.temp.mkdir()

    def copy(self, source: Path, name: str) -> None:
        if source.is_file():
            self.write(name, source.read_bytes())

    def link(self, source: Path, name: str) -> None:
        """For a token that is good for one renewal. Renewing a copy would sign the user out."""
        if source.is_file():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (os.link if WINDOWS else os.symlink)(source, self.root / name)

    def mcp_servers(self, **more: Any) -> dict[str, Any]:
        """The server of the mocked tools, if there are any, in the form that most CLIs take."""
        server = self.mocks.server
        return {SERVER_NAME: {"command": server[0], "args": list(server[1:]), **more}} if server else {}

    def without_paths(self, text: str) -> str:
        return without_path(without_path(text, self.workspace), self)

    def logs(self, pattern: str) -> Iterator[list[Mapping[str, Any]]]:
        """The events of each JSON Lines file that the CLI kept here."""
        for path in sorted(self.root.glob(pattern)):
            yield list(events(self.without_paths(path.read_text(encoding="utf-8", errors="replace"))))


def users_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def users_settings(path: Path, keys: str) -> dict[str, Any]:
    """These keys of a TOML or JSON file. `keys` holds dotted patterns, with spaces between."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return settings_in(text, keys, is_toml=path.suffix == ".toml")
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read these settings, which hold the sign-in ({error}). Fix it.") from None


def settings_in(text: str, keys: str, *, is_toml: bool = False) -> dict[str, Any]:
    import json5  # The CLIs allow comments and trailing commas.

    settings = tomllib.loads(text) if is_toml else json5.loads(text.strip() or "{}")
    if not isinstance(settings, dict):
        raise ValueError("it is not an object")
    kept = _kept(settings, keys.split())
    _remember_keys(kept)
    return kept


def _kept(settings: Mapping[str, Any], patterns: list[str]) -> dict[str, Any]:
    kept = {}
    for key, value in settings.items():
        if any(fnmatchcase(key, pattern) for pattern in patterns):
            kept[key] = value
        elif isinstance(value, dict):
            within = [pattern.removeprefix(f"{key}.") for pattern in patterns if pattern.startswith(f"{key}.")]
            if inner := _kept(value, within):
                kept[key] = inner
    return kept


def _remember_keys(settings: Mapping[str, Any]) -> None:
    remember_secrets(variables={key: value for key, value in settings.items() if isinstance(value, str)})
    for value in settings.values():
        if isinstance(value, dict):
            _remember_keys(value)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """The later win, key by key at every depth."""
    whole: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(whole.get(key), dict)
            whole[key] = merged(whole[key], value) if both else value
    return whole
