"""The skills that one competes with in trigger tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.suite import Suite
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.formats.paths import children, confined, project_root, subfolders
from pytest_skillopt.formats.private import Privacy
from pytest_skillopt.skills.description import frontmatter_value, listing_of
from pytest_skillopt.skills.document import read_document, skill_name
from pytest_skillopt.suites.layout import skill_in

#: What a model is shown of each skill as it chooses, by the skill's name.
Rivals = Mapping[str, str]


def is_trigger_test(item: Item) -> bool:
    return item.agent == "trigger"


def among(item: Item, rivals: Rivals) -> Item:
    """A trigger test holds its rivals, so that a change in them changes it. Any other item stays as it is."""
    return replace(item, extra={**item.extra, "other_skills": dict(rivals)}) if is_trigger_test(item) else item


def is_offered(skill: Skill) -> bool:
    """Whether an agent may pick it unasked."""
    return bool(listing_of(skill)) and frontmatter_value(skill, "disable-model-invocation") != "true"


def offered_in(home: Path) -> dict[Path, Skill]:
    """The skills of a folder that an agent chooses among. One that cannot be read, it would not see either."""
    found, project = {}, project_root(home)
    privacy = Privacy(home / "SKILL.md")
    for path in _skills_in(home, grouped=home.name == "skills"):
        with suppress(InputError):
            confined(path, home, project, str(path))
            skill = read_document(path)
            if is_offered(skill) and not privacy.ignores(path.parent):
                found[path] = skill
    return found


def _skills_in(folder: Path, *, grouped: bool) -> Iterator[Path]:
    """Not those inside another skill, which are its templates or fixtures."""
    for child in subfolders(folder):
        if skill := skill_in(child):
            yield skill
        elif grouped and not child.is_symlink():
            yield from _skills_in(child, grouped=True)


def home_of(skill_path: Path) -> Path | None:
    """The folder of a skill and its neighbours: the nearest that is named `skills`, else the one around its own."""
    folder = skill_path.parent.resolve()
    project = project_root(folder)
    around = [parent for parent in folder.parents if parent.is_relative_to(project)]
    return next((parent for parent in around if parent.name == "skills"), around[0]) if around else None


def rivals_of(suite: Suite, offered: Callable[[Path], Mapping[Path, Skill]] = offered_in) -> Rivals:
    """Those that `agent.other_skills` names, or else the skill's neighbours. `offered` may remember its answers."""
    if not listing_of(suite.skill):
        return {}
    if suite.settings.agent.other_skills:
        skills: Mapping[Path, Skill] = {path: read_document(path) for path in _named(suite)}
    else:
        home = home_of(suite.skill_path)
        skills = offered(home) if home else {}
    own = suite.skill_path.resolve()
    others = ((path, skill) for path, skill in skills.items() if path.resolve() != own)
    return {skill_name(skill) or path.parent.name: listing_of(skill) for path, skill in others}


def _named(suite: Suite) -> Iterator[Path]:
    for place in suite.settings.agent.other_skills:
        start = suite.root / Path(place).expanduser()
        paths = list(filter(None, map(skill_in, (start, *children(start)))))
        if not paths:
            raise InputError(f"{suite.root}: agent.other_skills names {place}, which holds no skill. Fix the path.")
        yield from paths


def with_rivals(suite: Suite) -> Suite:
    if not any(is_trigger_test(item) for item in suite.items):
        return suite
    rivals = rivals_of(suite)
    splits = {split: tuple(among(item, rivals) for item in items) for split, items in suite.splits.items()}
    return replace(suite, splits=splits)
