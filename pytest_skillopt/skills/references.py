"""The files that travel with a skill, and those of them that a chat model is shown."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from pytest_skillopt.core.decoding import decode
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Skill

MOST_BYTES = 32 * 1024 * 1024
MOST_FILES = 2000
#: References are shown to a chat model in the order of their names, as long as they fit in this many characters.
MOST_SHOWN = 200_000

_REFERENCES = ("references", "reference")
_ALWAYS = (*_REFERENCES, "scripts", "assets")
_DOCUMENTS = (".md", ".mdx", ".markdown", ".txt", ".rst", ".adoc")
_DATA = (".json", ".yaml", ".yml", ".csv", ".tsv", ".xml")
#: The suite lies beside the skill, and must never reach the target.
_OF_THE_SUITE = re.compile(
    r"(?i)(evals?|train|val|validation|dev|tests?|tasks|outputs)/.*"
    r"|(items|evals?|grown|baseline|skillopt|harvested\w*|grader_\w+|promptfooconfig[\w.-]*)\.\w+"
    r"|(train|val|validation|dev|tests?|labels)\.(jsonl?|ya?ml|[ct]sv|xlsx)"
    r"|(.*/)?(test_[^/]*\.py|conftest\.py|\.[^/]*|__pycache__|node_modules)(/.*)?"
)
#: A skill may tell its user to keep a key in such a file, so naming one is not enough to send it anywhere.
_PRIVATE = re.compile(
    r"(?i)(?!.*(example|sample|template|schema))(.*/)?"
    r"([^/]*(config|settings|secret|credential|token|password|cookie|auth|account|key)s?(?![a-z])[^/]*"
    r"\.(json|ya?ml|toml|ini|cfg|conf|txt)|[^/]+\.(env|pem|key|p12|pfx))"
)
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


def named_paths(text: str) -> set[str]:
    """Every file or folder that the text may name: in a link, in backticks, in code or in a sentence."""
    words = (word.rstrip(".") for word in _PATH.findall(text))
    return {path for _, path in links(text)} | {word for word in words if "." in word or "/" in word}


def is_script(name: str, data: bytes) -> bool:
    """Whatever is not plainly a document or data may be run by an agent."""
    return name.startswith("scripts/") or data.startswith(b"#!") or not name.lower().endswith(_DOCUMENTS + _DATA)


def bundled_files(skill_path: Path, body: str) -> dict[str, bytes]:
    """references/, scripts/, assets/, the files that the body names, and those that its documents name in turn.

    None lies outside the skill's folder.
    """
    folder = skill_path.parent.resolve()
    waiting = _named_files(folder, "", body)
    for top in _ALWAYS:
        waiting.update(files_under(folder, top))
    files: dict[str, bytes] = {}
    size = 0
    while waiting:
        name = waiting.pop()
        path = Path(os.path.realpath(folder / name))
        if name in files or not _belongs(folder, name, path) or path == skill_path.resolve():
            continue
        size += path.stat().st_size
        if size > MOST_BYTES or len(files) == MOST_FILES:
            limit = f"{MOST_FILES:,} files or {MOST_BYTES >> 20} MB"
            raise InputError(f"{path}: the skill's files are over the limit of {limit}. Move some out of its folder.")
        try:
            files[name] = path.read_bytes()
        except OSError as error:
            raise InputError(f"{path}: cannot read the skill's file ({error.strerror}). Check the path.") from None
        if name.lower().endswith(_DOCUMENTS):
            waiting |= _named_files(folder, posixpath.dirname(name), files[name].decode(errors="replace"))
    return dict(sorted(files.items()))


def _belongs(folder: Path, name: str, real: Path) -> bool:
    if not os.path.isfile(real) or not real.is_relative_to(folder):  # noqa: PTH113
        return False
    return not (_OF_THE_SUITE.fullmatch(name) or _OF_THE_SUITE.fullmatch(real.relative_to(folder).as_posix()))


def _named_files(folder: Path, home: str, text: str) -> set[str]:
    """`home` is the folder of the text's own file. A path may start there or at the top."""
    # Skills written on a Mac say FORMS.md for forms.md.
    at_the_top = {path.name.lower(): path.name for path in folder.iterdir()}
    named, found = named_paths(text), set()
    modules = {f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(text)}
    for path in named | modules:
        for start in {"", home}:
            name = posixpath.normpath(posixpath.join(start, path))
            if name.startswith("."):
                continue
            if name not in at_the_top.values():
                name = at_the_top.get(name.lower(), name)
            if os.path.isfile(folder / name):  # noqa: PTH113
                found.add(name)
            elif "/" in path:
                found.update(inner for inner in files_under(folder, name) if _comes_with_its_folder(inner, named))
    linked = {posixpath.normpath(posixpath.join(home, path)) for _, path in links(text)}
    return {name for name in found if name in linked or not _PRIVATE.fullmatch(name)}


def _comes_with_its_folder(name: str, named: Collection[str]) -> bool:
    """A skill at the top of a project may well speak of src/, so a folder's code comes only if it is named too."""
    return name.lower().endswith(_DOCUMENTS) or posixpath.basename(name) in named


def files_under(folder: Path, top: str) -> Iterator[str]:
    """The files in one of the skill's folders, without the suite's files and other skills."""
    if os.path.islink(folder / top):  # noqa: PTH114
        return
    for parent, inner, names in os.walk(folder / top):
        here = Path(parent).relative_to(folder)
        is_another_skill = "SKILL.md" in names and here.parts and here.parts[0] not in _ALWAYS
        if (
            is_another_skill
            or "pyvenv.cfg" in names
            or _OF_THE_SUITE.fullmatch(f"{here.as_posix()}/" if here.parts else "")
        ):
            inner.clear()
            continue
        paths = ((here / name).as_posix() for name in names)
        yield from (path for path in paths if not _OF_THE_SUITE.fullmatch(path))


@lru_cache(maxsize=256)  # Every rollout asks for the same references.
def file_text(data: bytes) -> str | None:
    """None for a file that is not text."""
    try:
        return decode(data)[0].lstrip("\ufeff").replace("\r\n", "\n")
    except ValueError:
        return None


def readable_references(skill: Skill) -> dict[str, str]:
    """The skill's text files, less scripts/, which a chat model cannot run, and assets that the body does not name."""
    texts = {}
    for name, data in skill.files.items():
        top = name.partition("/")[0]
        if top == "scripts" or (top == "assets" and name not in skill.body):
            continue
        text = file_text(data)
        if text is not None:
            texts[name] = text
    return texts


def reference_texts(skill: Skill) -> dict[str, str]:
    """What a chat model is shown."""
    return _fitting(readable_references(skill))


def text_files(skill: Skill) -> dict[str, str]:
    """The references, then every other text file that there is room for."""
    texts = readable_references(skill)
    for name, data in skill.files.items():
        if name not in texts:
            texts[name] = file_text(data) or ""
    return _fitting({name: text for name, text in texts.items() if text})


def _fitting(texts: dict[str, str]) -> dict[str, str]:
    shown, room = {}, MOST_SHOWN
    for name, text in texts.items():
        if len(text) <= room:
            shown[name], room = text, room - len(text)
    return shown
