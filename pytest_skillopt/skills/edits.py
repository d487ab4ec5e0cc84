"""Applying edits to a skill's body and files. An edit applies whole or changes nothing."""

from __future__ import annotations

import difflib
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_skillopt.core.decoding import readable
from pytest_skillopt.core.types import Edit, Skill, SkillKind
from pytest_skillopt.skills.description import Description
from pytest_skillopt.skills.document import changed_files, document, parse_skill, with_file

CREATE, REMOVE = "create", "remove"
OPS = ("append", "insert_after", "replace", "delete", CREATE, REMOVE)
#: Not offered to the optimizer: it alone may write the slow-update region.
SLOW_UPDATE = "slow_update"
SLOW_START, SLOW_END = "<!-- SLOW_UPDATE_START -->", "<!-- SLOW_UPDATE_END -->"
_SLOW = re.compile(f"{SLOW_START}(.*?){SLOW_END}", re.DOTALL)
_PROTECTED = re.compile(r"<!-- (SLOW_UPDATE|FROZEN)_START -->.*?(?:<!-- \1_END -->|\Z)", re.DOTALL)
_MARKER = re.compile(r"<!-- (?:SLOW_UPDATE|FROZEN)_(?:START|END) -->")
#: Between the paragraphs and list items of a text.
_POINT_BREAK = re.compile(r"\n{2,}|\n(?=(?:[-*+]|\d+[.)])\s)")
#: A part of a path that every system can hold, and that needs no quoting in a link or a command.
_PLAIN_NAME = re.compile(r"(?!(?i:con|prn|aux|nul|com\d|lpt\d|_up_)(?:\.|$))\w(?:[\w.-]{0,78}\w)?")
MOST_PATH_CHARS = 160
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)]|\|)\s")


@dataclass(frozen=True)
class EditReport:
    edit: Edit
    applied: bool
    reason: str = ""


class _Refused(Exception):
    pass


def apply_edits(skill: Skill, edits: Iterable[Edit]) -> tuple[Skill, list[EditReport]]:
    reports = []
    for edit in edits:
        try:
            skill = _apply(skill, edit)
            reports.append(EditReport(edit, True))
        except _Refused as refusal:
            reports.append(EditReport(edit, False, str(refusal)))
    return skill, reports


def rewriting(skill: Skill, text: str) -> Edit:
    """The edit that makes the text the skill's body. The blank lines round the body stay, and new frontmatter goes."""
    body = parse_skill(text).body.strip("\n")
    if not skill.body.strip():
        return Edit("append", content=body)
    lead = skill.body[: -len(skill.body.lstrip("\n"))]
    tail = skill.body[len(skill.body.rstrip("\n")) :]
    return Edit("replace", skill.body, lead + body + tail)


def slow_guidance(skill: Skill) -> str:
    match = _SLOW.search(skill.body)
    return match[1].strip() if match else ""


def without_repeats(guidance: str, skill: Skill) -> str:
    """The points of the guidance that the rest of the skill does not already make."""
    rest = f"\n{_SLOW.sub('', skill.body)}\n"
    return "\n".join(point for point in _POINT_BREAK.split(guidance.strip()) if f"\n{point.strip()}\n" not in rest)


def file_named(text: str) -> str:
    """The value for `Edit.file`, from a path as a model may write it."""
    name = posixpath.normpath(text.strip().replace("\\", "/"))
    return "" if name.lower() in (".", "skill.md") else name


def _apply(skill: Skill, edit: Edit) -> Skill:
    if not edit.file:
        if edit.op in (CREATE, REMOVE):
            raise _Refused(f"{edit.op} needs a file other than the skill's own")
        return _apply_to_body(skill, edit)
    if isinstance(skill, Description):
        raise _Refused("only the description is being trained")
    if edit.op == CREATE and edit.file not in skill.files:
        _require_new_name(skill, edit.file)
        return with_file(skill, edit.file, _new_content(edit))
    if edit.file not in skill.files:
        raise _Refused(f"{edit.file} is not one of the skill's files")
    if edit.file in skill.shared or edit.file.startswith("../"):
        raise _Refused(f"{edit.file} lies outside the skill's folder, where other skills may need it as it is")
    try:
        before = document(skill, edit.file)
    except ValueError:
        raise _Refused(f"{edit.file} is not a text file") from None
    if edit.op in (CREATE, REMOVE):
        return _with_whole_file(skill, edit, before.body)
    after = _apply_to_body(before, edit)
    try:
        data = after.text.encode(after.encoding)
    except UnicodeEncodeError:
        raise _Refused(f"it adds a character that the file's encoding, {after.encoding}, cannot hold") from None
    return with_file(skill, edit.file, data)


