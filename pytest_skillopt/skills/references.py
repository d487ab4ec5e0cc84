"""The files that a skill names, and those of them that a chat model is shown."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Protocol
from urllib.parse import unquote

from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.types import Skill, SkillKind
from pytest_skillopt.formats.private import SETTINGS_NAME
from pytest_skillopt.skills.description import Description
from pytest_skillopt.skills.instructions import MOST_HOPS, imports

#: References are shown to a chat model in the order of their names, as long as they fit in this many characters.
MOST_SHOWN = 200_000

STANDARD_FOLDERS = ("references", "reference", "scripts", "assets")
_DOCUMENTS = (".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc")
_DATA = (".json", ".yaml", ".yml", ".csv", ".tsv", ".xml")
_HIDDEN = re.compile(r"(^|/)\.(?!\./)")
#: Such a page links to much that has nothing to do with the skill which links to it.
_FRONT_PAGE = re.compile(r"(?i)\.\./(.*/)?(readme|skill|agents|claude|contributing|changelog)\.md")
_SKILL_DIR = re.compile(r"(\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR)/")
#: A word that may be a path. One that goes on with a wildcard or a placeholder is read up to its last slash.
_PATH = re.compile(r"(?<![\w.:-])(?:\./|(?<=\})/|(?<!/))([\w.-]++(?:/[\w.-]*+)*+)")
_IMPORT = re.compile(r"\bfrom (\w+(?:\.\w+)+) import\b")
_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})")
_LINK = re.compile(r"`[^`]*+`|\]\(\s*(?:<([^<>]++)>|([^()\s]++))|^ {0,3}\[[^\]^]++\]:\s*(\S+\.\w+)\s*$")
_MENTION = re.compile(r"(?<![\w/.-])((?:references|scripts|assets)/[\w./-]++)(?![*{<])")


def links(body: str) -> Iterator[tuple[int, str]]:
    """The line, counted from 0, and the path of each relative link or bundled file that is named outside code."""
    fence = ""
    for index, line in enumerate(body.split("\n")):
        mark = _FENCE.match(line)
        if mark and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence):
            fence = ""
        elif not fence:
            for path in _paths_in(line):
                yield index, path


def _paths_in(line: str) -> list[str]:
    linked = [match[1] or match[2] or match[3] or "" for match in _LINK.finditer(line)]
    mentioned = [name.rstrip(".") for name in _MENTION.findall(line)]
    paths = []
    for target in (*linked, *mentioned):
        path = unquote(re.split(r"[#?]", target)[0]).removeprefix("./")
        has_a_suffix = re.search(r"\.\w+$", path)
        is_absolute_or_a_template = re.search(r"^(/|~|\w+:)|[${}<>*\0]", path)
        if has_a_suffix and not is_absolute_or_a_template:
            paths.append(path)
    return list(dict.fromkeys(paths))


@lru_cache(maxsize=512)  # Each version of a skill has the same documents.
def _link_paths(text: str) -> frozenset[str]:
    return frozenset(path for _, path in links(text))


@lru_cache(maxsize=512)
def named_paths(text: str) -> frozenset[str]:
    """Every file or folder that the text may name: in a link, in backticks, in code or in a sentence."""
    words = (word.rstrip(".") for word in _PATH.findall(text))
    return _link_paths(text) | {word for word in words if "." in word or "/" in word}


def is_script(name: str, data: bytes) -> bool:
    """Whatever is not plainly a document or data may be run by an agent."""
    return name.startswith("scripts/") or data.startswith(b"#!") or not name.lower().endswith(_DOCUMENTS + _DATA)


def is_document(name: str) -> bool:
    return name.lower().endswith(_DOCUMENTS)


class Tree(Protocol):
    """Files by their paths from a skill's folder."""

    def find(self, name: str) -> str:
        """The file's name as it is spelt. Empty if there is no such file."""

    def under(self, name: str) -> Iterable[str]: ...

    def read(self, names: Iterable[str]) -> dict[str, bytes]: ...


