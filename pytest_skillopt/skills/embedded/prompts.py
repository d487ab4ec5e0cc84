"""Reading the string that `FILE::NAME` names, and writing another in its place. Nothing is imported or run."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.text import one_line
from pytest_skillopt.formats.text import read_bytes
from pytest_skillopt.skills.embedded import in_data, in_python
from pytest_skillopt.skills.embedded.strings import Found, NoSuchName

_FINDERS: dict[str, Callable[[str, str], Found]] = {
    ".py": in_python.find,
    **dict.fromkeys((".yaml", ".yml"), in_data.find_in_yaml),
    **dict.fromkeys((".json", ".jsonc"), in_data.find_in_json),
}


def file_of(path: Path) -> Path:
    """The file that holds a skill or a prompt."""
    return path.with_name(path.name.partition("::")[0]) if name_in(path) else path


def name_in(path: Path) -> str:
    """Empty for a path that names a whole file."""
    file, _, name = path.name.partition("::")
    return name if file else ""


def is_there(path: Path) -> bool:
    """A file that cannot be parsed counts, so that whoever reads it says what is wrong."""
    if not file_of(path).is_file():
        return False
    try:
        with suppress(InputError):
            if name_in(path):
                _find(path, _source(path)[0])
    except NoSuchName:
        return False
    return True


def read_prompt(path: Path) -> str:
    return _read(path, _source(path)[0]).value


def with_prompt(path: Path, prompt: str) -> tuple[bytes, str]:
    """The whole file with that string changed, and what the string then is.

    That is `prompt`, but for any white space that the code strips from it.
    """
    source, encoding = _source(path)
    found = _read(path, source)
    if found.value == prompt:
        return source.encode(encoding), prompt
    close = None
    for spelling in found.spellings(prompt):
        changed = source[: found.start] + spelling + source[found.end :]
        with suppress(ValueError, InputError):
            data, again = changed.encode(encoding), _find(path, changed)
            # It must also end where it was meant to, or it has swallowed or let out some of the file.
            end = found.start + len(spelling)
            if again.end <= end and not changed[again.end : end].strip():
                if again.value == prompt:
                    return data, prompt
                close = close or ((data, again.value) if _bare(again.value) == _bare(prompt) else None)
    if close is None:
        raise InputError(f"{path}: the new prompt cannot be written in this string's place. Copy it in by hand.")
    return close


def _bare(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().split("\n")]


def _source(path: Path) -> tuple[str, str]:
    file = file_of(path)
    data = read_bytes(file)
    try:
        if file.suffix.lower() == ".py":
            return in_python.decoded(data)
        return decode(data)
    except ValueError as error:
        raise InputError(f"{file}: cannot read the file: {error}. Save it as UTF-8.") from None


def _read(path: Path, source: str) -> Found:
    try:
        return _find(path, source)
    except NoSuchName as error:
        advice = one_line(nearest(name_in(path), filter(None, error.known)), 300) if any(error.known) else "Add it."
        raise InputError(f"{file_of(path)} has no {name_in(path)}. {advice}") from None


def _find(path: Path, source: str) -> Found:
    finder = _FINDERS.get(file_of(path).suffix.lower())
    if finder is None:
        raise InputError(f"{path}: FILE::NAME needs a Python, YAML or JSON file. Name the whole file instead.")
    try:
        return finder(source, re.sub(r"\[(\d+)\]", r".\1", name_in(path)).lstrip("."))
    except NoSuchName:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot read the prompt: {error}.") from None
