"""A Harbor task as an item. It runs where this machine can stand in for its container, and is skipped otherwise."""

from __future__ import annotations

import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_skillopt.checks.scripts.container_paths import relocated, relocated_file
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.settings.agent import AgentSettings
from pytest_skillopt.core.text import digest
from pytest_skillopt.core.types import Check, Item, Place
from pytest_skillopt.formats.paths import children, named, project_root, subfolders
from pytest_skillopt.formats.values import Record, as_number, field, mark_read, text_at
from pytest_skillopt.importers.foreign import needing_exec
from pytest_skillopt.importers.harbor.needs import Image, read_image, script_needs
from pytest_skillopt.suites.attachments import Attachments, MissingFile
from pytest_skillopt.suites.items import NOT_RUN, Ids
from pytest_skillopt.suites.layout import Layout, skill_in
from pytest_skillopt.suites.problems import Problems
from pytest_skillopt.suites.reading import Reading

_CANARY = re.compile(r"(?i)\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*\n)+")
_TASK_HOMES = ("", "tasks", "evals", "evals/tasks", "evals/harbor")
#: Where tasks usually keep files, whether or not their Dockerfile says so.
_USUAL_FOLDERS = ("/app", "/root", "/workspace", "/data", "/output", "/outputs")
_SYSTEM_FOLDERS = ("/bin", "/etc", "/lib", "/logs", "/opt", "/tests", "/tmp", "/usr", "/var")
#: A task's own code names the container's folders too. Its data is left as it is.
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs")
_ENVIRONMENT_NEEDS = {"gpus": "a GPU", "tpu": "a TPU", "mcp_servers": "MCP servers", "healthcheck": "a running service"}


def _is_task(folder: Path) -> bool:
    return (folder / "task.toml").is_file() and ((folder / "instruction.md").is_file() or (folder / "steps").is_dir())


def _tasks(folder: Path) -> list[Path]:
    if _is_task(folder):
        return [folder]
    return [task for home in _TASK_HOMES for task in subfolders(folder / home) if _is_task(task)]


def _own_skills(task: Path) -> list[Path]:
    return list(filter(None, map(skill_in, children(task / "environment/skills"))))


class HarborReader(Layout):
    name = "harbor"
    foreign = True
    defaults: Mapping[str, Any] = {"agent.tools": [*AgentSettings().tools, "run"]}

    def claims(self, folder: Path) -> bool:
        return bool(_tasks(folder)) if skill_in(folder) else _is_task(folder) and bool(_own_skills(folder))

    def chosen_by(self, folder: Path, settings: Settings) -> bool:
        return _is_task(folder) or bool(settings.env.skill_init and _tasks(folder))

    def items_file(self, folder: Path) -> Path | None:
        return next((task / "task.toml" for task in _tasks(folder)), None)

    def skill_for(self, folder: Path) -> Path | None:
        return next(iter(_own_skills(folder)), None)

    def gather(self, folder: Path, settings: Settings, problems: Problems) -> Mapping[str, Sequence[Item]]:
        reading, ids = Reading(project_root(folder), problems), Ids()
        skill = folder / settings.env.skill_init if settings.env.skill_init else skill_in(folder)
        items = []
        for task in _tasks(folder):
            with problems.at(str(task / "task.toml")):
                items.append(_Task(task, reading, skill or self.skill_for(folder)).item(ids.named(task.name)))
        reading.name_unused_keys()
        return {"all": items}


def _records(value: Any) -> Any:
    if isinstance(value, dict):
        return Record((key, _records(inner)) for key, inner in value.items())
    return [_records(inner) for inner in value] if isinstance(value, list) else value


