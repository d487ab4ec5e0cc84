"""Settings from each skillopt.yaml down to a suite, the nearer beating the farther, and then from flags."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import ValidationError

from pytest_skillopt.core import limits
from pytest_skillopt.core.errors import InputError, nearest
from pytest_skillopt.core.paths import relative
from pytest_skillopt.core.settings import Settings
from pytest_skillopt.core.types import Place
from pytest_skillopt.formats.paths import confined, named, project_root
from pytest_skillopt.formats.values import Record, as_list, as_text, field, fold, plain
from pytest_skillopt.formats.yaml_text import parse_yaml
from pytest_skillopt.skills.embedded import file_of, name_in
from pytest_skillopt.suites import upstream
from pytest_skillopt.suites.check_specs import parse_checks
from pytest_skillopt.suites.files import read_document
from pytest_skillopt.suites.layout import skill_in, skills_under
from pytest_skillopt.suites.problems import Problems, refuse
from pytest_skillopt.suites.splits import shares_of
from pytest_skillopt.suites.upstream import Entry, Layer

CONFIG_FILE = "skillopt.yaml"
_TYPES = {
    f"{section}.{key}": get_origin(about.annotation)
    for section, keys in Settings()
    for key, about in type(keys).model_fields.items()
}
KNOWN_KEYS = list(_TYPES)
_PATH_KEYS = ("env.skill_init", "env.data_path", "env.split_dir", "env.data_root", "env.data_dirs")
_NAMES_ITEMS = {"env.data_path", "env.split_dir"}
_BY_SPELLING = {fold(key): key for key in (*upstream.KEYS, *KNOWN_KEYS)}
#: SkillOpt also takes keys with no section.
_BY_FLAT_NAME = {fold(key.partition(".")[2]): key for key in (*upstream.KEYS, *reversed(KNOWN_KEYS))} | {
    fold(name): key for name, key in upstream.FLAT_NAMES.items()
}


def config_in(folder: Path) -> Path | None:
    return named(folder, (CONFIG_FILE, "skillopt.yml"))


def configs_for(folder: Path) -> list[Path]:
    """The files that hold for a suite, from the project's root down to its own."""
    project = project_root(folder)
    above = [parent for parent in reversed(folder.resolve().parents) if parent.is_relative_to(project)]
    return list(filter(None, map(config_in, (*above, folder))))


def has_own_config(folder: Path) -> bool:
    """Whether its skillopt.yaml makes a suite of it, and does not only hold for the skills below."""
    if not config_in(folder):
        return False
    env = gather_settings(folder, (), Problems(), has_items=True).env
    return bool(skill_in(folder) or env.skill_init or env.data_path or env.split_dir) or not any(skills_under(folder))


def flag_settings(overrides: Sequence[str]) -> Settings:
    """What the flags set, with no file under them."""
    return _with_flags(Layer(), Path.cwd(), overrides, Problems(), {}, upstream.PROVIDERS)


def load_settings(folder: Path, overrides: Sequence[str] = ()) -> Settings:
    """`overrides` are KEY=VALUE texts."""
    problems = Problems()
    settings = gather_settings(folder, overrides, problems)
    refuse(problems.errors)
    return settings


def gather_settings(
    folder: Path,
    overrides: Sequence[str],
    problems: Problems,
    defaults: Mapping[str, Any] | None = None,
    providers: Collection[str] = upstream.PROVIDERS,
    *,
    has_items: bool = False,
) -> Settings:
    """The settings without those that are in error, which go to `problems`.

    A suite's own skill, and its own items if it `has_items`, are nearer than any that a file above it names.
    """
    project, layer = project_root(folder), Layer()
    bases = _Bases(project)
    for path in configs_for(folder):
        with problems.at(str(path)):
            read = bases.read(confined(path.name, path.parent, project, str(path)), ())
            layer.update(read if path.parent == folder else _inherited(read, path.parent, folder, has_items))
    return _with_flags(layer, folder, overrides, problems, defaults or {}, providers)


def _inherited(layer: Layer, above: Path, folder: Path, has_items: bool) -> Layer:
    beaten = {"env.skill_init"} if skill_in(folder) else set()
    if has_items and _NAMES_ITEMS & layer.keys():
        beaten |= {*_NAMES_ITEMS, "env.name", "env.columns"}
    return {key: replace(entry, above=above) for key, entry in layer.items() if key not in beaten}


def _with_flags(
    layer: Layer,
    folder: Path,
    overrides: Sequence[str],
    problems: Problems,
    defaults: Mapping[str, Any],
    providers: Collection[str],
) -> Settings:
    project = project_root(folder)
    for text in overrides:
        with problems.at("--skillopt-set"):
            _put(layer, *_override(text))
    upstream.translate(layer, KNOWN_KEYS, providers, problems)
    values = dict(defaults)
    for key, entry in layer.items():
        with problems.at(entry.source):
            if fold(key) in Settings.model_fields:
                example = next(known for known in KNOWN_KEYS if known.startswith(fold(key)))
                raise ValueError(
                    f"{key} is a section. Put keys under it, such as {example}, with a plain space after each colon"
                )
            if key not in _TYPES:
                raise ValueError(f"unknown key {key!r}. {_suggestion(key)}")
            if entry.value is not None and not (key in _PATH_KEYS and entry.value == ""):
                values[key] = _located(key, entry, folder, project) if key in _PATH_KEYS else _typed(key, entry)
                if key == "agent.other_skills" and entry.above:
                    values[key] = [_seen_from(folder, as_text(name, key), entry.above) for name in values[key]]
    return _validated(values, layer, problems)


