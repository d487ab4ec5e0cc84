"""Finding promptfoo configs, and reading one as suites: one for each skill that its tests name."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pytest_skillopt.agents.user import USER
from pytest_skillopt.core.errors import InputError, Unrunnable
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.text import slug
from pytest_skillopt.core.types import Item
from pytest_skillopt.formats.javascript_values import OBJECT_TEXT, dump
from pytest_skillopt.formats.paths import children, named, nearby
from pytest_skillopt.formats.values import as_mapping, as_text, field, plain, split_named, text_at
from pytest_skillopt.importers.foreign import IMAGE_SUFFIXES
from pytest_skillopt.importers.promptfoo import simulated
from pytest_skillopt.importers.promptfoo.assertions import Assertions
from pytest_skillopt.importers.promptfoo.cases import FOLDERS, Case, Config
from pytest_skillopt.importers.promptfoo.prompts import Prompts
from pytest_skillopt.importers.promptfoo.references import FILE, is_code, is_file, names_a_skill
from pytest_skillopt.importers.promptfoo.templates import Variables
from pytest_skillopt.suites.attachments import MissingFile
from pytest_skillopt.suites.config import has_own_config
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.items import NO_ASSERTIONS, NOT_RUN, Ids, skipped
from pytest_skillopt.suites.layout import Layout, skill_in, skills_under
from pytest_skillopt.suites.messages import Chat
from pytest_skillopt.suites.problems import Problems

_NAMES = ("promptfooconfig.yaml", "promptfooconfig.yml", "promptfooconfig.json")
_OTHER_NAME = re.compile(r"(?i)(?!\.).*promptfoo.*\.(?:ya?ml|json)")


def configs_in(folder: Path) -> list[Path]:
    """The files that are named like a config, with promptfoo's default first."""
    default = named(folder, _NAMES)
    others = [path for path in children(folder) if path != default and _OTHER_NAME.fullmatch(path.name)]
    return [*([default] if default else []), *filter(is_config, others)]


def config_near(folder: Path) -> Path | None:
    """The config in a folder, or in its evals/ or the like."""
    folders = (folder, *(folder / name for name in FOLDERS))
    default = next(filter(None, (named(each, _NAMES) for each in folders)), None)
    return default or next((path for each in folders for path in configs_in(each)), None)


def is_config(path: Path) -> bool:
    """Whether a file of any name holds a config, as `promptfoo eval -c` takes."""
    if path.suffix.lower() in (".yaml", ".yml", ".json") and path.is_file():
        with suppress(InputError):
            document = read_document(path)
            return bool(field(document, "prompts", "providers") and field(document, "tests", "scenarios"))
    return False


def config_overrides(paths: Sequence[Path]) -> tuple[str, ...]:
    """The settings that choose a config whose path was given, where another would be read by default."""
    if len(paths) == 1 and is_config(paths[0]) and paths[0].name.lower() not in _NAMES:
        return "env.name=promptfoo", f"env.data_path={paths[0]}"
    return ()