class _Held:
    """The files that a skill already has."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files, self._spelling = files, {name.lower(): name for name in files if "/" not in name}

    def find(self, name: str) -> str:
        return name if name in self._files else self._spelling.get(name.lower(), "")

    def under(self, name: str) -> Iterable[str]:
        start = f"{name}/"
        return [file for file in self._files if file.startswith(start)]

    def read(self, names: Iterable[str]) -> dict[str, bytes]:
        return {name: self._files[name] for name in names}


def files_named(body: str, kind: SkillKind, tree: Tree) -> dict[str, bytes]:
    if kind is SkillKind.EMBEDDED:
        return {}
    return _imported(body, tree) if kind is SkillKind.INSTRUCTIONS else _linked(body, tree)


def _imported(body: str, tree: Tree) -> dict[str, bytes]:
    """An instruction file speaks of the whole repository, and an agent loads only its `@path` imports."""
    files: dict[str, bytes] = {}
    texts = {"": body}
    for _ in range(MOST_HOPS):
        paths = {path for name, text in texts.items() for path in imports(text, posixpath.dirname(name))}
        new = tree.read(sorted(set(filter(None, map(tree.find, paths))) - files.keys()))
        files |= new
        texts = {name: file_text(data) or "" for name, data in new.items()}
    return dict(sorted(files.items()))


def _linked(body: str, tree: Tree) -> dict[str, bytes]:
    """references/, scripts/, assets/, the files that the body names, and those that its documents name in turn."""
    wanted = {name for top in STANDARD_FOLDERS for name in tree.under(top) if not _HIDDEN.search(name)}
    files: dict[str, bytes] = {}
    asked: set[str] = set()
    texts = {"": body}
    while texts:
        for name, text in texts.items():
            named = _named_in(text, posixpath.dirname(name), tree)
            # The skill's own README is for people, and links to the project round it.
            wanted |= {each for each in named if not each.startswith("../")} if name.lower() == "readme.md" else named
        new = tree.read(sorted(wanted - asked))
        asked |= wanted
        files |= new
        leading_on = (name for name in new if is_document(name) and not _FRONT_PAGE.fullmatch(name))
        texts = {name: file_text(new[name]) or "" for name in leading_on}
    return dict(sorted(files.items()))


def named_files(skill: Skill) -> dict[str, bytes]:
    """Those of the skill's files that an agent is led to."""
    body = skill.source.body if isinstance(skill, Description) else skill.body
    return {name: skill.files[name] for name in _names_among(body, skill.kind, tuple(skill.files.items()))}


@lru_cache(maxsize=64)  # Every rollout asks.
def _names_among(body: str, kind: SkillKind, files: tuple[tuple[str, bytes], ...]) -> tuple[str, ...]:
    return tuple(files_named(body, kind, _Held(dict(files))))


def paths_from(text: str, home: str) -> set[str]:
    """What a text may name, as paths from the skill's folder. `home` is the folder of the text's own file."""
    text = _SKILL_DIR.sub("./", text)
    modules = {f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(text)}
    found = set()
    for path in named_paths(text) | modules:
        for start in {"", home}:  # A path may start at either.
            name = posixpath.normpath(posixpath.join(start, path))
            # Read from the skill's folder, a document's ../README.md would be the repository's and not the skill's.
            if name.strip("./") and (start == home or not _is_above(posixpath.dirname(name))):
                found.add(name + "/" * ("/" in path and "/" not in name))
    return found


def _is_above(folder: str) -> bool:
    return bool(folder) and not folder.strip("./")


def _named_in(text: str, home: str, tree: Tree) -> set[str]:
    named, found = named_paths(text), set()
    linked = {posixpath.normpath(posixpath.join(home, path)) for path in _link_paths(text)}
    # A page in a folder above the skill's speaks of the whole project, so its mere mentions do not count.
    for path in linked if _is_above(home) else paths_from(text, home):
        if name := tree.find(path.rstrip("/")):
            found.add(name)
        elif "/" in path:
            found.update(inner for inner in tree.under(path.rstrip("/")) if _comes_with_its_folder(inner, named))
    # A skill may well tell its user to edit config.json or .gitignore, and mean the user's own.
    return {name for name in found if name in linked or not (_HIDDEN.search(name) or _is_settings(name))}


def _is_settings(name: str) -> bool:
    return bool(SETTINGS_NAME.fullmatch(name) and not re.search("(?i)example|sample|template|schema", name))


def _comes_with_its_folder(name: str, named: Collection[str]) -> bool:
    """A skill at the top of a project may well speak of src/, so a folder's code comes only if it is named too."""
    return is_document(name) or posixpath.basename(name) in named


@lru_cache(maxsize=256)  # Every rollout asks for the same references.
def file_text(data: bytes) -> str | None:
    """None for a file that is not text."""
    try:
        return decode(data)[0].lstrip("\ufeff").replace("\r\n", "\n")
    except ValueError:
        return None


def readable_references(skill: Skill) -> dict[str, str]:
    """The named text files, less scripts/, which a chat model cannot run, and assets that the body does not name."""
    texts = {}
    for name, data in named_files(skill).items():
        top = name.partition("/")[0]
        if skill.kind is SkillKind.SKILL and (top == "scripts" or (top == "assets" and name not in skill.body)):
            continue
        text = file_text(data)
        if text is not None:
            texts[name] = text
    return texts


def reference_texts(skill: Skill) -> dict[str, str]:
    """What a chat model is shown."""
    return _fitting(readable_references(skill))


def text_files(skill: Skill) -> dict[str, str]:
    """What an agent can read."""
    return {name: text for name, data in skill.files.items() if (text := file_text(data))}


def _fitting(texts: dict[str, str]) -> dict[str, str]:
    shown, room = {}, MOST_SHOWN
    for name, text in texts.items():
        if len(text) <= room:
            shown[name], room = text, room - len(text)
    return shown
