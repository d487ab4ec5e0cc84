"""baseline.json: a skill and its result on each item, one line apiece so that changes read well in a diff."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from pytest_skillopt.core.atomic import write_atomically
from pytest_skillopt.core.errors import InputError
from pytest_skillopt.core.types import Item, Skill
from pytest_skillopt.evidence.tally import Tally
from pytest_skillopt.formats.paths import project_root
from pytest_skillopt.formats.text import read_text
from pytest_skillopt.runs.folder import Prediction
from pytest_skillopt.skills.document import parse_skill
from pytest_skillopt.skills.references import is_document

BASELINE_FILE, FORMAT = "baseline.json", 3
#: Beside the skills whose folders are shipped. It has a folder for each of their baselines.
BASELINES = ".baselines"
#: The most of a skill's files that a baseline holds in full. It names the others by their ids.
STORED_BYTES = 32 * 1024
_RECORD_AGAIN = "Restore it from git, or write it again with --skillopt-record."


HASH_CHARS = 12


def item_hash(item: Item) -> str:
    return item.fingerprint[:HASH_CHARS]


def baseline_of(suite: Path) -> Path:
    """Where a suite's baseline lies or, if it has none, where a new one goes."""
    inside, beside = suite / BASELINE_FILE, suite.parent / BASELINES / suite.name / BASELINE_FILE
    return beside if not inside.exists() and (beside.exists() or _is_shipped(suite)) else inside


def _is_shipped(folder: Path) -> bool:
    """Whether it is laid out as a skill that installers copy whole, and its project has room beside it."""
    if not (folder / "SKILL.md").is_file():
        return False
    place = folder.resolve().relative_to(project_root(folder))
    return bool(place.parts) and ("skills" in place.parts[:-1] or (folder / "evals").is_dir())


def file_ids(data: bytes) -> list[str]:
    """What git calls the file: as it is and, since a checkout may change line endings, with plain ones."""
    forms = dict.fromkeys([data, data if b"\0" in data else data.replace(b"\r\n", b"\n")])
    return [hashlib.sha1(b"blob %d\0%b" % (len(form), form), usedforsecurity=False).hexdigest() for form in forms]


@dataclass(frozen=True)
class Baseline:
    """The skill that another is compared with, and any results that were stored for it."""

    #: Where it came from, in words.
    source: str
    skill: Skill
    #: The splits that `hashes` covers in full. Empty if the items of that time are unknown.
    splits: tuple[str, ...] = ()
    #: The items as they were, by id.
    hashes: Mapping[str, str] = field(default_factory=dict)
    #: Stored results, by item id. The skill is run on any item that has none.
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    #: The target and grader that gave the stored results.
    models: Mapping[str, str] = field(default_factory=dict)
    #: The answers behind the stored results, where a run kept them.
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    #: The `model` and `agent` keys that the suite's files set at that time. None if they are unknown.
    settings: Mapping[str, Mapping[str, Any]] | None = None
    #: The skill was trained on this suite, so only the test split is new to it.
    trained: bool = False
    #: The ids of the items that it was trained on, if the suite's author did not split it.
    trained_on: tuple[str, ...] = ()
    #: The descriptions of the skills that it competed with, by name. None if they are unknown.
    rivals: Mapping[str, str] | None = None
    #: It has all of the skill's files. Format 1 held only those inside the folder that the skill named.
    whole: bool = True
    #: The `file_ids` of the files that `skill` lacks until they are found.
    file_ids: Mapping[str, list[str]] = field(default_factory=dict)


class _Item(BaseModel):
    hash: str
    passed: NonNegativeInt
    runs: NonNegativeInt
    soft: float = Field(ge=0, le=1)
    checks: list[NonNegativeInt | None]
    tokens: float | None = Field(None, ge=0, allow_inf_nan=False)
    turns: float | None = Field(None, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if not all(self.passed <= passes <= self.runs for passes in (self.passed, *self.checks) if passes is not None):
            raise ValueError("its counts of passes and runs do not add up")
        return self


class _Document(BaseModel):
    format: int
    models: dict[str, str]
    settings: dict[str, dict[str, Any]] | None = None
    trained: bool = False
    trained_on: list[str] = []
    other_skills: dict[str, str] | None = None
    splits: list[str]
    skill: list[str]
    #: Lines of text, or base64 for anything else.
    files: dict[str, list[str] | str] = {}
    file_ids: dict[str, list[Annotated[str, Field(pattern="^[0-9a-f]{40}$")]]] = {}
    items: dict[str, _Item]


def read_baseline(path: Path) -> Baseline:
    try:
        document = _Document.model_validate(_parse(path))
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}. {_RECORD_AGAIN}") from None
    skill = parse_skill("".join(document.skill))
    for name in (*document.files, *document.file_ids):
        _require_inside(path, name)
    files = {name: _contents(path, name, stored) for name, stored in document.files.items()}
    items = document.items.items()
    # Results from a model that is not named say nothing of this one.
    scored = [(key, item) for key, item in items if item.runs and "target" in document.models]
    return Baseline(
        str(path),
        Skill(skill.body, skill.frontmatter, skill.newline, files=files),
        tuple(document.splits),
        {key: item.hash for key, item in items},
        {
            key: Tally(item.runs, item.passed, tuple(item.checks), item.soft, item.tokens, item.turns)
            for key, item in scored
        },
        document.models,
        settings=document.settings,
        trained=document.trained,
        trained_on=tuple(document.trained_on),
        rivals=document.other_skills,
        whole=document.format > 1,
        file_ids=document.file_ids,
    )


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        problem = "it holds a merge conflict" if re.search(r"^<{7}", text, re.MULTILINE) else f"invalid JSON ({error})"
        raise InputError(f"{path}: {problem}. {_RECORD_AGAIN}") from None
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(f"{path}: this is not a baseline. Move it away, or name one with --skillopt-baseline.")
    if str(document["format"]) not in map(str, range(1, FORMAT + 1)):
        raise InputError(
            f"{path} has format {document['format']!r} and this release reads {FORMAT}. Upgrade pytest-skillopt."
        )
    return document


