"""The base of the built-in readers, which can say more than a plain `Reader`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from pytest_skillopt.core.extensions import Reader
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.paths import named, subfolders
from pytest_skillopt.runs.folder import MANIFEST, RESULT
from pytest_skillopt.suites.problems import Problems, refuse

SKILL_FILES = ("SKILL.md", "initial_skill.md", "initial_prompt.md", "initial_instruction.md")


def skill_in(folder: Path) -> Path | None:
    return named(folder, SKILL_FILES)


def skills_under(folder: Path) -> Iterator[Path]:
    """Every skill at or under a folder, whether or not it has items."""
    if named(folder, (MANIFEST,)) and named(folder, (RESULT,)):
        return  # A run's folder holds copies.
    if skill := skill_in(folder):
        yield skill
    for child in subfolders(folder):
        # Skills within a skill's evals/ are its fixtures.
        if not child.is_symlink() and not (skill and child.name == "evals"):
            yield from skills_under(child)


def outermost(skills: Iterable[Path]) -> list[Path]:
    """Without those inside another's folder, which are its templates or fixtures."""
    by_folder = {skill.parent: skill for skill in skills}
    return [skill for folder, skill in by_folder.items() if by_folder.keys().isdisjoint(folder.parents)]


class Layout(Reader):
    #: Its items are added to those of the reader that claims the folder, if another does. It may find none.
    supplements: ClassVar[bool] = False
    #: Its suites were written for another tool, so a check that is not valid here is skipped and not refused.
    foreign: ClassVar[bool] = False

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        """Whether this reader is to read a suite that it does not claim, given settings that include the flags."""
        return False

    def items_file(self, folder: Path) -> Path | None:
        """The file that a claimed folder's items come from, to name when another reader is chosen."""
        return None

    def suites_of(self, folder: Path) -> Sequence[Path]:
        """The suites elsewhere whose items this folder holds."""
        return ()

    def suites_named_by(self, file: Path) -> Sequence[Path] | None:
        """The suites of a file that is read only when the user names it. None for any other file."""
        return None

    def skill_for(self, folder: Path) -> Path | None:
        """The suite's skill, where neither its folder nor `env.skill_init` has one."""
        return None

    @abstractmethod
    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        """As `read`, but note each problem and go on."""

    def read(self, folder: Path, settings: Settings) -> Mapping[str, Sequence[Item]]:
        problems = Problems()
        items = self.gather(folder, settings, problems)
        refuse(problems.errors)
        return items