def _with_whole_file(skill: Skill, edit: Edit, before: str) -> Skill:
    data = _new_content(edit) if edit.op == CREATE else None
    if _MARKER.search(before):
        raise _Refused("it touches a frozen or slow-update region")
    if (data or b"") == skill.files[edit.file]:
        raise _Refused("it changes nothing")
    return with_file(skill, edit.file, data)


def _require_new_name(skill: Skill, name: str) -> None:
    if skill.kind is SkillKind.EMBEDDED:
        raise _Refused("a prompt inside code has no files")
    parts = name.split("/")
    if not parts[0] or ".." in parts:
        raise _Refused(f"{name} lies outside the skill's folder")
    if len(name) > MOST_PATH_CHARS or not all(map(_PLAIN_NAME.fullmatch, parts)):
        raise _Refused(f"{name!r} is not a plain, short path of letters, digits, dots and dashes")
    for other in (*skill.files, "SKILL.md"):
        # The two must part ways at some point, on a system that ignores case too.
        pairs = zip(parts, other.split("/"), strict=False)
        ours, theirs = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
        if ours.casefold() == theirs.casefold():
            raise _Refused(f"{name} clashes with {other}")


def _new_content(edit: Edit) -> bytes:
    text = edit.content.replace("\r\n", "\n")
    if not text.strip():
        raise _Refused("it has no content")
    if "\0" in text or _MARKER.search(text):
        raise _Refused("it holds a NUL or a region marker")
    return (text.removesuffix("\n") + "\n").encode(errors="replace")


def _apply_to_body(skill: Skill, edit: Edit) -> Skill:
    before = skill.body
    after = _edited(before, edit.op, edit.target.replace("\r\n", "\n"), edit.content.replace("\r\n", "\n"))
    if after == before:
        raise _Refused("it changes nothing")
    if not after.strip():
        raise _Refused("it leaves the skill empty")
    if _protected(after, edit.op) != _protected(before, edit.op):
        raise _Refused("it touches a frozen or slow-update region")
    edited = skill.with_body(after)
    if parse_skill(edited.text).frontmatter != edited.frontmatter:
        raise _Refused("it would change the frontmatter")
    return edited


def _protected(body: str, op: str) -> tuple[list[str], list[str]]:
    if op == SLOW_UPDATE:
        body = _SLOW.sub("", body)
    return [match[0].rstrip() for match in _PROTECTED.finditer(body)], _MARKER.findall(body)


def _edited(body: str, op: str, target: str, content: str) -> str:
    if op == SLOW_UPDATE:
        if _MARKER.search(content):
            raise _Refused("it holds a region marker")
        region = f"{SLOW_START}\n{content.strip()}\n{SLOW_END}"
        return _SLOW.sub(lambda _: region, body, 1) if _SLOW.search(body) else _insert(body, len(body), region)
    if op not in OPS:
        raise _Refused(f"{op!r} is not one of {', '.join(OPS)}")
    if op in ("append", "insert_after"):
        return _insert(body, _insertion_point(body, op, target, content), content.strip("\n"))
    start, end = _locate(body, target)
    if op == "replace":
        return body[:start] + content + body[end:]
    whole_lines = body[start - 1 : start] in ("", "\n") and body[end : end + 1] == "\n" and body[end - 1] != "\n"
    return body[:start] + body[end + whole_lines :]