def _validated(values: dict[str, Any], layer: Layer, problems: Problems) -> Settings:
    nested: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        nested.setdefault(section, {})[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        bad = {".".join(map(str, problem["loc"][:2])): problem["msg"] for problem in error.errors()}
    for key, message in bad.items():
        source = layer[key].source if key in layer else CONFIG_FILE
        shown = f" is {str(values[key])[:80]!r}." if key in values else ":"
        problems.errors.append(f"{source}: {key}{shown} {message.rstrip('.')}.")
    rest = {key: value for key, value in values.items() if key not in bad}
    return _validated(rest, layer, problems) if len(rest) < len(values) else Settings()


def _typed(key: str, entry: Entry) -> Any:
    """Scalars stay text, and the key's own type decides what they mean."""
    value = entry.value
    if key == "env.checks":
        checks = parse_checks(value, Place(entry.source))
        return [{"type": c.type, "value": c.value, **c.options, "weight": c.weight, "skip": c.skip} for c in checks]
    if key == "env.split_ratio":
        ratio = ":".join(as_text(share, key) for share in as_list(value))
        return ratio if ratio and shares_of(ratio) else ""
    if isinstance(value, dict | list):
        return plain(value)
    if _TYPES[key] in (list, tuple):
        return [part.strip() for part in as_text(value).split(",") if part.strip()]
    return as_text(value).lower() if _TYPES[key] is Literal else as_text(value)


def _located(key: str, entry: Entry, folder: Path, project: Path) -> str | list[str]:
    """Paths as seen from the suite. SkillOpt's are relative to a folder above the config, so those are tried too."""
    start = entry.file.parent if entry.file else Path.cwd()
    above = [parent for parent in start.parents if entry.file and parent.is_relative_to(project)]
    home, found = entry.above or folder, []
    for name in (as_text(each, key).replace("\\", "/") for each in as_list(entry.value)):
        base = next((base for base in (home, start, *above) if os.path.lexists(file_of(base / name))), home)
        if entry.file and name_in(Path(name)):  # Its file may be a link.
            confined(file_of(Path(name)), base, project, entry.source)
        # A flag is the user's own word, so it may point anywhere.
        path = confined(name, base, project, entry.source) if entry.file else base / os.path.expanduser(name)  # noqa: PTH111
        found.append(name if base == folder and not name.startswith("~") else relative(path, folder.resolve()))
    return found[0] if len(found) == 1 and _TYPES[key] is not list else found


def _seen_from(folder: Path, name: str, above: Path) -> str:
    return name if Path(name).expanduser().is_absolute() else Path(relative(above / name, folder.resolve())).as_posix()


def _suggestion(key: str) -> str:
    elsewhere = [known for known in KNOWN_KEYS if known.partition(".")[2] == key.rpartition(".")[2]]
    return f"Did you mean {elsewhere[0]!r}?" if elsewhere else nearest(key, KNOWN_KEYS)


def _put(layer: Layer, written: str, entry: Entry) -> None:
    key = (_BY_SPELLING if "." in written else _BY_FLAT_NAME).get(fold(written), written)
    outer, _, inner = key.rpartition(".")
    if _TYPES.get(outer) is dict:  # One entry of a mapping, as in env.columns.prompt=text.
        earlier = layer[outer].value if outer in layer and isinstance(layer[outer].value, dict) else {}
        key, entry = outer, replace(entry, value={**earlier, inner: entry.value})
    layer.pop(key, None)
    layer[key] = entry


class _Bases:
    """Reads a config over its bases. Each file is read once, however many lead to it."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._layers: dict[Path, Layer] = {}

    def read(self, path: Path, including: tuple[Path, ...]) -> Layer:
        if path in including:
            raise InputError(f"{including[-1]}: _base_ leads back to {path}. Remove the loop.")
        if len(including) > limits.INCLUDE_DEPTH:
            raise InputError(f"{including[-1]}: _base_ goes past the limit of {limits.INCLUDE_DEPTH} files. Join some.")
        if path not in self._layers:
            self._layers[path] = self._layer(path, including)
        return self._layers[path]

    def _layer(self, path: Path, including: tuple[Path, ...]) -> Layer:
        document = read_document(path) or Record()
        if not isinstance(document, Record):
            raise InputError(f"{path}:1: this is not a config. Write sections such as `model:` and `train:`.")
        layer = Layer()
        for base in as_list(field(document, "_base_")):
            where = _source(path, document, "_base_")
            target = confined(as_text(base, "_base_"), path.parent, self._project, where)
            if not target.is_file():
                raise InputError(f"{where}: _base_ names {base}, which is no file. Correct the path.")
            layer.update(self.read(target, (*including, path)))
        for name, value in document.items():
            if fold(name) in Settings.model_fields and isinstance(value, Record):
                for key, inner in value.items():
                    _put(layer, f"{fold(name)}.{key}", Entry(inner, _source(path, value, key), path))
            elif fold(name) != "base" and value is not None:
                _put(layer, name, Entry(value, _source(path, document, name), path))
        return layer


def _source(path: Path, record: Record, key: str) -> str:
    return str(Place(str(path), (record.key_lines or {}).get(key, record.line)))


def _override(text: str) -> tuple[str, Entry]:
    key, equals, value = (part.strip() for part in text.partition("="))
    source = f"--skillopt-set {key}"
    if not equals:
        raise InputError(f"{source}: write KEY=VALUE, such as train.num_epochs=2.")
    if value.startswith(("[", "{")):
        return key, Entry(parse_yaml(value, Place(source))[0][0], source)
    return key, Entry(None if value == "null" else value, source)
