"""A string constant of a Python module, of one of its classes, or in one of their dicts."""

from __future__ import annotations

import ast
import inspect
import io
import re
import textwrap
import tokenize
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial, reduce
from itertools import accumulate

from pytest_skillopt.skills.embedded.strings import Found, dotted, lines_of, newline_of, the_one

Step = Callable[[str], str]
_FUNCTIONS: dict[str, Step] = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}
_PIECE = re.compile(r"""#[^\r\n]*|([rRuU]?)('''|\"\"\"|'|")((?:\\.|.)*?)\2""", re.DOTALL)
_CHARACTER = re.compile(r"\\(?:\r\n|N\{[^}]*\}|x..|u.{4}|U.{8}|[0-7]{1,3}|[\r\n\\'\"abfnrtv])|\r\n|.", re.DOTALL)


def decoded(data: bytes) -> tuple[str, str]:
    """As Python reads it, but with any byte-order mark."""
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0].removesuffix("-sig")
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    return data.decode(encoding), encoding


def find(source: str, name: str) -> Found:
    code = source.removeprefix("\ufeff")
    try:
        module = _parsed(code, "exec")
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not valid in this version of Python ({error.msg})") from None
    literal, steps = _unwrapped(the_one(name, _assigned("", module)))
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|\Z)", code)
    starts = list(accumulate(map(len, lines), initial=len(source) - len(code)))

    def offset(line: int | None, column: int | None) -> int:
        assert line
        return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())

    start, end = offset(literal.lineno, literal.col_offset), offset(literal.end_lineno, literal.end_col_offset)
    text = _joined(literal)
    value = reduce(lambda so_far, step: step(so_far), steps, text)
    return Found(value, start, end, partial(_spellings, source[start:end], text, value, newline_of(source)))


def _parsed(code: str, mode: str) -> ast.AST:
    with warnings.catch_warnings(action="ignore"):  # Such as for "\d", which is the file's own affair.
        return ast.parse(code, mode=mode)


def _assigned(scope: str, block: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    for node in ast.iter_child_nodes(block):
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name) and node.value:
                    yield from _within(dotted(scope, target.id), node.value)
        elif isinstance(node, ast.ClassDef):
            yield from _assigned(dotted(scope, node.name), node)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from _assigned(scope, node)


def _within(name: str, node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    yield name, node
    if isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant):
                yield from _within(dotted(name, key.value), value)
    elif isinstance(node, ast.List | ast.Tuple):
        for index, value in enumerate(node.elts):
            yield from _within(dotted(name, index), value)


def _unwrapped(node: ast.expr) -> tuple[ast.expr, list[Step]]:
    """The literal inside calls that only tidy its white space, and those calls in order."""
    if isinstance(node, ast.Call) and not node.keywords:
        called = ast.unparse(node.func).rpartition(".")[2]
        if called in _FUNCTIONS and len(node.args) == 1:
            literal, steps = _unwrapped(node.args[0])
            return literal, [*steps, _FUNCTIONS[called]]
        if called in ("strip", "lstrip", "rstrip") and isinstance(node.func, ast.Attribute):
            (literal, steps), arguments = _unwrapped(node.func.value), [_joined(given) for given in node.args[:1]]
            return literal, [*steps, lambda text: getattr(text, called)(*arguments)]
    return node, []


def _joined(node: ast.expr) -> str:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _joined(node.left) + _joined(node.right)
    if isinstance(node, ast.JoinedStr):
        raise ValueError("it is an f-string, which only running the file could fill. Use a plain string and .format()")
    raise ValueError("it is not a plain string, and the file is never run. Give the text a constant of its own")


def _spellings(written: str, text: str, value: str, newline: str, new: str) -> Iterator[str]:
    """`text` is the literal's, and `value` what the calls round it make of that."""
    for wanted in _before_tidying(text, value, new):
        for plain in (False, True):
            yield _edited(_characters(written), wanted, newline, plain)
        yield '"""' + _escaped(wanted, '"""', plain=True).replace("\n", newline) + '"""'