def _insertion_point(body: str, op: str, target: str, content: str) -> int:
    if not content.strip():
        raise _Refused("it has no content")
    if f"\n{content.strip()}\n" in f"\n{body}\n":
        raise _Refused("the skill already says this")
    if op == "append":
        slow = _SLOW.search(body)
        return slow.start() if slow and not body[slow.end() :].strip() else len(body)
    line_end = body.find("\n", _locate(body, target)[1] - 1)
    return len(body) if line_end < 0 else line_end + 1


def _insert(body: str, at: int, content: str) -> str:
    """Put content on lines of its own: close up in a list or table, else as a paragraph."""
    head = body[:at].rstrip("\n")
    gap = body[len(head) : at][1:]
    if head:
        in_list = _LIST_ITEM.match(head.rpartition("\n")[2]) and _LIST_ITEM.match(content)
        head += "\n" if in_list else "\n\n"
    return f"{head}{content}\n{gap}{body[at:]}" if body[at:] else f"{head}{content}\n"


def _locate(body: str, target: str) -> tuple[int, int]:
    if not target.strip():
        raise _Refused("it names no target")
    if target == body:
        return 0, len(body)
    # Models often re-wrap the text that they quote.
    for pattern in (re.escape(target), r"\s+".join(map(re.escape, target.split()))):
        spans = [match.span(1) for match in re.finditer(f"(?=({pattern}))", body)]  # Overlapping ones too.
        if len(spans) == 1:
            return spans[0]
        if spans:
            raise _Refused(f"its target stands {len(spans)} times in the skill")
    raise _Refused("its target is not in the skill")


def edits_between(before: str, after: str) -> list[Edit]:
    """A rewrite as separate replacements, so that each can be guarded and taken out alone."""
    if not before.strip():
        return [Edit("append", content=after)]
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    edits, current = [], before
    # From the bottom up, the lines above a hunk are still the old ones and can anchor it.
    for tag, first, last, new_first, new_last in reversed(difflib.SequenceMatcher(None, old, new, False).get_opcodes()):
        if tag == "equal":
            continue
        start, end = len("".join(old[:first])), len("".join(old[:last]))
        low, high = start, end
        while not _is_anchor(current[low:high], current) and high - low < len(current):
            if low:
                low = current.rfind("\n", 0, low - 1) + 1
            else:
                high = current.find("\n", high) + 1 or len(current)
        content = current[low:start] + "".join(new[new_first:new_last]) + current[end:high]
        edits.append(Edit("replace", current[low:high], content))
        current = current[:low] + content + current[high:]
    return edits


def _is_anchor(text: str, body: str) -> bool:
    return bool(text.strip()) and body.find(text) == body.rfind(text)


def unified_diff(before: Skill, after: Skill, name: str) -> str:
    """The change to every file, for reading. `name` is that of the skill's own file."""
    parts = [_file_diff(before.text, after.text, name)]
    for file in changed_files(before, after):
        old, new = ((readable(skill.files[file]) or "") if file in skill.files else None for skill in (before, after))
        parts.append(_file_diff(old, new, file))
    return "".join(parts)


def patch(before: Skill, after: Skill, name: str) -> bytes:
    """What `git apply` and `patch -p1` take, run in the skill's folder. Each file keeps its own encoding."""
    versions: dict[str, tuple[bytes | None, bytes | None]] = {name: (before.encode(), after.encode())}
    for file in changed_files(before, after):
        versions[file] = before.files.get(file), after.files.get(file)
    parts = []
    for file, both in versions.items():
        # Latin-1 maps bytes to characters one to one.
        old, new = (None if data is None else data.decode("latin-1") for data in both)
        parts.append(_file_diff(old, new, file.encode().decode("latin-1")))
    return "".join(parts).encode("latin-1")


def _file_diff(before: str | None, after: str | None, name: str) -> str:
    """None stands for no file."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text or "") for text in (before, after))
    end = "\t" if " " in name else ""  # It marks where such a name ends.
    source = "/dev/null" if before is None else f"a/{name}{end}"
    result = "/dev/null" if after is None else f"b/{name}{end}"
    lines = difflib.unified_diff(old, new, source, result)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
