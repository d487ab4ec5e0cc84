"""Reading a skill file so that it can be written back byte for byte."""

from __future__ import annotations

import re
import stat
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Skill
from pytest_skillopt.skills.embedded import name_in, read_prompt, with_prompt
from pytest_skillopt.skills.folder import with_files
from pytest_skillopt.skills.references import reference_texts

MOST_BYTES = 4 * 1024 * 1024

_END = r"(?:\r\n|\r|\n)"
# After blank lines, a rule of dashes opens frontmatter only if a key follows it.
_OPENING = rf"(?:---[ \t]*+{_END}|\s++---[ \t]*+{_END}(?=[\w-]++:))"
_FRONTMATTER = re.compile(
    rf"\ufeff?(?:{_OPENING}.*?(?<=[\r\n])(?:---|\.\.\.)[ \t]*+(?:{_END}|\Z)|\+\+\+{_END}.*?(?<=[\r\n])\+\+\+{_END})?",
    re.DOTALL,
)
_NAME = re.compile(r"""(?<=[\r\n])name:[ \t]*["']?([^"'\r\n]+?)(?:["'\r\n]|[ \t]#)""")


def parse_skill(text: str, encoding: str = "utf-8") -> Skill:
    match = _FRONTMATTER.match(text)
    frontmatter, body = text[: match.end() if match else 0], text[match.end() if match else 0 :]
    # A body of mixed endings stays as it is.
    endings = set(re.findall(_END, body) or re.findall(_END, frontmatter))
    newline = endings.pop() if len(endings) == 1 else "\n"
    return Skill(body.replace(newline, "\n"), frontmatter, newline, encoding)


def read_skill(path: Path) -> Skill:
    """The skill with the files that travel with it."""
    return with_files(read_document(path), path)


def read_document(path: Path) -> Skill:
    """The skill's own file alone, or the string that `FILE::NAME` names."""
    if name_in(path):
        return parse_skill(read_prompt(path))
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode) or status.st_size > MOST_BYTES:
            raise InputError(
                f"{path}: a skill is one file within the limit of {MOST_BYTES >> 20} MB. Name such a file."
            )
        skill = parse_skill(*decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: cannot read the skill ({error.strerror}). Check the path.") from None
    except ValueError as error:
        raise InputError(f"{path}: cannot read the skill: {error}. Save it as UTF-8.") from None
    if skill.frontmatter.lstrip("\ufeff") and not skill.frontmatter.endswith(("\n", "\r")):
        # The file stops at the closing dashes, and a body must start on a line of its own.
        skill = replace(skill, frontmatter=skill.frontmatter + skill.newline)
    return skill


def as_saved(skill: Skill, path: Path) -> tuple[bytes, Skill]:
    """What the file must hold for `path` to be this skill, and the skill as it is then read back."""
    if not name_in(path):
        return skill.encode(), skill
    data, text = with_prompt(path, skill.text)
    return data, replace(parse_skill(text), files=skill.files)


def skill_name(skill: Skill) -> str:
    match = _NAME.search(skill.frontmatter)
    return match[1].strip() if match else ""


def system_prompt(skill: Skill, body: str | None = None) -> str:
    """The skill as a chat model gets it. It cannot open files, so the references follow the body."""
    return f"{skill.body.strip() if body is None else body}\n\n{as_files(reference_texts(skill))}".strip()


def as_files(texts: Mapping[str, str]) -> str:
    return "\n\n".join(f'<file path="{name}">\n{text.strip()}\n</file>' for name, text in texts.items())


def document(skill: Skill, name: str) -> Skill:
    """One of the skill's files, to edit as the skill's own is. Empty if it has none of that name.

    Raises ValueError if it is not text.
    """
    return parse_skill(*decode(skill.files.get(name, b""))) if name else skill


def changed_files(before: Skill, after: Skill) -> list[str]:
    """Those that were edited, created or removed."""
    return sorted(name for name in {*before.files, *after.files} if before.files.get(name) != after.files.get(name))


def with_file(skill: Skill, name: str, data: bytes | None) -> Skill:
    """The skill with this file, or with None without it. Its files stay in the order in which a folder is read."""
    files = {**skill.files, name: data}
    return replace(skill, files={name: data for name, data in sorted(files.items()) if data is not None})


def names_of(skill: Path | None) -> set[str]:
    """What other tools may call a skill: its folder's name, and the name in its frontmatter."""
    names = {skill.parent.name} if skill else set()
    with suppress(InputError):
        names |= {skill_name(read_document(skill))} if skill else set()
    return names - {""}
