"""Finding Vally's eval files, and the skill that they are for."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.paths import children, named, project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.formats.values import as_list, field, text_of
from pytest_skillopt.importers.foreign import Subject, eval_folders
from pytest_skillopt.importers.vally.stimuli import EvalFile
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.items import Ids
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading
from pytest_skillopt.suites.trigger_sets import find_named_skill

_NAME = re.compile(r"(?i)(?:[^.].*\.)?eval\.ya?ml")
_CASES = re.compile(r"""(?im)(?:^|[{,]|^ +(?=["']))\s*["']?(?:stimuli|scenarios)["']?\s*:""")


def _eval_files(folder: Path) -> list[Path]:
    """Told by their text, so that one with a slip in it is still found and the slip reported."""
    inner = named(folder, ("evals", "eval", "tests")) if skill_in(folder) else None
    found = []
    for path in (*children(folder), *(children(inner) if inner else ())):
        with suppress(InputError):
            if _NAME.fullmatch(path.name) and _CASES.search(read_text(path)):
                found.append(path)
    return found


class VallyReader(Layout):
    name = "vally"
    foreign = True

    def claims(self, folder: Path) -> bool:
        return bool(_eval_files(folder)) and bool(skill_in(folder) or self.skill_for(folder))

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return bool(_eval_files(folder))

    def suites_of(self, folder: Path) -> Sequence[Path]:
        return [candidate for candidate in eval_folders(folder) if self.claims(candidate)][:1]

    def items_file(self, folder: Path) -> Path | None:
        return next(iter(_eval_files(folder)), None)

    def skill_for(self, folder: Path) -> Path | None:
        """The skill that the environment loads, else the one that a tag or the folder names."""
        names = [folder.name, folder.parent.name]
        for path in _eval_files(folder):
            with suppress(InputError):
                spec = read_document(path)
                loaded = as_list(field(field(spec, "agent_environment", "environment"), "skills"))
                homes = [Path(os.path.normpath(path.parent / text_of(each))) for each in loaded]
                skills = [skill_in(home.parent if home.suffix == ".md" else home) for home in homes]
                inside = [skill for skill in skills if skill and skill.resolve().is_relative_to(project_root(folder))]
                if inside:
                    return next((skill for skill in inside if skill.parent.name == folder.name), inside[0])
                names[:0] = [slug(text_of(tag)) for tag in as_list(field(field(spec, "tags"), "skill"))]
        return next(filter(None, (find_named_skill(name, folder) for name in dict.fromkeys(names))), None)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        paths = _eval_files(folder)
        if not paths:
            raise ValueError("there is no eval.yaml with `stimuli` or `scenarios`. Add it, or unset env.name")
        reading = Reading(project_root(folder), problems, allow_missing=settings.env.allow_missing_files)
        subject, ids = Subject(skill_in(folder) or self.skill_for(folder), folder, settings), Ids()
        items: list[Item] = []
        for path in paths:
            with problems.at(str(path)):
                items += EvalFile(path, reading, subject, ids)
        reading.name_unused_keys()
        for home in {path.parent for path in paths if not skill_in(path.parent)}:
            reading.name_unused_files(home, ignored=[inner for inner in children(home) if _eval_files(inner)])
        return {"all": items}