class Owners:
    """Which skill's folder each test of a config belongs to."""

    def __init__(self, path: Path, problems: Problems, skill: Path | None = None) -> None:
        self.config = Config(path, problems)
        self.prompts = Prompts(self.config, skill)
        self._found: dict[str, Path | None] = {}

    @cached_property
    def _skills(self) -> list[Path]:
        return list(skills_under(self.config.home))

    @cached_property
    def default(self) -> Path | None:
        config = self.config
        if has_own_config(config.folder):
            return config.folder
        beside = next((folder for folder in (config.folder, config.home) if skill_in(folder)), None)
        only = self._skills[0].parent if not beside and len(self._skills) == 1 else None
        return next(filter(None, map(self._folder_of, self.prompts.skills)), beside or only)

    def _folder_of(self, reference: str) -> Path | None:
        if reference not in self._found:
            name = reference.removeprefix(FILE).replace("\\", "/")
            direct = (Path(os.path.normpath(base / name)) for base in (self.config.folder, self.config.home))
            inside = [path for path in direct if os.path.isfile(path) and path.is_relative_to(self.config.project)]  # noqa: PTH113
            found = inside or [path for path in self._skills if f"/{path.as_posix()}".endswith(f"/{name}")]
            self._found[reference] = found[0].parent if found else None
        return self._found[reference]

    def of(self, case: Case) -> Path | None:
        if reference := next(filter(names_a_skill, case.vars.values()), None):
            return self._folder_of(reference)
        name = field(case.metadata, "skill") or field(case.vars, "skill", "skill_name")
        return (self._folder_of(f"{name}/SKILL.md") if isinstance(name, str) else None) or self.default

    def folders(self) -> list[Path]:
        owners = [self.of(case) for case in self.config.cases] or [self.default]
        if not any(owners) and self.config.problems.errors:  # Somebody has to report them.
            owners = [skill.parent for skill in self._skills[:1]]
        return list(dict.fromkeys(filter(None, owners)))


def suites_of(path: Path) -> list[Path]:
    """Every skill near a config asks this, so a config is read once for as long as it is unchanged."""
    return _owners_at(path, os.lstat(path).st_mtime_ns)


@lru_cache(maxsize=64)
def _owners_at(path: Path, modified: int) -> list[Path]:
    return Owners(path, Problems()).folders()


def config_for(folder: Path) -> Path | None:
    """The config in the folder, or near it if it has tests for the folder's skill."""
    if not skill_in(folder) and not has_own_config(folder):
        return None
    for parent in nearby(folder):
        if (path := config_near(parent)) and (folder in suites_of(path) or (parent == folder and not skill_in(folder))):
            return path
    return None


class PromptfooReader(Layout):
    name = "promptfoo"
    foreign = True

    def claims(self, folder: Path) -> bool:
        return config_for(folder) is not None

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return not skill_in(folder) and config_near(folder) is not None

    def suites_of(self, folder: Path) -> Sequence[Path]:
        path = config_near(folder)
        return suites_of(path) if path else []

    def suites_named_by(self, file: Path) -> Sequence[Path] | None:
        return suites_of(file) if config_overrides([file]) else None

    def items_file(self, folder: Path) -> Path | None:
        return config_for(folder)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        chosen = settings.env.data_path
        path = (folder / chosen).resolve() if chosen else config_for(folder) or config_near(folder)
        if path is None:
            raise ValueError("there is no promptfooconfig.yaml. Add it, or unset env.name")
        skill = folder / settings.env.skill_init if settings.env.skill_init else skill_in(folder)
        owners = Owners(path, problems, skill)
        config = owners.config
        # With no skill of its own, the folder takes every test for the one that env.skill_init names.
        cases = [case for case in config.cases if not skill_in(folder) or owners.of(case) == folder]
        items, splits = _Items(config, owners.prompts, skill, settings), dict[str, list[Item]]()
        for case in cases:
            with problems.at(case.place):
                split = split_named(text_at(case.metadata, "split"))
                splits.setdefault(split or "all", []).append(items.of(case))
        strays = [case for case in config.cases if owners.of(case) is None]
        if strays and len(cases) < len(config.cases):
            problems.warnings.append(
                f"{strays[0].place}: tests that name no skill that exists are left out ({len(strays):,}). "
                "Give each a var with the path of its SKILL.md."
            )
        for other in [] if chosen else configs_in(path.parent):
            if other != path:
                problems.warnings.append(f"{other}: not read, since {path.name} is. Give its path to read it instead.")
        config.reading.name_unused_keys()
        return splits