def _require_inside(path: Path, name: str) -> None:
    # Agents write these files out. A leading ../ is moved inside the skill's folder then, and nothing else is.
    if re.match(r"[/\\]|\w:", name) or ".." in PurePosixPath(re.sub(r"^(\.\./)+", "", name).replace("\\", "/")).parts:
        raise InputError(f"{path}: the file {name!r} lies outside the skill's folder. {_RECORD_AGAIN}")


def _contents(path: Path, name: str, stored: list[str] | str) -> bytes:
    try:
        return base64.b64decode(stored, validate=True) if isinstance(stored, str) else "".join(stored).encode()
    except ValueError:
        raise InputError(f"{path}: the file {name!r} is damaged. {_RECORD_AGAIN}") from None


def require_replaceable(path: Path) -> None:
    """Recording may replace a baseline, even a damaged one, but never a file of another kind."""
    if path.is_dir():
        raise InputError(f"{path} is a folder, so no baseline can be recorded there. Move it away.")
    if path.is_file():
        try:
            json.loads(read_text(path))
        except (ValueError, RecursionError, InputError):
            return
        _parse(path)


def write_baseline(path: Path, baseline: Baseline) -> None:
    write_atomically(path.resolve(), encoded(baseline))


def encoded(baseline: Baseline) -> bytes:
    """Nothing in it depends on the time, so recording the same results changes no byte."""
    items = (f"{_json(key)}: {_json(_item(baseline, key))}" for key in sorted(baseline.hashes))
    held = _small_enough(baseline.skill.files) if baseline.whole else baseline.skill.files
    files = (f"{_json(name)}: {_stored(data)}" for name, data in sorted(held.items()))
    ids = {
        **baseline.file_ids,
        **{name: file_ids(data) for name, data in baseline.skill.files.items() if name not in held},
    }
    fields = [f'"format": {FORMAT if baseline.whole else 1}', f'"models": {_json(dict(baseline.models))}']
    if baseline.settings is not None:
        fields.append(f'"settings": {_json(dict(baseline.settings))}')
    if baseline.trained:
        fields.append('"trained": true')
    if baseline.trained_on:
        fields.append(f'"trained_on": {_block("[]", map(_json, sorted(baseline.trained_on)))}')
    if baseline.rivals:
        rivals = (f"{_json(name)}: {_json(text)}" for name, text in sorted(baseline.rivals.items()))
        fields.append(f'"other_skills": {_block("{}", rivals)}')
    fields += [f'"splits": {_json(baseline.splits)}', f'"skill": {_lines(baseline.skill.text)}']
    if held:
        fields.append(f'"files": {_block("{}", files)}')
    if ids:
        named = (f"{_json(name)}: {_json(ids[name])}" for name in sorted(ids))
        fields.append(f'"file_ids": {_block("{}", named)}')
    fields.append(f'"items": {_block("{}", items)}')
    return (_block("{}", fields) + "\n").encode(errors="replace")


def _small_enough(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """All of them, or else such documents as fit: those are what is edited between commits."""
    if sum(map(len, files.values())) <= STORED_BYTES:
        return dict(files)
    held, room = {}, STORED_BYTES
    for name in sorted(filter(is_document, files), key=lambda name: (len(files[name]), name)):
        if len(files[name]) <= room:
            held[name], room = files[name], room - len(files[name])
    return held


def _item(baseline: Baseline, key: str) -> Mapping[str, object]:
    tally = baseline.tallies.get(key, Tally(0, 0, ()))
    counts = {"passed": tally.passed, "runs": tally.runs, "soft": round(tally.soft, 4), "checks": tally.checks}
    means = {"tokens": tally.tokens and round(tally.tokens), "turns": tally.turns and round(tally.turns, 2)}
    return {**counts, **{name: mean for name, mean in means.items() if mean}, "hash": baseline.hashes[key]}


def _stored(data: bytes) -> str:
    try:
        return _lines(data.decode())
    except UnicodeDecodeError:
        return _json(base64.b64encode(data).decode())


def _lines(text: str) -> str:
    return _block("[]", map(_json, text.splitlines(keepends=True)))


def _block(brackets: str, entries: Iterable[str]) -> str:
    body = ",\n".join(entries).replace("\n", "\n  ")
    return f"{brackets[0]}\n  {body}\n{brackets[1]}" if body else brackets


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
