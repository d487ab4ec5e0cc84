"""A plugin's cases as suites: one for each of its skills that they test."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.prepared import SETUP_READS, SUITE_FOLDER
from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import from_here
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.paths import children, nearby, project_root
from pytest_skillopt.formats.values import as_list, as_text, field, text_of
from pytest_skillopt.importers.foreign import Graded, Subject, from_place, with_setup
from pytest_skillopt.importers.plugin_eval.cases import Case, case_folders
from pytest_skillopt.importers.plugin_eval.graders import add_grader, asks_for_skill, names_skill
from pytest_skillopt.importers.plugin_eval.mocks import with_case_mocks
from pytest_skillopt.skills.document import names_of
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.items import NOT_RUN, Ids
from pytest_skillopt.suites.layout import Layout, skill_in, skills_under
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading


class _Plugin:
    """A folder with cases, in evals/ or where its manifest says."""

    def __init__(self, root: Path) -> None:
        self.root, self.name, self.evals = root, root.name, root / "evals"
        for path in (root / ".claude-plugin/plugin.json", root / "plugin.json"):
            with suppress(InputError):
                manifest = read_document(path) if path.is_file() else None
                self.name = text_of(field(manifest, "name")) or self.name
                inner = Path(text_of(field(field(manifest, "experimental"), "evals")))
                if inner.parts and not inner.is_absolute() and ".." not in inner.parts:
                    self.evals = root / inner
        self.folders = list(case_folders(self.evals))

    def skills(self) -> dict[Path, set[str]]:
        """The names of each skill, by its folder."""
        found = [skill_in(self.root)] if skill_in(self.root) else skills_under(self.root)
        names = {skill.parent: names_of(skill) for skill in found if skill and not skill.is_relative_to(self.evals)}
        # The skill shop-refunds of the plugin shop is "refunds" in a case's name or tags.
        return {home: own | {name.removeprefix(f"{self.name}-") for name in own} for home, own in names.items()}

    def owners(self, case: Case | Path, skills: Mapping[Path, set[str]]) -> list[Path]:
        """The skills that a case is for. A case that cannot be read is for the one that its path names."""
        folder = case.folder if isinstance(case, Case) else case
        path = "-".join(folder.relative_to(self.evals).parts)
        clues = [lambda name: len(skills) == 1, lambda name: _has_word(path, name), lambda name: name == self.name]
        if isinstance(case, Case):
            asking = [grader for grader in case.graders if asks_for_skill(grader) and field(grader.keys, "input_match")]
            required = [grader for grader in asking if field(grader.keys, "max") != 0]
            clues[1:1] = [
                lambda name: any(names_skill(grader, name, self.name) for grader in required),
                lambda name: bool(re.match(rf"/(?:[\w-]+:)?{re.escape(name)}(?![\w-])", case.prompt)),
                lambda name: name in as_list(case.value("tags")),
                lambda name: any(names_skill(grader, name, self.name) for grader in asking),
            ]
        for clue in clues:
            if found := [home for home, names in skills.items() if any(map(clue, names))]:
                return found
        return []

    def suites(self) -> list[Path]:
        skills, reading = self.skills(), Reading(project_root(self.root), Problems())
        found: list[Path] = []
        for folder in self.folders:
            try:
                found += self.owners(Case(folder, reading), skills)
            except (InputError, ValueError):
                found += self.owners(folder, skills)
        return list(dict.fromkeys(found or list(skills)[:1]))  # One suite has to say that no case names a skill.


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))


def _plugin_of(folder: Path) -> _Plugin | None:
    for root in nearby(folder):
        plugin = _Plugin(root)
        if plugin.folders:
            return plugin
    return None


class PluginEvalReader(Layout):
    name = "plugin_eval"
    foreign = True

    def claims(self, folder: Path) -> bool:
        plugin = _plugin_of(folder) if skill_in(folder) else None
        return plugin is not None and folder in plugin.suites()

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return not skill_in(folder) and bool(_Plugin(folder).folders)

    def suites_of(self, folder: Path) -> Sequence[Path]:
        plugin = _Plugin(folder.parent if folder.name == "evals" else folder)
        return plugin.suites() if plugin.folders else []

    def items_file(self, folder: Path) -> Path | None:
        plugin = _plugin_of(folder)
        return plugin.evals if plugin else None

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        plugin = _plugin_of(folder)
        if plugin is None:
            raise ValueError("there is no evals/CASE/prompt.md or case.yaml. Add one, or unset env.name")
        project, skills = project_root(plugin.root), plugin.skills()
        reading = Reading(project, problems, allow_missing=settings.env.allow_missing_files)
        items = _Items(plugin, reading, Subject(skill_in(folder), folder, settings))
        read: list[Item] = []
        others, strays = [], []
        for home in plugin.folders:
            case: Case | Path = home
            with suppress(InputError, ValueError):
                case = Case(home, Reading(project, Problems()))
            owners = plugin.owners(case, skills) if skill_in(folder) else [folder]
            if folder in owners:
                with problems.at(str(home)):
                    read += items.of(Case(home, reading))
            else:
                others.append(home)
                strays += [] if owners else [home.relative_to(plugin.evals).as_posix()]
        if strays:
            reading.warn(
                f"{plugin.evals}: cases that name none of the plugin's skills are left out: {', '.join(strays)}. "
                "Add the skill's name to each one's tags."
            )
        reading.name_unused_keys()
        reading.name_unused_files(plugin.evals, ignored=[*others, plugin.evals / "results"])
        return {"all": read}


class _Items:
    def __init__(self, plugin: _Plugin, reading: Reading, subject: Subject) -> None:
        self._plugin, self._reading, self._subject, self._ids = plugin, reading, subject, Ids()
        named = (names_of(skill_in(home)) for home in plugin.skills())
        self._others = {name for names in named if names.isdisjoint(subject.names) for name in names}

    def of(self, case: Case) -> list[Item]:
        graded = Graded()
        for grader in case.graders:
            add_grader(graded, grader, self._subject, self._plugin.name, self._others, partial(self._messages, case))
        context = as_text(case.value("append_system_prompt"), '"append_system_prompt"').strip()
        if context:
            self._reading.warn(f"{self._plugin.evals}: append_system_prompt is sent before the prompt, as context.")
        self._name_other_plugins(case)
        item = Item(
            id=self._ids.named(as_text(case.value("name"), '"name"') or case.folder.name),
            prompt=case.prompt or NOT_RUN,
            checks=tuple(graded.checks),
            context=context,
            notes="\n".join(filter(None, (text_of(case.value(key)) for key in ("description", "expected_outcome")))),
            place=case.place,
        )
        return self._subject.prepared_items(item, graded.triggers, partial(self._prepared, case=case))

    def _name_other_plugins(self, case: Case) -> None:
        """The skill under test stands for its own plugin alone."""
        skill = self._subject.path
        for name in map(text_of, as_list(case.value("plugins"))):
            listed = Path(os.path.normpath(case.folder / name))
            if listed != self._plugin.root and not (skill and skill.is_relative_to(listed)):
                self._reading.warn(f"{self._plugin.evals}: the plugin {name} is not loaded, only the skill under test.")

    def _prepared(self, item: Item, case: Case) -> Item:
        history, script = (as_text(case.context(key), key) for key in ("history_file", "scaffold_script"))
        files = self._reading.attachments(case.folder).load(case.context("add_dirs"), case.place)
        item = replace(item, files=files, messages=tuple(self._messages(case, history)) if history else ())
        try:
            item = with_case_mocks(item, case, self._plugin.evals, self._plugin.name, self._reading)
        except (InputError, ValueError) as error:
            raise Unrunnable(f"its mocks cannot be used: {from_here(error).rstrip('.')}") from None
        if not script:
            return item
        if "\n" in script:  # The commands themselves, not a file's name.
            return with_setup(item, [f"bash -c {shlex.quote(script)}"])
        self._reading.existing(script, case.folder, case.place)
        # The script may read any file of its case, and fixtures that the cases share.
        for path in children(case.folder):
            if path.name.lower() not in ("graders", "mocks") and not path.is_symlink():
                self._reading.path(path.name, case.folder, case.place)
        item = replace(item, extra={SETUP_READS: from_place(self._plugin.evals, case.place)})
        return with_setup(item, [f'bash "${SUITE_FOLDER}"/{shlex.quote(script)}'])

    def _messages(self, case: Case, name: str) -> list[dict[str, str]]:
        """What was said in a Claude Code transcript, with a speaker's messages in a row joined."""
        path = self._reading.existing(name, case.folder, case.place)
        messages: list[dict[str, str]] = []
        for line in as_list(read_document(path)):
            message = field(line, "message") or line
            role, parts = field(message, "role"), as_list(field(message, "content"))
            if any(field(part, "type") in ("tool_use", "tool_result") for part in parts):
                self._reading.warn(f"{path}: only its text is used, not its tool calls.")
            text = "\n\n".join(filter(None, map(_text, parts)))
            if text and messages and messages[-1]["role"] == role:
                messages[-1]["content"] += f"\n\n{text}"
            elif text and role in ("user", "assistant"):
                messages.append({"role": role, "content": text})
        return messages


def _text(part: Any) -> str:
    return part if isinstance(part, str) else text_of(field(part, "text"))