class _Task:
    def __init__(self, folder: Path, reading: Reading, skill: Path | None) -> None:
        self._folder, self._reading, self._skill = folder, reading, skill
        self._place = Place(str(folder / "task.toml"), 1)
        try:
            self._config = _records(tomllib.loads(self._text("task.toml")))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{folder / 'task.toml'}: invalid TOML ({error}). Fix the syntax.") from None
        reading.watch(folder / "task.toml", self._config)
        mark_read(self._config, "task", "metadata", "source")  # They describe the task for people.
        self._environment, self._verifier = field(self._config, "environment"), field(self._config, "verifier")

    def _text(self, name: str) -> str:
        path = self._reading.path(name, self._folder, self._place)
        return self._reading.text(path) if path.is_file() else ""

    def item(self, name: str) -> Item:
        image, script = read_image(self._text("environment/Dockerfile")), self._text("tests/test.sh")
        image.workdir = text_at(self._environment, "workdir").rstrip("/") or image.workdir
        instruction = _CANARY.sub("", self._text("instruction.md")).strip()
        folders = self._folders(image)
        timeout = field(self._verifier, "timeout_sec")
        needs = list(dict.fromkeys([*self._config_needs(), *image.needs, *script_needs(script)]))
        needs += [] if script else ["a tests/test.sh"]
        item = Item(name, relocated(instruction, folders) or NOT_RUN, place=self._place)
        try:
            files = {} if needs else self._files(image, folders)
        except MissingFile as missing:
            needs.append(str(missing).removesuffix(" is missing"))
        if needs:
            self._reading.warn(f"{self._folder}: the task needs what only its container has: {', '.join(needs)}.")
            return replace(item, checks=(Check("verifier", skip="the task needs its container"),))
        tests = self._reading.attachments(self._folder).load("tests", self._place)
        options: dict[str, Any] = {
            "folders": folders,
            "made": [relocated(each, folders) for each in image.folders],
            "hash": digest(tests),
        }
        if timeout is not None:
            options["seconds"] = as_number(timeout, '"timeout_sec"')
        self._reading.name_unused_files(self._folder, ignored=[self._skill.parent] if self._skill else [])
        return replace(item, checks=(needing_exec(Check("verifier", "tests/test.sh", options)),), files=files)

    def _config_needs(self) -> Iterator[str]:
        environment = self._environment
        yield from (what for key, what in _ENVIRONMENT_NEEDS.items() if field(environment, key))
        if image := field(environment, "docker_image"):
            yield from read_image(f"FROM {image}").needs
        if field(environment, "os") not in (None, "linux"):
            yield f"the system {field(environment, 'os')}"
        for section in (environment, self._verifier):
            yield from (f"the variable {name}" for name in field(section, "env") or ())
        if field(self._config, "steps"):
            yield "several steps"
        if named(self._folder / "environment", ("docker-compose.yaml", "docker-compose.yml")):
            yield "the services of docker-compose.yaml"

    def _folders(self, image: Image) -> dict[str, str]:
        """The workspace is the working folder. The container's other folders lie in it, under their own names."""
        paths = (*_USUAL_FOLDERS, *image.folders, *(destination for _, destination in image.copies))
        tops = {"/" + path.strip("/").partition("/")[0] for path in paths} - {"/", *_SYSTEM_FOLDERS}
        folders = {top: f".{top}" for top in sorted(tops)}
        return folders if image.workdir == "/" else {**folders, image.workdir: "."}

    def _files(self, image: Image, folders: Mapping[str, str]) -> dict[str, bytes]:
        context = self._folder / "environment"
        attachments, place = self._reading.attachments(context), Place(str(context / "Dockerfile"))
        files: dict[str, bytes] = {}
        if not (context / "Dockerfile").is_file() and context.is_dir():
            image.copies.append((".", image.workdir))
        for source, destination in image.copies:
            if posixpath.normpath(source).partition("/")[0] == "skills":
                continue
            is_folder = destination.endswith(("/", "/.")) or destination in (*folders, *image.folders)
            for path in self._sources(source, context, place):
                into = posixpath.join(destination, path.name) if is_folder and path.is_file() else destination
                if relocated(into, folders).startswith("/") and into != "/":
                    raise MissingFile(f"a file at {into}")
                files |= attachments.placed(path.relative_to(context).as_posix(), relocated(into, folders), place)
        kept = {name: data for name, data in files.items() if name != "Dockerfile" and not name.startswith("skills/")}
        scripts = {name: relocated_file(data, folders) for name, data in kept.items() if name.endswith(_SCRIPTS)}
        return kept | scripts | self._other_skills(attachments, place)

    def _sources(self, source: str, context: Path, place: Place) -> list[Path]:
        if "*" not in source:
            return [context / source]
        matching = self._reading.includes.matching(source, context, place)
        return [context / path.relative_to(context.resolve()) for path in matching]

    def _other_skills(self, attachments: Attachments, place: Place) -> dict[str, bytes]:
        others = [skill.parent.name for skill in _own_skills(self._folder) if skill != self._skill]
        if others:
            self._reading.warn(
                f"{self._folder}: one skill is under test, and {', '.join(others)} are only files in skills/. "
                "Set env.skill_init to test another."
            )
        return attachments.load([f"skills/{name}" for name in others], place)