class _Items:
    def __init__(self, config: Config, prompts: Prompts, skill: Path | None, settings: Settings) -> None:
        self._config, self._prompts, self._skill = config, prompts, skill
        self._allow_missing = settings.env.allow_missing_files
        self._ids = Ids()
        self._env = as_mapping(field(config.document, "env"), "`env`")
        self._unknowable = {"_conversation": "the prompt holds _conversation, the answers to the tests before it"}
        for case in config.cases:
            if name := as_text(case.options["storeOutputAs"]):
                self._unknowable[name] = f"the var {name} is another test's answer (storeOutputAs)"
        if config.cases:
            prompts.name_unset_vars({name for case in config.cases for name in case.vars} | self._unknowable.keys())

    def of(self, case: Case) -> Item:
        values: dict[str, Any] = {}
        files: dict[str, bytes] = {}
        extra = {"metadata": plain(case.metadata)} if case.metadata else {}
        chat, reason = Chat((), case.description or NOT_RUN, "", ""), ""
        try:
            for name, value in case.vars.items():
                values[name] = self._variable(value, case, files)
        except (Unrunnable, MissingFile) as cause:
            reason = str(cause)
        variables = Variables(values, self._env, self._unknowable)
        try:
            if case.simulated_user and not reason:
                system = self._prompts.as_system(case, variables)
                chat, extra[USER] = simulated.conversation(self._config, case, variables, system)
            elif not reason:
                chat = self._chat(case, variables, has_images=bool(files))
        except Unrunnable as cause:
            reason = str(cause)
        item = Item(
            id=self._ids.unique(slug(case.description)) if case.description else self._ids.of(plain(case.vars)),
            prompt=chat.prompt,
            messages=chat.earlier,
            checks=tuple(Assertions(self._config, case, variables, chat.prompt).checks()) or (NO_ASSERTIONS,),
            context=chat.system,
            notes=case.description,
            extra=extra,
            place=case.place,
        )
        return skipped(item, reason) if reason else replace(item, files=files)

    def _chat(self, case: Case, variables: Variables, *, has_images: bool) -> Chat:
        if case.options["transformVars"]:
            raise Unrunnable("the test's transformVars is code, which is not run")
        if case.is_answered:
            raise Unrunnable("the test comes with its answer (providerOutput), so it does not test the skill")
        chat = self._prompts.fill(case, variables, has_images=has_images)
        if OBJECT_TEXT in chat.prompt + chat.system:
            self._config.reading.warn(
                f"{self._config.place.path}: a var that is a mapping is sent as {OBJECT_TEXT}, as promptfoo sends it. "
                "Write {{ name | dump }} to send it as JSON."
            )
        return chat

    def _variable(self, value: Any, case: Case, files: dict[str, bytes]) -> Any:
        """The skill is left out of the prompt, where it would stay in its first version for ever."""
        if names_a_skill(value):
            return ""
        is_package = isinstance(value, str) and value.startswith("package:")
        if not is_file(value) and not is_package:
            return plain(value)
        if is_code(value):
            raise Unrunnable(f"a variable comes from {value}, which is code and is not run")
        config = self._config
        path = config.path_of(value, case.place)
        if not path.exists() and not self._allow_missing:
            raise MissingFile(f"the file {value.removeprefix(FILE)} is missing")
        if not path.exists() or (self._skill and path == self._skill.resolve()):
            return ""
        if path.suffix.lower() in IMAGE_SUFFIXES:
            files.update(config.reading.attachments(config.folder).load(value, case.place))
            return ""
        return self._file_text(path, value)

    def _file_text(self, path: Path, reference: str) -> str:
        if path.suffix.lower() == ".pdf":
            raise Unrunnable(f"a variable comes from {reference}, and PDF files are not read")
        if path.suffix.lower() in (".yaml", ".yml"):
            self._config.reading.require_public(path)
            return dump(self._config.read(path))
        try:
            return self._config.reading.text(path).strip()
        except InputError as error:
            if path.suffix.lower() in (".txt", ".md", ".json", ".csv"):
                raise
            raise Unrunnable(f"a variable comes from {reference}, which is not text") from error
