"""What a task's Dockerfile and test.sh would set up, and which of it only a container can give."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata

_PLAIN_IMAGE = re.compile(r"(?:docker\.io/)?(?:library/)?(?:python|ubuntu|debian)(?:[:@].*)?")
#: What a machine that runs pytest has, or what serves only to install the rest.
_AT_HAND = re.compile(
    r"python3?(?:\.\d+)?(?:-pip|-venv|-dev|-is-python3)?|curl|wget|ca-certificates|bash|git|tmux|asciinema"
)
_STOOD_IN_FOR = ("pip", "uv", "setuptools", "wheel", "pytest-json-ctrf")
_HARMLESS = re.compile(
    r"apt(?:-get)? (?:update|clean)|rm -rf /var/lib/apt|chmod |set -|true$|sh$|python3? -m venv|curl .*astral\.sh"
)
_INSTALL = re.compile(r"(?:(?P<apt>apt(?:-get)?)(?: -\S+)*|(?:\S*python3? -m |uv |\S*/)?pip3?) install\b|uv add\b")
_DESCRIPTIVE = ("CMD", "LABEL", "ARG", "EXPOSE", "USER", "SHELL", "MAINTAINER", "VOLUME")
_HARMLESS_VARIABLES = re.compile(
    r"(?:DEBIAN_FRONTEND|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE)|PIP_\w+|LANG|LC_ALL|TZ|PATH)\b"
)


@dataclass
class Image:
    workdir: str = "/"
    #: Each source, within environment/, with its absolute destination. One that ends in / is a folder.
    copies: list[tuple[str, str]] = field(default_factory=list)
    #: The absolute paths of the folders that it makes.
    folders: list[str] = field(default_factory=list)
    #: What it has that this machine cannot stand in for.
    needs: list[str] = field(default_factory=list)


def _lines(text: str) -> Iterator[str]:
    code = re.sub(r"(?m)^\s*#.*\n?", "", text)
    for line in re.sub(r"\\[ \t]*\n", " ", code).split("\n"):
        if line.strip():
            yield " ".join(line.split())


def _commands(line: str) -> list[str]:
    return [command.strip() for command in re.split(r"&&|\|\||[;|]", line) if command.strip()]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return text.split()


def read_image(dockerfile: str) -> Image:
    image = Image()
    for line in _lines(dockerfile):
        instruction, _, rest = line.partition(" ")
        instruction = instruction.upper()
        words = [word for word in _words(rest) if not word.startswith("--")]
        if instruction == "FROM" and words:
            image.needs += [] if _PLAIN_IMAGE.fullmatch(words[0]) else [f"the image {words[0]}"]
        elif instruction == "WORKDIR" and words:
            image.workdir = posixpath.normpath(posixpath.join(image.workdir, words[0]))
        elif instruction == "COPY" and "--from=" not in rest and words[1:] and not rest.startswith(("[", "<<")):
            destination = posixpath.join(image.workdir, words[-1])
            image.copies += [(source, destination) for source in words[:-1]]
        elif instruction == "RUN":
            _run(image, rest)
        elif not (instruction in _DESCRIPTIVE or "astral-sh/uv" in rest or _HARMLESS_VARIABLES.match(rest)):
            image.needs.append(f"`{line[:40]}`")
    return image


def _run(image: Image, line: str) -> None:
    for command in _commands(line):
        if command.startswith("mkdir "):
            made = [word for word in _words(command)[1:] if not word.startswith("-")]
            image.folders += [posixpath.join(image.workdir, folder) for folder in made]
        elif _INSTALL.match(command):
            image.needs += _lacking(command)
        elif not _HARMLESS.match(command):
            image.needs.append(f"`{command[:40]}`")


def script_needs(script: str) -> list[str]:
    """What test.sh installs before it tests, and this machine lacks."""
    needs = []
    for line in _lines(script):
        for command in _commands(line):
            needs += _lacking(command) if _INSTALL.match(command) else []
            needs += _python_packages(re.findall(r"""--with[ =]["']?([\w.-]+)""", command))
    return needs


def _lacking(command: str) -> list[str]:
    install = _INSTALL.match(command)
    assert install
    names = [word for word in _words(command[install.end() :]) if not re.match(r"-|\d*>|&", word)]
    if install["apt"]:
        return [f"the system package {name}" for name in names if not _AT_HAND.fullmatch(name.partition("=")[0])]
    return _python_packages([re.split(r"[=<>~!\[]", name)[0] for name in names])


def _python_packages(names: list[str]) -> list[str]:
    return [f"the Python package {name}" for name in names if name not in _STOOD_IN_FOR and not _is_installed(name)]


def _is_installed(name: str) -> bool:
    try:
        return bool(metadata.version(name))
    except (metadata.PackageNotFoundError, ValueError):
        return False
