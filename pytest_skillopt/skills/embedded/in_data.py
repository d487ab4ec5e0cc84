"""A string under a dotted key of a YAML or JSON file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial

import yaml

from pytest_skillopt.skills.embedded.strings import Found, dotted, lines_of, newline_of, the_one

_NOT_TEXT = "its value is not text. Name a key that holds a string"
_JSON_TOKEN = re.compile(r'//[^\r\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*+"|[{}\[\]]|[^\s\ufeff{}\[\],:"/]+)', re.DOTALL)


def find_in_json(source: str, name: str) -> Found:
    """Comments and trailing commas are passed over."""
    tokens = (token for token in _JSON_TOKEN.finditer(source) if token[1])
    try:
        token = the_one(name, _json_values("", next(tokens), tokens))
    except (StopIteration, RuntimeError, json.JSONDecodeError):
        raise ValueError("the file is not valid JSON. Mend it") from None
    if not token[0].startswith('"'):
        raise ValueError(_NOT_TEXT)

    def spellings(value: str) -> list[str]:
        return [json.dumps(value, ensure_ascii=escaped) for escaped in ("\\u" in token[0], True)]

    return Found(json.loads(token[0]), *token.span(), spellings)


def _json_values(name: str, first: re.Match[str], rest: Iterator[re.Match[str]]) -> Iterator[tuple[str, re.Match[str]]]:
    """Each value's dotted name and first token."""
    yield name, first
    index = 0
    while first[0] in "{[" and (token := next(rest))[0] not in "}]":
        key, value = (json.loads(token[0]), next(rest)) if first[0] == "{" else (index, token)
        yield from _json_values(dotted(name, key), value, rest)
        index += 1


def find_in_yaml(source: str, name: str) -> Found:
    try:
        documents = list(yaml.compose_all(source, yaml.SafeLoader))
        scalars = {t.end_mark.index: t for t in yaml.scan(source, yaml.SafeLoader) if isinstance(t, yaml.ScalarToken)}
    except yaml.YAMLError as error:
        raise ValueError(f"the file is not valid YAML ({' '.join(str(error).split())[:200]}). Mend it") from None
    named = (pair for document in documents for pair in _yaml_values("", document, 0, set()))
    node, column = the_one(name, named)
    if node is None:
        raise ValueError("its value is an alias. Name the key that has the anchor")
    if not isinstance(node, yaml.ScalarNode) or node.tag != "tag:yaml.org,2002:str":
        raise ValueError(_NOT_TEXT)
    # The token, unlike the node, has no anchor or tag. Blank lines after a block are the file's, unless it keeps them.
    start, end = scalars[node.end_mark.index].start_mark.index, node.end_mark.index
    written = source[start:end] if node.value.endswith("\n\n") else source[start:end].rstrip("\r\n \t")
    if written.endswith("\n"):
        written = written.removesuffix("\n").removesuffix("\r")
    end = start + len(written)
    ends_its_line = re.compile(r"[ \t]*(\r?\n|\Z)").match(source, end) is not None
    spell = partial(_yaml_spellings, written, column + 2 if ends_its_line else None, newline_of(source))
    return Found(node.value, start, end, spell)


def _yaml_values(
    name: str, node: yaml.Node, column: int, seen: set[int]
) -> Iterator[tuple[str, tuple[yaml.Node | None, int]]]:
    """Each value's dotted name, its node or None for an alias, and the column of what holds it."""
    if id(node) in seen:
        yield name, (None, column)
        return
    seen.add(id(node))
    yield name, (node, column)
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            yield from _yaml_values(dotted(name, key.value), value, key.start_mark.column, seen)
    elif isinstance(node, yaml.SequenceNode):
        for index, value in enumerate(node.value):
            yield from _yaml_values(dotted(name, index), value, node.start_mark.column, seen)


def _yaml_spellings(old: str, column: int | None, newline: str, value: str) -> Iterator[str]:
    """`column` is where a block's lines could start. None if something else follows on the line."""
    if column is not None and (old[0] in "|>" or "\n" in value):
        header = re.match(r"[|>][-+\d]*([^\r\n]*)\s*?\n( *)[^\s]", old)
        comment, indent = (header[1], header[2]) if header else ("", " " * column)
        chomping = "+" if value.endswith("\n\n") else "" if value.endswith("\n") else "-"
        text = value.removesuffix("\n")
        # A folded block loses one line break of each run.
        blocks = [(">", re.sub(r"(?<=\S)(\n+)(?=\S)", r"\1\n", text))] if old[0] == ">" else []
        for style, lines in (*blocks, ("|", text)):
            for mark, margin in (("", indent), ("2", " " * column)):
                body = "".join(margin * (line != "\n") + line for line in lines_of(lines))
                yield f"{style}{mark}{chomping}{comment}\n{body}".replace("\n", newline)
    if old[0] != '"' and "\n" not in value:
        yield "'" + value.replace("'", "''") + "'" if old[0] == "'" else value
    for is_unicode in (True, False):
        yield yaml.safe_dump(value, default_style='"', allow_unicode=is_unicode, width=1 << 30).strip()
