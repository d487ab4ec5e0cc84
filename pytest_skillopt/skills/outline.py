"""Finding the rules in a Markdown text: its paragraphs, list items, table rows and code blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from textwrap import dedent
from typing import NamedTuple

LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
#: What may stand before a rule on its line: indentation, and the marks of lists and quotes.
MARKS = re.compile(r"(?:[ \t>]|(?:[-*+]|\d{1,9}[.)])(?!\S))*")

_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_TAG_LINE = re.compile(r"[ \t]*<(/?)([A-Za-z][\w:.-]*)(?:\s[^<>=]*=[^<>]*)?(?<!/)>\s*")
_ABBREVIATION = r"(?<!\b\w\.\w)(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs|No))(?<!\bMrs)"
_STOP = rf"""(?:(?:{_ABBREVIATION}\.|!)["'”’)*_`]*(?=\s)|[。！]|</[\w:.-]+>(?=[ \t]*[\r\n]))"""
#: A worked example's answer belongs to its question.
_NEXT = r"[\s>]*+(?!Answer:)(?=[^a-z])"
_SENTENCE_GAP = re.compile(rf"{_STOP}({_NEXT})")
_LINE_GAP = re.compile(rf"{_STOP}([ \t]*[\r\n]{_NEXT})")


class Rule(NamedTuple):
    #: Where its text lies.
    start: int
    end: int
    #: What goes when it is taken away: also the space before the paragraph's next rule, or a heading of its own.
    span: tuple[int, int]
    #: That heading.
    title: str = ""
    #: It is code or data, which may hold many rules that cannot be told apart.
    is_code: bool = False


class _Frame(NamedTuple):
    """A heading, or a line that holds only an XML tag."""

    start: int
    end: int
    title: str
    #: A heading's level, or one of the two below.
    depth: int


_CLOSING, _OPENING = 0, 7


def rules_in(text: str, *, by_sentence: bool) -> list[Rule]:
    """In order. A paragraph is cut where a line ends with a sentence, or else after every sentence.

    Headings and tags only frame rules, and are left out. A frame around just one rule is taken away with it.
    """
    rules, frames = _read(text, _SENTENCE_GAP if by_sentence else _LINE_GAP)
    end = _Frame(len(text), len(text), "", _CLOSING)
    found: list[Rule] = []
    waiting = rules[::-1]
    for frame, following in zip([None, *frames], [*frames, end], strict=True):
        inside = []
        while waiting and waiting[-1].start < following.start:
            inside.append(waiting.pop())
        found += _framed(inside, frame, following) if frame and len(inside) < 2 else inside
    return found


def _framed(inside: Sequence[Rule], frame: _Frame, following: _Frame) -> Sequence[Rule]:
    if frame.depth == _OPENING:
        if following.depth == _CLOSING and following.title == frame.title:
            return [rule._replace(span=(frame.start, following.end), title=frame.title) for rule in inside]
    elif frame.depth != _CLOSING and following.depth <= frame.depth:
        if not inside:  # Such as "## Always answer in French".
            return [Rule(frame.start, frame.end, (frame.start, frame.end), frame.title)]
        return [rule._replace(span=(frame.start, rule.end), title=frame.title) for rule in inside]
    return inside


def _read(text: str, gap: re.Pattern[str]) -> tuple[list[Rule], list[_Frame]]:
    from markdown_it import MarkdownIt

    lines = LINE.findall(text)
    offsets = [0, *accumulate(map(len, lines))]
    tags = {number: tag for number, line in enumerate(lines) if (tag := _TAG_LINE.fullmatch(line))}
    # Markdown would take all that follows a tag for HTML, and what is indented under it for code.
    between = ("".join(lines[above + 1 : below]) for above, below in pairwise([-1, *tags, len(lines)]))
    untagged = " \n".join(map(dedent, between))
    tokens = MarkdownIt("commonmark").enable("table").disable("code").parse(untagged)

    def trimmed(first: int, last: int) -> tuple[int, int]:
        start, end = offsets[first], offsets[min(last, len(lines))]
        marks = MARKS.match(text, start)
        assert marks
        return marks.end(), start + len(text[start:end].rstrip())

    rules, frames = list[Rule](), list[_Frame]()
    for index, token in enumerate(tokens):
        if not token.map:
            continue
        start, end = trimmed(*token.map)
        if token.type in ("fence", "html_block"):
            for number in range(*token.map):
                tags.pop(number, None)
        if token.type == "heading_open" and token.level == 0:
            frames.append(_Frame(start, end, tokens[index + 1].content, int(token.tag[1])))
        elif token.type in ("paragraph_open", "html_block", "heading_open"):
            rules += _cut_at(gap, text, start, end)
        elif token.type == "fence" or (token.type == "tr_open" and tokens[index + 1].type == "td_open"):
            rules.append(Rule(start, end, (start, end), is_code=token.type == "fence"))
    for number, tag in tags.items():
        frames.append(_Frame(*trimmed(number, number + 1), f"<{tag[2]}>", _CLOSING if tag[1] else _OPENING))
    return [rule for rule in rules if _COMMENT.sub("", text[rule.start : rule.end]).strip()], sorted(frames)


def _cut_at(gap: re.Pattern[str], text: str, start: int, end: int) -> Iterator[Rule]:
    # A comment is never cut open.
    block = _COMMENT.sub(lambda comment: "#" * len(comment[0]), text[start:end])
    offset = start
    for found in gap.finditer(block):
        yield Rule(start, offset + found.start(1), (start, offset + found.end()))
        start = offset + found.end()
    yield Rule(start, end, (start, end))
