"""Cutting a skill into parts that can be taken away: the rules of its body and of the text files that it links."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from pytest_skillopt.core.text import one_line
from pytest_skillopt.core.types import Skill
from pytest_skillopt.skills.document import document as file_of
from pytest_skillopt.skills.outline import LINE, MARKS, Rule, rules_in
from pytest_skillopt.skills.references import readable_references

BYTES_A_TOKEN = 4
TITLE_CHARS = 60

_PROSE = (".md", ".markdown", ".mdx", ".txt")


def tokens_in(text: str) -> int:
    """An estimate, since every model has its own tokenizer."""
    return math.ceil(len(text.strip().encode(errors="replace")) / BYTES_A_TOKEN)


@dataclass(frozen=True)
class Part:
    #: Its path within the skill's folder, or "" for the skill's own body.
    file: str
    title: str
    #: Its first and last line in the file, counted from 1.
    lines: tuple[int, int] = (0, 0)
    #: As it is shown, with any heading of its own.
    text: str = ""
    #: Without that heading.
    rule: str = ""
    #: The characters of the file's body that go with it.
    span: tuple[int, int] = (0, 0)
    is_code: bool = False

    @property
    def tokens(self) -> int:
        return tokens_in(self.rule)


def documents(skill: Skill) -> dict[str, Skill]:
    """The skill's body under "", then each linked text file. Any of them may open with frontmatter."""
    return {name: file_of(skill, name) for name in ("", *readable_references(skill))}


def skill_tokens(skill: Skill) -> int:
    return sum(tokens_in(text.body) for text in documents(skill).values())


def parts_of(skill: Skill, *, by_sentence: bool = False) -> list[Part]:
    """In the order of the text. No two overlap."""
    return [part for file, document in documents(skill).items() for part in _parts(file, document, by_sentence)]


def _parts(file: str, document: Skill, by_sentence: bool) -> Iterator[Part]:
    body = document.body
    if not file or file.lower().endswith(_PROSE):
        rules = rules_in(body, by_sentence=by_sentence)
    else:
        end = len(body.rstrip())
        rules = [Rule(0, end, (0, end), "(whole file)", is_code=True)] if end else []
    starts = [0, *accumulate(map(len, LINE.findall(body)))]
    above = len(LINE.findall(document.frontmatter.lstrip("\ufeff")))

    def marked(start: int, end: int) -> str:
        line_start = starts[bisect_right(starts, start) - 1]
        return body[line_start if MARKS.fullmatch(body, line_start, start) else start : end].rstrip()

    for rule in rules:
        start, end = rule.span if rule.title else (rule.start, rule.end)
        lines = above + bisect_right(starts, start), above + bisect_right(starts, end - 1)
        title = one_line(rule.title or body[start:end], TITLE_CHARS)
        yield Part(file, title, lines, marked(start, end), marked(rule.start, rule.end), rule.span, rule.is_code)


def without(skill: Skill, parts: Collection[Part]) -> Skill:
    """The skill less some of its parts. All other text stays as it is, and so does every file."""
    for file in dict.fromkeys(part.file for part in parts):
        document = file_of(skill, file)
        shorter = document.with_body(_cut(document.body, (part.span for part in parts if part.file == file)))
        skill = replace(skill, files={**skill.files, file: shorter.encode()}) if file else shorter
    return skill


def _cut(body: str, spans: Iterable[tuple[int, int]]) -> str:
    kept: list[str] = []  # The lines so far. The last one is open.
    position, line = 0, ""
    for start, end in _joined(spans):
        *whole, line = _with_open_line(line + body[position:start])
        kept += whole
        position = end
        rest = _line_at(body, position)
        if rest.strip():
            continue
        if not MARKS.fullmatch(line):
            line = line.rstrip()
            continue
        # Its line goes with it, and so does one of the blank lines on its two sides.
        position, line = position + len(rest), ""
        following, blank_before = _line_at(body, position), bool(kept) and not kept[-1].strip()
        if following and not following.strip() and (blank_before or not kept):
            position += len(following)
        elif not following and blank_before:
            kept.pop()
    return "".join([*kept, line, body[position:]])


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    return joined


def _with_open_line(text: str) -> list[str]:
    lines = LINE.findall(text)
    return lines if lines and not lines[-1].endswith(("\r", "\n")) else [*lines, ""]


def _line_at(text: str, position: int) -> str:
    found = LINE.match(text, position)
    return found[0] if found else ""
