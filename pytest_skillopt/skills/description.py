"""A skill's description: reading it, and training it in place of the body."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

import yaml

from pytest_skillopt.core.types import Skill

#: The Agent Skills specification's limit.
MOST_CHARS = 1024
#: Claude Code cuts a description and its `when_to_use` off here.
_MOST_LISTED = 1536
_VALUE = r"([^\r\n]*+(?:[\r\n]++(?:[ \t]|- )[^\r\n]*+)*+)"
_ENTRY = re.compile(rf"(?<=[\r\n])description:{_VALUE}")


def frontmatter_value(skill: Skill, key: str, *, as_text: bool = False) -> str | list[object]:
    """Empty if the key is not there."""
    if not (entry := re.search(rf"(?<=[\r\n]){key}:{_VALUE}", skill.frontmatter)):
        return ""
    with suppress(yaml.YAMLError, ValueError, RecursionError):
        value = yaml.load(f"key: {entry[1]}", yaml.BaseLoader)["key"]
        if isinstance(value, str):
            return value.strip()
        if isinstance(value, list) and not as_text:
            return value
    return " ".join(entry[1].split())  # Agents load skills whose YAML is invalid, such as with a bare colon.


def description_of(skill: Skill) -> str:
    return str(frontmatter_value(skill, "description", as_text=True))


def listing_of(skill: Skill) -> str:
    """What a model is shown of the skill as it chooses among skills."""
    when = frontmatter_value(skill, "when[_-]to[_-]use", as_text=True)
    return f"{description_of(skill)} - {when}".removeprefix(" - ")[:_MOST_LISTED] if when else description_of(skill)


@dataclass(frozen=True)
class Description(Skill):
    """A skill whose description is being trained.

    The loop edits `body`, so here that is the description. `text` is still the whole file.
    """

    source: Skill = field(kw_only=True)

    @classmethod
    def of(cls, skill: Skill) -> Description:
        return cls(
            description_of(skill),
            skill.frontmatter,
            skill.newline,
            skill.encoding,
            skill.files,
            source=replace(skill, files={}),
        )

    @property
    def text(self) -> str:
        return self.whole.text

    @property
    def whole(self) -> Skill:
        """The skill with this description and its own body."""
        return replace(self.source, frontmatter=self.frontmatter, files=self.files)

    def with_body(self, body: str) -> Description:
        frontmatter = self.source.frontmatter
        if body.strip() != description_of(self.source):
            one_line = re.sub(r"\s*\n\s*", " ", body.strip())
            quoted = yaml.safe_dump(one_line, default_style='"', allow_unicode=True, width=1 << 20).strip()
            frontmatter = _ENTRY.sub(lambda _: f"description: {quoted}", frontmatter, count=1)
        return replace(self, body=body, frontmatter=frontmatter)