def _before_tidying(text: str, value: str, new: str) -> Sequence[str]:
    """Literals that may give the new value."""
    if text == value or not value.strip():
        return [new]
    last, tidied = (each.rstrip().rpartition("\n")[2] for each in (text, value))
    lead, tail = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
    margins = (last[: len(last) - len(tidied)], "")
    indented = [re.sub(r"\n(?=[^\n])", f"\n{margin}", new.strip()) for margin in margins]
    return [lead + each + end for each in indented for end in (tail, new[len(new.rstrip()) :])]


@dataclass(frozen=True)
class _Character:
    """One character of a string as it is written, or source that adds none, such as quotes and comments."""

    source: str
    value: str
    #: The prefix and quotes of the piece that it lies in or opens.
    opening: str


def _characters(written: str) -> list[_Character]:
    characters, position = [], 0
    for piece in (piece for piece in _PIECE.finditer(written) if piece[2]):
        opening = piece[1] + piece[2]
        characters.append(_Character(written[position : piece.start(3)], "", opening))
        for source in re.findall(r"(?s)\r\n|.", piece[3]) if "r" in opening.lower() else _CHARACTER.findall(piece[3]):
            is_escape = len(source) > 1 and source[0] == "\\"
            value = ast.literal_eval(f'"{source}"') if is_escape else source.replace("\r\n", "\n")
            characters.append(_Character(source, value, opening))
        position = piece.end(3)
    return [*characters, _Character(written[position:], "", "")]


def _edited(characters: list[_Character], new: str, newline: str, plain: bool) -> str:
    """The literal with only the lines that differ written anew. Its comments, quotes and line breaks stay."""
    places = [index for index, character in enumerate(characters) if character.value] + [len(characters) - 1]
    old_lines, new_lines = list(lines_of("".join(each.value for each in characters))), list(lines_of(new))
    starts, sources = list(accumulate(map(len, old_lines), initial=0)), [each.source for each in characters]
    # Where pieces stand on lines of their own, so does each new line.
    gaps = (re.search(r"\r?\n[ \t]*(?=[rRuU]?['\"]+\Z)", each.source) for each in characters[1:-1] if not each.value)
    gap = next((match[0] for match in gaps if match and "\\" not in match.string), "")
    for tag, first, last, new_first, new_last in SequenceMatcher(None, old_lines, new_lines, False).get_opcodes():
        if tag == "equal":
            continue
        start, end, added = starts[first], starts[last], "".join(new_lines[new_first:new_last])
        while start < end and added[:1] == characters[places[start]].value:
            start, added = start + 1, added[1:]
        while start < end and added[-1:] == characters[places[end - 1]].value:
            end, added = end - 1, added[:-1]
        for index in places[start:end]:
            sources[index] = ""
        opening = characters[places[start] - 1].opening
        quote = opening.lstrip("rRuU")
        lines = [line if "r" in opening.lower() else _escaped(line, quote, plain) for line in lines_of(added)]
        joint = quote + gap + opening if gap and len(quote) == 1 else ""
        sources[places[start]] = joint.join(line.replace("\n", newline) for line in lines) + sources[places[start]]
    return "".join(sources)


def _escaped(text: str, quote: str, plain: bool) -> str:
    """`plain` keeps to ASCII, and escapes every quote."""

    def escape(match: re.Match[str]) -> str:
        return f"\\{match[0]}" if match[0] in "'\"" else match[0].encode("unicode_escape").decode()

    is_long = len(quote) == 3
    marks = [r"[\\\x00-\x08\x0b-\x1f\x7f]", quote[0] if plain or not is_long else f"{quote[0]}(?={quote[:2]}|\\Z)"]
    return re.sub("|".join([*marks, *[r"\n"] * (not is_long), *[r"[^\x00-\x7f]"] * plain]), escape, text)
