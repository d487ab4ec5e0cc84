"""What an agent does to a skill as it loads it, for the agents that are ours."""

from __future__ import annotations

import posixpath
import re
import shlex
from dataclasses import replace

from pytest_skillopt.core.paths import to_inside
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.skills.description import frontmatter_value
from pytest_skillopt.skills.document import document, skill_name
from pytest_skillopt.skills.references import file_text, is_document

#: The tool loop works in the skill's folder, and a chat model is shown the files by their paths from it.
_FOLDERS = re.compile(r"\$\{CLAUDE_(?:SKILL|PROJECT)_DIR\}|\$CLAUDE_SKILL_DIR\b")
_UNFILLED = re.compile(r"\$\{CLAUDE_\w+\}|(?<!\S)!`[^`\n]+`")
_COMMAND = re.compile(r"\s*/(?:[\w-]+:)?([\w.-]+)(?:\s+(.*))?", re.DOTALL)
_UPWARDS = re.compile(r"(?:\./)?(?:\.\./)++[\w.%/-]*+")


def arguments_in(message: str, skill: Skill) -> str | None:
    """What follows `/name` in a message that calls the skill. None for any other message."""
    call, name = _COMMAND.fullmatch(message), skill_name(skill)
    is_called = call and (call[1] == name if name else "$ARGUMENTS" in skill.body)
    return (call[2] or "").strip() if call and is_called else None


def loaded_body(skill: Skill, item: Item) -> str:
    """The body as the target reads it for this item."""
    body, arguments = _FOLDERS.sub(".", skill.body), arguments_in(item.prompt, skill)
    return (body if arguments is None else _with_arguments(body, arguments, skill)).strip()


def _with_arguments(body: str, arguments: str, skill: Skill) -> str:
    """By Claude Code's rules. A number with no argument stays as it is, and a name with none becomes empty."""
    try:
        words = shlex.split(arguments)
    except ValueError:  # As in: /desk where's my order
        words = arguments.split()
    declared = frontmatter_value(skill, "arguments")
    names = [str(name) for name in declared] if isinstance(declared, list) else declared.split()
    values = {"ARGUMENTS": arguments, **dict.fromkeys(names, ""), **dict(zip(names, words, strict=False))}
    for index, word in enumerate(words):
        values[str(index)] = values[f"ARGUMENTS[{index}]"] = word
    keys = "|".join([r"ARGUMENTS\[\d+\]", *(rf"{key}\b" for key in (r"\d+", "ARGUMENTS", *map(re.escape, names)))])
    placeholder = re.compile(rf"(\\?)\$({keys})")
    filled = placeholder.sub(lambda match: f"${match[2]}" if match[1] else values.get(match[2], match[0]), body)
    is_used = any(key in values and not escaped for escaped, key in placeholder.findall(body))
    return filled if is_used or not arguments else f"{filled.rstrip()}\n\nARGUMENTS: {arguments}"


def unfilled(skill: Skill) -> list[str]:
    """What only Claude Code itself fills in: its other variables, and the output of !`command`."""
    return list(dict.fromkeys(_UNFILLED.findall(_FOLDERS.sub(".", skill.body))))


def in_one_folder(skill: Skill) -> Skill:
    """The skill with its `../` files moved inside its folder, and the paths that lead to them changed to match."""
    outside = [name for name in skill.files if name.startswith("../")]
    if not outside:
        return skill

    def relinked(text: str, home: str) -> str:
        def moved(match: re.Match[str]) -> str:
            path = match[0].rstrip("./")
            for start in (home, ""):
                name = posixpath.normpath(posixpath.join(start, path))
                if any(f"{file}/".startswith(f"{name}/") for file in outside) and name.strip("./"):
                    way = posixpath.relpath(f"/{to_inside(name)}", f"/{to_inside(start)}")
                    # Gemini CLI takes no @import that starts with an underscore.
                    return "./" * text.endswith("@", 0, match.start()) + way + match[0][len(path) :]
            return match[0]

        return _UPWARDS.sub(moved, text)

    files = {}
    for name, data in skill.files.items():
        if is_document(name) and "../" in (file_text(data) or ""):
            text = document(skill, name)
            data = text.with_body(relinked(text.body, posixpath.dirname(name))).encode()
        files[to_inside(name)] = data
    return replace(skill, body=relinked(skill.body, ""), files=files)
