"""What the readers of other tools' suites share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.prepared import PREPARED
from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import from_here
from pytest_skillopt.core.types import Check, Item, Place
from pytest_skillopt.formats.paths import nearby, subfolders
from pytest_skillopt.formats.values import as_number, mark_read
from pytest_skillopt.skills.description import description_of
from pytest_skillopt.skills.document import names_of, read_skill
from pytest_skillopt.suites.attachments import MissingFile
from pytest_skillopt.suites.check_specs import make_check
from pytest_skillopt.suites.items import EMPTY_PROMPT, NO_ASSERTIONS, NOT_RUN, skipped
from pytest_skillopt.suites.layout import skill_in
from pytest_skillopt.suites.trigger_sets import trigger_item

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
ALLOW_EXEC = "pass --skillopt-allow-exec to run it"


def exact_check(name: str, value: Any = None, /, **options: Any) -> Check:
    """A built-in check that compares as other tools do."""
    return replace(make_check(name, value, **options), exact=True)


def answered() -> Check:
    return Check("length", options={"min": 1})


def needing_exec(check: Check, reason: str = "it runs a command or code") -> Check:
    """The check, skipped in a run that may not execute anything."""
    if check.skip or check.stand_in:
        return check
    return replace(check, stand_in=Check(check.type, check.value, skip=reason, detail=ALLOW_EXEC))


@contextmanager
def or_skipped(checks: list[Check], kind: str, record: Any = None) -> Iterator[None]:
    """One check that cannot be read or run is skipped by name, and never refuses the suite."""
    try:
        yield
    except (Unrunnable, ValueError) as cause:
        mark_read(record, *(record if isinstance(record, dict) else ()))
        reason = str(cause) if isinstance(cause, Unrunnable) else f"the {kind} check cannot be read: {cause}"
        checks.append(Check(kind, skip=reason.rstrip(".")))


@contextmanager
def for_one_check() -> Iterator[None]:
    """Around the reading of a file that one check needs, so that a slip in it skips that check alone."""
    try:
        yield
    except InputError as error:
        raise Unrunnable(from_here(error).rstrip(".")) from None


def weight_of(given: Any) -> float:
    return 1.0 if given is None else abs(as_number(given, '"weight"'))


def sharing(weight: float, checks: Sequence[Check]) -> list[Check]:
    """The checks that one grader becomes, which count as much together as the grader did."""
    return [replace(check, weight=weight / len(checks)) for check in checks]


def with_setup(item: Item, commands: Sequence[str]) -> Item:
    """The item with shell commands that fill its workspace before the target starts."""
    if not commands:
        return item
    checks = tuple(needing_exec(check, "its workspace is set up by commands") for check in item.checks)
    return replace(item, checks=checks, extra={**item.extra, "setup": list(commands)}, agent=PREPARED)


def from_place(path: Path, place: Place) -> str:
    """A path from the folder of the item's file, so that an item is the same in every checkout."""
    return Path(relative(path.resolve(), Path(place.path).parent.resolve())).as_posix()


def eval_folders(folder: Path) -> Iterator[Path]:
    """Where the tests of a folder's skill may lie apart from it: evals/NAME/ or tests/GROUP/NAME/, and the like."""
    for parent in nearby(folder) if skill_in(folder) else ():
        for home in (parent / "evals", parent / "tests"):
            for group in (home, *subfolders(home)):
                yield from (group / folder.name / inner for inner in ("", "eval", "evals"))


@dataclass
class Graded:
    """What a case's graders ask for."""

    checks: list[Check] = field(default_factory=list)
    #: Whether the model must pick the skill, if a grader says.
    triggers: bool | None = None

    def add(self, other: Graded) -> None:
        self.checks += other.checks
        self.triggers = self.triggers if other.triggers is None else other.triggers


class Subject:
    """The skill that a suite tests. Items get it loaded, so whether a model would pick it takes an item of its own."""

    def __init__(self, skill: Path | None, folder: Path, settings: Settings) -> None:
        self.path = folder / settings.env.skill_init if settings.env.skill_init else skill
        self.names = names_of(self.path)

    @cached_property
    def _has_description(self) -> bool:
        try:
            return bool(self.path and description_of(read_skill(self.path)))
        except InputError:
            return False

    def expect_use(self, graded: Graded, name: str, wanted: bool) -> None:
        """A grader says that the skill of this name must be used, or must not be."""
        if name.rpartition(":")[2] not in self.names:
            reason = "whether another skill is used cannot be seen, since only the one under test is loaded"
            graded.checks.append(Check("triggers", name, skip=reason))
        else:
            self.expect_pick(graded, wanted)

    def expect_pick(self, graded: Graded, wanted: bool) -> None:
        if self._has_description:
            graded.triggers = wanted
        else:
            graded.checks.append(Check("triggers", wanted, skip="the skill has no description to be picked by"))

    def items(self, item: Item, triggers: bool | None) -> list[Item]:
        """A case's item, and its trigger test if it has one."""
        if triggers is None:
            return [item if item.checks else replace(item, checks=(NO_ASSERTIONS,))]
        if not item.checks:
            return [trigger_item(item.id, item.prompt, triggers, item.place)]
        return [item, trigger_item(f"{item.id}-trigger", item.prompt, triggers, item.place)]

    def prepared_items(self, item: Item, triggers: bool | None, prepare: Callable[[Item], Item]) -> list[Item]:
        """As `items`, with the workspace that `prepare` gives. An item that cannot have its own is skipped."""
        first, *rest = self.items(item, triggers)
        if item.prompt == NOT_RUN:
            return [skipped(each, EMPTY_PROMPT) for each in (first, *rest)]
        try:
            prepared = prepare(first)
        except (MissingFile, Unrunnable) as cause:
            prepared = skipped(first, str(cause))
        return [prepared if item.checks else first, *rest]
