"""A case's folder: prompt.md and case.yaml merged into one, with its graders."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_skillopt.core.errors import Unrunnable
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.paths import children, named, subfolders
from pytest_skillopt.formats.values import Record, as_list, as_mapping, as_text, field, mark_read, text_of
from pytest_skillopt.formats.yaml_text import parse_yaml
from pytest_skillopt.importers.foreign import for_one_check
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.suites.reading import Reading

#: What `claude plugin eval` keeps beside the cases.
NOT_CASES = ("results", "mocks")
_DEEPEST = 6


@dataclass(frozen=True)
class Grader:
    name: str
    keys: dict[str, Any]
    #: A file's text below its frontmatter.
    body: str
    #: Why its file cannot be read, if it cannot.
    unreadable: str = ""

    @property
    def kind(self) -> str:
        return text_of(field(self.keys, "type")).strip().lower().replace("-", "_")


def case_folders(evals: Path, depth: int = 0) -> Iterator[Path]:
    """A folder that is no case may group some."""
    for folder in subfolders(evals):
        if named(folder, ("case.yaml",)) or (named(folder, ("prompt.md",)) and named(folder, ("graders",))):
            yield folder
        elif folder.name not in NOT_CASES and not folder.is_symlink() and depth < _DEEPEST:
            yield from case_folders(folder, depth + 1)


class Case:
    def __init__(self, folder: Path, reading: Reading) -> None:
        self.folder, self._reading = folder, reading
        prompt_file, yaml_file = named(folder, ("prompt.md",)), named(folder, ("case.yaml",))
        self.place = Place(str(prompt_file or yaml_file), 1)
        self._front, body = self.markdown(prompt_file) if prompt_file else ({}, "")
        self._yaml = as_mapping(reading.document(self._inside(yaml_file)), "case.yaml") if yaml_file else {}
        self._context = as_mapping(field(self._yaml, "context"), "`context`")
        self.prompt = body.strip() or as_text(field(field(self._yaml, "execution"), "prompt"), '"prompt"').strip()
        self.graders = []
        for keys in as_list(field(self._yaml, "graders")):
            self.graders.append(Grader(text_of(field(keys, "name")), as_mapping(keys, "a grader"), ""))
        for path in children(named(folder, ("graders",)) or folder / "graders"):
            if path.suffix.lower() == ".md" and path.name.lower() != "readme.md":
                self.graders.append(self._grader(self._inside(path)))

    def value(self, key: str) -> Any:
        """prompt.md's frontmatter overrides case.yaml."""
        given = [field(layer, key) for layer in (self._front, self._yaml, field(self._yaml, "execution"))]
        return next((value for value in given if value is not None), None)

    def context(self, key: str) -> Any:
        """Some authors leave `context` out and write its keys at the top of case.yaml."""
        given = field(self._context, key)
        return field(self._yaml, key) if given is None else given

    def _grader(self, path: Path) -> Grader:
        try:
            with for_one_check():
                return Grader(path.stem, *self.markdown(path))
        except (Unrunnable, ValueError) as cause:
            return Grader(path.stem, {}, "", str(cause))

    def _inside(self, path: Path) -> Path:
        self._reading.path(path.name, path.parent, str(path))
        return path

    def markdown(self, path: Path) -> tuple[dict[str, Any], str]:
        parts = parse_skill(self._reading.text(self._inside(path)))
        # Without its closing rule, and with the opening one left to YAML, so that lines keep their numbers.
        documents = parse_yaml(parts.frontmatter.rstrip().rpartition("\n")[0], Place(str(path)))
        keys = as_mapping(documents[0][0], f"the frontmatter of {path.name}") if documents else Record()
        mark_read(keys, "name")
        self._reading.watch(path, keys)
        return keys, parts.body
