"""Whether a call's arguments are the wanted ones. A `tool_called` check and a mock's `when` both ask this."""

from __future__ import annotations

import json
import posixpath
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_skillopt.core.patterns import compiled, search

_PATH_ARGUMENTS = ("path", "file_path", "filePath", "absolute_path", "dir_path", "notebook_path")


def same_json(one: Any, other: Any) -> bool:
    """As ==, under which true would be 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def is_regex(wanted: Any) -> bool:
    return isinstance(wanted, Mapping) and wanted.keys() == {"regex"}


def require_patterns(wanted: Any) -> None:
    """Raises ValueError for a regex among the wanted arguments that cannot be used."""
    inner = wanted.values() if isinstance(wanted, Mapping) else wanted if isinstance(wanted, list) else ()
    for each in filter(is_regex, (wanted, *inner)):
        if each is wanted and is_regex(each["regex"]):  # An argument that is itself named "regex".
            continue
        if not isinstance(each["regex"], str) or not each["regex"].strip():
            raise ValueError('it needs a "regex" such as "^Dear"')
        compiled(each["regex"])


def arguments_fit(wanted: Any, given: Any, workspace: Path | None = None) -> bool:
    """A tool's arguments are a mapping, of which `wanted` may name only some. A command's are a list of words."""
    if wanted == {}:
        return True
    if isinstance(given, list):
        return _words_fit(wanted, given)
    if not isinstance(wanted, Mapping) or not isinstance(given, Mapping):
        return False
    return all(key in given and _fits(key, wanted[key], given[key], workspace) for key in wanted)


def _words_fit(wanted: Any, words: list[Any]) -> bool:
    if isinstance(wanted, list):
        return len(wanted) == len(words) and all(_fits("", *pair, None) for pair in zip(wanted, words, strict=True))
    line = " ".join(map(str, words))
    if not isinstance(wanted, str):
        return _fits("", wanted, line, None)
    try:
        return wanted == line or shlex.split(wanted) == words
    except ValueError:
        return False


def _fits(key: str, wanted: Any, given: Any, workspace: Path | None) -> bool:
    path = _plain_path(given, workspace) if key in _PATH_ARGUMENTS and isinstance(given, str) else None
    if is_regex(wanted):
        text = given if isinstance(given, str) else json.dumps(given)
        return bool(search(wanted["regex"], text) or (path and search(wanted["regex"], path)))
    return _plain_path(wanted, workspace) == path if path and isinstance(wanted, str) else same_json(wanted, given)


def _plain_path(path: str, workspace: Path | None) -> str:
    plain = Path(posixpath.normpath(path))
    return (plain.relative_to(workspace) if workspace and plain.is_relative_to(workspace) else plain).as_posix()
