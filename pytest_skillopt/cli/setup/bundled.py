"""Installing the skill that teaches a coding agent to use this tool."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

from pytest_skillopt.cli.commands import Result
from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.text import from_here


def install(skills: Path, *, replace: bool) -> Result:
    text = files(__package__).joinpath("agent_skill", "SKILL.md").read_bytes()
    path = skills.expanduser().resolve() / "pytest-skillopt" / "SKILL.md"
    if path.is_file() and path.read_bytes() != text and not replace:
        raise InputError(f"{path} differs from this release's. Pass --yes to replace it.")
    write_atomically(path, text)
    return Result({"agent_skill": from_here(path)}, [f"Wrote {path}."], "pytest-skillopt check")
