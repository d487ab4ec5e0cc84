"""Which of a skill's texts lead to which of its files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection

from pytest_skillopt.core.types import Skill
from pytest_skillopt.skills.references import file_text, links, named_paths, paths_from

_BUNDLED = re.compile(r"(?<![\w-])(?:references|scripts)/[\w./-]*\w")


def text_of(skill: Skill, file: str) -> str:
    """The body, or a file's text. Empty if there is no such file or it is not text."""
    return (file_text(skill.files.get(file, b"")) or "") if file else skill.body


def links_in(text: str, file: str, names: Collection[str]) -> set[str]:
    """Relative links, and any other mention of one of these files. `file` is the text's own."""
    found = {path for _, path in links(text)} | set(_BUNDLED.findall(text))
    return found | {path for path in named_paths(text) if targets(path, file, names)}


def targets(link: str, file: str, names: Collection[str]) -> set[str]:
    """The files that a link leads to, as it stands in that file: one, or those of a folder."""
    paths = (posixpath.normpath(posixpath.join(start, link)).lower() for start in ("", posixpath.dirname(file)))
    starts = tuple(f"{path}/" for path in paths)
    return {name for name in names if f"{name.lower()}/".startswith(starts)}


def needs(skill: Skill, file: str, name: str) -> bool:
    """Whether the body or a file names or imports the file `name`, which the skill may no longer have."""
    text, base = text_of(skill, file), posixpath.basename(name)
    stem = base.removesuffix(".py")
    if file == name or stem.lower() not in text.lower().replace("%20", " "):
        return False
    if name.lower() in (path.lower() for path in paths_from(text, posixpath.dirname(file))):
        return True
    has_namesake = any(other != name and posixpath.basename(other) == base for other in skill.files)
    written = rf"(?<![\w.-]){re.escape(name if has_namesake else base)}(?![\w-])"
    imported = rf"(?:^[ \t]*(?:from|import) .*?|-m \S*?)(?<!\w){re.escape(stem)}\b"
    return bool(re.search(written, text) or (stem != base and re.search(imported, text, re.MULTILINE)))


def needing(skill: Skill, name: str) -> list[str]:
    """The files that name or import this one. The body goes by SKILL.md."""
    return [file or "SKILL.md" for file in ("", *skill.files) if needs(skill, file, name)]
